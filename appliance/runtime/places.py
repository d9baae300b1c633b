"""Gives each of a plan's functions its CPUs, memory, folders and settings."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from appliance.alerts import event_logs
from appliance.capture import folders
from appliance.chain.chainfile import ChainFile
from appliance.chain.plan import CAPTURE, FRONT, Function
from appliance.core import files, paths
from appliance.runtime import allocation, dpdk, front_files, gate, seal
from appliance.runtime.allocation import Allocation
from appliance.runtime.cores import Cores
from appliance.runtime.instance import Instance
from appliance.runtime.interface import Place, Runtime
from appliance.runtime.on_host import OnHost


class Places:
    def __init__(self, instance: Instance, file: ChainFile, runtime: Runtime) -> None:
        self._instance = instance
        self._file = file
        self._runtime = runtime
        self.records = paths.records_dir() / file.chain.name
        """For the files of steps that name no folder, and of all steps in a replay."""
        self.events = paths.events_dir() / file.chain.name
        """For the functions' logs of EVE records other than alerts."""

    def runtime_of(self, function: Function) -> Runtime:
        return OnHost() if function.on_host else self._runtime

    def records_of(self, index: int) -> Path:
        recorder = self._file.chain.steps[index].settings.recorder()
        assert recorder
        if recorder.folder is None or self._instance.is_replay:
            return self.records
        return (self._file.folder / recorder.folder).absolute()

    def make_records_folder(self, index: int) -> Path:
        folder = self.records_of(index)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            where = ("steps", index, self._file.chain.steps[index].kind, "folder")
            raise self._file.error(where, f"{folder}: {error.strerror}. Name another") from None
        return folder

    def _with_folder(self, recorder: Function, folder: Path) -> Function:
        link = self._instance.folder / f"{recorder.name}.folder"  # its path need not be UTF-8
        files.link(link, folder)
        return replace(recorder, config=recorder.config | {"folder": str(link)})

    def _with_files(self, front: Function) -> Function:
        folder = self._runtime.folder(self._instance, FRONT)
        folder.mkdir(exist_ok=True)
        path_map, steps = self._runtime.path_map(self._instance, FRONT), []
        for index, step in enumerate(front.config["steps"]):
            copies = front_files.write(self._file, index, folder)
            steps.append(step | {key: path_map(path) for key, path in copies.items()})
        config: dict[str, Any] = front.config | {"steps": steps}
        if CAPTURE in config:
            copies = front_files.write_for_capture(self._file, folder)
            config[CAPTURE] = config[CAPTURE] | {
                key: path_map(path) for key, path in copies.items()
            }
        return replace(front, config=config)

    def _event_types(self, function: Function) -> tuple[str, ...]:
        if function.name == FRONT:
            return event_logs.FRONT_TYPES
        steps = self._file.chain.inspect_steps()
        return next((step.event_types() for index, step in steps if index == function.step), ())

    def _with_events(self, place: Place) -> Place:
        function = place.function
        if not (event_types := self._event_types(function)):
            return place
        self.events.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = event_logs.log_path(self.events, function.name)
        own = self._runtime.events(self._instance, function.name, log)
        function = replace(function, config=function.config | {"events": str(own)})
        return replace(place, function=function, events=log, event_types=event_types)

    def of(self, function: Function, log: Path | None, host: Cores, given: Allocation) -> Place:
        if function.name == FRONT:
            function = self._with_files(function)
        elif function.records and function.step is not None:
            function = self._with_folder(function, self.make_records_folder(function.step))
        elif function.name == CAPTURE:
            function = self._with_folder(function, folders.make(self._file.chain.name))
        cpus = self._instance.record.cpus
        shards = function.threads[: function.shards - 1]
        threads = tuple(map(cpus.get, shards))
        # The first release noted no function's own memory.
        memory = given.memory.get(function.name, dpdk.Memory(given.page_mb))
        cores = allocation.with_own(host, cpus or given.kept_cpus())
        anywhere = (cores.anywhere if function.name in cpus else cores.on_node)(memory.node)
        spinning = given.spinning
        spins = {
            "spins": function.name in spinning,
            "lingers": self._file.chain.latency == "low" and not self._instance.is_replay,
            "shard_spins": [shard in spinning for shard in shards],
        }
        packs = given.packs and not function.records
        packing = {"packing_cpu": given.switch_cpu} if packs else {}
        of_front: dict[str, object] = {}
        if function.name == FRONT:
            of_front |= seal.front_settings(self._instance)
        if function.name == FRONT and not self._instance.is_replay:
            of_front |= gate.front_settings(self._file.chain)
        function = replace(function, config=function.config | spins | packing | of_front)
        place = Place(function, memory, cpus.get(function.name), log, threads, tuple(anywhere))
        return self._with_events(place)

    def write_config(self, place: Place, stem: str) -> Path:
        runtime = self.runtime_of(place.function)
        config = runtime.folder(self._instance, place.function.name) / f"{stem}.json"
        config.parent.mkdir(exist_ok=True)
        files.write(config, json.dumps(runtime.settings(self._instance, place)), durable=False)
        return config
