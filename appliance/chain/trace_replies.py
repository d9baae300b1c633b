"""What a front end answers about traces. dataplane/lib/chain/trace.h has the requests."""

from typing import Annotated, Literal

from pydantic import Field

from appliance.chain.steps.hop import Headers, Hop, Told, Word
from appliance.chain.steps.status import Count

Side = Literal["inside", "outside"]
State = Literal["running", "count", "timeout", "stopped", "edited", "gone"]
Refusal = Literal["busy", "invalid", "memory"]

PACKETS_MAX = 250
SECONDS_MAX = 3600
LEASE_SECONDS = 10
"""All three are as in the front end."""


class FlowFacts(Told):
    """A packet's flow, once that had counted the packet."""

    flow_id: Annotated[int, Field(ge=0, lt=1 << 51)]
    new: bool
    answer: bool
    """The packet is from the end that did not open it."""
    state: Word
    wrong_side: bool
    offloaded: Literal["switch", "kernel"] | None
    """The path from which the trace has taken it back."""


class End(Told):
    """It has the side by which the packet left, or the reason for which it was dropped."""

    at_us: Count
    side: Side | None = None
    reason: Word | None = None
    step: Count | None = None


class PacketReport(Told):
    time_ns: Annotated[int, Field(ge=0, lt=1 << 63)]
    side: Side
    length: Count
    bad_checksum: bool
    headers: Headers
    flow: FlowFacts | None
    hops: Annotated[list[Hop], Field(max_length=32)]
    end: End | None = None


class Started(Told):
    """The answer to `trace_start`."""

    refused: Refusal | None


class Page(Told):
    """The answer to `trace_read`."""

    state: State
    packets: Annotated[list[PacketReport], Field(max_length=16)]
    more: bool
    flows_taken_back: Count


class Rehearsed(Told):
    """The answer to `rehearse`."""

    refused: Refusal | None
    packet: PacketReport | None = None


REPLIES: dict[str, type[Told]] = {"trace_start": Started, "trace_read": Page, "rehearse": Rehearsed}
