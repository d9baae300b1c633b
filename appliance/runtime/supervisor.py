"""Starts again whatever dies in a live chain: python -m appliance.runtime.supervisor FOLDER

No packet depends on it. It stays in the network namespace of the chain's ports, and that is how a
new switch finds them. One of its threads takes them again when they have gone and come back.
"""

import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from appliance.alerts import log_files
from appliance.core import files, log, paths
from appliance.host import processes
from appliance.host.processes import Program
from appliance.runtime import counters, edge_drops
from appliance.runtime.instance import SUPERVISOR, SWITCH, Instance
from appliance.runtime.link_relay import LinkRelay
from appliance.runtime.port_watch import PortWatch
from appliance.runtime.watchdog import Watchdog
from tandem_ovs.switch import SwitchError

FIRST_DELAY_SECONDS = 0.1
LONGEST_DELAY_SECONDS = 30
SETTLED_SECONDS = 5
STEADY_SECONDS = 10
"""A program that has run for this long starts its back-off afresh."""

LOOK_AGAIN = signal.SIGURG
"""Harmless to a supervisor that has no handler yet."""

_logger = logging.getLogger(__name__)


@dataclass
class Backoff:
    started: float = float("-inf")
    delay: float = 0
    due: float | None = None

    def died(self, now: float) -> None:
        steady = now - self.started >= STEADY_SECONDS
        self.delay = FIRST_DELAY_SECONDS if steady else min(2 * self.delay, LONGEST_DELAY_SECONDS)
        self.due = now + self.delay

    def start(self, now: float) -> None:
        self.started, self.due = now, None


def start(instance: Instance) -> None:
    """From the network namespace of the chain's ports."""
    command = processes.module("appliance.runtime.supervisor", instance.folder)
    with processes.uninterrupted():
        child = instance.start(
            Program(
                name=SUPERVISOR,
                role="supervisor",
                command=command,
                environment={"TANDEM_STATE_DIR": str(paths.state_dir())},
                isolated=False,
            )
        )
        files.link(instance.namespace, f"/proc/{child.pid}/ns/net")


def notify(instance: Instance) -> None:
    """After an edit has changed the record's programs."""
    for process in instance.processes(SUPERVISOR):
        process.send(LOOK_AGAIN)


class Supervisor:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._programs: list[Program] = []
        self._backoffs: dict[str, Backoff] = {}
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        # An earlier supervisor may have been killed before it had given a new switch its rules.
        self._steered = False
        self._steering: Future[None] | None = None
        self._aside = ThreadPoolExecutor(1)
        self._steering_log = log.Recurring(_logger, "giving the switch its rules")

    def _restart(self, program: Program) -> None:
        inner = [each.name for each in self._programs if each.within == program.name]
        if inner:
            processes.stop(self._instance.processes(*inner), 5)
        if program.within and not self._instance.is_running(program.within):
            return
        self._backoffs[program.name].start(time.monotonic())
        try:
            self._children[program.name] = self._instance.start(program)
        except OSError as error:
            _logger.error("%s could not be started: %s", program.name, error)

    def _tend(self, program: Program) -> int | None:
        """Returns a descriptor that is readable when the program dies, if it is running."""
        backoff = self._backoffs[program.name]
        for process in self._instance.processes(program.name):
            if (handle := process.handle()) is not None:
                return handle
        if backoff.due is None:
            if child := self._children.pop(program.name, None):
                child.wait()
            if program.name == SWITCH:
                self._steered, self._steering = False, None
                counters.note_switch_gone(self._instance)
            backoff.died(time.monotonic())
            _logger.warning("%s has died. It starts again in %g s", program.name, backoff.delay)
        elif backoff.due <= time.monotonic():
            self._restart(program)
        return None

    def _steer(self) -> None:
        """In a thread, since a switch answers nothing while its database waits for a restart."""
        if self._steered or not self._instance.switch.is_ready():
            return
        self._steering = self._steering or self._aside.submit(self._instance.switch.restore_rules)
        try:
            self._steering.result(FIRST_DELAY_SECONDS)
        except TimeoutError:
            return
        except (SwitchError, OSError) as error:
            self._steering_log.failed(error)
            self._steering = None
        else:
            self._steering_log.succeeded()
            self._steered = True
            counters.note_switch_back(self._instance)

    def _read_programs(self) -> None:
        """A function that an edit is still starting is the edit's to watch."""
        self._instance = Instance.open(self._instance.folder)
        record = self._instance.record
        self._programs = [
            each
            for each in record.programs
            if each.name != SUPERVISOR
            and (each.role == "switch" or each.function in record.functions or not record.functions)
        ]
        self._backoffs = {
            each.name: self._backoffs.get(each.name, Backoff()) for each in self._programs
        }
        for name, child in list(self._children.items()):
            if name not in self._backoffs and child.poll() is not None:
                del self._children[name]

    def run(self) -> None:
        signals, raised = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(raised)
        signal.signal(LOOK_AGAIN, lambda *_: None)
        while True:
            with suppress(BlockingIOError):
                os.read(signals, 1 << 16)
            self._read_programs()
            handles = [each for each in map(self._tend, self._programs) if each is not None]
            self._steer()
            settled = self._steered and len(handles) == len(self._programs)
            pause = SETTLED_SECONDS if settled else FIRST_DELAY_SECONDS / 2
            select.select([*handles, signals], [], [], pause)
            for handle in handles:
                os.close(handle)


if __name__ == "__main__":
    log.start()
    threading.Thread(target=Watchdog(Path(sys.argv[1])).run, daemon=True).start()
    threading.Thread(target=PortWatch(Path(sys.argv[1])).run, daemon=True).start()
    threading.Thread(target=LinkRelay(Path(sys.argv[1])).run, daemon=True).start()
    threading.Thread(target=log_files.keep_bounded, daemon=True).start()
    threading.Thread(target=edge_drops.keep_logging, args=[Path(sys.argv[1])], daemon=True).start()
    Supervisor(Instance.open(Path(sys.argv[1]))).run()
