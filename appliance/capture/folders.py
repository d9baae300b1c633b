"""The folders of the rolling captures. Only root can read them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from appliance.capture import segment
from appliance.capture.segment import Entry
from appliance.core import paths
from appliance.core.errors import NotFoundError
from appliance.core.models import Model

_SEGMENT = re.compile(r"([0-9]{12})\.segment")


class Part(Model):
    segment: int
    entry: Entry


class Found(Model):
    """Where a chain's capture has a connection."""

    chain: str
    flow_id: int
    has_capture: bool
    parts: list[Part]
    """From the oldest."""
    failed: int | None
    """When the recorder first could not write after the last part, if it never said what it then
    missed. In seconds since 1970."""


def folder(chain: str) -> Path:
    return paths.captures_dir() / chain


def make(chain: str) -> Path:
    paths.captures_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder(chain).mkdir(mode=0o700, exist_ok=True)
    return folder(chain)


def chains() -> list[str]:
    """Those that have a capture, whether they are up or not."""
    return sorted(each.name for each in paths.captures_dir().glob("*/"))


def _numbers(chain: str) -> list[int]:
    try:
        names = os.listdir(folder(chain))  # noqa: PTH208 (there may be tens of thousands)
    except FileNotFoundError:
        return []
    return sorted(int(found[1]) for found in map(_SEGMENT.fullmatch, names) if found)


def open_segment(chain: str, number: int) -> int:
    try:
        return os.open(folder(chain) / f"{number:012}.segment", os.O_RDONLY | os.O_CLOEXEC)
    except FileNotFoundError:
        raise NotFoundError(
            "a part of the connection was deleted to make room for newer packets while it was "
            "being read",
            "Try again to get the rest",
        ) from None


def find(chain: str, flow_id: int) -> Found:
    """It reads a few entries of each segment's index, and no packet."""
    parts, numbers, failed = [], _numbers(chain), None
    for number in numbers:
        with suppress(NotFoundError), os.fdopen(open_segment(chain, number), "rb", 0) as file:
            if not (header := segment.read_header(file.fileno())):
                continue
            if entry := segment.find(file.fileno(), header, flow_id):
                parts.append(Part(segment=number, entry=entry))
                failed = None
            failed = failed or header.failed or None
    return Found(
        chain=chain, flow_id=flow_id, has_capture=bool(numbers), parts=parts, failed=failed
    )
