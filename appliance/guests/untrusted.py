"""The shapes that a guest's words must have before any other part of Tandem sees them."""

import json
import math
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from appliance.guests import wire

DEPTH_MAX = 24

_WORD = re.compile(r"[\w .:-]{0,64}", re.ASCII)
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")

Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Port = Annotated[int, Field(ge=0, le=65535)]
Address = Annotated[str, Field(pattern=r"^[0-9A-Fa-f:.]{0,45}$")]


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class Hello(_Shape):
    protocol: Count
    boot: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    started: bool


class Health(_Shape):
    uptime: Count
    memory_free_mb: Count
    spool_free_mb: Count
    read_only: bool


class Poll(_Shape):
    log: str
    alerts: str
    status: Annotated[int, Field(ge=-64, le=255)] | None
    health: Health


class Asked(_Shape):
    reply: str | None


class _Firewall(_Shape):
    kind: Literal["firewall"]
    rule_hits: list[Count]
    default_hits: Count


class _Worker(_Shape):
    up: bool


class _Inspect(_Shape):
    kind: Literal["inspect"]
    inspected: Count
    bypassed: Count
    uninspected: Count
    replaced: Count
    workers: list[_Worker]


class _Click(_Shape):
    kind: Literal["click"]
    entered: Count
    passed: Count
    dropped: Count
    made: Count
    held: Count


class _Table(_Shape):
    active: Count
    max: Count
    created: Count
    evicted: Count
    refused: Count


class _FrontStatus(_Shape):
    packets_in: Count
    packets_made: Count
    packets_out: Count
    in_flight: int
    dropped: dict[str, Count]
    flows: _Table
    steps: list[_Firewall | _Inspect | _Click]


class _Flow(_Shape):
    proto: Count
    vlan: list[Count]
    state: str
    verdict: str = ""
    src_ip: Address
    dest_ip: Address
    packets: Count
    bytes: Count
    idle: Count


class _Flows(_Shape):
    flows: list[_Flow]
    next: Count | None


def _zoned_time(text: str) -> str:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None or not text.isascii() or not text.isprintable() or time.year < 1969:
        raise ValueError(text)
    return text


class _Rule(_Shape):
    action: Literal["allowed", "blocked"]
    signature_id: Count
    signature: str


class _Alert(_Shape):
    timestamp: Annotated[str, AfterValidator(_zoned_time)]
    event_type: Literal["alert"]
    alert: _Rule
    src_ip: Address = ""
    dest_ip: Address = ""
    src_port: Port = 0
    dest_port: Port = 0
    proto: str = ""


def _fits(shape: type[_Shape], value: object) -> bool:
    try:
        shape.model_validate(value)
    except ValidationError:
        return False
    return True


def _is_tame(value: object, any_text: bool, depth: int = 0) -> bool:
    if depth > DEPTH_MAX:
        return False
    if isinstance(value, dict | list):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        return all(_is_tame(part, any_text, depth + 1) for part in parts)
    if isinstance(value, str):
        return any_text or _WORD.fullmatch(value) is not None
    return not isinstance(value, int | float) or (abs(value) < 1 << 64 and math.isfinite(value))


def reply(text: str, command: str, is_front: bool) -> dict[str, Any] | None:
    """A function's answer on its control socket, if it is well formed."""
    found = wire.parse(text)
    shape = _Shape if not is_front else _Flows if command == "flows" else _FrontStatus
    return found if _is_tame(found, any_text=False) and _fits(shape, found) else None


def alerts(data: bytes) -> tuple[bytes, int]:
    """The well-formed EVE alerts among these lines, written afresh, and how many others."""
    lines = [line for line in data.split(b"\n") if line]
    records = (wire.parse(line.decode(errors="replace")) for line in lines)
    kept = [
        json.dumps(record).encode() + b"\n"
        for record in records
        if _fits(_Alert, record) and _is_tame(record, any_text=True)
    ]
    return b"".join(kept), len(lines) - len(kept)


def text(data: bytes) -> bytes:
    """For a log that may be shown on a terminal."""
    return _CONTROL.sub(b"?", data.replace(b"\r", b""))
