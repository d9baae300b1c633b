"""Brings up a plan's switch and functions, in either runtime."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from appliance.alerts import eve
from appliance.chain.chainfile import ChainFile
from appliance.chain.plan import CAPTURE, FEEDER, FRONT, Function, Plan
from appliance.core import progress, settings
from appliance.core.errors import BadInputError, TandemError
from appliance.functions import fronts, inspection
from appliance.functions.engines import Engine
from appliance.functions.engines.report import RuleReport
from appliance.functions.invocation import Invocation
from appliance.host import commands, native, processes
from appliance.host.processes import Program
from appliance.runtime import (
    allocation,
    attachments,
    choice,
    counters,
    front_files,
    program_health,
    reservations,
    rolling_capture,
    seal,
)
from appliance.runtime.allocation import Allocation, Request
from appliance.runtime.cores import Cores
from appliance.runtime.instance import DATABASE, SWITCH, Instance
from appliance.runtime.interface import Place, Runtime
from appliance.runtime.places import Places
from appliance.runtime.switch_programs import SwitchPrograms
from tandem_ovs import offloader, steering
from tandem_ovs.ports import OffloaderPort
from tandem_ovs.switch import VSWITCHD

START_SECONDS = 900
"""A large rule set takes minutes to compile on a small, busy machine."""

SHARED_FOLDER_MAX = 60
"""Leaves room for the sockets through which DPDK's processes talk to each other."""

