"""The switch's static rules. Whatever no rule matches is dropped."""

from dataclasses import dataclass

from tandem_ovs.offloader import Offloader, to_front
from tandem_ovs.shared_uplink import SharedUplink, vlan_matches

REQUEST, ANSWER = 255, 254
"""NSH service indexes: towards a worker, and back."""


def _path_matches(path: int, shards: int) -> list[str]:
    """Each shard of the front end has a path of its own, and the switch cannot mask a path."""
    return [f"dl_type=0x894f,nsh_spi={shard << 16 | path:#x}" for shard in range(shards)]


@dataclass(frozen=True)
class Wire:
    """Joins two ports, whatever the frames hold: a chain header means nothing here."""

    a: str
    b: str
    vlans: tuple[int, ...] = ()
    """If there are any, it takes from `a` only frames with these outer tags. 0 is for none."""
    offloads: bool = False
    """Whether `a` is a side of the chain, whose offloaded flows are not for `b`."""

    @property
    def ports(self) -> tuple[str, str]:
        return self.a, self.b

    def rules(self, numbers: dict[str, int]) -> list[str]:
        a, b = numbers[self.a], numbers[self.b]
        action = to_front(self.a, b, self.offloads)
        there = [f"in_port={a}{tag},actions={action}" for tag in vlan_matches(self.vlans)]
        return [*there, f"in_port={b},actions=output:{a}"]


@dataclass(frozen=True)
class ServicePath:
    """Carries an NSH path from each of the front end's shards to a worker and back.

    The way back is tied to the worker's port, so that no worker can answer for another.
    """

    path: int
    front: str
    worker: str
    shards: int = 1

    @property
    def ports(self) -> tuple[str, str]:
        return self.front, self.worker

    def rules(self, numbers: dict[str, int]) -> list[str]:
        front, worker = numbers[self.front], numbers[self.worker]
        return [
            f"in_port={source},{match},nsh_si={index},actions=output:{target}"
            for match in _path_matches(self.path, self.shards)
            for source, index, target in ((front, REQUEST, worker), (worker, ANSWER, front))
        ]


@dataclass(frozen=True)
class Tap:
    """Takes the chain header off the frames of one path, and sends them out of a port."""

    path: int
    front: str
    port: str
    shards: int = 1

    @property
    def ports(self) -> tuple[str, str]:
        return self.front, self.port

    def rules(self, numbers: dict[str, int]) -> list[str]:
        front, port = numbers[self.front], numbers[self.port]
        return [
            f"in_port={front},{match},nsh_si={REQUEST},actions=decap(),decap(),output:{port}"
            for match in _path_matches(self.path, self.shards)
        ]


Link = Wire | SharedUplink | ServicePath | Tap | Offloader


def port_numbers(links: list[Link], given: dict[str, int] | None = None) -> dict[str, int]:
    """Give an OpenFlow number to each port that the links name, and that has none yet."""
    numbers = dict(given or {})
    for link in links:
        for name in link.ports:
            numbers.setdefault(name, min(set(range(1, len(numbers) + 2)) - set(numbers.values())))
    return numbers


def rules(links: list[Link], numbers: dict[str, int] | None = None) -> list[str]:
    """The whole flow table, in ovs-ofctl's syntax."""
    numbers = port_numbers(links, numbers)
    return [rule for link in links for rule in link.rules(numbers)]
