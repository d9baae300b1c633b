"""A record as a line of EVE, and as a syslog message of bounded size."""

import json
import re
import socket
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

_LOCAL4 = 20
_CRITICAL, _WARNING, _NOTICE, _INFORMATIONAL = 2, 4, 5, 6
_BULK = ("payload_printable", "payload", "packet")
_NAMES_MAX, _NAME_MAX = 8, 32


@dataclass(frozen=True)
class Record:
    kind: str
    eve: dict[str, Any]
    text: str
    """The EVE as JSON, in ASCII and on one line."""

    @classmethod
    def of(cls, kind: str, eve: dict[str, Any]) -> "Record":
        return cls(kind, eve, json.dumps(eve))


def _severity(record: Record) -> int:
    if record.kind != "alert":
        return _INFORMATIONAL
    level = record.eve["alert"].get("severity")
    return _CRITICAL if level == 1 else _WARNING if level == 2 else _NOTICE


def _time(record: Record) -> str:
    try:
        return datetime.fromisoformat(record.eve["timestamp"]).astimezone(UTC).isoformat()
    except (KeyError, TypeError, ValueError, OverflowError):
        return "-"


def _word(text: str, most: int) -> str:
    return re.sub("[^!-~]", "_", text[:most]) or "-"


def _shortened(eve: dict[str, Any], most: int) -> str:
    """Still JSON. The packet goes first, and then the longest fields. `shortened` names them."""
    kept = {key: dict(value) if isinstance(value, dict) else value for key, value in eve.items()}
    fields = [(kept, key, key) for key, value in kept.items() if not isinstance(value, dict)]
    for outer, inner in kept.items():
        if isinstance(inner, dict):
            fields += [(inner, key, f"{outer}.{key}") for key in inner]
    sized = [(len(json.dumps({key: at[key]})), at, key, name) for at, key, name in fields]
    sized.sort(key=lambda each: (_BULK.index(each[3]) if each[3] in _BULK else 9, -each[0]))
    size, names = len(json.dumps(kept | {"shortened": []})), list[str]()
    for length, holder, key, name in sized:
        if size <= most:
            break
        del holder[key]
        size -= length if holder else length - len("{}")
        if len(names) < _NAMES_MAX:
            names.append(name[:_NAME_MAX])
            size += len(json.dumps(names[-1])) + len(", ")
    text = json.dumps(kept | {"shortened": names})
    return text if len(text) <= most else json.dumps({"id": eve.get("id"), "shortened": ["*"]})


def syslog(record: Record, most: int) -> tuple[bytes, bool]:
    """RFC 5424, with the EVE as its message. Also whether it was shortened to fit."""
    priority, host = 8 * _LOCAL4 + _severity(record), _word(socket.gethostname(), 255)
    head = f"<{priority}>1 {_time(record)} {host} tandem - {_word(record.kind, 32)} - "
    room = most - len(head)
    is_long = len(record.text) > room
    return (head + (_shortened(record.eve, room) if is_long else record.text)).encode(), is_long
