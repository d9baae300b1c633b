"""Which rules each worker of a live chain really runs.

Every engine folder names its rules. A worker has those that it started with, until its own log
says that it has finished a reload. None of this needs the command that began the reload to live.
"""

import signal
import tarfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from appliance.chain.steps.status import RulesInUse
from appliance.core import files
from appliance.core.errors import TandemError
from appliance.rules.provenance import FILE, Provenance
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance


class WorkerRules(BaseModel):
    started: str
    """Of the worker's process or guest."""
    loaded: Provenance = Field(validation_alias=AliasChoices("loaded", "edition"))
    coming: Provenance | None = None
    log_size: int = 0
    done: str = ""
    """What it will log."""
    deadline: float = 0


def inspect_steps(instance: Instance) -> list[int]:
    return [index for index, _ in instance.record.chain.inspect_steps()] if instance.layout else []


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


def _has_logged(instance: Instance, name: str, state: WorkerRules) -> bool:
    with instance.log(name).open("rb") as log:
        shrunk = log.seek(0, 2) < state.log_size  # a guest's starts afresh when it is full
        log.seek(0 if shrunk else state.log_size)
        return state.done.encode() in log.read()


def of_worker(instance: Instance, step: int, name: str) -> WorkerRules:
    started = _started(instance, name)
    with suppress(FileNotFoundError):
        state = WorkerRules.model_validate_json((instance.folder / f"{name}.edition").read_bytes())
        if state.started == started:
            arrived = state.coming and _has_logged(instance, name, state)
            return (
                WorkerRules(started=started, loaded=state.coming)
                if state.coming and arrived
                else state
            )
    return WorkerRules(started=started, loaded=_at_start(instance, step, name))


def _write(instance: Instance, name: str, state: WorkerRules) -> None:
    files.write(instance.folder / f"{name}.edition", state.model_dump_json(), durable=False)


def settle(instance: Instance, step: int) -> None:
    """Before a step's folder is changed."""
    for name in workers(instance, step):
        _write(instance, name, of_worker(instance, step, name))


def expect(instance: Instance, step: int, name: str, done: str, seconds: float) -> WorkerRules:
    """Before a worker is told to reload."""
    state = of_worker(instance, step, name)
    state.coming, state.done, state.deadline = of_step(instance, step), done, time.time() + seconds
    state.log_size = instance.log(name).stat().st_size
    _write(instance, name, state)
    return state


def _all(instance: Instance) -> Iterator[tuple[int, str, WorkerRules]]:
    for step in inspect_steps(instance):
        for name in workers(instance, step):
            with suppress(FileNotFoundError):  # the chain is starting or stopping
                yield step, name, of_worker(instance, step, name)


def versions_of(instance: Instance, name: str) -> set[int]:
    return {state.loaded.sets[name] for _, _, state in _all(instance) if name in state.loaded.sets}


def sets_of(instance: Instance) -> dict[str, int]:
    """The versions that it runs."""
    return {name: n for _, _, state in _all(instance) for name, n in state.loaded.sets.items()}


def sets_in_use(instance: Instance) -> dict[str, set[int]]:
    """The versions of each set. There are two while a reload has reached only some workers."""
    found: dict[str, set[int]] = {}
    for _, _, state in _all(instance):
        for name, number in state.loaded.sets.items():
            found.setdefault(name, set()).add(number)
    return found


def versions_in_use(name: str) -> set[int]:
    with suppress(PermissionError):
        live = (each for each in map(Instance.open, instances.folders()) if not each.is_replay)
        return {number for each in live for number in versions_of(each, name)}
    return set()


def require_idle(instance: Instance, step: int) -> None:
    """The end of an earlier reload would be taken for the end of the next."""
    for name in workers(instance, step):
        if of_worker(instance, step, name).coming:
            [process] = instance.processes(f"{name}-guest") or instance.processes(name)
            raise TandemError(
                f"{name} is still in an earlier reload. Wait for it, or have it restarted with "
                f"`kill -{signal.SIGKILL:d} {process.pid}`"
            )


def behind(instance: Instance) -> list[str]:
    """The workers that lack their step's rules, and are not loading them."""
    return [
        name
        for step, name, state in _all(instance)
        if not state.coming and state.loaded.digest != of_step(instance, step).digest
    ]


def report(instance: Instance) -> tuple[dict[str, RulesInUse], list[str]]:
    """What each worker runs, and problems."""
    running, problems = {}, []
    for _, name, state in _all(instance):
        running[name] = RulesInUse(
            digest=state.loaded.digest, sets=state.loaded.sets, reloading=state.coming is not None
        )
        if state.coming and time.time() > state.deadline:
            problems.append(f"the reload of {name} hangs. It has the rules that it had before")
    return running, problems
