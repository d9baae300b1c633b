"""The kinds of port that the switch can have."""

import json
from dataclasses import dataclass
from pathlib import Path

from tandem_ovs.pollers import PCI_RECEIVE_RING, PCI_SEND_RING

FRAME_MAX = 9216
"""The longest frame that a chain carries."""

FUNCTION_MTU = FRAME_MAX + 62 - 14
"""Room for that frame behind a chain header."""

TAGS_BYTES = 8
"""Two VLAN tags. Open vSwitch allows for one beyond a port's MTU, and some NICs for none."""

VM_QUEUES = 64
"""A VM has as many queues as it likes. So many of them are pinned to pollers."""


def quote(text: object) -> str:
    """Write a value so that ovs-vsctl reads it as one string."""
    return json.dumps(str(text))


def kernel_device(port: str) -> str:
    """DPDK's name for a kernel port."""
    return f"net_tandem_edge_{port}"


@dataclass(frozen=True)
class VhostPort:
    """The virtio device of a function or a guest. It listens, and the switch connects."""

    name: str
    socket: Path
    queues: int = 1
    by_hash: bool = False
    """Whether a frame's hash picks the queue that it is sent on."""

    def settings(self) -> list[str]:
        return [
            "type=dpdkvhostuserclient",
            f"options:vhost-server-path={quote(self.socket)}",
            f"mtu_request={FUNCTION_MTU}",
            *(["other_config:tx-steering=hash"] if self.by_hash else []),
        ]


@dataclass(frozen=True)
class KernelPort:
    """A kernel interface, which stays in its own network namespace.

    Recent releases of DPDK refuse a device whose name and arguments take 128 bytes or more, so the
    paths may be relative to the switch's folder. A switch of the first release needs whole ones.
    """

    name: str
    interface: Path | int
    """The file that assigns it one, or for a switch of the first release, the index of one."""
    namespace: Path
    joins: bool = False
    """Whether the segments of a frame that arrived offloaded may leave as one again."""
    queues: int = 1

    def settings(self) -> list[str]:
        key = "assignment" if isinstance(self.interface, Path) else "ifindex"
        device = f"{kernel_device(self.name)},{key}={self.interface},netns={self.namespace}"
        device += ",join=1" if self.joins else ""
        device += f",queues={self.queues}" if self.queues > 1 else ""
        return [
            "type=dpdk",
            f"options:dpdk-devargs={quote(device)}",
            f"options:n_rxq={self.queues}",
            f"mtu_request={FUNCTION_MTU}",
        ]


@dataclass(frozen=True)
class PciPort:
    """A NIC that DPDK drives itself."""

    name: str
    address: str
    mtu: int
    room_for_tags: bool = True
    queues: int = 1
    """The switch makes do with fewer, if the NIC has no more."""
    has_short_rings: bool = False
    """For a switch with several pollers, each of which has rings that keep buffers of the pool."""

    def settings(self) -> list[str]:
        mtu = min(self.mtu + TAGS_BYTES, FRAME_MAX - 14) if self.room_for_tags else self.mtu
        rings = [f"options:n_rxq_desc={PCI_RECEIVE_RING}", f"options:n_txq_desc={PCI_SEND_RING}"]
        return [
            "type=dpdk",
            f"options:dpdk-devargs={quote(self.address)}",
            f"options:n_rxq={self.queues}",
            *(rings if self.has_short_rings else []),
            f"mtu_request={mtu}",
        ]


@dataclass(frozen=True)
class OffloaderPort:
    """See offloader.py."""

    name: str
    queues: int = 1

    def settings(self) -> list[str]:
        device = "options:dpdk-devargs=net_tandem_offloader"
        return ["type=dpdk", device, f"mtu_request={FUNCTION_MTU}"]


Port = VhostPort | KernelPort | PciPort | OffloaderPort
