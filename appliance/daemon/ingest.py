"""Stores what the workers log: python -m appliance.daemon.ingest

A log's offset is written in the same transaction as its alerts, so each is stored once.
"""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from appliance.alerts import eve, forwarding, store
from appliance.alerts.eve import Alert
from appliance.cli import render
from appliance.core import database
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError, TandemError
from appliance.core.rpc import Client
from appliance.host import web_user

BATCH_BYTES = 16 << 20
PAUSE_SECONDS, TIDY_SECONDS = 0.25, 5
SHRUNK_SECONDS = 10
"""A relay that was killed in mid-write cuts its log, and soon writes the same again."""

_TAIL = 128


def _tail(file: int, offset: int) -> str:
    return os.pread(file, min(offset, _TAIL), max(0, offset - _TAIL)).hex()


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


class Ingest:
    def __init__(self, db: Connection, controller: Client) -> None:
        self._db = db
        self._controller = controller
        self._shrunk: dict[str, float] = {}
        db.execute("PRAGMA cache_size = -131072")
        db.execute("PRAGMA synchronous = NORMAL")  # what a power cut undoes is read again

    def _start(self, name: str, file: int, place: dict[str, Any]) -> int | None:
        """Where to read on from. None to wait."""
        facts, first = os.fstat(file), eve.first_data(file)
        offset = place["offset"] if place.get("inode") == facts.st_ino else 0
        if offset > facts.st_size:
            since = self._shrunk.setdefault(name, time.monotonic())
            return None if time.monotonic() - since < SHRUNK_SECONDS else first
        self._shrunk.pop(name, None)
        if 0 < offset < first:
            store.add_to_total(self._db, "bytes_lost", first - offset)
        elif offset - _TAIL >= first and _tail(file, offset) != place["tail"]:
            return first
        return max(offset, first)

    def _alerts(self, name: str, data: bytes) -> Iterator[Alert]:
        failed_open = (
            self._controller.call("fail_open_periods", log=name) if b'"blocked"' in data else []
        )
        chain = name.partition("/")[0]
        for alert in eve.parse(Path(name), data.split(b"\n")[:-1]):
            alert["chain"] = chain
            yield confirmed(alert, failed_open)

    def _read(self, name: str, places: dict[str, Any]) -> bool:
        file = self._controller.open("open_log", name=name)
        try:
            if (start := self._start(name, file, places.get(name, {}))) is None:
                return False
            data = os.pread(file, BATCH_BYTES, start)
            end = start + (data.rfind(b"\n") + 1 or (len(data) == BATCH_BYTES) * BATCH_BYTES)
            place = {"inode": os.fstat(file).st_ino, "offset": end, "tail": _tail(file, end)}
        finally:
            os.close(file)
        if place == places.get(name):
            return False
        found = list(self._alerts(name, data))
        with database.transaction(self._db):
            store.add(self._db, found)
            store.set_fact(self._db, "logs", places | {name: place})
        places[name] = place
        return len(data) == BATCH_BYTES

    def turn(self) -> bool:
        """True if there is more to read."""
        sizes = self._controller.call("log_sizes")
        places = {n: each for n, each in store.fact(self._db, "logs", {}).items() if n in sizes}
        more = False
        for name, size in sizes.items():
            if size != places.get(name, {}).get("offset"):
                with suppress(NotFoundError):
                    more |= self._read(name, places)
        return more

    def tidy(self) -> None:
        store.expire(self._db)
        limits = store.settings(self._db)
        self._controller.call(
            "trim_logs",
            stored={
                name: each["offset"] for name, each in store.fact(self._db, "logs", {}).items()
            },
            keep_bytes=(limits.keep_mb << 20) // store.LOGS_SHARE,
            keep_seconds=limits.keep_days * 86400,
        )


def _run(db: Connection) -> None:
    ingest, forwarders, tidied, said = Ingest(db, Client()), forwarding.Forwarders(db), 0.0, ""
    while True:
        more = False
        try:
            if time.monotonic() - tidied > TIDY_SECONDS:
                tidied = time.monotonic()
                ingest.tidy()
            more = ingest.turn() | forwarders.turn()
        except (TandemError, OSError, database.Error) as error:
            if str(error) != said:
                render.complain("error", f"the alert store: {(said := str(error))}")
        if not more:
            time.sleep(PAUSE_SECONDS)


def _yield_to_packets() -> None:
    """Where Linux shares the CPU out between sessions, only the nice of the session counts."""
    os.nice(19)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    if os.getsid(0) == os.getpid():
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text("19")


if __name__ == "__main__":
    _yield_to_packets()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    web_user.enter()
    with store.connect() as connection:
        _run(connection)
