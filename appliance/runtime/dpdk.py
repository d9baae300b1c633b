"""DPDK's arguments for each process, with hugepages or without."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from appliance.chain.plan import device
from appliance.host import facts
from tandem_ovs.switch import POOL_MB

SWITCH_MB = POOL_MB + 32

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

    def _whole_pages(self, size_mb: int) -> int:
        return math.ceil(size_mb / self.page_mb) * self.page_mb

    def for_function(self, size_mb: int) -> list[str]:
        """A size of 0 is for a secondary process."""
        if not self.page_mb:
            return [*_PRIVATE, *_WITHOUT_HUGEPAGES, "-m", str(size_mb)]
        # vhost-user can share only eight regions of memory.
        size = str(self._whole_pages(size_mb))
        place = ["--huge-dir", str(self.shared)] if self.shared else ["--in-memory"]
        own = ["-m", size] if size_mb else ["--proc-type", "secondary"]
        return [*_PRIVATE, *place, "--single-file-segments", *own]

    def for_switch(self) -> list[str]:
        if not self.page_mb:
            return [*_PRIVATE, *_WITHOUT_HUGEPAGES, "-m", str(SWITCH_MB)]
        # Without a limit, Open vSwitch makes its pool as large as it can, up to 2.7 GB.
        limit = ",".join([str(self._whole_pages(SWITCH_MB) + self.page_mb)] * facts.numa_nodes())
        return [*_PRIVATE, "--in-memory", "--socket-limit", limit]


def pages_needed(function_sizes_mb: list[int], page_mb: int) -> int:
    return sum(math.ceil(size / page_mb) for size in [*function_sizes_mb, SWITCH_MB + page_mb])


def choose_memory(function_sizes_mb: list[int], free_pages: dict[int, int]) -> Memory:
    """Hugepages, if there are enough for every process."""
    for page_mb, free in sorted(free_pages.items()):
        if page_mb and pages_needed(function_sizes_mb, page_mb) <= free:
            return Memory(page_mb)
    return Memory(0)


def function_arguments(
    memory: Memory, size_mb: int, sockets: dict[str, Path], cpu: int | None = None
) -> list[str]:
    """For a program with a virtio-user device on each of these switch ports."""
    # Unless it is pinned, the kernel places it. It sleeps when idle.
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0)) if cpu is None else [cpu]))
    arguments = ["--lcores", f"0@({cpus})", "--no-pci", *memory.for_function(size_mb)]
    for port, socket in sockets.items():
        arguments += ["--vdev", f"{device(port)},path={socket},{_VIRTIO}"]
    return arguments


def guest_arguments(nics: list[str], cpu: int) -> list[str]:
    """For a program in a guest, which has hugepages of its own and no IOMMU."""
    devices = [word for address in nics for word in ("-a", address)]
    return ["--lcores", f"0@{cpu}", *_PRIVATE, "--in-memory", "--iova-mode", "pa", *devices]
