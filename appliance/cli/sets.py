"""What the commands for rule sets and for lists have in common."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from appliance.cli import render, render_sets
from appliance.cli.common import PATH, print_json, progress
from appliance.core.errors import BadInputError
from appliance.core.text import read as read_text
from appliance.lists.results import ListUpdate
from appliance.rules.results import SetUpdate
from appliance.service import rollout
from appliance.service.results import FeedUpdate, ListFeedUpdate
from appliance.sets import feeds
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from appliance.sets.updating import fail_if

TOKEN_MAX = 8192
VERSION = click.IntRange(0, 1 << 31)

_Result = TypeVar("_Result")
_Update = TypeVar("_Update", bound=SetUpdate | ListUpdate)
_Command = Callable[..., Any]


def _together(*options: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


label_option = click.option(
    "--as", "label", help="A name for the source. It replaces any source with that name."
)
feed_options = _together(
    click.option(
        "--every",
        type=float,
        metavar="HOURS",
        help="Have the controller update the feed at this interval.",
    ),
    click.option("--apply", "applies", is_flag=True, help="Also apply each scheduled update."),
    click.option("--checksum", default="auto", help="auto, required, none, or an MD5 or SHA-256."),
    click.option(
        "--token-file", type=PATH, help="A file with the value of the feed's Authorization header."
    ),
)
update_options = _together(
    click.option(
        "--due", is_flag=True, help="Update only the feeds whose scheduled update is due."
    ),
    click.option(
        "--force",
        is_flag=True,
        help="Download again, and accept a source that has shrunk by over half.",
    ),
)
diff_options = _together(
    click.option(
        "--from",
        "old",
        type=VERSION,
        help="The old version. By default, the applied one, or else the previous one.",
    ),
    click.option("--to", "new", type=VERSION, help="The new version. By default, the newest."),
    click.option(
        "--capture", type=PATH, help="Also show how this capture's alerts and drops would change."
    ),
    click.option(
        "--chain",
        type=PATH,
        help="The chain file for --capture. By default, a chain that is up, or else a single step.",
    ),
    click.option("--fix-checksums", is_flag=True, help="Repair bad checksums in the capture."),
)
rollback_options = _together(
    click.argument("version", type=VERSION, required=False),
    click.option("--no-apply", is_flag=True, help="Save the rollback, but do not apply it."),
)


def show(result: _Result, as_json: bool, for_people: Callable[[_Result], None]) -> None:
    print_json(result) if as_json else for_people(result)


def read_file(path: Path, most: int) -> bytes:
    """`-` is standard input. The caller can tell one that is too long by its one more byte."""
    try:
        if str(path) == "-":
            return sys.stdin.buffer.read(most + 1)
        with path.open("rb") as file:
            return file.read(most + 1)
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}") from None


def _token(path: Path) -> str:
    try:
        return read_text(read_file(path, TOKEN_MAX), TOKEN_MAX).strip()
    except ValueError as error:
        raise BadInputError(f"{path}: {error}") from None


@dataclass(frozen=True)
class FeedOptions:
    """The values of `feed_options`."""

    every: float | None
    applies: bool
    checksum: str
    token_file: Path | None

    def feed(self, source: str, presets: Iterable[str] = ()) -> tuple[Feed, Schedule] | None:
        """None if the source is no feed. For `-`, its address is read from standard input."""
        if source == "-":
            feeds.shown(source := sys.stdin.readline(8192).strip())  # which refuses all but a URL
        if self.applies and self.every is None:
            raise BadInputError(
                "--apply needs --every. To apply this import only, run the `apply` command "
                "afterwards"
            )
        if feeds.is_url(source) or source in presets:
            token = _token(self.token_file) if self.token_file else ""
            feed = Feed(source.strip(), token, self.checksum.lower())
            return feed, Schedule(self.every, self.applies)
        if self.every is not None or self.token_file or self.checksum != "auto":
            raise BadInputError("--every, --checksum and --token-file are for feeds")
        return None


def check_due(due: bool, name: str | None, force: bool) -> None:
    if due and (name or force):
        raise BadInputError("--due cannot be used with a name or with --force")


def report_updates(
    results: Sequence[_Update], as_json: bool, for_people: Callable[[_Update], None]
) -> None:
    if as_json:
        print_json(results)
    for result in results:
        if not as_json:
            for_people(result)
        if isinstance(result, FeedUpdate | ListFeedUpdate):
            skipped = result.skipped.items()
            render.warnings(f"{chain} does not get this update: {why}" for chain, why in skipped)
            render.warnings(line for chain in result.applied for line in chain.warnings)
    fail_if({f"{r.name}: {each}": why for r in results for each, why in r.failed.items()})


def apply(name: str, first_stage: str, timeout: float | None, as_json: bool) -> None:
    with progress() as stage:
        stage(first_stage, 0, None)
        result = rollout.apply(name, timeout)
    show(result, as_json, render_sets.applied)
    fail_if(result.failed)
