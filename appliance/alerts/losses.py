"""Counts the alerts and records that never reach a store, in files beside their logs.

Guests have a copy of this module, so it uses only the standard library.
"""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from appliance.core import files


class Cause(StrEnum):
    """Each is the suffix of a file that holds the count, and the time when it last rose."""

    TRIMMED = "trimmed"
    SKIPPED = "skipped"
    UNREADABLE = "unreadable"


class Loss(NamedTuple):
    cause: Cause
    lost: int
    last: float


def _read(path: Path) -> tuple[int, float]:
    with suppress(FileNotFoundError, ValueError):  # a power cut may leave it empty
        count, last = json.loads(path.read_text())
        return count, last
    return 0, 0


def add(log: Path, cause: Cause, count: int) -> None:
    path = log.with_suffix(f".{cause}")
    files.write(path, json.dumps([_read(path)[0] + count, time.time()]), durable=False)


def forget(log: Path) -> None:
    for cause in Cause:
        log.with_suffix(f".{cause}").unlink(missing_ok=True)


def of(folder: Path) -> Iterator[Loss]:
    """Of one chain's logs."""
    for cause in Cause:
        if found := [_read(each) for each in folder.glob(f"*.{cause}")]:
            yield Loss(cause, sum(count for count, _ in found), max(last for _, last in found))
