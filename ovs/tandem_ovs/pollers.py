"""How a switch's pollers share its ports' queues and its buffers."""

POOL_BUFFERS = 16_384
"""Open vSwitch's smallest buffer pool, which all ports share. Larger ones are twice, four times
and up to sixteen times that."""

PCI_RECEIVE_RING, PCI_SEND_RING = 1024, 512
"""Of each queue of a NIC that has several."""

_POOL_MB = 224
_POOL_BUFFERS_MAX = 16 * POOL_BUFFERS
_POLLER_BUFFERS = 1024
"""Its cache of the pool, and the bursts that it is handling."""


def pool_buffers(pollers: int, pci_ports: int) -> int:
    """A NIC keeps a buffer in each place of its rings. Other ports keep none."""
    needed = pollers * (_POLLER_BUFFERS + pci_ports * (PCI_RECEIVE_RING + PCI_SEND_RING))
    return min(max(1 << (needed - 1).bit_length(), POOL_BUFFERS), _POOL_BUFFERS_MAX)


def pool_mb(buffers: int = POOL_BUFFERS) -> int:
    return _POOL_MB * buffers // POOL_BUFFERS
