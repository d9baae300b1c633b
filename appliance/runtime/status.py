"""What Tandem says of live chains and of replays. It needs no root, so the web UI has it."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import Field

from appliance.chain.replies import Account, BlockEntry, FlowEntry
from appliance.chain.steps.status import Count, Load, Report
from appliance.core.errors import Diagnosis


class ProcessStatus(Report):
    name: str
    pid: int
    alive: bool
    restarts: int


class GuestStatus(Report):
    """A guest that does not answer has no `uptime`, and none of the keys that follow it."""

    name: str
    pid: int
    console: str
    alerts_refused: Count
    events_refused: Count = 0
    events_lost: Count = 0
    accelerator: str = ""
    uptime: Count | None = None
    memory_free_mb: Count = 0
    spool_free_mb: Count = 0
    read_only: bool = False


class Rates(Report):
    """What a chain's counts grew by in each second up to `time`, and its active flows then."""

    time: float
    seconds: float = 0
    """How long it covers. Where that does not reach back to the point before, nothing is known."""
    flows: int
    packets_in: float
    packets_out: float
    bytes_in: float
    bytes_out: float | None = None
    """Missing while the switch does not answer."""
    dropped: float
    ended: float = 0
    """Those of `dropped` that ended as they should, such as a SPAN port's."""
    inspected: float
    bypassed: float
    engine_bytes: float = 0
    front_bytes: float = 0
    switch_bytes: float = 0
    kernel_bytes: float = 0


Traffic = Literal["passes", "partial", "unknown", "stopped"]
"""From best to worst."""


def worst(effects: Iterable[Traffic]) -> Traffic:
    return max(effects, key=get_args(Traffic).index, default="passes")


PortFault = Literal[
    "missing",
    "down",
    "no_link",
    "unfit",
    "unattached",
    "no_guest",
    "no_driver",
    "stalled",
    "not_on_switch",
    "mtu",
]
Reason = Literal[
    PortFault,
    "died",
    "stopped",
    "silent",
    "link_cut",
    "rules_lost",
    "mac_refused",
    "mac_limit",
    "engine",
    "guest",
    "change",
    "disk_full",
    "capture",
    "alerts_lost",
    "out_of_path",
    "copies",
    "one_way",
    "unreadable",
]


class Cause(Report):
    """One reason why a chain is degraded. docs/reference/status.md lists them."""

    reason: Reason
    subject: str
    """A port by its name on the switch, a program, or nothing for the whole chain."""
    problem: str
    """Its line in `problems`."""
    cure: str
    """Empty if the problem's own text has it."""
    traffic: Traffic
    """What this alone does to traffic."""

    @classmethod
    def of(cls, reason: Reason, subject: str, found: Diagnosis, traffic: Traffic) -> "Cause":
        return cls(
            reason=reason, subject=subject, problem=found.cause, cure=found.cure, traffic=traffic
        )

    def __str__(self) -> str:
        return str(Diagnosis(self.problem, self.cure))


class PortStatus(Report):
    """One of a chain's edges, or the port of a mirror or a diversion."""

    name: str
    """On the switch."""
    port: str
    """As the chain file has it."""
    kind: Literal["kernel", "vhost-user", "pci"]
    role: Literal["inside", "outside", "span", "mirror", "divert"]
    state: Literal["up", "unknown", PortFault]
    """It is `unknown` while the switch does not answer, unless the kernel knows of a fault."""
    mtu: int | None
    """A guest does not tell its own."""
    packets_in: Count | None
    packets_out: Count | None
    warnings: list[str]
    """What is amiss, and does not keep traffic from passing or from being inspected."""


class Lost(Report):
    """What a chain's logs have held that never reached a store, in this run and earlier ones."""

    alerts: int = 0
    records: int = 0
    last: float | None = None
    """The time of the latest loss."""


