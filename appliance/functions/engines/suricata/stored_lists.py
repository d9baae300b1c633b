"""What a step's lists need of its workers: files, memory, settings and a new enough Suricata."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from appliance.functions.engines.capacity import Capacity
from appliance.functions.engines.report import RefusalError
from appliance.functions.engines.suricata import datasets, inline, reputation
from appliance.functions.engines.suricata.list_rules import ListRules
from appliance.functions.engines.suricata.reputation import Reputation
from appliance.lists.kinds import Kind
from appliance.rules.step_lists import StepList, origin
from appliance.rules.syntax import Rejection

FILE_MB = 16
_BODY_LIMITS = "app-layer.protocols.http.libhtp.default-config.{}-body-limit"
_WHOLE_FILES = {
    _BODY_LIMITS.format("request"): f"{FILE_MB}mb",
    _BODY_LIMITS.format("response"): f"{FILE_MB}mb",
    "stream.reassembly.depth": f"{2 * FILE_MB}mb",
}
_HAS_WHOLE_FILES = f"{datasets.FOLDER}/whole-files"
"""It is there if the step's workers were started with those settings."""

_NEGLIGIBLE_BYTES = 8 << 20
_SUBDOMAINS_SINCE = (8, 0, 7)
_VERSION = re.compile(r"This is Suricata version (\d{1,3})\.(\d{1,3})\.(\d{1,3})")
_RESTART = "Run `tandem down` and `tandem up`"


def settings(lists: Sequence[StepList]) -> dict[str, str]:
    """A file has a hash only if Suricata has read all of it."""
    return _WHOLE_FILES if any(each.kind is Kind.HASHES and each.is_on for each in lists) else {}


def write(folder: Path, lists: Sequence[StepList], made: ListRules, scores: Reputation) -> None:
    (folder / datasets.FOLDER).mkdir()
    for dataset in made.datasets:
        with (folder / dataset.path).open("wb") as file:
            file.writelines(dataset.lines())
    scores.write(folder)
    if settings(lists):
        (folder / _HAS_WHOLE_FILES).touch()


def inherit(folder: Path, running: Path) -> None:
    """A reload cannot change what the workers were started with."""
    for name in (_HAS_WHOLE_FILES, reputation.CATEGORIES):
        if (running / name).exists():
            (folder / name).touch()
        else:
            (folder / name).unlink(missing_ok=True)


def check_reload(lists: Sequence[StepList], running: Path) -> None:
    if lists and not reputation.is_in(running):
        raise RefusalError([f"an earlier Tandem started its workers, without lists. {_RESTART}"])


def check_memory(capacity: Capacity, rule_count: int) -> None:
    least = inline.least_mb(capacity, rule_count)
    if capacity.list_bytes > _NEGLIGIBLE_BYTES and least > capacity.memory_mb:
        raise RefusalError(
            [
                f"with its lists a worker needs {least:,} MB, and it has {capacity.memory_mb:,}. "
                "Raise memory_mb"
            ]
        )


def reload_notes(lists: Sequence[StepList], running: Path) -> Iterator[str]:
    if settings(lists) and not (running / _HAS_WHOLE_FILES).exists():
        yield (
            "its workers were started without a list of hashes, so by default they see no HTTP "
            f"file of over 100 KiB. {_RESTART} to raise that to {FILE_MB} MiB"
        )


def notes(lists: Sequence[StepList], made: ListRules) -> Iterator[str]:
    yield from made.notes
    for each in lists:
        if not each.is_on and not made.is_used(each):
            yield f"{origin(each.name)} is off, and no rule names it, so it matches nothing"


def losses(made: ListRules, log: str, errors: list[str]) -> Iterator[Rejection]:
    """The lists that Suricata has not loaded in full, though it may have taken their rules."""
    if found := _VERSION.search(log) if made.datasets else None:
        is_old = tuple(map(int, found.groups())) < _SUBDOMAINS_SINCE
        for source in {each.source.name: each.source for each in made.datasets}.values():
            if is_old and source.kind is Kind.DOMAINS:
                since = ".".join(map(str, _SUBDOMAINS_SINCE))
                reason = f"subdomains need Suricata {since}. Run `tandem suricata update`"
                yield Rejection(origin(source.name), 1, reason)
    for error in errors:
        if reputation.ADDRESSES in error or reputation.CATEGORIES in error:
            yield from (Rejection(origin(each.name), 1, error[:300]) for each in made.scored)
