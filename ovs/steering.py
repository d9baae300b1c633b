"""The switch's static rules. Whatever no rule matches is dropped."""

from dataclasses import dataclass

REQUEST, ANSWER = 255, 254
"""NSH service indexes: towards a worker, and back."""


@dataclass(frozen=True)
class Wire:
    """Joins two ports, whatever the frames hold: a chain header means nothing here."""

    a: str
    b: str

    def rules(self, numbers: dict[str, int]) -> list[str]:
        a, b = numbers[self.a], numbers[self.b]
        return [f"in_port={a},actions=output:{b}", f"in_port={b},actions=output:{a}"]


@dataclass(frozen=True)
class ServicePath:
    """Carries one NSH path from the front end to a worker and back.

    The way back is tied to the worker's port, so that no worker can answer for another.
    """

    path: int
    front: str
    worker: str

    def rules(self, numbers: dict[str, int]) -> list[str]:
        front, worker = numbers[self.front], numbers[self.worker]
        match = f"dl_type=0x894f,nsh_spi={self.path:#x}"
        return [
            f"in_port={front},{match},nsh_si={REQUEST},actions=output:{worker}",
            f"in_port={worker},{match},nsh_si={ANSWER},actions=output:{front}",
        ]


Link = Wire | ServicePath


def port_numbers(links: list[Link]) -> dict[str, int]:
    """Give an OpenFlow number to each port that the links name."""
    numbers: dict[str, int] = {}
    for link in links:
        for name in (link.a, link.b) if isinstance(link, Wire) else (link.front, link.worker):
            numbers.setdefault(name, len(numbers) + 1)
    return numbers


def rules(links: list[Link]) -> list[str]:
    """The whole flow table, in ovs-ofctl's syntax."""
    numbers = port_numbers(links)
    return [rule for link in links for rule in link.rules(numbers)]
