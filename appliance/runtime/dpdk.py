"""DPDK's arguments for each process, with hugepages or without."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from appliance.chain.plan import device
from appliance.host.topology import Topology
from tandem_ovs.pollers import POOL_BUFFERS, pool_mb

LCORES = 128
"""Open vSwitch does not start DPDK unless it may run on a CPU with a lower number than this."""

# Packed rings touch the fewest cache lines, and our buffers hold any frame whole.
_VIRTIO = "server=1,queue_size=1024,packed_vq=1,mrg_rxbuf=0"

# Nothing may be shared with another DPDK program on the host.
_PRIVATE = ["--no-telemetry"]
_WITHOUT_HUGEPAGES = ["--no-huge", "--no-shconf", "--legacy-mem"]


@dataclass(frozen=True)
class Memory:
    page_mb: int
    """0 without hugepages."""
    shared: Path | None = None
    """A hugetlbfs, for memory that a secondary process is to map."""
    node: int | None = None
    """The NUMA node, if the host has several and the program keeps to one."""

    def for_function(self, size_mb: int) -> list[str]:
        """A size of 0 is for a secondary process."""
        if not self.page_mb:  # each page will be on the node that first writes to it
            return [*_PRIVATE, *_WITHOUT_HUGEPAGES, "-m", str(size_mb)]
        place = ["--huge-dir", str(self.shared)] if self.shared else ["--in-memory"]
        size = _whole_pages(size_mb, self.page_mb)
        if not size:
            own = ["--proc-type", "secondary"]
        elif self.node is None:
            own = ["-m", str(size)]
        else:
            own = ["--socket-mem", "0," * self.node + str(size)]
        # vhost-user can share only eight regions of memory.
        return [*_PRIVATE, *place, "--single-file-segments", *own]


def _whole_pages(size_mb: int, page_mb: int) -> int:
    return math.ceil(size_mb / page_mb) * page_mb


def switch_mb(buffers: int = POOL_BUFFERS) -> int:
    """On each NUMA node where it has a pool of so many buffers."""
    return pool_mb(buffers) + 32


def switch_arguments(
    host: Topology, page_mb: int, nodes: list[int], buffers: int = POOL_BUFFERS
) -> list[str]:
    """Open vSwitch makes a buffer pool for each NUMA node that it has a port on, and drops a port
    whose pool it cannot make. With hugepages, it is to have pools on these `nodes`."""
    if not page_mb:
        # DPDK then has one heap, whose pages may be anywhere, and a vhost-user port is on the node
        # of the page that describes it. The room for a pool that is never made is never touched.
        size = switch_mb(buffers) + pool_mb(buffers) * len(host.memory_nodes - {0})
        return [*_PRIVATE, *_WITHOUT_HUGEPAGES, "-m", str(size)]
    # A vhost-user port moves to its guest's node, unless DPDK may take no memory there. To DPDK,
    # a limit of 0 is none.
    size = _whole_pages(switch_mb(buffers), page_mb)
    sizes = [size if node in nodes else 0 for node in range(max(host.node_of.values()) + 1)]
    return [
        *(*_PRIVATE, "--in-memory", "--socket-mem", ",".join(map(str, sizes))),
        *("--socket-limit", ",".join(str(each or 1) for each in sizes)),
    ]


def pages_needed(function_sizes_mb: list[int], page_mb: int) -> int:
    return sum(math.ceil(size / page_mb) for size in [*function_sizes_mb, switch_mb()])


def choose_memory(function_sizes_mb: list[int], free_pages: dict[int, int]) -> Memory:
    """For programs that are not a chain's: hugepages of any node, if that leaves a switch some."""
    for page_mb, free in sorted(free_pages.items()):
        if page_mb and pages_needed(function_sizes_mb, page_mb) <= free:
            return Memory(page_mb)
    return Memory(0)


def function_arguments(
    memory: Memory,
    size_mb: int,
    sockets: dict[str, Path],
    cpu: int | None = None,
    anywhere: Sequence[int] = (),
    queues: int = 1,
) -> list[str]:
    """For a program with a virtio-user device on each of these switch ports."""
    # Unless it is pinned, the kernel places it on those CPUs. It sleeps when idle.
    anywhere = anywhere or sorted(os.sched_getaffinity(0))
    cpus = ",".join(map(str, anywhere if cpu is None else [cpu]))
    arguments = ["--lcores", f"0@({cpus})", "--no-pci", *memory.for_function(size_mb)]
    options = _VIRTIO + (f",queues={queues}" if queues > 1 else "")
    for port, socket in sockets.items():
        arguments += ["--vdev", f"{device(port)},path={socket},{options}"]
    return arguments


def guest_arguments(nics: list[str], cpu: int) -> list[str]:
    """For a program in a guest, which has hugepages of its own and no IOMMU."""
    devices = [word for address in nics for word in ("-a", address)]
    return ["--lcores", f"0@{cpu}", *_PRIVATE, "--in-memory", "--iova-mode", "pa", *devices]
