"""Reads logs into a store. A log's offset is written in the same transaction as its lines, so
each is stored once."""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from typing import ClassVar, Protocol

from appliance.alerts import eve, log_files, store
from appliance.core import database
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.core.rpc import Client

BATCH_BYTES = 16 << 20
TIDY_SECONDS = 5
PARTS = 64
"""No more than this fraction of a store's size is read at once, or between two tidyings."""
SHRUNK_SECONDS = 10
"""A relay that was killed in mid-write cuts its log, and soon writes the same again."""

_TAIL = 128

_log = logging.getLogger(__name__)


class Limits(Protocol):
    keep_days: float
    keep_mb: int


@dataclass(frozen=True)
class _Position:
    """How far a log has been stored."""

    inode: int
    offset: int
    tail: str
    """The bytes before the offset, in hex. They show if the log has been written anew."""


def _tail(file: int, offset: int) -> str:
    return os.pread(file, min(offset, _TAIL), max(0, offset - _TAIL)).hex()


class LogReader(ABC):
    KIND: ClassVar[log_files.Kind]

    def __init__(self, db: Connection, controller: Client) -> None:
        self._db = db
        self._controller = controller
        self._shrunk: dict[str, float] = {}
        self._turns = count(1)
        self._last_turns: dict[str, int] = {}
        self._tidied = float("-inf")
        self._read_when_tidied = 0
        self.bytes_read = 0
        db.execute("PRAGMA cache_size = -131072")
        db.execute("PRAGMA synchronous = NORMAL")  # what a power cut undoes is read again

    @abstractmethod
    def _limits(self) -> Limits: ...

    @abstractmethod
    def _prepare(self, name: str, lines: list[bytes]) -> Callable[[], int]:
        """What it returns stores them, within a transaction, and says how many were unreadable."""

    @abstractmethod
    def _expire(self) -> bool:
        """True if there may be more to remove."""

    def _positions(self) -> dict[str, _Position]:
        return {name: _Position(**each) for name, each in store.fact(self._db, "logs", {}).items()}

    def waiting(self) -> dict[str, int]:
        """The bytes that each log has beyond what is stored. Some may be negative."""
        sizes, positions = self._controller.call("log_sizes", kind=self.KIND), self._positions()
        if gone := positions.keys() - sizes.keys():
            with database.transaction(self._db):
                self._save({k: v for k, v in self._positions().items() if k not in gone})
        read = {name: each.offset for name, each in positions.items()}
        return {name: n - read.get(name, 0) for name, n in sizes.items() if n != read.get(name, 0)}

    def _save(self, positions: dict[str, _Position]) -> None:
        store.set_fact(self._db, "logs", {name: asdict(at) for name, at in positions.items()})

    def _start(self, name: str, file: int, position: _Position | None) -> tuple[int, int] | None:
        """Where to read on from, and how many bytes before that are lost. None to wait."""
        facts, first = os.fstat(file), eve.first_data(file)
        offset = position.offset if position and position.inode == facts.st_ino else 0
        if offset > facts.st_size:
            since = self._shrunk.setdefault(name, time.monotonic())
            return None if time.monotonic() - since < SHRUNK_SECONDS else (first, 0)
        self._shrunk.pop(name, None)
        if position and offset - _TAIL >= first and _tail(file, offset) != position.tail:
            return (first, 0) if eve.first_data(file) == first else None  # or it was just cut
        return max(offset, first), max(0, first - offset)

    def _batch_bytes(self) -> int:
        return min(BATCH_BYTES, (self._limits().keep_mb << 20) // PARTS)

    def _note(self, operation: str, name: str, **more: int) -> None:
        with suppress(NotFoundError):
            self._controller.call(operation, name=name, kind=self.KIND, **more)

    def _read(self, name: str) -> bool:
        """True if the log has more."""
        before, most = self._positions().get(name), self._batch_bytes()
        try:
            file = self._controller.open("open_log", name=name, kind=self.KIND)
        except NotFoundError:  # its chain has just gone down
            return False
        try:
            if (found := self._start(name, file, before)) is None:
                return False
            start, lost = found
            data = os.pread(file, most, start)
            if len(data) == most and b"\n" not in data:
                data = os.pread(file, most := BATCH_BYTES, start)
            if (cut := eve.first_data(file) - start) > 0:  # meanwhile, and those lines are counted
                if cut >= len(data):
                    return True
                start, lost, data, most = start + cut, lost + cut, data[cut:], most - cut
            length = data.rfind(b"\n") + 1 or (len(data) == most) * most
            position = _Position(os.fstat(file).st_ino, start + length, _tail(file, start + length))
        finally:
            os.close(file)
        if position == before:
            return False
        lines = data.split(b"\n")[:-1]
        if lost and not data.startswith(eve.RECORD_START):
            del lines[:1]
        self._note("note_taken", name, offset=position.offset)
        try:
            self._store(name, lines, lost, before, position)
        except BaseException:
            self._note("note_taken", name, offset=start)
            raise
        self.bytes_read += lost + length
        return len(data) == most

    def _store(
        self, name: str, lines: list[bytes], lost: int, before: _Position | None, after: _Position
    ) -> None:
        add = self._prepare(name, lines)
        with database.transaction(self._db):
            if (positions := self._positions()).get(name) != before:  # `tandem events` has them
                return
            unreadable = add()
            store.add_to_total(self._db, "bytes_lost", lost)
            self._save(positions | {name: after})
        if lost:
            _log.warning("%s of %s lost %d bytes before they were stored", self.KIND, name, lost)
        if unreadable:
            self._note("note_unreadable", name, count=unreadable)

    def _priority(self, name: str) -> int:
        return self._last_turns.get(name, 0)

    def turn(self) -> bool:
        """It ends after one full batch, and is then true."""
        for name in sorted(self.waiting(), key=self._priority):
            self._last_turns[name] = next(self._turns)
            if self._read(name):
                return True
        return False

    def tidy(self) -> bool:
        """True if there may be more to remove."""
        limits = self._limits()
        self._controller.call(
            "trim_logs",
            kind=self.KIND,
            stored={name: each.offset for name, each in self._positions().items()},
            keep_bytes=(limits.keep_mb << 20) // store.LOGS_SHARE,
            keep_seconds=limits.keep_days * 86400,
        )
        return self._expire()

    def is_untidy(self) -> bool:
        """It goes by bytes too, since in a storm a few seconds can double what is on the disk."""
        return (
            time.monotonic() - self._tidied > TIDY_SECONDS
            or self.bytes_read - self._read_when_tidied >= (self._limits().keep_mb << 20) // PARTS
        )

    def work(self) -> bool:
        """True if there is more to do."""
        if self.is_untidy():
            self._tidied, self._read_when_tidied = time.monotonic(), self.bytes_read
            if self.tidy():
                self._tidied = float("-inf")
                return True
        return self.turn() or self.is_untidy()
