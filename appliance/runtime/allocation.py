"""Gives a chain's programs their CPUs, and memory on those CPUs' NUMA nodes.

Nothing here touches the host. reservations.py keeps chains from being given the same.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from appliance.core.errors import Diagnosis, TandemError
from appliance.host.topology import Pool
from appliance.runtime.cores import Cores, Poller
from appliance.runtime.dpdk import LCORES, Memory, switch_mb
from appliance.runtime.instance import SWITCH, switch_pollers
from tandem_ovs import pollers

ADVISED_PAGE_MB = 2
"""Each program takes whole pages, so with those of 1 GB most of them would go to waste."""


@dataclass(frozen=True)
class Request:
    sizes_mb: dict[str, int]
    """What each function would take of hugepages."""
    to_pin: list[str] = field(default_factory=list)
    """Pollers that are to have cores of their own, if there are enough."""
    cpus: dict[str, int] = field(default_factory=dict)
    """Those that the chain file pins."""
    switch_cores: int = 1
    low_latency: bool = False
    """Whether the switch is never to sleep, even if it is not pinned."""
    may_pack: bool = False
    """Whether its pollers may share the switch's CPU, if none is pinned or spins."""
    nic_nodes: list[int] = field(default_factory=list)
    pci_nodes: list[int] = field(default_factory=list)
    """Those of the NICs that DPDK drives, which need their buffers there."""
    pci_ports: int = 0
    hugepages: bool = True
    need_hugepages: frozenset[str] = frozenset()
    """The programs that cannot do without."""


class Allocation(BaseModel):
    cpus: dict[str, int] = {}
    """Of the pollers that are pinned."""
    spinning: set[str] = set()
    """The pollers that never sleep."""
    switch_cpu: int
    """Of the switch's first poller."""
    further_switch_cpus: list[int] = []
    pool_buffers: int = pollers.POOL_BUFFERS
    """In each of the switch's pools."""
    packs: bool = False
    """Whether all share the switch's CPU while they keep up: see dataplane/lib/base/packing.h."""
    switch_threads_cpus: list[int] = []
    """For its threads that do not poll."""
    switch_nodes: list[int] = []
    """With hugepages, where it has a buffer pool. Its ports can be on no other node."""
    page_mb: int = 0
    memory: dict[str, Memory] = {}
    """Of each function."""
    pages: dict[int, int] = {}
    """The hugepages that the programs which are about to start will take, by node."""

    @property
    def switch_cpus(self) -> dict[str, int]:
        """By poller. Open vSwitch has one on a CPU, so there may be fewer than were asked for."""
        cpus = [self.switch_cpu, *self.further_switch_cpus]
        return dict(zip(switch_pollers(len(cpus)), cpus, strict=True))

    def kept_cpus(self) -> dict[str, int]:
        """Those that other threads keep off: the pinned pollers', and a spinning switch's."""
        return self.cpus or (self.switch_cpus if SWITCH in self.spinning else {})

    def on_ordinary_pages(self) -> list[str]:
        return [name for name, memory in self.memory.items() if not memory.page_mb]


@dataclass(frozen=True)
class Shortage:
    node: int
    needed: int
    pool: Pool

    @property
    def missing(self) -> int:
        return self.needed - self.pool.free


def with_own(cores: Cores, cpus: dict[str, int]) -> Cores:
    """Counts a chain's own pinned pollers among the others."""
    own = [Poller("", name, cpu) for name, cpu in cpus.items()]
    return replace(cores, others=cores.others + own)


def _take(cores: Cores, found: Allocation, node: int, size_mb: int) -> bool:
    """Count these hugepages as spent, if the node has them."""
    pool = cores.host.pools.get((node, found.page_mb))
    if not pool:
        return False
    pages = found.pages.get(node, 0) + math.ceil(size_mb / found.page_mb)
    if pages <= pool.free:
        found.pages[node] = pages
    return pages <= pool.free


def _nodes_for_unpinned(cores: Cores, found: Allocation) -> list[int]:
    """The switch's node first, until it has a program for each of its CPUs."""
    host = cores.host
    home = host.nearest(host.node_of[found.switch_cpu])
    programs = Counter(each.node for name, each in found.memory.items() if name not in found.cpus)
    programs[home] += 0 if SWITCH in found.kept_cpus() else len(found.switch_cpus)

    def cost(node: int) -> tuple[float, int]:
        cpus = len(cores.unpinned_on(node))
        return programs[node] // cpus if cpus else math.inf, host.distances[home][node]

    return sorted(filter(cores.on_node, host.nodes), key=cost)


def _give_memory(cores: Cores, found: Allocation, sizes_mb: dict[str, int]) -> None:
    """Hugepages of the function's own node, or else ordinary pages. One that is not pinned runs
    where its hugepages are, and without them wherever the kernel likes."""
    host, cores = cores.host, with_own(cores, found.kept_cpus())
    for name, size_mb in sizes_mb.items():
        own = host.node_of[found.cpus[name]] if name in found.cpus else None
        nodes = _nodes_for_unpinned(cores, found) if own is None else [own]
        node = next((each for each in nodes if _take(cores, found, each, size_mb)), None)
        nearest = None if own is None else host.nearest(own)
        memory = Memory(0, node=nearest) if node is None else Memory(found.page_mb, node=node)
        found.memory[name] = memory if host.is_numa else replace(memory, node=None)


def homes(cores: Cores, nic_nodes: list[int]) -> list[int]:
    """The nodes around which the chain may be built: its NICs', or else the least busy first."""
    host = cores.host

    def free_cores(node: int) -> int:
        return sum(host.node_of[cpu] == node for cpu in cores.free(node))

    return nic_nodes or sorted(host.nodes, key=lambda node: (-free_cores(node), -node))


