"""Finds the programs of a live chain that hang, and kills them for the supervisor to restart."""

import logging
import signal
import time
from contextlib import suppress
from pathlib import Path

from appliance.chain.plan import FRONT
from appliance.chain.steps.status import Worker
from appliance.core import log
from appliance.host.processes import Process
from appliance.runtime import counters, gate
from appliance.runtime import instance as instances
from appliance.runtime.instance import SWITCH, Instance

PERIOD_SECONDS = {"none": 1, "kvm": 1, "tcg": 10}
HUNG_SECONDS = {"none": 20, "kvm": 20, "tcg": 300}

_logger = logging.getLogger(__name__)


def _process(instance: Instance, name: str) -> Process | None:
    return next(iter(instance.processes(f"{name}-guest") or instance.processes(name)), None)


class Watchdog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._well: dict[str, tuple[int, float]] = {}
        """When each last answered, and as which process. One that is starting has no entry."""
        self._connected: dict[str, tuple[int, float]] = {}
        """The same for each worker's heartbeats."""

    def _overdue(
        self, instance: Instance, seen: dict[str, tuple[int, float]], name: str, well: bool
    ) -> bool:
        if not (process := _process(instance, name)) or not process.alive():
            return False
        if well:
            seen[name] = process.pid, time.monotonic()
        pid, since = seen.get(name, (0, 0))
        patience = HUNG_SECONDS[instance.record.accelerator]
        return pid == process.pid and time.monotonic() - since > patience

    def _kill(self, instance: Instance, name: str, why: str) -> None:
        """Not during a change, which may rightly keep a program busy and has its own limits."""
        with suppress(instances.BusyError), instances.locked(self._folder):
            if process := _process(instance, name):
                _logger.warning("%s %s, and is killed", name, why)
                process.send(signal.SIGKILL)
                self._connected.clear()

    def _check_workers(self, instance: Instance, workers: list[Worker]) -> None:
        cut_off = []
        for worker in workers:
            name, up = worker.name, worker.up
            answers = up or instance.ask(name, "status") is not None
            if self._overdue(instance, self._well, name, answers):
                self._kill(instance, name, "hangs")
            elif self._overdue(instance, self._connected, name, up) and answers:
                cut_off.append(name)
        for name in cut_off if any(each.up for each in workers) else cut_off and [SWITCH]:
            self._kill(instance, name, "lets no heartbeat through")

    def turn(self) -> None:
        instance = Instance.open(self._folder)
        switching = instance.switch.answers()
        instance.spare_shared_core()  # a new switch makes its poller when it sees fit
        if self._overdue(instance, self._well, SWITCH, switching):
            self._kill(instance, SWITCH, "hangs")
        status = counters.front_status(instance)
        if self._overdue(instance, self._well, FRONT, status is not None):
            self._kill(instance, FRONT, "hangs")
        if not status or not switching:  # then silence says nothing about a worker's link
            self._connected.clear()
        if status and status.path and not gate.applies(instance.record.chain):
            gate.order(instance, None)  # it started with the settings of a former member
        if status and counters.has_planned_steps(instance, status):
            counters.name_workers(instance, status)
            self._check_workers(instance, status.workers())

    def run(self) -> None:
        period = PERIOD_SECONDS[Instance.open(self._folder).record.accelerator]
        watching = log.Recurring(_logger, "watching for programs that hang")
        while True:
            try:
                self.turn()
            except Exception as error:  # nothing would start this thread again
                watching.failed(error)
            else:
                watching.succeeded()
            time.sleep(period)
