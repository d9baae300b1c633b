"""Picks the CPUs on which a chain polls. Nothing here touches the host."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations

from appliance.core.errors import Diagnosis
from appliance.host.topology import Topology


@dataclass(frozen=True)
class Poller:
    """Of a chain or a replay that is running. Even unpinned, a switch's keeps to one CPU."""

    chain: str
    name: str
    cpu: int
    pinned: bool = True


@dataclass(frozen=True)
class Cores:
    host: Topology
    others: list[Poller] = field(default_factory=list)

    def _pinned_cores(self) -> set[int | None]:
        return {self.host.core_of.get(each.cpu) for each in self.others if each.pinned}

    def _hosts_core(self) -> int:
        return self.host.core_of[min(self.host.shared)]

    def _remoteness(self, cpu: int, home: int) -> tuple[bool, int, int]:
        node = self.host.node_of[cpu]
        return node not in self.host.nodes, self.host.distances[home][node], node

    def free(self, home: int) -> list[int]:
        """One CPU of each physical core that nothing polls on, besides the host's first. Those of
        the node `home` come first, and on each node the isolated ones."""
        host = self.host
        busy = {self._hosts_core(), *(host.core_of.get(each.cpu) for each in self.others)}
        by_core: dict[int, int] = {}
        for cpu in sorted(
            host.shared | host.isolated,
            key=lambda each: (self._remoteness(each, home), each not in host.isolated, -each),
        ):
            by_core.setdefault(host.core_of[cpu], cpu)
        return [cpu for core, cpu in by_core.items() if core not in busy]

    def pin(self, names: list[str], home: int) -> dict[str, int]:
        """A physical core for each, or for none."""
        free = self.free(home)
        return dict(zip(names, free, strict=False)) if len(free) >= len(names) else {}

    def alone(self, cpus: dict[str, int]) -> set[str]:
        """Of pollers that are pinned like this, those that have a physical core to themselves."""
        core_of = self.host.core_of
        pollers = Counter(map(core_of.get, [*cpus.values(), *(each.cpu for each in self.others)]))
        return {name for name, cpu in cpus.items() if pollers[core_of.get(cpu)] == 1}

    def for_unpinned_switch(self, home: int, taken: Collection[int] = ()) -> int | None:
        """The CPU on which a poller disturbs least, besides those that its switch has `taken`."""
        host, pinned = self.host, self._pinned_cores()
        on_cpu = Counter(each.cpu for each in self.others)
        on_core = Counter(map(host.core_of.get, [*on_cpu.elements(), *taken]))

        def cost(cpu: int) -> tuple[object, ...]:
            core = host.core_of[cpu]
            crowding = core in pinned, on_core[core], on_cpu[cpu]
            return *crowding, self._remoteness(cpu, home), core == self._hosts_core(), -cpu

        return min(host.shared.difference(taken), key=cost, default=None)

    def unpinned_on(self, node: int | None) -> list[int]:
        """The shared CPUs of a node, or of all, that are not on a pinned poller's core."""
        host, pinned = self.host, self._pinned_cores()
        unpinned = (cpu for cpu in host.shared if host.core_of[cpu] not in pinned)
        return sorted(cpu for cpu in unpinned if node in (None, host.node_of[cpu]))

    def anywhere(self, node: int | None) -> list[int]:
        """For the other threads of a pinned program, whose memory is on this node."""
        return self.unpinned_on(node) or self.unpinned_on(None) or sorted(self.host.shared)

    def on_node(self, node: int | None) -> list[int]:
        """For a DPDK program that is not pinned. It cannot start on a node where it has no
        hugepages, so that comes before the pinned pollers' peace."""
        shared = sorted(cpu for cpu in self.host.shared if node in (None, self.host.node_of[cpu]))
        return self.unpinned_on(node) or shared

    def offline(self, cpus: Iterable[int]) -> Diagnosis | None:
        """For a chain that is up, whose CPUs were online when it started."""
        for cpu in sorted(set(cpus) - self.host.node_of.keys()):
            return Diagnosis(f"the chain's CPU {cpu} has gone offline", "Restart the chain")
        return None

    def _sharing(self, first: int, second: int) -> str | None:
        if first == second:
            return f"CPU {first}"
        if self.host.core_of[first] == self.host.core_of.get(second):
            return f"a physical core (CPUs {first} and {second})"
        return None

    def low_latency_warnings(self, cpus: list[int]) -> Iterator[Diagnosis]:
        """For a switch that is not pinned, and spins on these CPUs."""
        cure = "Use `latency: normal`, or a host with more cores"
        own = set(map(self.host.core_of.get, cpus))
        if rivals := [each for each in self.others if self.host.core_of.get(each.cpu) in own]:
            rival = f"{rivals[0].name} of {rivals[0].chain}"
            yield Diagnosis(f"the switch never sleeps, and shares its core with {rival}", cure)
        elif all(self.host.core_of[each] in own for each in self.unpinned_on(None)):
            yield Diagnosis(
                "the switch never sleeps, and leaves no core for the front end and the workers",
                cure,
            )

    def warnings(self, cpus: dict[str, int], nic_nodes: list[int]) -> Iterator[Diagnosis]:
        """What will slow pollers that are pinned like this."""
        if offline := self.offline(cpus.values()):
            yield offline
            return
        cure = "Give each a physical core of its own in `cpus`; `lscpu -e` lists them"
        for (first, one), (second, other) in combinations(cpus.items(), 2):
            if shared := self._sharing(one, other):
                yield Diagnosis(f"{first} and {second} share {shared}", cure)
        for name, cpu in cpus.items():
            for each in self.others:
                if shared := self._sharing(cpu, each.cpu):
                    cause = f"{name} shares {shared} with {each.name} of {each.chain}"
                    yield Diagnosis(cause, cure if each.pinned else f"Restart {each.chain}")
        nodes = sorted({self.host.node_of[cpu] for cpu in cpus.values()})
        if len(nodes) > 1:
            yield Diagnosis(
                f"the pollers are on NUMA nodes {' and '.join(map(str, nodes))}, so packets cross "
                "between those",
                f"List CPUs of node {(nic_nodes or nodes)[0]} in `cpus`, or use fewer workers",
            )
        elif nodes and nic_nodes and nodes[0] not in nic_nodes:
            yield Diagnosis(
                f"the pollers are on NUMA node {nodes[0]}, and the NICs on node {nic_nodes[0]}",
                f"List CPUs of node {nic_nodes[0]} in `cpus`",
            )
