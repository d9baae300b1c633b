"""An EVE record other than an alert. A guest may have written it, so any key may hold anything."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from pydantic_core import from_json

from appliance.alerts.eve import RECORD_START, flow_id
from appliance.alerts.event_logs import Event
from appliance.alerts.store import microseconds

_TYPE = re.compile(r"[a-z0-9_-]{1,32}")


class Record(NamedTuple):
    chain: str
    type: str
    time: int
    """In microseconds since 1970."""
    flow_id: int | None
    event: Event
    line: bytes


class Side(NamedTuple):
    """A connection's addresses, on one side of a NAT."""

    src_ip: str | None
    src_port: int | None
    dest_ip: str | None
    dest_port: int | None
    community_id: str | None


def _record(chain: str, line: bytes) -> Record:
    event = from_json(line, allow_inf_nan=False, cache_strings="keys")
    kind, moment = event["event_type"], datetime.fromisoformat(event["timestamp"])
    if kind == "alert" or not _TYPE.fullmatch(kind):
        raise ValueError(kind)
    return Record(chain, kind, microseconds(moment), flow_id(event), event, line)


def parse(chain: str, line: bytes) -> Record | None:
    """None if the line holds no record."""
    try:
        return _record(chain, line)
    except (KeyError, TypeError, ValueError):
        # A writer that was killed in mid-write leaves half a record before its next one.
        rest = line[max(0, line.rfind(RECORD_START)) :]
    with suppress(KeyError, TypeError, ValueError):
        return _record(chain, rest.decode(errors="replace").encode())
    return None


def side(ends: Event) -> Side:
    src, dest, identity = ends.get("src_ip"), ends.get("dest_ip"), ends.get("community_id")
    src_port, dest_port = ends.get("src_port"), ends.get("dest_port")
    return Side(
        src if isinstance(src, str) else None,
        src_port if type(src_port) is int else None,
        dest if isinstance(dest, str) else None,
        dest_port if type(dest_port) is int else None,
        identity if isinstance(identity, str) else None,
    )


def part(event: Event, key: str) -> Event:
    found = event.get(key)
    return found if isinstance(found, dict) else {}


def parts(event: Event, key: str) -> Iterator[Event]:
    found = event.get(key)
    return (each for each in (found if isinstance(found, list) else ()) if isinstance(each, dict))