def _switch_threads_cpus(cores: Cores, switch_cpu: int) -> list[int]:
    """On its poller's node if they can be, since they fill its ordinary pages. Open vSwitch starts
    DPDK on the lowest, which must be one of DPDK's LCORES, and on a node with memory."""
    host = cores.host
    home = host.nearest(host.node_of[switch_cpu])
    by_node = (
        cores.on_node(node) for node in sorted(host.nodes, key=host.distances[home].__getitem__)
    )
    return next((cpus for cpus in by_node if cpus and min(cpus) < LCORES), sorted(host.shared))


def _switch_cpus(cores: Cores, request: Request, pinned: dict[str, int], home: int) -> list[int]:
    if pinned:
        return list(dict.fromkeys(pinned[name] for name in switch_pollers(request.switch_cores)))
    cpus = cores.free(home)[: request.switch_cores] if request.low_latency else []
    while len(cpus) < request.switch_cores:
        if (cpu := cores.for_unpinned_switch(home, cpus)) is None:
            break
        cpus.append(cpu)
    return cpus


def warnings(cores: Cores, request: Request, found: Allocation) -> Iterator[Diagnosis]:
    """What will slow a chain that has these CPUs."""
    cpus, switch_cpus = request.cpus or found.cpus, list(found.switch_cpus.values())
    if (count := len(switch_cpus)) < request.switch_cores:
        yield Diagnosis(
            f"the switch has {count} of its {request.switch_cores} pollers, since each needs a CPU "
            "of its own",
            "List different CPUs for them in `cpus`" if cpus else f"Use `switch_cores: {count}`",
        )
    yield from cores.warnings(cpus, request.nic_nodes)
    if request.low_latency and not cpus:
        yield from cores.low_latency_warnings(switch_cpus)


def _spinning(cores: Cores, request: Request, cpus: dict[str, int]) -> set[str]:
    """Open vSwitch has one setting for all of its pollers."""
    alone, switch = cores.alone(cpus), set(switch_pollers(request.switch_cores))
    return alone | switch if request.low_latency or switch <= alone else alone - switch


def _candidates(cores: Cores, request: Request, page_mb: int) -> Iterator[Allocation]:
    """One for each home on which the switch can have such pages."""
    host = cores.host
    for home in homes(cores, request.nic_nodes):
        cpus = request.cpus or cores.pin(request.to_pin, home)
        switch_cpu, *further = _switch_cpus(cores, request, cpus, home)
        found = Allocation(
            cpus=cpus,
            switch_cpu=switch_cpu,
            further_switch_cpus=further,
            pool_buffers=pollers.pool_buffers(1 + len(further), request.pci_ports),
            page_mb=page_mb,
        )
        found.spinning = _spinning(cores, request, cpus)
        found.packs = request.may_pack and not found.kept_cpus()
        beside = with_own(cores, found.kept_cpus())
        found.switch_threads_cpus = _switch_threads_cpus(beside, switch_cpu)
        if page_mb:
            first = min(found.switch_threads_cpus)  # DPDK panics if it has no memory there
            nodes = (host.node_of[switch_cpu], host.node_of[first], *request.pci_nodes)
            found.switch_nodes = sorted(set(map(host.nearest, nodes)))
        size_mb = switch_mb(found.pool_buffers)
        if all(_take(cores, found, node, size_mb) for node in found.switch_nodes):
            _give_memory(cores, found, request.sizes_mb)
            yield found


def allocate(cores: Cores, request: Request) -> Allocation:
    """Hugepages for every program or for none, unless some cannot do without."""
    sizes = sorted({page_mb for _, page_mb in cores.host.pools}) if request.hugepages else []
    needed = request.need_hugepages
    fitting = [
        each
        for page_mb in sizes
        for each in _candidates(cores, request, page_mb)
        if not each.on_ordinary_pages() or (needed and needed.isdisjoint(each.on_ordinary_pages()))
    ]
    if fitting:
        return min(fitting, key=lambda each: len(each.on_ordinary_pages()))
    return next(_candidates(cores, request, 0))


def extend(cores: Cores, running: Allocation, request: Request) -> Allocation:
    """For the pollers and functions that an edit adds. They are pinned if the chain is."""
    found = running.model_copy(update={"pages": {}}, deep=True)
    if not request.sizes_mb:
        return found
    if offline := cores.offline([*running.switch_cpus.values(), *running.cpus.values()]):
        raise TandemError(offline.cause, offline.cure)
    new = [name for name in request.to_pin if running.cpus and name not in running.cpus]
    home = cores.host.node_of[running.switch_cpu]
    found.cpus |= request.cpus or with_own(cores, running.cpus).pin(new, home)
    found.spinning -= request.sizes_mb.keys()
    found.spinning |= cores.alone(found.cpus) & request.sizes_mb.keys()
    _give_memory(cores, found, request.sizes_mb)
    return found


def shortages(cores: Cores, request: Request) -> list[Shortage]:
    """The fewest pages of ADVISED_PAGE_MB to add, for all of the chain to have them."""
    host = cores.host
    plenty = {key: replace(pool, free=1 << 40) for key, pool in host.pools.items()}
    ideals = _candidates(replace(cores, host=replace(host, pools=plenty)), request, ADVISED_PAGE_MB)

    def lacking(ideal: Allocation) -> list[Shortage]:
        every = (
            Shortage(node, needed, host.pools[node, ADVISED_PAGE_MB])
            for node, needed in sorted(ideal.pages.items())
        )
        return [each for each in every if each.missing > 0]

    return min(map(lacking, ideals), key=lambda each: sum(e.missing for e in each), default=[])
