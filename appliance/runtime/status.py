"""What Tandem says of live chains and of replays. Only models are here, so the web UI has them."""

from typing import Literal

from pydantic import Field

from appliance.chain.replies import Account, BlockEntry, FlowEntry
from appliance.chain.steps.status import Count, Report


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
    accelerator: str = ""
    uptime: Count | None = None
    memory_free_mb: Count = 0
    spool_free_mb: Count = 0
    read_only: bool = False


class Rates(Report):
    """What a chain's counts grew by in each second up to `time`, and its active flows then."""

    time: float
    flows: int
    packets_in: float
    packets_out: float
    bytes_in: float
    dropped: float
    inspected: float
    bypassed: float


class ChainHealth(Report):
    """What the host knows of a live chain without its front end."""

    name: str
    state: Literal["starting", "up", "degraded"]
    problems: list[str]
    unapplied: list[str]
    runtime: Literal["process", "vm"]
    accelerator: Literal["none", "kvm", "tcg"]
    hugepages: bool
    cpus: dict[str, int]
    ports: dict[str, str]
    processes: list[ProcessStatus]
    guests: list[GuestStatus]


class ChainStatus(Account, ChainHealth):
    """A live chain. It has counters while its front end answers."""

    rates: Rates | None = None
    """From the controller, once that has read the counters twice."""
    warnings: list[str] = Field(default=[])
    """From the command that has just started it."""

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


class ReplaySummary(Account):
    """What became of a capture's packets. `dropped` has only the reasons that occurred."""

    chain: str
    runtime: Literal["process", "vm"]
    accelerator: Literal["none", "kvm", "tcg"]
    alerts: int
    seconds: float
    capture: CaptureScan
    warnings: list[str]