class CaptureStatus(Report):
    """A chain's rolling capture. The counts start again with the front end."""

    folder: str
    size_mb: int
    disk_bytes: Count | None
    """What it takes now. This and `since` are unknown while its recorder does not answer."""
    since: Count | None
    """How far back it goes, in seconds since 1970."""
    packets: Count
    bytes: Count
    missed: Count
    connections_cut: Count
    """By `connection_kb`."""


Stage = Literal["switch", "front", "workers"]


class PollerLoad(Load):
    """One of the switch's pollers, a shard or a worker, and its last two seconds."""

    name: str
    stage: Stage
    step: int | None
    """A worker's, from 1."""


class Bottleneck(Report):
    """The stage that cannot keep up."""

    stage: Stage
    step: int | None
    """Of the workers, from 1."""
    poller: str | None
    """Its name, if one is overloaded while the stage's others have time to spare."""
    problem: str
    cure: str

    def __str__(self) -> str:
        return str(Diagnosis(self.problem, self.cure))


LinkState = Literal["copying", "linked", "absent", "broken"]


class CopyLink(Report):
    """How a chain gets copies of another member's connections."""

    member: str
    state: LinkState
    """It is `copying` until the first full copy has come, and `absent` if that member does not run
    the chain."""
    error: str | None = None
    """Why it is broken."""


class ChainHealth(Report):
    """What the host knows of a live chain without its front end."""

    name: str
    state: Literal["starting", "up", "degraded"]
    traffic: Traffic = "unknown"
    problems: list[str]
    causes: list[Cause] = Field(default=[])
    """One for each of the problems."""
    unapplied: list[str]
    runtime: Literal["process", "vm"]
    accelerator: Literal["none", "kvm", "tcg"]
    hugepages: bool
    cpus: dict[str, int]
    latency: Literal["normal", "low"] = "normal"
    ports: dict[str, str]
    port_states: list[PortStatus] = Field(default=[])
    processes: list[ProcessStatus]
    guests: list[GuestStatus]
    capture: CaptureStatus | None = None
    """Only for a chain that has a rolling capture."""
    copy_links: list[CopyLink] | None = None
    """Only for a cluster's chain."""
    lost: Lost = Field(default_factory=Lost)


class ChainStatus(Account, ChainHealth):
    """A live chain. It has counters while its front end answers."""

    bytes_out: Count | None = None
    """What has left by its edge ports, while its switch and its front end answer."""
    time: float | None = None
    """From the controller: when it was read, in seconds since 1970."""
    rates: Rates | None = None
    """From the controller, once that has read the same counters twice."""
    pollers: list[PollerLoad] = Field(default=[])
    bottleneck: Bottleneck | None = None
    """None while the chain keeps up."""
    warnings: list[str] = Field(default=[])
    """What is amiss, and does not keep traffic from passing or from being inspected."""

    @property
    def has_counters(self) -> bool:
        return "packets_in" in self.model_fields_set


class Flow(FlowEntry):
    """A flow that a chain is tracking. `age` and `idle` are in seconds."""

    chain: str


class Block(BlockEntry):
    """An address that a chain blocks, and the seconds that are left."""

    chain: str


class BlockChange(Report):
    """An address that these chains now block for so many seconds. With 0, they do not block it."""

    address: str
    seconds: int
    chains: list[str]


class CaptureScan(Report):
    """What a capture holds, as found before its replay."""

    nanoseconds: bool
    ends_early: bool
    packets: Count
    frames: Count
    cut_short: Count
    bad_checksums: Count
    tunnelled: Count
    bad_checksums_in_tunnels: Count
    uncheckable: Count
    segmented: Count
    segments: Count
    too_short: Count
    too_long: Count
    ip: Count = 0
    unrecognised: Count = 0
    opaque_ppp: Count = 0


class ReplaySummary(Account):
    """What became of a capture's packets. `dropped` has only the reasons that occurred."""

    chain: str
    runtime: Literal["process", "vm"]
    accelerator: Literal["none", "kvm", "tcg"]
    alerts: int
    events: int = 0
    """The protocol records."""
    seconds: float
    capture: CaptureScan
    warnings: list[str]
