"""The logs of alerts and of events, as the controller hands them to their stores and bounds them.

A log is never rotated. Its old part is made a hole in the file, so every offset stays good, and
neither its writer nor a reader can lose or repeat a line.
"""

import ctypes
import fcntl
import json
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

from appliance.alerts import eve, losses
from appliance.core import files, paths
from appliance.core.errors import NotFoundError
from appliance.core.log import Recurring

Kind = Literal["alerts", "events"]

BLOCK = 1 << 16
UNREAD_MAX = 1 << 30
"""What one log of alerts may hold, with its spool, while nobody stores it."""
UNREAD_EVENTS_MAX = 256 << 20
HEADROOM = 8
"""Stored logs are cut by this fraction below their share, for what comes until the next cut."""
SPARE_MAX = 128 << 20
"""A log that nobody stores is cut by a quarter, or by this, below its limit."""
FASTEST_WRITER = 256 << 20
"""In bytes a second. It says how soon a log could reach its limit."""
PAUSE_MIN, PAUSE_MAX = 0.05, 1

_KEEP_SIZE_AND_PUNCH = 3
_READ_BYTES = 1 << 18
_TIME = re.compile(rb'\n\{"timestamp": ?"([^"]{20,40})"')

_log = logging.getLogger(__name__)
_punching = Recurring(_log, "freeing the old part of a log")
_notes = Recurring(_log, "noting how far a log is stored")


def folder(kind: Kind) -> Path:
    return paths.alerts_dir() if kind == "alerts" else paths.events_dir()


def _every(kind: Kind) -> dict[str, Path]:
    return {f"{log.parent.name}/{log.name}": log for log in folder(kind).glob("*/*.jsonl")}


def _named(name: str, kind: Kind) -> Path:
    if (log := _every(kind).get(name)) is None:
        raise NotFoundError(f"there is no log {name}")
    return log


def sizes(kind: Kind) -> dict[str, int]:
    found = {}
    for name, log in _every(kind).items():
        with suppress(FileNotFoundError):
            found[name] = log.stat().st_size
    return found


def open_log(name: str, kind: Kind) -> int:
    with suppress(FileNotFoundError):
        return os.open(_named(name, kind), os.O_RDONLY | os.O_NOFOLLOW)
    raise NotFoundError(f"there is no log {name}")


