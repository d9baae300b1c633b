"""Which rules each worker of a live chain really runs.

Every engine folder names its edition. A worker has the one that it started with, until its own log
says that it has finished a reload. None of this needs the command that began the reload to live.
"""

import tarfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from appliance.core import paths
from appliance.rules import sources, store
from appliance.rules.provenance import FILE, Provenance
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance


class Mark(BaseModel):
    started: str
    """Of the worker's process or guest."""
    edition: Provenance
    coming: Provenance | None = None
    log_size: int = 0
    done: str = ""
    """What it will log."""
    deadline: float = 0


def inspect_steps(instance: Instance) -> list[int]:
    return [index for index, step in enumerate(instance.record.steps) if step["kind"] == "inspect"]


def workers(instance: Instance, step: int) -> list[str]:
    names = {program.name for program in instance.record.programs}
    return [name for n in range(len(names)) if (name := instance.worker_name(step, n)) in names]


def of_step(instance: Instance, step: int) -> Provenance:
    """The one that a worker would start with."""
    return Provenance.read(instance.engine_folder(step))


def _at_start(instance: Instance, step: int, name: str) -> Provenance:
    if instance.record.runtime == "vm":
        with (
            suppress(OSError, tarfile.TarError),
            tarfile.open(instance.folder / f"{name}.tar") as tar,
        ):
            for member in tar:
                if Path(member.name).name == FILE and (file := tar.extractfile(member)):
                    return Provenance.model_validate_json(file.read())
    return of_step(instance, step)


def _started(instance: Instance, name: str) -> str:
    found = instance.processes(f"{name}-guest") or instance.processes(name)
    return f"{found[0].pid} {found[0].started}" if found else ""


def _has_logged(instance: Instance, name: str, mark: Mark) -> bool:
    with instance.log(name).open("rb") as log:
        shrunk = log.seek(0, 2) < mark.log_size  # a guest's starts afresh when it is full
        log.seek(0 if shrunk else mark.log_size)
        return mark.done.encode() in log.read()


def of_worker(instance: Instance, step: int, name: str) -> Mark:
    started = _started(instance, name)
    with suppress(FileNotFoundError):
        mark = Mark.model_validate_json((instance.folder / f"{name}.edition").read_bytes())
        if mark.started == started:
            arrived = mark.coming and _has_logged(instance, name, mark)
            return Mark(started=started, edition=mark.coming) if mark.coming and arrived else mark
    return Mark(started=started, edition=_at_start(instance, step, name))


def _write(instance: Instance, name: str, mark: Mark) -> None:
    draft = instance.folder / f"{name}.edition.new"
    draft.write_text(mark.model_dump_json())
    draft.replace(draft.with_suffix(""))


def settle(instance: Instance, step: int) -> None:
    """Before a step's folder is changed."""
    for name in workers(instance, step):
        _write(instance, name, of_worker(instance, step, name))


def expect(instance: Instance, step: int, name: str, done: str, seconds: float) -> Mark:
    """Before a worker is told to reload."""
    mark = of_worker(instance, step, name)
    mark.coming, mark.done, mark.deadline = of_step(instance, step), done, time.time() + seconds
    mark.log_size = instance.log(name).stat().st_size
    _write(instance, name, mark)
    return mark


def _all(instance: Instance) -> Iterator[tuple[int, str, Mark]]:
    for step in inspect_steps(instance):
        for name in workers(instance, step):
            with suppress(FileNotFoundError):  # the chain is starting or stopping
                yield step, name, of_worker(instance, step, name)


def versions_of(instance: Instance, name: str) -> set[int]:
    return {mark.edition.sets[name] for _, _, mark in _all(instance) if name in mark.edition.sets}


def sets_of(instance: Instance) -> dict[str, int]:
    """The versions that it runs."""
    return {name: n for _, _, mark in _all(instance) for name, n in mark.edition.sets.items()}


class Applied(BaseModel):
    """What a chain last ran, for its start after a reboot or a change that failed."""

    format: Literal[1] = 1
    source: Path | None = None
    text: str = ""
    sets: dict[str, int] = {}


def _memos() -> Path:
    return paths.state_dir() / "applied"


def remember(instance: Instance) -> None:
    record, path = instance.record, _memos() / f"{instance.record.name}.json"
    memo = Applied(source=record.source, text=record.text, sets=sets_of(instance))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.with_suffix(".new").write_text(memo.model_dump_json())
    path.with_suffix(".new").replace(path)


def _read_memo(path: Path) -> Applied:
    """With those of its versions that are still there."""
    with suppress(FileNotFoundError, ValueError):
        memo = Applied.model_validate_json(path.read_bytes())
        memo.sets = {name: number for name, number in memo.sets.items() if store.has(name, number)}
        return memo
    return Applied()


def remembered(chain: str) -> dict[str, int]:
    return _read_memo(_memos() / f"{chain}.json").sets


def last_applied(source: Path) -> Applied | None:
    """From this chain file."""
    newest_first = sorted(_memos().glob("*.json"), key=lambda each: -each.stat().st_mtime)
    return next((m for m in map(_read_memo, newest_first) if m.source == source), None)


def versions_in_use(name: str) -> set[int]:
    with suppress(PermissionError):
        live = (each for each in map(Instance.open, instances.folders()) if not each.is_replay)
        return {number for each in live for number in versions_of(each, name)}
    return set()


def _unapplied(edition: Provenance, latest: dict[str, int]) -> Iterable[str]:
    for name, number in edition.sets.items():
        if latest.get(name, number) != number:
            yield f"version {latest[name]} of {name}"
    for path, fingerprint in edition.files.items():
        if sources.fingerprint(Path(path)) != fingerprint:
            yield f"a change to {path}"


def report(
    instance: Instance, latest: dict[str, int]
) -> tuple[dict[str, Any], list[str], list[str]]:
    """What each worker runs; the changes that some lack; and problems."""
    running, problems = {}, []
    pending: list[str] = []
    for step, name, mark in _all(instance):
        running[name] = mark.edition.model_dump(include={"digest", "sets"})
        running[name]["reloading"] = mark.coming is not None
        pending += _unapplied(mark.edition, latest)
        if mark.coming and time.time() > mark.deadline:
            problems.append(f"the reload of {name} hangs. It has the rules that it had before")
        elif not mark.coming and mark.edition.digest != of_step(instance, step).digest:
            pending.append(f"a reload that has not reached {name}")
    return running, list(dict.fromkeys(pending)), problems
