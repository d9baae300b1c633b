"""Brings up a plan's switch and functions, in either runtime."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from appliance import alerts, fronts, host, inspection, paths
from appliance.chainfile import ChainFile
from appliance.engines import Engine
from appliance.errors import BadInputError, TandemError
from appliance.plan import FEEDER, FRONT, Function, Plan, worker_name
from appliance.runtime import choice, dpdk, processes
from appliance.runtime.instance import DATABASE, SWITCH, Instance
from appliance.runtime.interface import Place, Runtime
from appliance.runtime.on_host import OnHost
from appliance.runtime.processes import Program
from appliance.site import Job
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
        self,
        instance: Instance,
        file: ChainFile,
        plan: Plan,
        engines: dict[int, Engine],
        runtime: Runtime,
    ) -> None:
        self.instance = instance
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        self._file = file
        self._plan = plan
        self._engines = engines
        self._runtime = runtime
        self._front = fronts.prepare(file)
        self._working = False
        sizes_mb = [self._runtime_of(each).memory_mb(each) for each in plan.functions]
        free_pages = host.free_hugepages() if file.chain.hugepages else {}
        self.memory = dpdk.choose_memory(sizes_mb, free_pages)

    def _runtime_of(self, function: Function) -> Runtime:
        return OnHost() if function.name == FEEDER else self._runtime

    def start(self, alerts_folder: Path, pci_devices: list[str]) -> list[str]:
        """Start everything but the edges, and wait until it works. Returns warnings."""
        if not VSWITCHD.exists():
            raise TandemError(f"{VSWITCHD} is missing. Run `sudo make install` to install it")
        self._describe()
        if any(function.role == "primary" for function in self._plan.functions):
            self._mount_hugepages()
        for index, engine in self._engines.items():
            folder = self.instance.new_engine_folder(index)
            with inspection.refusals(self._file, index):
                engine.write_config(
                    folder, self._runtime.site(self.instance, worker_name(index, 0))
                )
            self.instance.use_engine_folder(index, folder)
        for function in self._plan.functions:
            self._start_function(function, alerts_folder)
        self._start_switch(pci_devices)
        self._connect_functions()
        self.wait("the workers", self._workers_answer)
        self._working = True
        return self._runtime.warnings + self._review_rules()

    def _describe(self) -> None:
        record, runtime = self.instance.record, self._runtime
        record.runtime, record.accelerator = runtime.name, runtime.accelerator
        record.images = runtime.images
        record.hugepages = self.memory.page_mb > 0
        if not self.instance.is_replay:
            record.cpus = choice.cores(self._file, self._plan, runtime)
        record.port_numbers = steering.port_numbers(self._plan.links)
        # A chain without workers still has the port, with no rule that leads to it.
        record.port_numbers.setdefault(f"{FRONT}-workers", len(record.port_numbers) + 1)
        record.steps = [
            {"kind": step.kind} | step.settings.model_dump(include=_SHOWN)
            for step in self._file.chain.steps
        ]
        record.fixed = inspection.fixed_settings(self._file.chain)
        for index, step in self._file.chain.inspect_steps():
            engine = self._engines[index]
            record.steps[index] |= {
                "program": runtime.describe(step.engine, engine.describe()),
                "features": engine.features(),
            }
        self.instance.save()

    def add_port(self, port: Port) -> None:
        self.instance.switch.add_port(port, self.instance.record.port_numbers[port.name])

    def wait(self, what: str, condition: Callable[[], bool]) -> None:
        emulated = self._runtime.accelerator == "tcg"
        seconds = START_SECONDS * (4 if emulated else 1)
        deadline = time.monotonic() + seconds
        while not condition():
            self.check_children()
            if time.monotonic() > deadline:
                raise TandemError(f"gave up waiting for {what} after {seconds} s")
            time.sleep(0.2 if emulated else 0.01)

    def check_children(self) -> None:
        for name, child in self.children.items():
            if child.poll() is None or (name == FEEDER and child.returncode == 0):
                continue
            function = name.removesuffix("-guest")
            if function != name and child.returncode == 0:  # its relay knows why
                name, child = function, self.children[function]
                child.wait()
            raise self._death(name, child.returncode)

    def _death(self, name: str, status: int) -> Exception:
        log = self.instance.log(name).read_text(errors="replace")
        if name == FRONT and (refusal := self._front.refusal(log)):
            return refusal
        step = next((each.step for each in self._plan.workers if each.name == name), None)
        reasons = [] if step is None else self._engines[step].read_log(log).errors
        # Until it opens its port, a worker has done nothing but read the user's settings.
        in_guest = self._runtime.name == "vm"
        opened = self._working if in_guest else self.instance.port_socket(name).exists()
        if step is not None and reasons and 0 < status < 128 and not opened:
            return inspection.refusal(self._file, step, reasons)
        status = 128 - status if in_guest and status > 128 else status
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = reasons or log.splitlines()[-5:]
        if (console := self.instance.console(name)).exists():
            cause = console.read_text(errors="replace").partition("Kernel panic")[0]
            said += cause.splitlines()[-5:]
        return TandemError(
            "\n".join([f"{name} {how}. `tandem doctor` may show why. It said:", *said])
        )

    def _spawn(self, program: Program) -> None:
        with processes.uninterrupted():
            self.children[program.name] = self.instance.start(program)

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

    def _start_function(self, function: Function, alerts_folder: Path) -> None:
        instance, name, runtime = self.instance, function.name, self._runtime_of(function)
        log = None
        if function.step is not None:
            log = alerts.log_path(alerts_folder, name, instance.record.steps[function.step]["mode"])
        place = Place(function, self.memory, instance.record.cpus.get(name), log)
        config = runtime.folder(instance, name) / f"{name}.json"
        config.parent.mkdir(exist_ok=True)
        config.write_text(json.dumps(runtime.settings(instance, place)))
        site = runtime.site(instance, name)
        with processes.uninterrupted():
            if function.step is not None and log:
                job = self._engines[function.step].worker(
                    instance.engine_folder(function.step),
                    config,
                    runtime.alerts(instance, name, log),
                    instance.is_replay,
                    site,
                )
            elif name == FRONT:
                job = Job(self._front.command(config, site))
            else:
                job = Job([str(paths.native("tandem-feed")), "run", str(config)])
            for program in runtime.programs(instance, place, job):
                self._spawn(program)

    def _start_switch(self, pci_devices: list[str]) -> None:
        switch = self.instance.switch

        def spawn(name: str, command: list[str], socket: Path) -> None:
            self._spawn(
                Program(
                    name=name,
                    role="switch",
                    command=command,
                    environment=switch.environment,
                    sockets=[socket],
                )
            )
            self.wait(f"the {name}", socket.exists)

        spawn(DATABASE, switch.prepare_database(), switch.database_socket)
        devices = [word for address in pci_devices for word in ("-a", address)] or ["--no-pci"]
        command = switch.prepare_daemon(
            self.memory.for_switch() + devices,
            self.instance.record.cpus.get(SWITCH, max(os.sched_getaffinity(0))),
            paths.native("tandem-edge.so"),
        )
        spawn(SWITCH, command, switch.bridge_socket)
        switch.steer(self._plan.links)

    def _connect_functions(self) -> None:
        # A port that is added before its function listens would be retried only once a second.
        waiting = [port for function in self._plan.functions for port in function.ports]

        def connect_those_listening() -> bool:
            for port in [port for port in waiting if self.instance.port_socket(port).exists()]:
                self.add_port(VhostPort(port, self.instance.port_socket(port)))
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
            first = worker_name(index, 0)
            self.instance.ask(first, "status")  # a relay has caught up with the log when it answers
            report = engine.read_log(self.instance.log(first).read_text(errors="replace"))
            if report.failed:
                raise inspection.refusal(self._file, index, report.errors)
            self.instance.record.rules[index] = report
            warnings += inspection.review(self._file, index, report)
        return warnings