@contextmanager
def _alone(kind: Kind) -> Iterator[None]:
    """The controller and every chain's supervisor look after all logs."""
    handle = os.open(folder(kind), os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _taken_file(kind: Kind) -> Path:
    return paths.state_dir() / f"{kind}-taken.json"


def _taken(kind: Kind) -> dict[str, list[int]]:
    """Each log's inode, and the offset up to which its store has it."""
    with suppress(FileNotFoundError, ValueError):  # a power cut may leave it empty
        return dict(json.loads(_taken_file(kind).read_text()))
    return {}


@contextmanager
def _noting(kind: Kind) -> Iterator[None]:
    """A disk that is too full for a note must not keep lines from being stored."""
    try:
        with _alone(kind):
            yield
    except OSError as error:
        _notes.failed(error)
    else:
        _notes.succeeded()


def note_taken(name: str, kind: Kind, offset: int) -> None:
    """So that whoever cuts the log knows which lines are lost by that."""
    with _noting(kind):
        logs = _every(kind)
        taken = {each: place for each, place in _taken(kind).items() if each in logs}
        taken[name] = [_named(name, kind).stat().st_ino, offset]
        files.write(_taken_file(kind), json.dumps(taken), durable=False)


def note_unreadable(name: str, kind: Kind, count: int) -> None:
    with _noting(kind):
        losses.add(_named(name, kind), losses.Cause.UNREADABLE, count)


def _punch(file: int, end: int) -> None:
    if end := end - end % BLOCK:
        span = map(ctypes.c_int64, (0, end))
        if ctypes.CDLL(None, use_errno=True).fallocate(file, _KEEP_SIZE_AND_PUNCH, *span):
            _punching.failed(OSError(number := ctypes.get_errno(), os.strerror(number)))
        else:
            _punching.succeeded()


def _first_since(file: int, end: int, oldest: float) -> int:
    """About where the alerts from then on begin."""
    low, high = eve.first_data(file), end
    while high - low > BLOCK:
        middle, is_old = (low + high) // 2, False
        with suppress(ValueError):
            found = _TIME.search(os.pread(file, 4 * BLOCK, middle))
            is_old = bool(found and datetime.fromisoformat(found[1].decode()).timestamp() < oldest)
        low, high = (middle, high) if is_old else (low, middle)
    return low


def trim(
    kind: Kind, stored: dict[str, int], keep_bytes: int, keep_seconds: float, live: set[str]
) -> None:
    """Of what is stored, keep only so much. A live chain's log keeps its last block or two."""
    logs, oldest = _every(kind), time.time() - keep_seconds
    for name, log in logs.items():
        with suppress(FileNotFoundError), _alone(kind), log.open("r+b") as file:
            facts = os.fstat(file.fileno())
            done = min(stored.get(name, 0), facts.st_size)
            if done == facts.st_size and facts.st_mtime < oldest and log.parent.name not in live:
                log.unlink()
                losses.forget(log)
                eve.remove_if_empty(log.parent)
                continue
            share = (keep_bytes - keep_bytes // HEADROOM) // len(logs)
            end = max(facts.st_size - share + BLOCK, _first_since(file.fileno(), done, oldest))
            _punch(file.fileno(), max(0, min(end, done - 256)))


def _lines_begun(file: int, start: int, end: int, urgent_size: int) -> int:
    """From `start` to before `end`. The rest of a line that was cut earlier is not one. Once the
    log has `urgent_size`, there is no time to read on, and the others are estimated."""
    count, at = int(os.pread(file, len(eve.RECORD_START), start) == eve.RECORD_START), start
    while piece := os.pread(file, min(_READ_BYTES, end - 1 - at), at):
        count += len(piece) - len(piece.replace(b"\n", b""))  # it is much quicker than count()
        at += len(piece)
        if os.fstat(file).st_size >= urgent_size:
            return round(count * (end - 1 - start) / (at - start))
    return count


def _spooled(log: Path) -> int:
    total = 0
    for each in log.with_suffix(".spool").glob("*.u2.*"):
        with suppress(FileNotFoundError):
            total += 512 * each.stat().st_blocks
    return total


def _bound(name: str, log: Path, kind: Kind) -> int:
    """Returns by how much it may grow before it is cut."""
    limit = UNREAD_MAX if kind == "alerts" else UNREAD_EVENTS_MAX
    spare = min(limit // 4, SPARE_MAX)
    keep = max(limit - spare - _spooled(log), spare)
    with log.open("r+b") as opened:
        file = opened.fileno()
        facts = os.fstat(file)
        end = (facts.st_size - keep) // BLOCK * BLOCK
        if end <= (first := eve.first_data(file)):
            return first - end
        with _alone(kind):
            inode, taken = _taken(kind).get(name, (0, 0))
            start = max(eve.first_data(file), taken if inode == facts.st_ino else 0)
            lost = _lines_begun(file, start, end, first + keep + spare // 2) if start < end else 0
            _punch(file, end)  # first, since the count needs room on the disk
            if lost and eve.first_data(file) >= end:
                losses.add(log, losses.Cause.TRIMMED, lost)
    return 0


def bound() -> float:
    """Whether or not anyone stores them. Returns the seconds after which to do it again."""
    room = PAUSE_MAX * FASTEST_WRITER
    for kind in get_args(Kind):
        for name, log in _every(kind).items():
            with suppress(FileNotFoundError):
                room = min(room, _bound(name, log, kind))
    return max(PAUSE_MIN, room / FASTEST_WRITER)


def keep_bounded() -> None:
    """For a thread of its own, which nothing else can hold up."""
    bounding = Recurring(_log, "bounding the logs")
    while True:
        pause: float = PAUSE_MAX
        try:
            pause = bound()
        except OSError as error:
            bounding.failed(error)
        else:
            bounding.succeeded()
        time.sleep(pause)
