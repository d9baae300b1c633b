"""The switch's part in sending long flows past the front end. See docs/reference/offload.md.

The offloader is a port of the switch: dataplane/offloader. On the front end's orders it adds a
rule for each direction of a flow, or between two kernel ports an entry for a BPF program.
"""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

from tandem_ovs.ports import kernel_device

NAME = "offloader"
PATH = 2
"""Its NSH path."""

PROGRAMS = "tandem-offloader.o"
SETTINGS = "offloader.json"

# dataplane/offloader/openflow.c has these too.
ROUTES = {"inside": 20, "outside": 21}
"""The tables of the offloaded flows' rules, by the side that the frames come from."""
_ONWARD = {"inside": 22, "outside": 23}
ROUTE_COOKIE = 1 << 63


def to_front(side: str, front: int, offloads: bool) -> str:
    """The action for a frame from this side that is due at the front end's port."""
    return f"goto_table:{ROUTES[side]}" if offloads else f"output:{front}"


@dataclass(frozen=True)
class Offloader:
    """What becomes of the frames that to_front() sends its way."""

    front_inside: str
    front_outside: str
    in_kernel: bool = False
    """Whether the chain is between two kernel ports, which have the names of their sides."""
    vlans: tuple[int, ...] = ()
    hardware: bool = False

    @property
    def ports(self) -> tuple[str, str]:
        return self.front_inside, self.front_outside

    def rules(self, numbers: dict[str, int]) -> list[str]:
        """An offloaded frame goes on as if the front end had sent it."""
        inside, outside = numbers[self.front_inside], numbers[self.front_outside]
        return [
            rule
            for side, near, far in (("inside", inside, outside), ("outside", outside, inside))
            for rule in (
                f"table={ROUTES[side]},priority=0,actions=output:{near}",
                f"table={_ONWARD[side]},actions=load:{far}->in_port[],resubmit(,0)",
            )
        ]

    def settings(self, folder: Path, bridge_socket: Path) -> str:
        """For the switch in this folder."""
        if not self.in_kernel:
            return json.dumps({"switch": {"socket": str(bridge_socket), "hardware": self.hardware}})
        kernel = {
            "programs": str(folder / PROGRAMS),
            "ports": [kernel_device(side) for side in ROUTES],
            "vlans": self.vlans,
            "handle": zlib.crc32(bytes(folder)) | 1 << 31,  # never that of the guard's filter
        }
        return json.dumps({"kernel": kernel})
