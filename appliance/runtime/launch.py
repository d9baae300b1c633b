"""The process runtime: brings up a plan's switch and functions as processes of this host."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from appliance import alerts, fronts, host, inspection, paths, spool
from appliance.chainfile import ChainFile
from appliance.engines import Engine
from appliance.errors import BadInputError, TandemError
from appliance.plan import FEEDER, FRONT, Function, Plan
from appliance.runtime import dpdk, processes
from appliance.runtime.instance import DATABASE, SWITCH, Instance
from ovs import steering
from ovs.ports import Port, VhostPort
from ovs.switch import VSWITCHD

START_SECONDS = 900
"""A large rule set takes minutes to compile on a small, busy machine."""

SHARED_FOLDER_MAX = 60
"""Leaves room for the sockets through which DPDK's processes talk to each other."""

_SHOWN = {"engine", "mode", "on_failure", "link"}


class Launcher:
    def __init__(
        self, instance: Instance, file: ChainFile, plan: Plan, engines: dict[int, Engine]
    ) -> None:
        self.instance = instance
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        self._file = file
        self._plan = plan
        self._engines = engines
        self._front = fronts.prepare(file)
        self._replay = any(function.name == FEEDER for function in plan.functions)
        free_pages = host.free_hugepages() if file.chain.hugepages else {}
        self.memory = dpdk.choose_memory([each.memory_mb for each in plan.functions], free_pages)

    def start(self, alerts_folder: Path, pci_devices: list[str]) -> list[str]:
        """Start everything but the edges, and wait until it works. Returns warnings."""
        if not VSWITCHD.exists():
            raise TandemError(f"{VSWITCHD} is missing. Run `sudo make install` to install it")
        record = self.instance.record
        record.hugepages = self.memory.page_mb > 0
        record.port_numbers = steering.port_numbers(self._plan.links)
        # A chain without workers still has the port, with no rule that leads to it.
        record.port_numbers.setdefault(f"{FRONT}-workers", len(record.port_numbers) + 1)
        record.steps = [
            {"kind": step.kind} | step.settings.model_dump(include=_SHOWN)
            for step in self._file.chain.steps
        ]
        record.fixed = inspection.fixed_settings(self._file.chain)
        if any(function.role == "primary" for function in self._plan.functions):
            self._mount_hugepages()
        for index, engine in self._engines.items():
            record.steps[index] |= {"program": engine.describe(), "features": engine.features()}
            folder = self.instance.new_engine_folder(index)
            with inspection.refusals(self._file, index):
                engine.write_config(folder)
            self.instance.use_engine_folder(index, folder)
        for function in self._plan.functions:
            self._start_function(function, alerts_folder)
        self._start_switch(pci_devices)
        self._connect_functions()
        self.wait("the workers", self._workers_answer)
        return self._review_rules()

    def add_port(self, port: Port) -> None:
        self.instance.switch.add_port(port, self.instance.record.port_numbers[port.name])

    def wait(self, what: str, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not condition():
            self.check_children()
            if time.monotonic() > deadline:
                raise TandemError(f"gave up waiting for {what} after {START_SECONDS} s")
            time.sleep(0.01)

    def check_children(self) -> None:
        for name, child in self.children.items():
            if child.poll() is not None and (name != FEEDER or child.returncode != 0):
                raise self._death(name, child.returncode)

    def _death(self, name: str, status: int) -> Exception:
        log = self.instance.log(name).read_text(errors="replace")
        if name == FRONT and (refusal := self._front.refusal(log)):
            return refusal
        step = next((each.step for each in self._plan.workers if each.name == name), None)
        reasons = [] if step is None else self._engines[step].read_log(log).errors
        # Until it opens its port, a worker has done nothing but read the user's settings.
        if step is not None and reasons and status > 0 and not self._socket(name).exists():
            return inspection.refusal(self._file, step, reasons)
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = "\n".join(reasons or log.splitlines()[-5:])
        return TandemError(f"{name} {how}. `tandem doctor` may show why. It said:\n{said}")

    def _spawn(self, name: str, command: list[str], environment: dict[str, str]) -> None:
        # DPDK keeps its own files below RUNTIME_DIRECTORY.
        environment = environment | {"RUNTIME_DIRECTORY": str(self.instance.folder)}
        with processes.uninterrupted():
            child = processes.start(
                command,
                self.instance.log(name),
                environment,
                tied=self._replay,
                piped=name == FEEDER,
            )
            self.children[name] = child
            self.instance.record.processes.append(processes.Process.of(name, child.pid))
            self.instance.save()

    def _mount_hugepages(self) -> None:
        if not self.memory.page_mb:
            raise TandemError(
                f"`link: ring` needs hugepages. `tandem doctor {self._file.path}` says how many "
                "to reserve"
            )
        if len(str(self.instance.folder)) > SHARED_FOLDER_MAX:
            raise BadInputError(
                f"with `link: ring`, {self.instance.folder} may have {SHARED_FOLDER_MAX} "
                "characters. Shorten the chain's name or TANDEM_RUN_DIR"
            )
        self.instance.hugetlbfs.mkdir()
        options = f"pagesize={self.memory.page_mb}M,mode=0700"
        host.run("mount", "-t", "hugetlbfs", "-o", options, "tandem", str(self.instance.hugetlbfs))

    def _socket(self, port: str) -> Path:
        return self.instance.folder / f"{port}.sock"

    def _start_function(self, function: Function, alerts_folder: Path) -> None:
        config = self.instance.folder / f"{function.name}.json"
        control = str(self.instance.control_socket(function.name))
        sockets = {port: self._socket(port) for port in function.ports}
        shared = None if function.role == "alone" else self.instance.hugetlbfs
        memory = replace(self.memory, shared=shared)
        arguments = dpdk.function_arguments(memory, function.memory_mb, sockets)
        settings = function.config | {"dpdk": arguments, "control": control}
        if function.role == "secondary":
            settings["primary"] = str(self.instance.control_socket(FRONT))
        config.write_text(json.dumps(settings))
        if function.step is not None:
            self._start_worker(function.name, function.step, config, alerts_folder)
        elif function.name == FRONT:
            self._spawn(FRONT, self._front.command(config), {})
        else:
            self._spawn(FEEDER, [str(paths.native("tandem-feed")), "run", str(config)], {})

    def _start_worker(self, name: str, step: int, config: Path, alerts_folder: Path) -> None:
        log = alerts.log_path(alerts_folder, name, self.instance.record.steps[step]["mode"])
        folder = self.instance.engine_folder(step)
        with processes.uninterrupted():
            worker = self._engines[step].worker(folder, config, log, self._replay)
            self.instance.record.spools += [worker.spool] if worker.spool else []
            self._spawn(name, worker.command, worker.environment)
        if worker.spool and not self._replay:
            self._spawn(f"{name}-alerts", spool.follow_command(worker.spool), {})

    def _start_switch(self, pci_devices: list[str]) -> None:
        switch = self.instance.switch
        self._spawn(DATABASE, switch.prepare_database(), switch.environment)
        self.wait("the switch's database", switch.database_socket.exists)
        devices = [word for address in pci_devices for word in ("-a", address)] or ["--no-pci"]
        command = switch.prepare_daemon(
            self.memory.for_switch() + devices,
            max(os.sched_getaffinity(0)),
            paths.native("tandem-edge.so"),
        )
        self._spawn(SWITCH, command, switch.environment)
        self.wait("the switch", switch.is_ready)
        switch.steer(self._plan.links)

    def _connect_functions(self) -> None:
        # A port that is added before its function listens would be retried only once a second.
        waiting = [port for function in self._plan.functions for port in function.ports]

        def connect_those_listening() -> bool:
            for port in [port for port in waiting if self._socket(port).exists()]:
                self.add_port(VhostPort(port, self._socket(port)))
                waiting.remove(port)
            return not waiting

        self.wait("the functions' ports", connect_those_listening)

    def _workers_answer(self) -> bool:
        status = self.instance.ask(FRONT, "status")
        return status is not None and all(
            worker["up"] for step in status["steps"] for worker in step.get("workers", [])
        )

    def _review_rules(self) -> list[str]:
        warnings = []
        for index, engine in self._engines.items():
            first = next(worker for worker in self._plan.workers if worker.step == index)
            report = engine.read_log(self.instance.log(first.name).read_text(errors="replace"))
            if report.failed:
                raise inspection.refusal(self._file, index, report.errors)
            self.instance.record.rules[index] = report
            warnings += inspection.review(self._file, index, report)
        return warnings
