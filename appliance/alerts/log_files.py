"""The workers' alert logs, as the controller hands them to the alert store and bounds them.

A log is never rotated. Its old part is made a hole in the file, so every offset stays good, and
neither its writer nor a reader can lose or repeat a line.
"""

import ctypes
import logging
import os
import re
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from appliance.alerts import eve
from appliance.core import paths
from appliance.core.errors import NotFoundError
from appliance.core.log import Recurring

BLOCK = 1 << 16
UNREAD_MAX = 1 << 30
"""What one log may hold that nobody has stored."""

_KEEP_SIZE_AND_PUNCH = 3
_TIME = re.compile(rb'\n\{"timestamp": ?"([^"]{20,40})"')

_punching = Recurring(logging.getLogger(__name__), "freeing the old part of an alert log")


def _every() -> dict[str, Path]:
    return {f"{log.parent.name}/{log.name}": log for log in paths.alerts_dir().glob("*/*.jsonl")}


def sizes() -> dict[str, int]:
    found = {}
    for name, log in _every().items():
        with suppress(FileNotFoundError):
            found[name] = log.stat().st_size
    return found


def open_log(name: str) -> int:
    with suppress(KeyError, FileNotFoundError):
        return os.open(_every()[name], os.O_RDONLY | os.O_NOFOLLOW)
    raise NotFoundError(f"there is no log {name}")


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


def trim(stored: dict[str, int], keep_bytes: int, keep_seconds: float, live: set[str]) -> None:
    """Of what is stored, keep only so much. A live chain's log keeps its last block or two."""
    logs, oldest = _every(), time.time() - keep_seconds
    for name, log in logs.items():
        with suppress(FileNotFoundError), log.open("r+b") as file:
            facts = os.fstat(file.fileno())
            done = min(stored.get(name, 0), facts.st_size)
            if done == facts.st_size and facts.st_mtime < oldest and log.parent.name not in live:
                log.unlink()
                eve.remove_if_empty(log.parent)
                continue
            end = max(
                facts.st_size - keep_bytes // len(logs), _first_since(file.fileno(), done, oldest)
            )
            _punch(file.fileno(), max(0, min(end, done - 256)))


def bound() -> None:
    """Whether or not anyone stores them."""
    for log in _every().values():
        with suppress(FileNotFoundError), log.open("r+b") as file:
            _punch(file.fileno(), max(0, os.fstat(file.fileno()).st_size - UNREAD_MAX))
