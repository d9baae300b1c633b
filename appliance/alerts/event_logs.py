"""The logs of EVE records other than alerts: FUNCTION.jsonl, in a folder for each chain.

Each has one writer, which only appends. A writer that is killed may leave half a line.
"""

import heapq
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from appliance.alerts import eve

Event = dict[str, Any]

FRONT_TYPES = ("drop", "firewall", "nat")
"""The event types that a front end writes."""


def log_path(folder: Path, function: str) -> Path:
    return folder / f"{function}.jsonl"


def read(log: Path) -> Iterator[Event]:
    with log.open("rb") as file:
        file.seek(eve.first_data(file.fileno()))
        for line in file:
            with suppress(ValueError):
                yield json.loads(line.decode(errors="replace"))


def every(folder: Path, event_types: Collection[str]) -> Iterator[Event]:
    """A chain's records of these types, each function's in the order in which it wrote them."""
    logs = (
        (event for event in read(log) if event.get("event_type") in event_types)
        for log in eve.logs(folder)
    )
    return heapq.merge(*logs, key=lambda event: datetime.fromisoformat(event["timestamp"]))
