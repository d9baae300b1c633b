"""Stores what the chains log: python -m appliance.daemon.ingest

Alerts come first. Other records are read only while no alert waits.
"""

import fcntl
import gc
import logging
import signal
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import IO

from appliance.alerts import eve, store
from appliance.alerts.eve import Alert
from appliance.core import log
from appliance.core.database import Connection
from appliance.core.errors import TandemError
from appliance.core.rpc import Client
from appliance.daemon import priority
from appliance.daemon.event_ingest import EventIngest
from appliance.daemon.log_reading import LogReader
from appliance.events import store as event_store
from appliance.host import web_user

PAUSE_SECONDS = 0.25

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000

_log = logging.getLogger(__name__)


def confirmed(alert: Alert, failed_open: list[list[float]]) -> Alert:
    """`blocked` stays only on an alert whose packet was dropped."""
    rule = alert["alert"]
    if rule.get("action") == "blocked":
        moment = datetime.fromisoformat(alert["timestamp"]).timestamp() if failed_open else 0
        if "flow timeout" in str(alert.get("pkt_src")):  # the data had long passed
            rule["action"] = "allowed"
        elif any(start <= moment <= end for start, end in failed_open):
            rule["action"] = "unconfirmed"
    return alert


class Ingest(LogReader):
    KIND = "alerts"

    def _limits(self) -> store.Settings:
        return store.settings(self._db)

    def _expire(self) -> bool:
        store.expire(self._db)
        return False

    def _alerts(self, name: str, lines: list[bytes]) -> Iterator[Alert]:
        has_blocked = any(b'"blocked"' in line for line in lines)
        failed_open = self._controller.call("fail_open_periods", log=name) if has_blocked else []
        chain = name.partition("/")[0]
        for alert in eve.parse(Path(name), lines):
            alert["chain"] = chain
            yield confirmed(alert, failed_open)

    def _prepare(self, name: str, lines: list[bytes]) -> Callable[[], int]:
        found = list(self._alerts(name, lines))
        return lambda: len(found) - store.add(self._db, found)


def _presence() -> IO[str]:
    """The daemon holds a shared lock on it."""
    return (web_user.folder() / "ingest.lock").open("a")


def is_running() -> bool:
    with _presence() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class _Attempts:
    """At one store, so that its failure does not stop the other."""

    def __init__(self, task: str, begin: Callable[[], LogReader]) -> None:
        self._log = log.Recurring(_log, task)
        self._begin = begin
        self._reader: LogReader | None = None

    def work(self) -> bool:
        try:
            self._reader = self._reader or self._begin()
            is_tidying = self._reader.is_untidy()
            more = self._reader.work()
        except (TandemError, OSError, sqlite3.DatabaseError) as error:
            self._log.failed(error)
            return False
        if is_tidying:  # only such a turn tries everything
            self._log.succeeded()
        return more


class BothStores:
    def __init__(self, alerts: Connection) -> None:
        self._connections = ExitStack()
        self._alerts = _Attempts("the alert store", lambda: Ingest(alerts, Client()))
        self._db, self._indexing = alerts, log.Recurring(_log, "indexing earlier alerts")
        self._events = _Attempts("the event store", lambda: self._of_events(alerts))

    def _of_events(self, alerts: Connection) -> EventIngest:
        return EventIngest(self._connections.enter_context(event_store.connect()), alerts, Client())

    def _index_earlier(self) -> bool:
        try:
            return store.index_earlier(self._db)
        except sqlite3.DatabaseError as error:
            self._indexing.failed(error)
            return False

    def work(self) -> bool:
        """True if there is more to do."""
        return self._alerts.work() or self._events.work() or self._index_earlier()


if __name__ == "__main__":
    log.start()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # a batch is many objects, with no cycles
    priority.yield_to_packets()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    web_user.enter()
    with _presence() as presence, store.connect() as connection:
        fcntl.flock(presence, fcntl.LOCK_SH)
        stores = BothStores(connection)
        while True:
            if not stores.work():
                time.sleep(PAUSE_SECONDS)
