"""This host's CPUs, NUMA nodes and hugepages, as sysfs describes them.

A CPU is what the kernel numbers: one hardware thread. Sibling CPUs share a physical core.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SYSFS = Path("/sys")
PROC = Path("/proc")


@dataclass(frozen=True)
class Pool:
    """One node's hugepages of one size."""

    total: int
    free: int
    """Without those that the kernel has promised to a mapping."""
    setting: Path
    """The file that sets the total."""


@dataclass(frozen=True)
class Topology:
    node_of: dict[int, int]
    """For each CPU that is online."""
    core_of: dict[int, int]
    """Likewise. A physical core goes by its lowest CPU."""
    permitted: set[int]
    """The CPUs of this process's cpuset."""
    shared: set[int]
    """Those among which the scheduler moves this process."""
    isolated: set[int]
    """Those that isolcpus keeps from the scheduler, and to which no program is pinned."""
    distances: dict[int, dict[int, int]]
    """Between all nodes."""
    memory_nodes: set[int]
    """All that have memory."""
    nodes: list[int]
    """Those whose memory DPDK can have. It knows only of nodes with CPUs."""
    pools: dict[tuple[int, int], Pool]
    """By node, and by the size of a page in MB."""

    @property
    def is_numa(self) -> bool:
        return len(self.distances) > 1

    def nearest(self, node: int) -> int:
        """The node whose memory serves this one's CPUs and devices."""
        return min(self.nodes, key=lambda each: self.distances[node][each])


def _numbers(text: str) -> set[int]:
    """Of a list like 0-3,8."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}


def _listed(path: Path) -> set[int]:
    return _numbers(path.read_text())


def affinities() -> tuple[set[int], set[int]]:
    """The CPUs that this thread has, and all that its cpuset would let it have."""
    present = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _listed(SYSFS / "devices/system/cpu/online") | present)
    permitted = os.sched_getaffinity(0)
    os.sched_setaffinity(0, present)
    return present, permitted


def _occupied(isolated: set[int]) -> set[int]:
    """Those to which a program has pinned a thread, as a VM or the host's own switch does."""
    found: set[int] = set()
    for process in PROC.glob("[0-9]*") if isolated else ():
        with suppress(OSError):  # it may end, and a thread of the kernel's has no program
            (process / "exe").readlink()
            for status in process.glob("task/*/status"):
                cpus = _numbers(re.findall(r"Cpus_allowed_list:(.*)", status.read_text())[0])
                found |= cpus if cpus <= isolated else set()
    return found


def _pools(node: int, folder: Path) -> dict[tuple[int, int], Pool]:
    pools = {}
    for size in folder.glob("hugepages/hugepages-*kB"):
        # The kernel does not say from which node these will come.
        promised = int((SYSFS / "kernel/mm/hugepages" / size.name / "resv_hugepages").read_text())
        page_mb = int(size.name.removeprefix("hugepages-").removesuffix("kB")) >> 10
        pools[node, page_mb] = Pool(
            total=int((size / "nr_hugepages").read_text()),
            free=max(0, int((size / "free_hugepages").read_text()) - promised),
            setting=size / "nr_hugepages",
        )
    return pools


def read() -> Topology:
    cpu_folder, node_folder = SYSFS / "devices/system/cpu", SYSFS / "devices/system/node"
    online = _listed(cpu_folder / "online")
    if node_folder.exists():
        folders = {n: node_folder / f"node{n}" for n in sorted(_listed(node_folder / "online"))}
        node_of = {c: n for n, each in folders.items() for c in _listed(each / "cpulist") & online}
        distances = {
            node: dict(zip(folders, map(int, (each / "distance").read_text().split()), strict=True))
            for node, each in folders.items()
        }
        memory_nodes = _listed(node_folder / "has_memory")
    else:  # a kernel without NUMA
        folders, node_of = {0: SYSFS / "kernel/mm"}, dict.fromkeys(online, 0)
        distances, memory_nodes = {0: {0: 10}}, {0}
    cpuset_nodes = re.findall(r"Mems_allowed_list:(.*)", (PROC / "self/status").read_text())
    with_cpus = memory_nodes & set(node_of.values())
    nodes = sorted(with_cpus.intersection(*map(_numbers, cpuset_nodes)) or with_cpus)
    present, permitted = affinities()
    isolated = _listed(cpu_folder / "isolated") & permitted
    return Topology(
        node_of=node_of,
        core_of={
            cpu: min(_listed(cpu_folder / f"cpu{cpu}/topology/thread_siblings_list"))
            for cpu in online
        },
        permitted=permitted,
        shared=present - isolated or present,
        isolated=isolated - _occupied(isolated),
        distances=distances,
        memory_nodes=memory_nodes,
        nodes=nodes,
        pools={key: pool for node in nodes for key, pool in _pools(node, folders[node]).items()},
    )


def _device_node(device: Path) -> int | None:
    with suppress(FileNotFoundError):
        if (node := int((device / "numa_node").read_text())) >= 0:
            return node
    return None


def pci_node(address: str) -> int | None:
    """None if the firmware does not say."""
    return _device_node(SYSFS / "bus/pci/devices" / address)


def interface_node(name: str) -> int | None:
    """None for one that is not a NIC's, too."""
    return _device_node(SYSFS / "class/net" / name / "device")
