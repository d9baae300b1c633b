"""A running chain: one folder, with a record of everything that was done to the host for it.

The record is written as each thing is done, so any later command can undo all of it.
"""

import fcntl
import json
import logging
import os
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, computed_field, field_validator

from appliance.alerts import spool
from appliance.chain import plan
from appliance.chain.deployment import Deployment
from appliance.chain.model import Chain
from appliance.chain.plan import FEEDER, Placement
from appliance.core import files, paths
from appliance.core.errors import BadInputError, TandemError
from appliance.core.names import NAME
from appliance.functions.engines.report import RuleReport
from appliance.host import commands, facts, privileges, processes
from appliance.host.processes import Process, Program, Role
from appliance.runtime import kernel_ports, lent_interfaces, lost_link, port_holds, port_namespace
from tandem_ovs.pollers import Pollers
from tandem_ovs.ports import Port
from tandem_ovs.switch import Switch, sleep_in_earnest

SWITCH = "switch"
DATABASE = "switch-database"
SUPERVISOR = "supervisor"
REPLAY = "replay."
ANSWER_SECONDS = {"none": 3, "kvm": 3, "tcg": 20}
FLOWS_SAVED_A_SECOND = {"none": 200_000, "kvm": 50_000, "tcg": 5_000}
REPLY_MAX = 1 << 20

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")


def switch_pollers(count: int) -> list[str]:
    return [SWITCH, *(f"{SWITCH}-poller{number}" for number in range(1, count))]


class Unfinished(BaseModel):
    """A live change that has begun, and what it takes to make the chain fit its record again."""

    command: Process | None
    """That is making it."""
    edits_steps: bool
    front_may_differ: bool = False
    engine_folders: dict[int, Path]
    """With the record's rules, for each step whose workers may have others."""


class Record(BaseModel):
    name: str
    deployment: Deployment | None = None
    """What it runs."""
    source: Path | None = Field(default=None, exclude_if=lambda value: not value)
    text: str = Field(default="", exclude_if=lambda value: not value)
    """The first release wrote these two, and no deployment."""
    unfinished: Unfinished | None = None
    runtime: Literal["process", "vm"] = "process"
    accelerator: Literal["none", "kvm", "tcg"] = "none"
    images: list[Path] = []
    cpus: dict[str, int] = {}
    """Of the pollers that are pinned."""
    switch_cpus: list[int] = []
    """Of each of its switch's pollers, pinned or not. Earlier releases had one, and noted none."""
    shards: int = 1
    """Of its front end."""
    steps: list[dict[str, Any]] = []
    """Each step's kind, and the settings that `status` shows."""
    list_warnings: list[str] = Field(default=[], exclude_if=lambda value: not value)
    """Kept for `status`, since it takes seconds to go through a long list."""
    layout: list[Placement] = []
    functions: list[str] = []
    ports: dict[str, str] = {}
    vlans: list[int] = []
    taps: dict[str, str] = {}
    namespace: int = 0
    network: int = 0
    """The same namespace, as saved_flows.network() numbers it."""
    follows_ports: bool = False
    """Its interfaces are in port_holds. The first release's switch keeps to fixed ones."""
    raised: list[str] = []
    """For such a switch, the interfaces that were down until the chain came up."""
    made: list[str] = []
    """Interfaces that were not there."""
    hugepages: bool = False
    page_mb: int = 0
    port_numbers: dict[str, int] = {}
    rules: dict[int, RuleReport] = {}
    spools: list[Path] = []
    programs: list[Program] = []
    run: int = 0
    """Tells this start of the chain from any other. Its timed blocks end with it."""
    ready: bool = False

    @field_validator("cpus")
    @classmethod
    def _by_todays_names(cls, cpus: dict[str, int]) -> dict[str, int]:
        """In earlier releases, a front end's further threads served its edge ports."""
        return {name.replace("front-edge", "front-shard"): cpu for name, cpu in cpus.items()}

    @property
    def chain(self) -> Chain:
        return (self.deployment or Deployment(text=self.text)).chain

    @property
    def pollers(self) -> Pollers:
        return Pollers(self.switch_cpus, self.shards)

    @property
    def max_flows(self) -> int:
        return self.chain.max_flows if self.deployment or self.text else 0

    @property
    def latency(self) -> Literal["normal", "low"]:
        return self.chain.latency if self.deployment or self.text else "normal"

    @computed_field
    def fixed(self) -> dict[str, object]:
        """For the supervisor of a chain that the first release started, which reads this record."""
        steps = (step for step in self.chain.steps) if self.deployment or self.text else ()
        return {"steps": [{e.kind: {"workers": e.settings.worker_count()}} for e in steps]}

    def is_interrupted(self) -> bool:
        """Whether a change is unfinished, and no command is at work on it."""
        command = self.unfinished and self.unfinished.command
        return self.unfinished is not None and not (command and command.alive())

    def strays(self) -> list[Program]:
        """The programs of steps that a change has not yet given the chain, or has taken away."""
        of_steps = (each for each in self.programs if each.role in ("worker", "guest"))
        return [each for each in of_steps if each.function not in self.functions]


