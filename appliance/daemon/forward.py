"""Forwards what is stored: python -m appliance.daemon.forward

Each target has a thread, so one that is slow or dead holds up no other.
"""

import logging
import os
import signal
import sys
import threading
import time

from appliance.core import database, log
from appliance.core.errors import TandemError
from appliance.daemon import priority
from appliance.forwarding import first_release, sender, sources, store, targets, to_file
from appliance.forwarding.store import Stored
from appliance.host import web_user

PAUSE_SECONDS = 0.5
STOP_SECONDS = 3
"""For a sender to have its last session confirmed. After that, the session is sent again."""

_log = logging.getLogger(__name__)


class _Running:
    def __init__(self, target: Stored) -> None:
        self.target = target
        self._stop, self._deadline = threading.Event(), float("inf")
        self._thread = threading.Thread(target=self._run, name=target.name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            with store.connect() as db, sources.connect() as stores:
                sender.Sender(db, stores, self.target).run(self._stop)
        except TandemError as error:
            _log.error("forwarding to %s: %s", self.target.name, error)
            self._stop.wait(sender.RETRY_SECONDS_MAX)

    def stop(self) -> None:
        self._stop.set()
        self._deadline = min(self._deadline, time.monotonic() + STOP_SECONDS)

    def is_over(self) -> bool:
        return not self._thread.is_alive() or time.monotonic() > self._deadline


class Senders:
    def __init__(self) -> None:
        self._running: dict[str, _Running] = {}

    def tend(self, db: database.Connection) -> None:
        """Has one run for each target, with its present settings."""
        self._running = {name: each for name, each in self._running.items() if not each.is_over()}
        wanted = store.every(db)
        for name, each in self._running.items():
            if wanted.get(name) != each.target:
                each.stop()
        for name in wanted.keys() - self._running.keys():
            self._running[name] = _Running(wanted[name])

    def stop(self) -> None:
        for each in self._running.values():
            each.stop()
        while not all(each.is_over() for each in self._running.values()):
            time.sleep(0.02)


def _run() -> None:
    senders, tending = Senders(), log.Recurring(_log, "forwarding")
    try:
        while True:
            try:
                first_release.adopt()
                targets.place_restored()
                with store.connect() as db:
                    while True:
                        senders.tend(db)
                        tending.succeeded()
                        time.sleep(PAUSE_SECONDS)
            except (TandemError, OSError) as error:
                tending.failed(error)
                time.sleep(sender.RETRY_SECONDS_MAX)
    except KeyboardInterrupt:
        senders.stop()


if __name__ == "__main__":
    log.start()
    sys.setrecursionlimit(2 * sys.getrecursionlimit())  # for the deepest JSON that ingest can store
    priority.yield_to_packets()
    web_user.enter(to_file.folder())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _run()
    os._exit(0)  # on spare CPU time, Python's own tidying could take seconds
