"""The kinds of port that the switch can have."""

import json
from dataclasses import dataclass
from pathlib import Path

FRAME_MAX = 9216
"""The longest frame that a chain carries."""

FUNCTION_MTU = FRAME_MAX + 62 - 14
"""Room for that frame behind a chain header."""

TAGS_BYTES = 8
"""Two VLAN tags. Open vSwitch allows for one beyond a port's MTU, and some NICs for none."""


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

    def settings(self) -> list[str]:
        return [
            "type=dpdkvhostuserclient",
            f"options:vhost-server-path={quote(self.socket)}",
            f"mtu_request={FUNCTION_MTU}",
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

    def settings(self) -> list[str]:
        key = "assignment" if isinstance(self.interface, Path) else "ifindex"
        device = f"{kernel_device(self.name)},{key}={self.interface},netns={self.namespace}"
        device += ",join=1" if self.joins else ""
        return ["type=dpdk", f"options:dpdk-devargs={quote(device)}", f"mtu_request={FUNCTION_MTU}"]


@dataclass(frozen=True)
class PciPort:
    """A NIC that DPDK drives itself."""

    name: str
    address: str
    mtu: int
    room_for_tags: bool = True

    def settings(self) -> list[str]:
        mtu = min(self.mtu + TAGS_BYTES, FRAME_MAX - 14) if self.room_for_tags else self.mtu
        return [
            "type=dpdk",
            f"options:dpdk-devargs={quote(self.address)}",
            f"mtu_request={mtu}",
        ]


@dataclass(frozen=True)
class OffloaderPort:
    """See offloader.py."""

    name: str

    def settings(self) -> list[str]:
        device = "options:dpdk-devargs=net_tandem_offloader"
        return ["type=dpdk", device, f"mtu_request={FUNCTION_MTU}"]


Port = VhostPort | KernelPort | PciPort | OffloaderPort