class Instance:
    def __init__(self, folder: Path, record: Record) -> None:
        self.folder = folder
        self.record = record
        self.layout = record.layout
        """The record's, except in an edit that is not yet complete."""
        self.switch = Switch(folder / SWITCH, files.write)
        self.hugetlbfs = folder / "hugepages"
        self.namespace = folder / "namespace"
        """A link to the network namespace of the chain's ports."""
        self.is_replay = record.name.startswith(REPLAY)

    @classmethod
    def open(cls, folder: Path) -> "Instance":
        try:
            return cls(folder, Record.model_validate_json((folder / "record.json").read_bytes()))
        except FileNotFoundError:
            return cls(folder, Record(name=folder.name))

    def save(self) -> None:
        files.write(self.folder / "record.json", self.record.model_dump_json(), durable=False)

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def console(self, function: str) -> Path:
        return self.folder / f"{function}.console.log"

    def port_socket(self, port: str) -> Path:
        return self.folder / f"{port}.sock"

    def add_port(self, port: Port, first_poller: int | None = None) -> None:
        """To its switch. Unless told, ports take turns at whose poller gets their first queue."""
        number = self.record.port_numbers[port.name]
        first = number if first_poller is None else first_poller
        self.switch.add_port(port, number, self.record.pollers.port_settings(port.queues, first))

    def slot(self, step: int) -> int:
        return self.layout[step].slot if self.layout else step

    def worker_name(self, step: int, worker: int) -> str:
        return plan.worker_name(self.slot(step), worker)

    def engine_folder(self, step: int) -> Path:
        """A link to the configuration that a step's workers read."""
        return self.folder / f"step{self.slot(step) + 1}"

    def engine_folders(self, step: int) -> set[Path]:
        return set(self.folder.glob(f"step{self.slot(step) + 1}.*"))

    def new_engine_folder(self, step: int) -> Path:
        return self.engine_folder(step).with_suffix(f".{os.urandom(4).hex()}")

    def use_engine_folder(self, step: int, folder: Path) -> None:
        files.link(self.engine_folder(step), folder.name)

    def control_socket(self, function: str) -> Path:
        return self.folder / f"{function}.ctl"

    def request(
        self, function: str, request: dict[str, Any], seconds: float, handles: list[int]
    ) -> dict[str, Any] | None:
        """A function's reply, or None if it gives none."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.settimeout(seconds)
            try:
                connection.connect(str(self.control_socket(function)))
                socket.send_fds(connection, [json.dumps(request).encode()], handles)
                reply: dict[str, Any] = json.loads(connection.recv(REPLY_MAX))
            except (OSError, ValueError):
                return None
        return reply

    def ask(self, function: str, command: str, **arguments: object) -> dict[str, Any] | None:
        seconds = ANSWER_SECONDS[self.record.accelerator]
        return self.request(function, {"command": command, **arguments}, seconds, [])

    def start(self, program: Program) -> subprocess.Popen[bytes]:
        """Each process has a file of its own, so that a restart need not wait for the lock."""
        with processes.uninterrupted():
            if all(each.name != program.name for each in self.record.programs):
                self.record.programs.append(program)
                self.save()
            earlier = self.processes(program.name)
            child = processes.start(
                program,
                self.log(program.name),
                {"RUNTIME_DIRECTORY": str(self.folder)},  # DPDK keeps its own files below that
                tied=self.is_replay,
                piped=program.name == FEEDER,
            )
            process = Process.of(program.name, child.pid)
            process.restarts = earlier[0].restarts + 1 if earlier else 0
            path = self.folder / f"{program.name}.process"
            files.write(path, process.model_dump_json(), durable=False)
            if not self.is_replay:
                processes.release(child)
        return child

    def processes(self, *names: str) -> list[Process]:
        """The latest process of each of these programs, or of all."""
        found = []
        for name in names or [program.name for program in self.record.programs]:
            with suppress(FileNotFoundError):
                text = (self.folder / f"{name}.process").read_bytes()
                found.append(Process.model_validate_json(text))
        return found

    def spare_shared_core(self) -> None:
        for process in self.processes(SWITCH) if SWITCH not in self.record.cpus else []:
            sleep_in_earnest(process.pid)

    def is_running(self, *names: str) -> bool:
        return any(process.alive() for process in self.processes(*names))

    def _stop(self, role: Role, patience_seconds: float) -> bool:
        names = [program.name for program in self.record.programs if program.role == role]
        return not names or processes.stop(self.processes(*names), patience_seconds)

    def stop_functions(self, patience_seconds: float) -> bool:
        """Stop the front end, then the workers. False if a worker's last alerts may be lost."""
        self._stop("supervisor", 10)
        accelerator = self.record.accelerator
        saving = self.record.max_flows / FLOWS_SAVED_A_SECOND[accelerator]
        self._stop("front", min(patience_seconds, ANSWER_SECONDS[accelerator] + saving))
        return self._stop("worker", patience_seconds)

    def among_ports(self, work: Callable[[], _Result]) -> _Result | None:
        """Do it in the network namespace of the chain's ports. None if that is gone."""
        return port_namespace.call(self.namespace, self.record.namespace, self.record.network, work)

    def _release_interfaces(self, needed: set[str]) -> None:
        record = self.record
        others = [Instance.open(folder) for folder in folders() if folder != self.folder]
        others = [each for each in others if each.record.namespace == record.namespace]
        shared = {name for each in others for name in each.record.raised + each.record.made}
        holds = port_holds.of(self.folder)
        kept = [
            each.name for each in holds if each.port in needed and each.name in record.port_numbers
        ]
        kernel_ports.release(self.folder, kept, left_up=shared)
        shared |= {hold.port for each in others for hold in port_holds.of(each.folder)}
        remade = {each.port for each in holds if each.appeared is not None}  # by someone else
        for interface in set(record.raised + record.made) - needed - shared - remade:
            try:
                if interface in record.made:
                    commands.run("ip", "link", "delete", "dev", interface)
                else:
                    commands.run("ip", "link", "set", "dev", interface, "down")
            except TandemError as error:
                if interface in facts.interfaces():
                    _log.warning("%s is not put back as it was: %s", interface, error)

    def release_interfaces(self, needed: set[str]) -> None:
        """Put the others back as they were, unless another chain has them too."""
        record = self.record
        if record.raised or record.made or port_holds.folder_of(self.folder).exists():
            self.among_ports(lambda: self._release_interfaces(needed))
        record.raised = [each for each in record.raised if each in needed]
        record.made = [each for each in record.made if each in needed]

    def _empty(self) -> None:
        """The record goes last, so a later command can finish this."""
        for path in sorted(self.folder.iterdir(), key=lambda each: each.name == "record.json"):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        self.folder.chmod(0o700)
        self.record, self.layout = Record(name=self.record.name), []

    def clear(self, patience_seconds: float) -> None:
        """Undo everything. The empty folder stays, since the lock is on it."""
        with processes.uninterrupted():
            self.stop_functions(patience_seconds)
            self._stop("guest", 0)
            with lent_interfaces.taken_back(self.folder, self.among_ports):
                self._stop("switch", 0)  # its namespace goes with it
            processes.reap(self.processes())
            if (lost := lost_link.read(self.folder)) and (lowered := lost.lowered):
                self.among_ports(lambda: lost_link.raise_interface(lowered))
            self.release_interfaces(set())
            if self.hugetlbfs.is_mount():
                commands.run("umount", "--lazy", str(self.hugetlbfs))
            try:
                for folder in self.record.spools:
                    spool.finish(folder)
            finally:  # a spool that cannot be converted stays for the chain's next start
                self._empty()


