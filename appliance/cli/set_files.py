"""`export` and `load`, for rule sets and for lists."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from appliance.cli import render, render_lists, render_rules, render_sets, sets
from appliance.cli.common import PATH, json_option, print_json, progress, timeout_option
from appliance.cli.lists import lists
from appliance.cli.rules import rules
from appliance.core.errors import BadInputError
from appliance.service import set_files
from appliance.service.results import SetLoad
from appliance.sets.files import FORMAT, Request
from appliance.sets.updating import fail_if
from appliance.sets.versions import Holds

_STANDARD = Path("-")


def _folder_of_output() -> Path | None:
    """If the shell has sent it to a file."""
    output = Path("/proc/self/fd/1")
    return output.readlink().parent if stat.S_ISREG(os.fstat(1).st_mode) else None


def _write(path: Path, text: str) -> None:
    """In place, so that a file in someone's checkout keeps its owner."""
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}") from None


def _show_difference(result: SetLoad, holds: Holds) -> None:
    render_sets.section("Difference", result.difference, whole=True)
    if result.added or result.removed or result.modified:
        counts = f"{result.added:,} added, {result.removed:,} removed"
        is_list = holds is Holds.LISTS
        render_sets.say(
            f"Entries: {counts}" if is_list else f"Rules: {counts}, {result.modified:,} changed"
        )
    elif not result.difference and not result.notes:
        render_sets.say("Nothing differs.")
    for note in result.notes:
        render_sets.say(note)
    if not result.change:
        render_sets.say("This was a dry run, so nothing is saved.")


def _add_commands(
    group: click.Group, holds: Holds, show_change: Callable[[Any, bool], None]
) -> None:
    name_argument = click.argument("name", metavar="SET" if holds is Holds.RULES else "LIST")

    @group.command(help=f"Write a {holds.noun} as YAML, to FILE or to standard output.")
    @name_argument
    @click.argument("file", type=PATH, default=_STANDARD)
    @click.option(
        "--public",
        multiple=True,
        metavar="SOURCE",
        help="Write this feed's whole address, since it has no credentials.",
    )
    @json_option
    def export(name: str, file: Path, public: list[str], as_json: bool) -> None:
        folder = _folder_of_output() if file == _STANDARD else file.absolute().parent
        result = set_files.export(holds, name, folder, public)
        render.warnings(result.warnings)
        if file != _STANDARD:
            _write(file, result.yaml)
        if as_json:
            print_json(result)
        elif file == _STANDARD:
            click.echo(result.yaml.encode(), nl=False)

    @group.command(help=f"Make a {holds.noun} match a YAML file, and create it if necessary.")
    @name_argument
    @click.argument("file", type=PATH)
    @click.option("--dry-run", is_flag=True, help="Only show the difference.")
    @click.option(
        "--apply", "applies", is_flag=True, help="Also apply it to the chains that are up."
    )
    @click.option("--force", is_flag=True, help="Accept a source that has shrunk by over half.")
    @timeout_option
    @json_option
    def load(
        name: str,
        file: Path,
        dry_run: bool,
        applies: bool,
        force: bool,
        timeout: float | None,
        as_json: bool,
    ) -> None:
        if dry_run and applies:
            raise BadInputError("give --dry-run or --apply, and not both")
        text = FORMAT.read(file, sets.read_file(file, FORMAT.size_max))
        request = Request(file, text, file.absolute().parent, dry_run, force)
        with progress():
            result = set_files.load(holds, name, request)
        if not as_json:
            _show_difference(result, holds)
            if result.change:
                show_change(result.change, applies)
        if applies:
            with progress():
                result = set_files.applied(result, timeout)
        if as_json:
            print_json(result)
        elif result.rollout:
            render_sets.applied(result.rollout)
        fail_if(result.rollout.failed if result.rollout else {})


_add_commands(rules, Holds.RULES, render_rules.changed)
_add_commands(lists, Holds.LISTS, render_lists.changed)
