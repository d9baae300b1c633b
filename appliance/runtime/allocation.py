"""Gives a chain's programs their CPUs, and memory on those CPUs' NUMA nodes.

Nothing here touches the host. reservations.py keeps chains from being given the same.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pydantic import BaseModel

from appliance.core.errors import TandemError
from appliance.host.topology import Pool
from appliance.runtime.cores import Cores, Poller
from appliance.runtime.dpdk import LCORES, SWITCH_MB, Memory
from appliance.runtime.instance import SWITCH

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
    low_latency: bool = False
    """Whether the switch is never to sleep, even if it is not pinned."""
    may_pack: bool = False
    """Whether its pollers may share the switch's CPU, if none is pinned or spins."""
    nic_nodes: list[int] = field(default_factory=list)
    pci_nodes: list[int] = field(default_factory=list)
    """Those of the NICs that DPDK drives, which need their buffers there."""
    hugepages: bool = True
    need_hugepages: frozenset[str] = frozenset()
    """The programs that cannot do without."""


class Allocation(BaseModel):
    cpus: dict[str, int] = {}
    """Of the pollers that are pinned."""
    spinning: set[str] = set()
    """The pollers that never sleep."""
    switch_cpu: int
    packs: bool = False
    """Whether the pollers share that CPU while they keep up: see dataplane/lib/base/packing.h."""
    switch_threads_cpus: list[int] = []
    """For its threads that do not poll."""
    switch_nodes: list[int] = []
    """With hugepages, where it has a buffer pool. Its ports can be on no other node."""
    page_mb: int = 0
    memory: dict[str, Memory] = {}
    """Of each function."""
    pages: dict[int, int] = {}
    """The hugepages that the programs which are about to start will take, by node."""

    def kept_cpus(self) -> dict[str, int]:
        """Those that other threads keep off: the pinned pollers', and a spinning switch's."""
        return self.cpus or ({SWITCH: self.switch_cpu} if SWITCH in self.spinning else {})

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
    programs[home] += SWITCH not in found.kept_cpus()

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


def _homes(cores: Cores, request: Request) -> list[int]:
    """The nodes around which the chain may be built: its NICs', or else the least busy first."""
    host = cores.host

    def free_cores(node: int) -> int:
        return sum(host.node_of[cpu] == node for cpu in cores.free(node))

    return request.nic_nodes or sorted(host.nodes, key=lambda node: (-free_cores(node), -node))


def _switch_threads_cpus(cores: Cores, switch_cpu: int) -> list[int]:
    """On its poller's node if they can be, since they fill its ordinary pages. Open vSwitch starts
    DPDK on the lowest, which must be one of DPDK's LCORES, and on a node with memory."""
    host = cores.host
    home = host.nearest(host.node_of[switch_cpu])
    by_node = (
        cores.on_node(node) for node in sorted(host.nodes, key=host.distances[home].__getitem__)
    )
    return next((cpus for cpus in by_node if cpus and min(cpus) < LCORES), sorted(host.shared))


def _unpinned_switch_cpu(cores: Cores, request: Request, home: int) -> int:
    free = cores.free(home) if request.low_latency else []
    return free[0] if free else cores.for_unpinned_switch(home)


def _candidates(cores: Cores, request: Request, page_mb: int) -> Iterator[Allocation]:
    """One for each home on which the switch can have such pages."""
    host = cores.host
    for home in _homes(cores, request):
        cpus = request.cpus or cores.pin(request.to_pin, home)
        switch_cpu = cpus[SWITCH] if cpus else _unpinned_switch_cpu(cores, request, home)
        found = Allocation(cpus=cpus, switch_cpu=switch_cpu, page_mb=page_mb)
        found.spinning = cores.alone(cpus) | ({SWITCH} if request.low_latency else set())
        found.packs = request.may_pack and not found.kept_cpus()
        beside = with_own(cores, found.kept_cpus())
        found.switch_threads_cpus = _switch_threads_cpus(beside, switch_cpu)
        if page_mb:
            first = min(found.switch_threads_cpus)  # DPDK panics if it has no memory there
            nodes = (host.node_of[switch_cpu], host.node_of[first], *request.pci_nodes)
            found.switch_nodes = sorted(set(map(host.nearest, nodes)))
        if all(_take(cores, found, node, SWITCH_MB) for node in found.switch_nodes):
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
    if offline := cores.offline([running.switch_cpu, *running.cpus.values()]):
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