# An engine allocates for every segment. With these, glibc takes memory from the kernel in large,
# transparent hugepages, keeps it, and serves small blocks from each thread's own lists.
_ALLOCATOR = {
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{each}"
        for each in (
            *("hugetlb=1", "arena_max=1", "tcache_count=1024"),
            *(f"top_pad={16 << 20}", f"trim_threshold={64 << 20}", f"mmap_threshold={32 << 20}"),
        )
    )
}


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
        self.reports: dict[int, RuleReport] = {}
        """Of the engines that it has started."""
        self.places = Places(instance, file, runtime)

    @cached_property
    def _cores(self) -> Cores:
        """The host's. Once this has started programs, as they were at that time."""
        return reservations.cores_beside(self.instance.folder.name)

    @cached_property
    def _allocation(self) -> Allocation:
        """Of the chain that is up, until this starts programs."""
        found = reservations.of(self.instance, self._cores.host)
        assert found
        return found

    def _request(self, cores: Cores) -> Request:
        in_guests = self._runtime.name == "vm"
        if self.instance.is_replay:
            return choice.replay_request(self._file, self._plan, in_guests)
        return choice.request(self._file, self._plan, in_guests, cores.host)

    def _allocate(self, cores: Cores) -> Allocation:
        return allocation.allocate(cores, self._request(cores))

    def check(self) -> None:
        """Raise an error for what the host lacks. The hugepages of a chain that is up will be free
        again when it restarts."""
        if not VSWITCHD.exists():
            raise TandemError(f"{VSWITCHD} is missing. Run `sudo make install` to install it")
        if not Path("/dev/net/tun").exists():  # the switch would start, and never make its bridge
            raise TandemError("/dev/net/tun is missing. Run `modprobe tun`")
        found = self._allocate(self._cores)
        if not (self._file.chain.hugepages and self.instance.record.hugepages):
            self._require_hugepages(found)
        if self._has_rings() and len(str(self.instance.folder)) > SHARED_FOLDER_MAX:
            raise BadInputError(
                f"with `link: ring`, {self.instance.folder} may have {SHARED_FOLDER_MAX} "
                "characters. Shorten the chain's name or TANDEM_RUN_DIR"
            )
        for function in self._plan.functions:
            if function.records and function.step is not None:
                self.places.make_records_folder(function.step)

    def _has_rings(self) -> bool:
        return any(function.role == "primary" for function in self._plan.functions)

    def _more_hugepages(self) -> str:
        return f"`tandem doctor {self._file.path}` says how many to reserve"

    def _require_hugepages(self, found: Allocation) -> None:
        if self._request(self._cores).need_hugepages and not found.page_mb:
            what = "`link: ring` needs" if self._has_rings() else "PCI ports need"
            raise TandemError(f"{what} hugepages. {self._more_hugepages()}")

    def _placement_warnings(self) -> list[str]:
        found = self._allocation
        warnings = list(
            map(str, allocation.warnings(self._cores, self._request(self._cores), found))
        )
        if found.page_mb and (names := ", ".join(found.on_ordinary_pages())):
            warnings.append(f"no hugepages are left for {names}. {self._more_hugepages()}")
        return warnings

    def start(self, alerts_folder: Path, pci_devices: list[str]) -> list[str]:
        """Start everything but the edges, and wait until it works. Returns warnings."""
        self.check()
        with reservations.reserved(self.instance, self._allocate) as reserved:
            self._cores, self._allocation = reserved
            self._require_hugepages(self._allocation)
            self._describe()
            if self._runtime.is_this_build and not self.instance.is_replay:
                seal.create(self.instance)
            if self._has_rings():
                self._mount_hugepages()
            self._write_engines(list(self._engines))
            progress.stage("Starting the chain's programs, which load their rules")
            for function in self._plan.functions:
                self._start_function(function, alerts_folder)
            self._start_switch(pci_devices)
            self._connect(self._plan.functions)
            self.wait("the workers", self._workers_answer)
        self.instance.spare_shared_core()
        self._working = True
        warnings = self._review_rules(list(self._engines))
        self.instance.record.rules = self.reports
        if self._capture():
            warnings += rolling_capture.warnings_of_front(self.instance)
        return [*map(str, self._runtime.warnings), *self._placement_warnings(), *warnings]

    def add(self, functions: list[Function], engines: list[int], alerts_folder: Path) -> list[str]:
        """Start more functions beside a live chain, and the steps with these indexes afresh."""
        running = self._allocation

        def extend(cores: Cores) -> Allocation:
            request = self._request(cores)
            sizes_mb = {each.name: request.sizes_mb[each.name] for each in functions}
            to_pin = choice.pollers(self._file.chain, self._plan)
            return allocation.extend(
                cores, running, replace(request, sizes_mb=sizes_mb, to_pin=to_pin)
            )

        with reservations.reserved(self.instance, extend) as reserved:
            self._cores, self._allocation = reserved
            self._write_engines(engines)
            if functions:
                progress.stage("Starting the new programs")
            alerts_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for function in functions:
                self._start_function(function, alerts_folder)
            self._connect(functions)
            for function in functions:
                self.wait(function.name, partial(self._answers, function))
        self._working = True
        return [*(self._placement_warnings() if functions else []), *self._review_rules(engines)]

    def _answers(self, function: Function) -> bool:
        return self.instance.ask(function.name, "status") is not None

    def _write_engines(self, indexes: list[int]) -> None:
        for index in indexes:
            progress.stage(f"Preparing the rules of step {index + 1}")
            folder = self.instance.new_engine_folder(index)
            path_map = self._runtime.path_map(self.instance, self.instance.worker_name(index, 0))
            with inspection.refusals(self._file, index):
                self._engines[index].write_config(folder, path_map)
            self.instance.use_engine_folder(index, folder)

    def offer_front_config(self) -> str:
        """Put the plan's steps where a live front end can read them, and return that path."""
        path = self.places.write_config(self._live_front(), f"{FRONT}.next")
        self._runtime.deliver(self.instance, FRONT)
        return self._runtime.path_map(self.instance, FRONT)(path)

    def keep_front_config(self) -> None:
        """Have the front end start with them too, should it die."""
        place = self._live_front()
        config = self.places.write_config(place, FRONT)
        invocation = self._front_invocation(config)
        programs = {
            each.name: each for each in self._runtime.programs(self.instance, place, invocation)
        }
        record = self.instance.record
        record.programs = [programs.get(each.name, each) for each in record.programs]
        front_files.remove_unused(config)

    def _capture(self) -> Function | None:
        return next((each for each in self._plan.functions if each.name == CAPTURE), None)

    def fit_capture(self) -> list[str]:
        """Give a live chain's rolling capture the plan's size. Returns warnings."""
        if not (recorder := self._capture()):
            return []
        self.places.write_config(self._place(recorder, None), CAPTURE)
        warnings = rolling_capture.resize(self.instance, recorder.config["size_mb"])
        return warnings + rolling_capture.warnings_of_front(self.instance)

    def _front_invocation(self, config: Path) -> Invocation:
        command = self._front.command(config, self._runtime.path_map(self.instance, FRONT))
        needs_root = any(step.settings.NEEDS_ROOT for step in self._file.chain.steps)
        return Invocation(command, reads=None if needs_root else [])

    def _live_front(self) -> Place:
        return self._place(self._plan.functions[0], None)

    def _describe(self) -> None:
        record, runtime = self.instance.record, self._runtime
        record.runtime, record.accelerator = runtime.name, runtime.accelerator
        record.images = runtime.images
        record.hugepages, record.page_mb = self._allocation.page_mb > 0, self._allocation.page_mb
        record.switch_cpus = list(self._allocation.switch_cpus.values())
        record.shards = self._plan.functions[0].shards
        record.layout = self.instance.layout = self._plan.layout
        # A chain without workers still has the port, with no rule that leads to it.
        record.port_numbers = steering.port_numbers(self._plan.links, {f"{FRONT}-workers": 1})
        self.describe_steps({})
        self.instance.save()

    def describe_steps(self, earlier: dict[int, dict[str, Any]]) -> None:
        """In the record. A step that was there `earlier` goes on with the program that it has."""
        record, chain = self.instance.record, self._file.chain
        record.functions = [function.name for function in self._plan.functions]
        record.list_warnings = self._file.list_warnings()
        record.steps = [
            earlier.get(index, {}) | step.settings.shown() for index, step in enumerate(chain.steps)
        ]
        for function in self._plan.functions:
            if function.records and function.step is not None:
                record.steps[function.step]["folder"] = str(self.places.records_of(function.step))
        for index, step in chain.inspect_steps():
            if index not in earlier:
                engine = self._engines[index]
                record.steps[index] |= {
                    "program": self._runtime.describe(step.engine, engine.describe()),
                    "features": engine.features(),
                }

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
        report = RuleReport() if step is None else self._engines[step].read_log(log)
        # Until it opens its port, a worker has done nothing but read the user's settings.
        in_guest = self._runtime.name == "vm"
        opened = self._working if in_guest else self.instance.port_socket(name).exists()
        if step is not None and report.errors and 0 < status < 128 and not opened:
            return inspection.refusal(self._file, step, report.refusal())
        status = 128 - status if in_guest and status > 128 else status
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = report.errors or log.splitlines()[-5:]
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
        self.instance.hugetlbfs.mkdir()
        options = f"pagesize={self._allocation.page_mb}M,mode=0700"
        commands.run(
            "mount", "-t", "hugetlbfs", "-o", options, "tandem", str(self.instance.hugetlbfs)
        )

    def _place(self, function: Function, log: Path | None) -> Place:
        return self.places.of(function, log, self._cores, self._allocation)

    def _start_function(self, function: Function, alerts_folder: Path) -> None:
        instance, name, runtime = self.instance, function.name, self.places.runtime_of(function)
        inspecting = dict(self._file.chain.inspect_steps())
        step = None if function.step is None else inspecting.get(function.step)
        log = eve.log_path(alerts_folder, name, step.mode) if step else None
        place = self._place(function, log)
        config = self.places.write_config(place, name)
        path_map = runtime.path_map(instance, name)
        with processes.uninterrupted():
            if function.step is not None and step and log:
                invocation = self._engines[function.step].worker(
                    instance.engine_folder(function.step),
                    config,
                    runtime.alerts(instance, name, log),
                    instance.is_replay,
                    path_map,
                    place.events and Path(place.function.config["events"]),
                )
                invocation = replace(invocation, environment=_ALLOCATOR | invocation.environment)
                unsafe = settings.allows(settings.UNSAFE_RULES)
                invocation = replace(
                    invocation,
                    reads=None if unsafe else [*(invocation.reads or []), *step.files_named()],
                )
            elif name == FRONT:
                invocation = self._front_invocation(config)
            elif function.records:
                recorder = native.path("tandem-capture" if name == CAPTURE else "tandem-record")
                invocation = Invocation([str(recorder), str(config)])
            else:
                invocation = Invocation([str(native.path("tandem-feed")), "run", str(config)])
            for program in runtime.programs(instance, place, invocation):
                self._spawn(program)

    def _start_switch(self, pci_devices: list[str]) -> None:
        switch, programs = self.instance.switch, SwitchPrograms(self.instance, pci_devices)
        self._spawn(programs.database())
        self.wait(f"the {DATABASE}", switch.database_is_ready)
        chain = None if self.instance.is_replay else self._file.chain
        self._spawn(programs.daemon(self._cores.host, self._allocation, chain))
        self.wait(f"the {SWITCH}", switch.is_ready)
        numbers = self.instance.record.port_numbers
        switch.steer(self._plan.links, numbers)
        if offloader.NAME in numbers:
            self.instance.add_port(OffloaderPort(offloader.NAME))

    def _connect(self, functions: list[Function]) -> None:
        # A port that is added before its function listens would be retried only once a second.
        waiting = {port: function for function in functions for port in function.ports}

        def connect_those_listening() -> bool:
            for port in [port for port in waiting if self.instance.port_socket(port).exists()]:
                attachments.attach_function(self.instance, waiting.pop(port), port)
            return not waiting

        self.wait("the functions' ports", connect_those_listening)

    def _workers_answer(self) -> bool:
        status = counters.front_status(self.instance)
        if status is None or not rolling_capture.has_reached_recorder(status.model_extra):
            return False
        if any(worker.outdated for worker in status.workers()):
            found = program_health.outdated("a worker's image")
            raise TandemError(found.cause, found.cure)
        return all(worker.up for worker in status.workers())

    def _review_rules(self, indexes: list[int]) -> list[str]:
        warnings = []
        for index in indexes:
            engine, first = self._engines[index], self.instance.worker_name(index, 0)
            self.instance.ask(first, "status")  # a relay has caught up with the log when it answers
            report = engine.read_log(self.instance.log(first).read_text(errors="replace"))
            if report.failed:
                raise inspection.refusal(self._file, index, report.refusal())
            self.reports[index] = report
            warnings += inspection.review(self._file, index, report)
        return warnings