def _is_ours(folder: Path) -> bool:
    return (folder / "record.json").exists()


def folders() -> list[Path]:
    """Those of live chains, and of replays, whose names have a dot."""
    return sorted(filter(_is_ours, paths.run_dir().glob("*/")))


def running(name: str | None = None) -> list[Instance]:
    """Every live chain, or the one with this name."""
    if paths.run_dir().exists():
        privileges.require_root("Looking at chains")
    found = [Instance.open(each) for each in folders() if NAME.fullmatch(each.name)]
    named = [each for each in found if name in (None, each.record.name)]
    if name and not named:
        others = ", ".join(each.record.name for each in found) or "none"
        raise BadInputError(f"no chain named {name} is up. Those that are: {others}")
    return named


class BusyError(TandemError):
    pass


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands from starting or stopping the chain in this folder."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError(
                f"another command is starting or stopping {folder.name}. Wait for it"
            ) from None
        if not os.path.samestat(os.fstat(handle), folder.stat()):
            raise BusyError(f"another command has just stopped {folder.name}. Try again")
        yield
    finally:
        os.close(handle)


@contextmanager
def held(name: str) -> Iterator[Instance]:
    """The chain of this name, up or not, and locked. If it ends up empty, its folder goes."""
    folder = paths.run_dir() / name
    # Chains take turns by locking the folder that they are in, so no other user may open it.
    folder.parent.mkdir(mode=0o711, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(folder):
        if not _is_ours(folder) and any(not e.name.startswith(".") for e in folder.iterdir()):
            raise BusyError(f"{folder} exists, and is not Tandem's. Remove it")
        try:
            yield Instance.open(folder)
        finally:
            if not _is_ours(folder):
                shutil.rmtree(folder)
                with suppress(OSError):  # other chains are up
                    folder.parent.rmdir()


@contextmanager
def for_replay(deployment: Deployment) -> Iterator[Instance]:
    """A private instance, which lasts as long as the block."""
    with held(f"{REPLAY}{os.getpid()}") as instance:
        try:
            instance.record.deployment = deployment
            instance.save()
            yield instance
        finally:
            instance.clear(patience_seconds=0)


def sweep() -> None:
    """Remove what commands that were killed outright have left, and chains that have died."""
    for folder in folders():
        with suppress(BusyError, FileNotFoundError), held(folder.name) as instance:
            if not instance.record.ready or not instance.is_running():
                instance.clear(patience_seconds=0)
