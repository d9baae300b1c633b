"""Stores what the workers log: python -m appliance.daemon.ingest

A log's offset is written in the same transaction as its alerts, so each is stored once.
"""

import logging
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from appliance.alerts import eve, store
from appliance.alerts.eve import Alert
from appliance.core import database, log
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError, TandemError
from appliance.core.rpc import Client
from appliance.daemon import priority
from appliance.host import web_user

BATCH_BYTES = 16 << 20
PAUSE_SECONDS, TIDY_SECONDS = 0.25, 5
SHRUNK_SECONDS = 10
"""A relay that was killed in mid-write cuts its log, and soon writes the same again."""

_TAIL = 128

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Position:
    """How far a log has been stored."""

    inode: int
    offset: int
    tail: str
    """The bytes before the offset, in hex. They show if the log has been written anew."""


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

    def _positions(self) -> dict[str, _Position]:
        return {name: _Position(**each) for name, each in store.fact(self._db, "logs", {}).items()}

    def _start(self, name: str, file: int, position: _Position | None) -> int | None:
        """Where to read on from. None to wait."""
        facts, first = os.fstat(file), eve.first_data(file)
        offset = position.offset if position and position.inode == facts.st_ino else 0
        if offset > facts.st_size:
            since = self._shrunk.setdefault(name, time.monotonic())
            return None if time.monotonic() - since < SHRUNK_SECONDS else first
        self._shrunk.pop(name, None)
        if 0 < offset < first:
            _log.warning("%s lost %d bytes before they were stored", name, first - offset)
            store.add_to_total(self._db, "bytes_lost", first - offset)
        elif position and offset - _TAIL >= first and _tail(file, offset) != position.tail:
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

    def _read(self, name: str, positions: dict[str, _Position]) -> bool:
        file = self._controller.open("open_log", name=name)
        try:
            if (start := self._start(name, file, positions.get(name))) is None:
                return False
            data = os.pread(file, BATCH_BYTES, start)
            end = start + (data.rfind(b"\n") + 1 or (len(data) == BATCH_BYTES) * BATCH_BYTES)
            position = _Position(os.fstat(file).st_ino, end, _tail(file, end))
        finally:
            os.close(file)
        if position == positions.get(name):
            return False
        found = list(self._alerts(name, data))
        with database.transaction(self._db):
            store.add(self._db, found)
            after = positions | {name: position}
            store.set_fact(self._db, "logs", {n: asdict(each) for n, each in after.items()})
        positions[name] = position
        return len(data) == BATCH_BYTES

    def turn(self) -> bool:
        """True if there is more to read."""
        sizes = self._controller.call("log_sizes")
        positions = {name: each for name, each in self._positions().items() if name in sizes}
        more = False
        for name, size in sizes.items():
            if name not in positions or size != positions[name].offset:
                with suppress(NotFoundError):  # its chain has just gone down
                    more |= self._read(name, positions)
        return more

    def tidy(self) -> None:
        store.expire(self._db)
        limits = store.settings(self._db)
        self._controller.call(
            "trim_logs",
            stored={name: each.offset for name, each in self._positions().items()},
            keep_bytes=(limits.keep_mb << 20) // store.LOGS_SHARE,
            keep_seconds=limits.keep_days * 86400,
        )


def _run(db: Connection) -> None:
    ingest, tidied = Ingest(db, Client()), 0.0
    storing = log.Recurring(_log, "the alert store")
    while True:
        more = False
        try:
            if is_tidying := time.monotonic() - tidied > TIDY_SECONDS:
                tidied = time.monotonic()
                ingest.tidy()
            more = ingest.turn()
            if is_tidying:  # only such a turn tries everything
                storing.succeeded()
        except (TandemError, OSError, database.Error) as error:
            storing.failed(error)
        if not more:
            time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    log.start()
    priority.yield_to_packets()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    web_user.enter()
    with store.connect() as connection:
        _run(connection)
