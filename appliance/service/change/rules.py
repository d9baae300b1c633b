"""Has the workers of a live chain load other rules."""

import shutil
import time
from pathlib import Path

from appliance.alerts import eve
from appliance.core import paths, progress
from appliance.core.errors import TandemError
from appliance.functions import inspection
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.runtime.loaded_rules import WorkerRules
from appliance.service.change.checks import Checked

FIXED_SECONDS, SECONDS_A_RULE, EMULATED_FACTOR = 60, 0.01, 10


class Reloader:
    """Takes one worker at a time, since each needs memory for both sets of rules meanwhile."""

    def __init__(self, instance: Instance, checked: Checked, timeout_seconds: float | None) -> None:
        self._instance = instance
        self._checked = checked
        self._timeout_seconds = timeout_seconds

    def _patience(self, index: int) -> float:
        report = self._checked.reports.get(index) or self._instance.record.rules.get(index)
        factor = EMULATED_FACTOR if self._instance.record.accelerator == "tcg" else 1
        usual = (FIXED_SECONDS + SECONDS_A_RULE * (report.loaded if report else 0)) * factor
        return self._timeout_seconds or usual

    def _tell(self, index: int, name: str, seconds: float) -> WorkerRules:
        instance, runtime = self._instance, self._checked.runtime
        engine = self._checked.engines[index]
        step = dict(self._checked.file.chain.inspect_steps())[index]
        assert step
        log = eve.log_path(paths.alerts_dir() / instance.record.name, name, step.mode)
        number = engine.prepare_reload(runtime.alerts(instance, name, log))
        told = loaded_rules.expect(instance, index, name, engine.RELOADED, seconds)
        runtime.reload(instance, name, index, number)
        return told

    def _wait(self, index: int, name: str) -> WorkerRules:
        """Until its reload is over, or overdue, or the worker is dead."""
        instance = self._instance
        while (now := loaded_rules.of_worker(instance, index, name)).coming:
            is_dead = instance.record.runtime == "process" and not instance.is_running(name)
            if is_dead or time.time() > now.deadline:
                break
            time.sleep(0.05)
        return now

    def _reload(self, index: int, name: str, seconds: float) -> WorkerRules:
        progress.stage(f"Loading the rules into {name}")
        told = self._tell(index, name, seconds)
        now = self._wait(index, name)
        if now.coming and time.time() > told.deadline:
            raise TandemError(f"{name} has not finished its reload after {seconds:.0f} s")
        if now.coming or now.started != told.started:
            raise TandemError(f"{name} died in its reload. See {self._instance.log(name)}")
        return told

    def _require_lists(self, index: int, name: str, log_start: int) -> None:
        """A worker may fail to load what the trial on this host could."""
        file = self._checked.file
        if dict(file.chain.inspect_steps())[index].lists:
            said = self._instance.log(name).read_bytes()[log_start:].decode(errors="replace")
            inspection.require_lists(file, index, self._checked.engines[index].read_log(said))

    def _point(self, index: int, folder: Path) -> None:
        loaded_rules.settle(self._instance, index)
        self._instance.use_engine_folder(index, folder)

    def write(self) -> dict[int, Path]:
        """A folder for each step that is to reload. No worker reads it yet."""
        instance, checked = self._instance, self._checked
        folders = {index: instance.new_engine_folder(index) for index in checked.change.reloaded}
        for index, folder in folders.items():
            path_map = checked.runtime.path_map(instance, instance.worker_name(index, 0))
            with inspection.refusals(checked.file, index):
                checked.engines[index].write_config(folder, path_map, instance.engine_folder(index))
        return folders

    def load(self, folders: dict[int, Path]) -> None:
        for index, folder in folders.items():
            self._point(index, folder)
            for name in loaded_rules.workers(self._instance, index):
                try:
                    told = self._reload(index, name, self._patience(index))
                    self._require_lists(index, name, told.log_size)
                except TandemError as error:
                    raise TandemError(f"{error}. The chain goes back to the old rules") from None

    def settle(self, folders: dict[int, Path]) -> list[str]:
        """Give each step its folder for good. Returns the workers that have yet to confirm it."""
        instance, unconfirmed = self._instance, []
        for index, folder in folders.items():
            self._point(index, folder)
            for name in loaded_rules.workers(instance, index):
                now = self._wait(index, name)
                if now.coming or now.loaded != loaded_rules.of_step(instance, index):
                    try:
                        self._reload(index, name, 0 if now.coming else self._patience(index))
                    except TandemError:
                        unconfirmed.append(name)
            for old in instance.engine_folders(index) - {folder} if not unconfirmed else ():
                shutil.rmtree(old)
        return unconfirmed
