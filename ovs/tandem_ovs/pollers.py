"""How a switch's pollers share its ports' queues and its buffers. See dataplane/edge/pollers.h."""

import struct
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

POOL_BUFFERS = 16_384
"""Open vSwitch's smallest buffer pool, which all ports share. Larger ones are twice, four times
and up to sixteen times that."""

PCI_RECEIVE_RING, PCI_SEND_RING = 1024, 512
"""Of each of a NIC's queues, if there are several pollers."""

_POOL_MB = 224
_POOL_BUFFERS_MAX = 16 * POOL_BUFFERS
_POLLER_BUFFERS = 1024
"""Its cache of the pool, and the bursts that it is handling."""

_LOAD = struct.Struct("=QII")
_LOAD_LASTS_NS = 2_000_000_000


def pool_buffers(pollers: int, pci_ports: int) -> int:
    """A NIC keeps a buffer in each place of its rings. Other ports keep none."""
    needed = pollers * (_POLLER_BUFFERS + pci_ports * (PCI_RECEIVE_RING + PCI_SEND_RING))
    return min(max(1 << (needed - 1).bit_length(), POOL_BUFFERS), _POOL_BUFFERS_MAX)


def pool_mb(buffers: int = POOL_BUFFERS) -> int:
    return _POOL_MB * buffers // POOL_BUFFERS


@dataclass(frozen=True)
class Pollers:
    cpus: Sequence[int] = ()
    """There is one on each. It may be empty for a switch that has just one."""
    shards: int = 1
    """Of the front end that the switch serves."""

    @property
    def count(self) -> int:
        return len(self.cpus) or 1

    @property
    def steers(self) -> bool:
        return self.count > 1 or self.shards > 1

    def environment(self) -> list[str]:
        cpus = ",".join(map(str, self.cpus))
        steering = [f"TANDEM_STEERING={self.shards}"] if self.steers else []
        return [f"TANDEM_POLLERS={cpus}", *steering]

    def switch_settings(self) -> dict[str, str]:
        """A poller to which queues are pinned must still take any that are not."""
        mask = {"pmd-cpu-mask": f"{sum(1 << cpu for cpu in self.cpus):#x}"}
        pinning = {"pmd-rxq-assign": "group", "pmd-rxq-isolate": "false"}
        return mask | pinning if self.count > 1 else mask

    def port_settings(self, queues: int, first: int) -> list[str]:
        """Deals a port's receive queues out in turn, from the poller `first`. Otherwise they would
        change pollers, and flows their order, whenever a port comes or goes."""
        if self.count == 1:
            return []
        pairs = (f"{queue}:{self.cpus[(first + queue) % self.count]}" for queue in range(queues))
        return [f'other_config:pmd-rxq-affinity="{",".join(pairs)}"']

    def loads(self, folder: Path) -> list[tuple[int, int]]:
        """How busy each is, and how much of its time it has a backlog, in percent. There are none
        for a switch of an earlier release."""
        try:
            rows = list(_LOAD.iter_unpack((folder / "load").read_bytes()))[: self.count]
        except FileNotFoundError:
            return []
        oldest = time.monotonic_ns() - _LOAD_LASTS_NS  # one that has no queue says nothing
        return [(busy, backlog) if at > oldest else (0, 0) for at, busy, backlog in rows]
