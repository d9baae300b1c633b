"""The shapes that a guest's words must have before any other part of Tandem sees them."""

import json
import math
import re
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from appliance.chain import copy_replies, trace_replies
from appliance.chain.replies import BlockPage, FlowPage, FrontStatus
from appliance.chain.steps.hop import Told
from appliance.chain.steps.status import Address, Count, MemoryPool, PortNumber
from appliance.guests import wire

DEPTH_MAX = 24
POOLS_MAX = 6
EVENT_BYTES_MAX = 1 << 17

_WORD = re.compile(r"[\w .:+/=-]{0,64}", re.ASCII)
_SENTENCE = re.compile(r"[ -~]{1,256}")
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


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
    makes_room: bool = False
    """Whether it finds room for rules and data files of any size. Older images do not."""


class Poll(_Shape):
    log: str
    alerts: str
    events: str = ""
    events_lost: Count = 0
    """Since its boot. The first release's agent has neither key."""
    status: Annotated[int, Field(ge=-64, le=255)] | None
    health: Health


class Asked(_Shape):
    reply: str | None


_Skip = Literal["memory", "flows_evicted", "gaps", "alerts_lost", "depth", "parser_errors"]


class _WorkerStatus(_Shape):
    """An EngineReport whose keys are bounded, since each becomes a metric."""

    memory: Annotated[dict[str, MemoryPool], Field(max_length=POOLS_MAX)] = {}
    skipped: dict[_Skip, Count] = {}
    skipped_seconds_ago: dict[_Skip, Count] = {}


_Refusal = Annotated[str, Field(pattern=r"^[ -~]{1,256}$")]


class _Outcome(_Shape):
    model_config = ConfigDict(extra="forbid")

    refused: _Refusal | None


class _EditOutcome(_Outcome):
    refused: _Refusal | None = None
    pending: bool = False


_FRONT_REPLIES: dict[str, type[BaseModel]] = {
    "flows": FlowPage,
    "blocks": BlockPage,
    "block": _Outcome,
    "edit": _EditOutcome,
    **copy_replies.REPLIES,
    **trace_replies.REPLIES,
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


class _Head(_Shape):
    timestamp: Annotated[str, AfterValidator(_zoned_time)]
    src_ip: Address = ""
    dest_ip: Address = ""
    src_port: PortNumber = 0
    dest_port: PortNumber = 0
    proto: str = ""
    flow_id: Count = 0
    community_id: Annotated[str, Field(pattern=r"^[ -~]{0,64}$")] = ""


class _Alert(_Head):
    event_type: Literal["alert"]
    alert: _Rule


class _Event(_Head):
    event_type: str


def _fits(shape: type[BaseModel], value: object) -> bool:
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


def _without_sentence(status: Any) -> object:
    """The one text in a status that is more than a word says why no flow is offloaded."""
    offload = status.get("offload") if isinstance(status, dict) else None
    problem = offload.get("problem") if isinstance(offload, dict) else None
    if isinstance(problem, str) and _SENTENCE.fullmatch(problem):
        return status | {"offload": status["offload"] | {"problem": None}}
    return status


def reply(text: str, command: str, is_front: bool) -> dict[str, Any] | None:
    """A function's answer on its control socket, if it is well formed."""
    found = wire.parse(text)
    shape = _FRONT_REPLIES.get(command, FrontStatus) if is_front else _WorkerStatus
    if issubclass(shape, Told):  # it bounds each of its own texts and lists
        return shape.model_validate(found).model_dump() if _fits(shape, found) else None
    is_tame = _is_tame(_without_sentence(found), any_text=issubclass(shape, _Outcome))
    return found if is_tame and _fits(shape, found) else None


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


def _is_event(record: dict[str, Any], event_types: Collection[str]) -> bool:
    return (
        _fits(_Event, record)
        and record["event_type"] in event_types
        and isinstance(record.get(record["event_type"]), dict)
        and "alert" not in record
        and _is_tame(record, any_text=True)
    )


def events(data: bytes, event_types: Collection[str]) -> tuple[bytes, int]:
    """The well-formed EVE records of these types, written afresh, and how many other lines."""
    lines = [line for line in data.split(b"\n") if line]
    short = (line for line in lines if len(line) <= EVENT_BYTES_MAX)
    records = (wire.parse(line.decode(errors="replace")) for line in short)
    kept = [
        json.dumps({"timestamp": None} | record, separators=(",", ":")).encode() + b"\n"
        for record in records
        if record and _is_event(record, event_types)
    ]
    return b"".join(kept), len(lines) - len(kept)


def text(data: bytes) -> bytes:
    """For a log that may be shown on a terminal."""
    return _CONTROL.sub(b"?", data.replace(b"\r", b""))
