"""Changes the rules of a live chain, without stopping it."""

import shutil
import signal
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance.alerts import eve
from appliance.chain import chainfile
from appliance.chain.chainfile import ChainFile
from appliance.core import paths
from appliance.core.errors import TandemError
from appliance.functions import inspection
from appliance.functions.engines import Engine
from appliance.functions.engines.report import RuleReport
from appliance.host import privileges, processes
from appliance.runtime import choice, loaded_rules
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance
from appliance.service import chains

FIXED_SECONDS, SECONDS_A_RULE, EMULATED_FACTOR = 60, 0.01, 10


class _Reload:
    def __init__(self, instance: Instance, file: ChainFile, engines: dict[int, Engine]) -> None:
        self._instance = instance
        self._file = file
        self._engines = engines
        self._runtime = choice.of_live(instance, file, engines)
        self._before = {
            index: instance.folder / instance.engine_folder(index).readlink() for index in engines
        }
        self._told: list[tuple[int, str, float]] = []

    def _tell(self, index: int, name: str, seconds: float) -> loaded_rules.Mark:
        engine, instance = self._engines[index], self._instance
        mode = instance.record.steps[index]["mode"]
        log = eve.log_path(paths.alerts_dir() / instance.record.name, name, mode)
        number = engine.prepare_reload(self._runtime.alerts(instance, name, log))
        mark = loaded_rules.expect(instance, index, name, engine.RELOADED, seconds)
        self._runtime.reload(instance, name, index, number)
        return mark

    def _wait(self, index: int, name: str, told: loaded_rules.Mark, seconds: float) -> None:
        instance = self._instance
        while (mark := loaded_rules.of_worker(instance, index, name)).coming:
            if time.time() > told.deadline:
                raise TandemError(f"{name} has not finished its reload after {seconds:.0f} s")
            if instance.record.runtime == "process" and not instance.is_running(name):
                break
            time.sleep(0.05)
        if mark.coming or mark.started != told.started:
            raise TandemError(f"{name} died in its reload. See {instance.log(name)}")

    def _point(self, index: int, folder: Path) -> None:
        loaded_rules.settle(self._instance, index)
        self._instance.use_engine_folder(index, folder)

    def _undo(self) -> list[str]:
        """Returns the workers that have not confirmed the old rules."""
        for index, folder in self._before.items():
            self._point(index, folder)
        unsure = []
        for index, name, seconds in self._told:
            stuck = loaded_rules.of_worker(self._instance, index, name).coming is not None
            try:
                told = self._tell(index, name, 0 if stuck else seconds)
                self._wait(index, name, told, seconds)
            except TandemError:
                unsure.append(name)
        return unsure

    def _check_idle(self, index: int) -> None:
        """The end of an earlier reload would be taken for the end of this one."""
        for name in loaded_rules.workers(self._instance, index):
            if loaded_rules.of_worker(self._instance, index, name).coming:
                [process] = self._instance.processes(f"{name}-guest") or self._instance.processes(
                    name
                )
                raise TandemError(
                    f"{name} is still in an earlier reload. Wait for it, or have it restarted with "
                    f"`kill -{signal.SIGKILL:d} {process.pid}`"
                )

    def draft(self, index: int) -> Path:
        self._check_idle(index)
        instance, folder = self._instance, self._instance.new_engine_folder(index)
        with inspection.refusals(self._file, index):
            self._engines[index].check_reload(instance.engine_folder(index))
            path_map = self._runtime.path_map(instance, instance.worker_name(index, 0))
            self._engines[index].write_config(folder, path_map)
        return folder

    def run(self, drafts: dict[int, Path], seconds: dict[int, float]) -> None:
        """One worker at a time, since each needs memory for both sets of rules meanwhile."""
        try:
            for index, folder in drafts.items():
                self._point(index, folder)
                for name in loaded_rules.workers(self._instance, index):
                    self._told.append((index, name, seconds[index]))
                    self._wait(index, name, self._tell(index, name, seconds[index]), seconds[index])
        except TandemError as error:
            with processes.uninterrupted():
                unsure = self._undo()
            rest = (
                f". `tandem status` shows when {', '.join(unsure)} has confirmed" if unsure else ""
            )
            raise TandemError(f"{error}. The chain goes back to the old rules{rest}") from None
        for index, folder in drafts.items():
            for old in self._instance.engine_folders(index) - {folder}:
                with suppress(OSError):
                    shutil.rmtree(old)


def _patience(instance: Instance, report: RuleReport) -> float:
    factor = EMULATED_FACTOR if instance.record.accelerator == "tcg" else 1
    return (FIXED_SECONDS + SECONDS_A_RULE * report.loaded) * factor


def reload(path: Path, timeout_seconds: float | None = None) -> dict[str, Any]:
    """No worker changes until every step's engine has accepted its new rules."""
    file = chainfile.load(path)
    privileges.require_root("Reloading rules")
    folder = chains.running(file.chain.name)[0].folder
    with instances.locked(folder):
        instance = Instance.open(folder)
        if instance.record.fixed != inspection.fixed_settings(file.chain):
            raise file.error(
                (),
                f"more than its inspect steps' rules has changed. Run `tandem reload {path}`",
            )
        engines = inspection.prepare(file)
        reports = {index: inspection.try_out(file, index, each) for index, each in engines.items()}
        warnings = [
            line for index, each in reports.items() for line in inspection.review(file, index, each)
        ]
        change = _Reload(instance, file, engines)
        change.run(
            {index: change.draft(index) for index in engines},
            {
                index: timeout_seconds or _patience(instance, each)
                for index, each in reports.items()
            },
        )
        instance.record.rules |= reports
        instance.record.source, instance.record.text = path.absolute(), file.text
        instance.save()
        loaded_rules.remember(instance)
    return summary(file.chain.name, reports, warnings)


def summary(name: str, reports: dict[int, RuleReport], warnings: list[str]) -> dict[str, Any]:
    steps = [
        {"step": index + 1, "loaded": report.loaded, "rejected": asdict(report)["rejected"]}
        for index, report in sorted(reports.items())
    ]
    return {"name": name, "steps": steps, "warnings": warnings}
