"""What a front end answers on its control socket. docs/reference/counters.md has the counts."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import Field

from appliance.chain.membership import PathStatus
from appliance.chain.steps import AnyStepStatus
from appliance.chain.steps.status import Address, Count, Load, PortNumber, Report, Worker


class FlowTable(Report):
    active: Count
    translated: Count = 0
    max: Count
    created: Count
    expired: Count = 0
    evicted: Count
    refused: Count


class Carried(Report):
    """What has taken one path."""

    packets: Count
    bytes: Count


class Paths(Report):
    """The traffic that came to the front end or was offloaded by it, by how far it went."""

    engine: Carried
    front: Carried
    switch: Carried
    kernel: Carried

    def by_name(self) -> dict[str, Carried]:
        return {name: getattr(self, name) for name in Paths.model_fields}


class Offload(Report):
    """The flows on the switch's or the kernel's path."""

    flows: Count
    max: Count
    started: Count = 0
    refused: Count = 0
    taken_back: Count = 0
    problem: str | None = None
    """Why flows cannot take such a path. They pass all the same."""


class Shard(Report):
    """One of the front end's threads, and the flows that it owns."""

    packets: Count
    """Those of its flows that have come in, with the `offloaded` ones."""
    offloaded: Count = 0
    flows: Count = 0
    load: Load | None = None


class EventLog(Report):
    """The front end's `drop`, `firewall` and `nat` records, since it started."""

    drop_rate: Count
    """Records a second for each reason. 0 if the drop log is off."""
    records: Count
    records_lost: Count
    """Those that its file had no room for."""
    drops_left_out: Count
    """Packets past that rate. Records without addresses count them."""
    flows_left_out: Count
    """Flows that got no `firewall` or `nat` record, since too many started in a second."""

    def warnings(self) -> Iterator[str]:
        if self.records_lost:
            yield (
                f"{self.records_lost:,} of the front end's records could not be written, and are "
                "lost. Check that the disk has room"
            )
        if self.flows_left_out:
            yield (
                f"{self.flows_left_out:,} flows have no `firewall` or `nat` record, because over "
                "10,000 started in a second"
            )


class Copies(Report):
    """What a member's front end has of its peers' flows."""

    held: Count
    picked_up: Count
    no_room: Count
    unusable: Count
    overflows: Count
    sent: Count
    received: Count
    waited: Count
    waited_in_vain: Count

    @property
    def lost(self) -> int:
        return self.no_room + self.unusable


class OneWayExample(Report):
    """The direction of a connection that crosses the chain."""

    sender: str
    receiver: str
    side: str


class OneWay(Report):
    """TCP connections whose other direction does not cross the chain."""

    flows: Count
    example: OneWayExample | None
    """Only while they are a problem."""


class Account(Report):
    """A chain's counters: packets_in + packets_made = packets_out + all dropped + in_flight."""

    packets_in: Count = 0
    packets_from_inside: Count = 0
    packets_from_outside: Count = 0
    bytes_in: Count = 0
    packets_made: Count = 0
    packets_out: int = 0
    """Less what the edge ports refused, which a front end that has restarted never sent."""
    in_flight: int = 0
    bad_checksums: Count = 0
    checksums_skipped: Count = 0
    """Packets whose checksums the switch had made, or whose flow no step reads."""
    bad_messages: Count = 0
    addresses_blocked: Count = 0
    steps_leaving: Count = 0
    editing: bool = False
    """Whether new steps are being built beside the traffic. The first release does not say."""
    dropped: dict[str, Count] = Field(default={})
    paths: Paths | None = None
    """The first release does not say."""
    path: PathStatus | None = None
    """Only for a chain of a cluster."""
    offload: Offload | None = None
    """Only for a chain that has a switch or kernel path."""
    event_log: EventLog | None = None
    """A replay has none, and neither has a front end of the first release."""
    copies: Copies | None = None
    """Only on a member of a cluster."""
    one_way: OneWay | None = None
    """A replay has none, and neither has a front end from before there were clusters."""
    flows: FlowTable = FlowTable(active=0, max=0, created=0, evicted=0, refused=0)
    steps: list[AnyStepStatus] = Field(default=[])
    shards: list[Shard] = Field(default=[], max_length=32)
    """One for each of `front_cores`. A front end from before there were shards does not say."""

    @classmethod
    def around(cls, account: "Account", known: dict[str, Any]) -> Self:
        """An account with what the host knows, for which a front end can put in no value."""
        own = cls.model_fields.keys() - Account.model_fields.keys()
        counts = {name: value for name, value in account.given().items() if name not in own}
        return cls.model_validate(counts | known)

    def workers(self) -> list[Worker]:
        """And recorders."""
        return [worker for step in self.steps for worker in step.workers]

    def offload_warnings(self) -> list[str]:
        if not self.offload or not self.offload.problem:
            return []
        problem = self.offload.problem.rstrip(".")
        return [f"flows cannot be offloaded: {problem}. They still pass, through the front end"]


class FrontStatus(Account):
    """The answer to `status`. Every release gives these keys."""

    packets_in: Count
    packets_made: Count
    packets_out: Count
    in_flight: int
    dropped: dict[str, Count]
    flows: FlowTable
    steps: list[AnyStepStatus]


class FlowEnds(Report):
    """Only TCP and UDP have ports."""

    src_ip: Address
    src_port: PortNumber = 0
    dest_ip: Address
    dest_port: PortNumber = 0
    community_id: str = ""
    """Of these addresses and ports. The first release does not say."""


class FlowEntry(FlowEnds):
    id: str = ""
    flow_id: Count = 0
    """As in alerts and other records. The first release does not say."""
    proto: Count
    vlan: list[Count]
    state: str
    from_side: str = Field(default="", alias="from")
    shard: Count = 0
    """The one that owns it, from 0."""
    packets: Count
    bytes: Count
    age: Count = 0
    idle: Count
    translated: FlowEnds | None = None
    marks: list[str] = Field(default=[])
    worker: Count = 0
    verdict: str = ""
    path: str = ""
    """That of its next packet: engine, front, switch or kernel. The first release does not say."""


class FlowPage(Report):
    """The answer to `flows`."""

    flows: list[FlowEntry]
    next: Count | None


class BlockEntry(Report):
    address: Address
    seconds: Count


class BlockPage(Report):
    """The answer to `blocks`."""

    blocks: list[BlockEntry]
    next: Count | None


class Outcome(Report):
    """The answer to `block` and to `edit`."""

    refused: str | None
