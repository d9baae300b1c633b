"""What a trace is asked, and what it finds. docs/reference/trace.md explains the keys."""

from typing import Literal

from pydantic import Field

from appliance.chain.steps.hop import Headers, Note
from appliance.chain.trace_replies import PACKETS_MAX, SECONDS_MAX, Side, State
from appliance.core.models import Model

PATTERN_MAX = 1000
PAYLOAD_MAX = 9000


class Wanted(Model):
    """Which packets a live trace is to follow."""

    pattern: str = Field(
        default="",
        max_length=PATTERN_MAX,
        description="As a step's `match`. Join several with `or`. Empty for every frame.",
    )
    count: int = Field(default=10, ge=1, le=PACKETS_MAX)
    seconds: int = Field(default=60, ge=1, le=SECONDS_MAX)


class Description(Model):
    """A packet that is not sent."""

    packet: str = Field(
        max_length=PATTERN_MAX,
        description="A pattern that one packet fits: `tcp from 10.0.0.5 to 192.0.2.1 port 80`.",
    )
    flags: str | None = Field(
        default=None,
        max_length=40,
        description="Of TCP, such as `SA` or `syn,ack`. By default S, or PA with a payload.",
    )
    ttl: int = Field(default=64, ge=0, le=255)
    payload: str = Field(
        default="", max_length=4 * PAYLOAD_MAX, description=r"Text with \r, \n, \t, \\ and \xNN."
    )


class Alert(Model):
    sid: int
    action: str
    signature: str


class Decision(Model):
    """What one step did."""

    step: int = Field(description="From 1.")
    kind: str
    result: Literal["skipped", "passed", "dropped", "kept", "undecided"] = Field(
        description="`kept`: the step still has it. `undecided`: only a real packet would tell."
    )
    text: str = Field(description="All of this, for people.")
    rule: int | Literal["default"] | None = Field(description="A firewall rule's number, or a SID.")
    line: str | None = Field(description="The firewall rule, as it is written.")
    notes: dict[str, Note] = Field(description="The step's own facts, such as `worker`.")
    headers: Headers = Field(description="As the packet came to the step.")
    translated: Headers | None
    marks: list[str]
    microseconds: int | None = Field(description="For which it had a real packet.")
    alerts: list[Alert] = Field(default=[], description="Of a private replay.")


class Ending(Model):
    result: Literal["forwarded", "dropped", "unfinished"]
    text: str
    side: Side | None = None
    port: str | None = Field(default=None, description="Null also if that side has several.")
    step: int | None = None
    reason: str | None = None
    rule: int | Literal["default"] | None = None
    meaning: str | None = None
    cure: str | None = None


class TracedFlow(Model):
    new: bool
    answer: bool = Field(description="The packet is from the end that did not open the flow.")
    state: str
    offloaded: Literal["switch", "kernel"] | None = Field(
        description="The path past the front end that it had before the trace."
    )
    text: str


class TracedPacket(Model):
    chain: str
    number: int = Field(description="From 1, in order of arrival.")
    described: bool
    timestamp: str
    side: Side
    port: str | None
    length: int
    headers: Headers
    text: str
    flow_id: int | None = Field(description="Null without a flow, or if that is only described.")
    community_id: str | None
    flow: TracedFlow | None
    steps: list[Decision]
    path: Literal["engine", "front", "switch", "kernel"]
    end: Ending


class Trace(Model):
    """One that has started."""

    chain: str
    id: int


class TracePage(Model):
    packets: list[TracedPacket]
    next: int | None = Field(description="The next cursor, or null once the trace is over.")
    state: State = Field(description="`running`, or why it chooses no more packets.")
    text: str = Field(description="That, for people.")
    flows_taken_back: int = Field(description="Offloaded flows that it has had to bring back.")
