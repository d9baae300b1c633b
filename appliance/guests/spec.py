"""One guest, as its QEMU and its relay are told of it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

Accelerator = Literal["kvm", "tcg"]

FLOWS = Path("/run/flows")
"""Where a front end has its saved flows, in its guest."""

EVENTS = Path("/run/events/events.jsonl")
"""Where a function writes its EVE records other than alerts, in its guest."""

JOURNAL_SLOT = "0f.0"
JOURNAL = Path(f"/sys/bus/pci/devices/0000:00:{JOURNAL_SLOT}/resource2")
"""Its journal there: the memory of an ivshmem device, which is a file of the host's."""


class Guest(BaseModel):
    name: str
    chain: str
    folder: Path
    """The chain's run folder."""
    kernel: Path
    initrd: Path
    disk: Path
    accelerator: Accelerator
    memory_mb: int
    dpdk_mb: int
    """The part of its memory that it keeps as hugepages."""
    page_mb: int
    """Of the host's hugepages behind it, or 0."""
    cpu: int | None
    """The host's core for its poller."""
    thread_cpus: list[int | None] = []
    """Likewise for each further one."""
    anywhere: list[int] = []
    """The host's cores for QEMU's threads that are not pinned."""
    node: int | None = None
    """The host's NUMA node for its memory."""
    nics: list[Path]
    queues: int = 1
    """The queue pairs of each."""
    alerts: Path | None
    """The host's log of them. A front end has none."""
    events: Path | None = None
    """The host's log of its other EVE records, if it writes any."""
    event_types: list[str] = []
    """Those that the host takes from it."""
    flows_bytes: int = 0
    """The most that the host takes of its saved flows. Only a live front end has any."""
    journal_bytes: int = 0
    """The size of its journal, which is a power of two. Only a live front end has one."""

    @property
    def cpus(self) -> list[int | None]:
        """The host's core for each of its own. A pinned poller leaves the first to the system."""
        return [*([] if self.cpu is None else [None]), self.cpu, *self.thread_cpus]

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.name}.{suffix}"

    @property
    def inside(self) -> Path:
        """The run folder in the guest."""
        return inside(self.chain)


def inside(chain: str) -> Path:
    return Path("/run/tandem", chain)


def nic_address(index: int) -> str:
    return f"0000:00:{0x10 + index:02x}.0"
