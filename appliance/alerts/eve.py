"""Reads the EVE logs that workers write, one for each worker."""

import errno
import heapq
import json
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

Alert = dict[str, Any]
"""An EVE record, with whatever keys its engine gave it."""

RECORD_START = b'{"timestamp"'
FOLLOW_SECONDS = 0.2

_BLOCK = 1 << 16

_log = logging.getLogger(__name__)


def log_path(folder: Path, worker: str, mode: str) -> Path:
    return folder / f"{worker}.{mode}.jsonl"


def logs(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.jsonl"))


def first_data(file: int) -> int:
    """Where a log begins, once its old part has been given up."""
    try:
        return os.lseek(file, 0, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:  # it holds no data
            raise
        return 0


def flow_id(record: Alert) -> int | None:
    found = record.get("flow_id")
    return found if type(found) is int and 0 <= found < 1 << 63 else None


def parse(log: Path, lines: Iterable[bytes]) -> Iterator[Alert]:
    for line in lines:
        # A worker that was killed in mid-write leaves half a record before its next one.
        start = max(0, line.rfind(RECORD_START))
        for text in (line, line[start:]):
            try:
                record = json.loads(text.decode(errors="replace"))
            except ValueError:
                continue
            if isinstance(record, dict) and record.get("event_type") == "alert":
                if log.name.endswith(".ids.jsonl"):
                    record["alert"]["action"] = "allowed"  # even if the rule says reject
                yield record
            break


def time_of(alert: Alert) -> datetime:
    return datetime.fromisoformat(alert["timestamp"])


def forwards(log: Path) -> Iterator[Alert]:
    with log.open("rb") as file:
        file.seek(first_data(file.fileno()))
        yield from parse(log, file)


def _lines_backwards(log: Path, end: int) -> Iterator[bytes]:
    rest = b""
    with log.open("rb") as file:
        first = first_data(file.fileno())
        while end > first:
            start = max(first, end - _BLOCK)
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            yield from reversed(lines)
            end = start
    yield rest


def every(folder: Path) -> Iterator[Alert]:
    """All of a chain's alerts, each worker's in the order in which it raised them."""
    return heapq.merge(*map(forwards, logs(folder)), key=time_of)


class Reader:
    """Reads the alerts of several chains, up to the present and then on from it."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._offsets: dict[Path, int] = {}
        for log in self._logs():
            size = log.stat().st_size
            self._offsets[log] = size - len(next(_lines_backwards(log, size)))

    def _logs(self) -> list[Path]:
        return [log for folder in self._folders for log in logs(folder)]

    @staticmethod
    def _label(log: Path, lines: Iterable[bytes]) -> Iterator[Alert]:
        return (alert | {"chain": log.parent.name} for alert in parse(log, lines))

    def latest(self, limit: int | None) -> list[Alert]:
        """Oldest first. It reads only as far back as it needs to."""
        found: list[Alert] = []
        for log, end in self._offsets.items():
            found += reversed(list(islice(self._label(log, _lines_backwards(log, end)), limit)))
        found.sort(key=time_of)
        return found[-limit:] if limit else found

    def new(self) -> Iterator[Alert]:
        """Those that have come since it was made, or last asked."""
        for log in self._logs():
            with suppress(FileNotFoundError), log.open("rb") as file:
                offset = self._offsets.get(log, 0)
                file.seek(offset if offset <= log.stat().st_size else 0)  # 0 after a rotation
                self._offsets[log] = file.tell()
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[log] += len(line)
                    yield from self._label(log, [line])

    def follow(self) -> Iterator[Alert]:
        while True:
            yield from self.new()
            time.sleep(FOLLOW_SECONDS)


def remove_if_empty(folder: Path) -> None:
    """Leave no trace of a chain that raised no alert."""
    for log in logs(folder):
        if log.stat().st_size == 0:
            log.unlink()
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
            _log.warning("%s cannot be removed: %s", folder, error.strerror)
