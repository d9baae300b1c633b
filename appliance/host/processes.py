"""Starts processes, and finds and stops them again from a later command."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
REAP_SECONDS = 3

_GATE = 'read -r _ && exec "$@" </dev/null'


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third, or none if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def _identity(stat: list[str]) -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + "/" + stat[19]


Role = Literal["supervisor", "front", "worker", "guest", "switch"]


class Program(BaseModel):
    """All that is needed to start one of a chain's processes, and to start it again."""

    name: str
    role: Role
    command: list[str]
    environment: dict[str, str] = {}
    sockets: list[Path] = []
    """Those that it makes. One that an earlier process has left would pass for its own."""
    within: str | None = None
    """The program in whose memory it works, and which it cannot outlive."""
    isolated: bool = True
    """In an empty network namespace."""
    confined: bool = False
    """It shuts itself into a jail, and needs a mount namespace for that."""

    @property
    def function(self) -> str:
        """The one that it is, or serves."""
        return self.name.removesuffix("-guest").removesuffix("-alerts")


def module(name: str, argument: Path) -> list[str]:
    """The command for one of Tandem's own Python programs."""
    return [sys.executable, "-P", "-m", name, str(argument)]


def zone_file() -> Path | None:
    """The file of the time zone in which alerts are stamped, if it has one."""
    path = Path("/usr/share/zoneinfo", os.environ.get("TZ", "/etc/localtime").removeprefix(":"))
    return path if path.is_file() else None


class Process(BaseModel):
    """A process, told apart by its start from any other that is later given its number."""

    name: str
    pid: int
    started: str
    restarts: int = 0

    @classmethod
    def of(cls, name: str, pid: int) -> "Process":
        return cls(name=name, pid=pid, started=_identity(_stat(pid)))

    def alive(self) -> bool:
        stat = _stat(self.pid)
        return bool(stat) and stat[0] not in "ZX" and _identity(stat) == self.started

    def stopped(self) -> bool:
        """By a signal such as SIGSTOP."""
        return _stat(self.pid)[:1] == ["T"] and self.alive()

    def handle(self) -> int | None:
        """A new descriptor for it, unless it has died."""
        try:
            handle = os.pidfd_open(self.pid)
        except OSError:
            if self.alive():  # so the fault is this process's, such as having no descriptor left
                raise
            return None
        if self.alive():
            return handle
        os.close(handle)
        return None

    def send(self, number: int) -> None:
        """Signal it, unless it has died."""
        if (handle := self.handle()) is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, number)
            os.close(handle)

    def cpu_seconds(self) -> float:
        """Of all its threads, in user and kernel mode."""
        stat = _stat(self.pid)
        return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK") if stat else 0.0


def start(
    program: Program, log: Path, environment: dict[str, str], *, tied: bool, piped: bool
) -> subprocess.Popen[bytes]:
    """Start a process out of the terminal's reach.

    A tied one dies with its caller, however that ends. Any other waits for release(), so a caller
    that is killed before it has noted the process leaves none behind.
    """
    tie = ["setpriv", "--pdeathsig", "KILL"] if tied else ["sh", "-c", _GATE, "sh"]
    isolate = ["unshare", "--net"] if program.isolated else []
    isolate += ["--mount", "--propagation", "slave"] if program.confined else []
    for socket in program.sockets:
        socket.unlink(missing_ok=True)
    with log.open("ab") as output:
        return subprocess.Popen(
            [*isolate, *tie, *program.command],
            env={"PATH": os.defpath}
            | {"TZ": os.environ.get("TZ", ":/etc/localtime")}
            | environment
            | program.environment,
            cwd="/",
            stdin=subprocess.PIPE if piped or not tied else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else output,
            stderr=output,
            start_new_session=True,
        )


def release(child: subprocess.Popen[bytes]) -> None:
    assert child.stdin
    with suppress(BrokenPipeError), child.stdin as gate:
        gate.write(b"\n")


def stop(processes: list[Process], patience_seconds: float) -> bool:
    """End these processes, and wait for them. False if any had to be killed."""
    handles = [each for each in map(Process.handle, processes) if each is not None]
    for handle in handles:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGTERM)
            signal.pidfd_send_signal(handle, signal.SIGCONT)
    willing = True
    for handle in handles:
        if not select.select([handle], [], [], patience_seconds if willing else 0)[0]:
            willing = False
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            select.select([handle], [], [], 60)
        os.close(handle)
    return willing


def reap(processes: list[Process]) -> None:
    """Wait, briefly, until these dead processes have left the process table."""
    deadline = time.monotonic() + REAP_SECONDS
    for process in processes:
        while (stat := _stat(process.pid)) and _identity(stat) == process.started:
            with suppress(ChildProcessError):  # then it is for init to collect
                os.waitpid(process.pid, os.WNOHANG)
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and its like until the block is over."""
    caught: list[int] = []
    handlers = {
        each: signal.signal(each, lambda number, _: caught.append(number)) for each in INTERRUPTS
    }
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
    if caught:
        signal.raise_signal(caught[0])
