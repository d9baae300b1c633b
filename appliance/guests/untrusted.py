"""The shapes that a guest's words must have before any other part of Tandem sees them."""

import json
import math
import re
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from appliance.guests import wire

DEPTH_MAX = 24
POOLS_MAX = 6

_WORD = re.compile(r"[\w .:-]{0,64}", re.ASCII)
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")

Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Port = Annotated[int, Field(ge=0, le=65535)]
Address = Annotated[str, Field(pattern=r"^[0-9A-Fa-f:.]{0,45}$")]


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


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


class _Pool(_Shape):
    used: Count
    limit: Count


_Skip = Literal["memory", "flows_evicted", "gaps", "alerts_lost", "depth", "parser_errors"]


class _WorkerStatus(_Shape):
    memory: Annotated[dict[str, _Pool], Field(max_length=POOLS_MAX)] = {}
    skipped: dict[_Skip, Count] = {}
    skipped_seconds_ago: dict[_Skip, Count] = {}


class _Worker(_Shape):
    up: bool


class _Step(_Shape):
    workers: list[_Worker] = []
    uninspected: Count = 0


class _Firewall(_Step):
    kind: Literal["firewall"]
    rule_hits: list[Count]
    default_hits: Count


class _Inspect(_Step):
    kind: Literal["inspect"]
    inspected: Count
    bypassed: Count
    replaced: Count
    flows_marked: Count = 0
    flows_inherited: Count = 0
    flows_moved: Count = 0
    flows_reset: Count = 0
    flows_given_up: Count = 0
    given_up: Count = 0
    given_up_bytes: Count = 0
    blocks: Count = 0
    blocks_refused: Count = 0


class _Click(_Step):
    kind: Literal["click"]
    entered: Count
    passed: Count
    dropped: Count
    made: Count
    held: Count


class _Nat(_Step):
    kind: Literal["nat"]
    outbound: Count
    inbound: Count
    hairpinned: Count
    bindings: Count
    ports_exhausted: Count


class _Backend(_Shape):
    address: Address
    port: Port
    weight: Count
    up: bool
    draining: bool
    active: Count
    connections: Count


class _Balance(_Step):
    kind: Literal["balance"]
    backends: list[_Backend]


class _Mark(_Step):
    kind: Literal["mark"]
    flows_marked: Count


class _Blocklist(_Step):
    kind: Literal["blocklist"]
    networks: Count
    dropped: Count


class _Limit(_Step):
    kind: Literal["limit"]
    passed: Count
    delayed: Count
    dropped: Count


class _Copies(_Step):
    kind: Literal["mirror", "divert", "record"]
    sent: Count
    missed: Count


class _Monitor(_Step):
    kind: Literal["monitor"]
    flows: Count
    flows_refused: Count
    bytes_missing: Count
    lines: Count
    lines_lost: Count
    counters: dict[str, Count]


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
    addresses_blocked: Count = 0
    steps_leaving: Count = 0
    steps: list[
        _Firewall
        | _Blocklist
        | _Inspect
        | _Click
        | _Nat
        | _Balance
        | _Mark
        | _Limit
        | _Copies
        | _Monitor
    ]


class _Ends(_Shape):
    src_ip: Address
    dest_ip: Address
    src_port: Port = 0
    dest_port: Port = 0


class _Flow(_Ends):
    proto: Count
    vlan: list[Count]
    state: str
    verdict: str = ""
    marks: list[str] = []
    translated: _Ends | None = None
    packets: Count
    bytes: Count
    idle: Count


class _Flows(_Shape):
    flows: list[_Flow]
    next: Count | None


class _Block(_Shape):
    address: Address
    seconds: Count


class _Blocks(_Shape):
    blocks: list[_Block]
    next: Count | None


class _Outcome(_Shape):
    model_config = ConfigDict(extra="forbid")

    refused: Annotated[str, Field(pattern=r"^[ -~]{1,256}$")] | None


_FRONT_REPLIES: dict[str, type[_Shape]] = {
    "flows": _Flows,
    "blocks": _Blocks,
    "block": _Outcome,
    "edit": _Outcome,
}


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
    shape = _FRONT_REPLIES.get(command, _FrontStatus) if is_front else _WorkerStatus
    return found if _is_tame(found, any_text=shape is _Outcome) and _fits(shape, found) else None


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
