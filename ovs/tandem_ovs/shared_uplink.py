"""The rules that let several inside ports share one uplink.

Every frame crosses the front end. The switch only decides which ports get it afterwards, and for
that it learns MAC addresses. Unlike in a plain bridge, an address stays with the inside port that
used it first, and one that has been heard on the uplink cannot be taken at all.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from tandem_ovs.offloader import to_front

PORT_MACS_MAX = 256
UPLINK_MACS_MAX = 4096
PORT_MAC_SECONDS = 3600
"""Long, so that a VM that is silent or switched off does not lose its address to a neighbour."""
UPLINK_MAC_SECONDS = 300

LEARNED = 1 << 16
"""In the cookie of each learned rule, with the number of its port."""


class Counted(IntEnum):
    """The cookies of the rules whose packets belong in a chain's account."""

    MAC_REFUSED = 1
    MAC_LIMIT = 2
    SAME_PORT = 3
    COPIES = 4


# The tables after 0. The first three are for frames from inside, and the rest for the front end's.
_ADMIT, _CHECK_LIMIT, _SORT, _DELIVER, _FLOOD, _COUNT_COPY = range(1, 7)
# These two look up the address in `metadata`.
_OWNERS, _ON_UPLINK = 10, 11

_OWNER = "reg0"
"""The inside port that has the address, or 0."""
_BEYOND = "reg1"
"""1 if the address belongs on the uplink, or to a step."""
_LEARNT = "reg2[0]"

_MAC_BITS = "metadata[0..47]"
_GROUP = "01:00:00:00:00:00/01:00:00:00:00:00"
_FIXED = "priority=65535"

# For a frame to another VM, and one to an unknown address. See dataplane/lib/chain/local.h.
_FLAG_AS_LOCAL = "load:1->eth_src[40]"
_FLAG_AS_UNKNOWN = f"{_FLAG_AS_LOCAL},load:1->eth_dst[40]"


def _look_up(field: str) -> str:
    clear = f"load:0->{_OWNER}[],load:0->{_BEYOND}[]"
    return f"{clear},move:{field}[]->{_MAC_BITS},resubmit(,{_OWNERS}),resubmit(,{_ON_UPLINK})"


def _is_mac(mac: str) -> str:
    return f"metadata=0x{mac.replace(':', '')}/0xffffffffffff"


def _learn(table: int, port: int, most: int, seconds: int, load: str) -> str:
    """Each frame from the address starts its time afresh."""
    return (
        f"learn(table={table},cookie={LEARNED | port:#x},limit={most},result_dst={_LEARNT},"
        f"hard_timeout={seconds},{_MAC_BITS}=eth_src[],load:{load})"
    )


def _dropped(reason: Counted, match: str) -> str:
    return f"cookie={reason:#x},{match},actions=drop"


def _to_each(ports: list[int]) -> str:
    return f",resubmit(,{_COUNT_COPY}),".join(f"output:{port}" for port in ports)


def vlan_matches(vlans: tuple[int, ...]) -> list[str]:
    """For frames with these outer tags, where 0 is for none. Without any, for all frames."""
    return [f",vlan_tci={vlan:#x}/0xfff" for vlan in vlans] or [""]


@dataclass(frozen=True)
class SharedUplink:
    """Joins two or more inside ports and the outside one to the front end's two ports."""

    inside: tuple[str, ...]
    front_inside: str
    outside: str
    front_outside: str
    vlans: tuple[int, ...] = ()
    fixed_macs: tuple[tuple[str, str], ...] = ()
    """Each address with the inside port that always has it."""
    step_macs: tuple[str, ...] = ()
    """The chain's own, which no port may use."""
    offloads: bool = False

    @property
    def ports(self) -> tuple[str, ...]:
        return *self.inside, self.front_inside, self.outside, self.front_outside

    def rules(self, numbers: dict[str, int]) -> list[str]:
        parts = (self._known, self._from_inside, self._from_outside, self._from_front)
        return [rule for part in parts for rule in part(numbers)]

    def _known(self, numbers: dict[str, int]) -> Iterator[str]:
        for mac, name in self.fixed_macs:
            owner = f"load:{numbers[name]}->{_OWNER}[]"
            yield f"table={_OWNERS},{_FIXED},{_is_mac(mac)},actions={owner}"
            yield f"table={_ON_UPLINK},{_FIXED},{_is_mac(mac)},actions=load:0->{_BEYOND}[]"
        for mac in self.step_macs:
            yield f"table={_ON_UPLINK},{_FIXED},{_is_mac(mac)},actions=load:1->{_BEYOND}[]"
            yield f"table={_OWNERS},{_FIXED},{_is_mac(mac)},actions=load:0->{_OWNER}[]"

    def _from_inside(self, numbers: dict[str, int]) -> Iterator[str]:
        front = numbers[self.front_inside]
        sort = f"{_look_up('eth_dst')},goto_table:{_SORT}"
        for port in (numbers[name] for name in self.inside):
            for tag in vlan_matches(self.vlans):
                yield f"in_port={port}{tag},actions={_look_up('eth_src')},goto_table:{_ADMIT}"
            learn = _learn(_OWNERS, port, PORT_MACS_MAX, PORT_MAC_SECONDS, f"{port}->{_OWNER}[]")
            admit = f"table={_ADMIT},priority=1,in_port={port}"
            yield f"{admit},{_OWNER}={port},actions={learn},{sort}"
            yield f"{admit},{_OWNER}=0,{_BEYOND}=0,actions={learn},goto_table:{_CHECK_LIMIT}"
            same = f"table={_SORT},priority=1,in_port={port},{_OWNER}={port}"
            yield _dropped(Counted.SAME_PORT, same)
        yield _dropped(Counted.MAC_REFUSED, f"table={_ADMIT},priority=2,eth_src={_GROUP}")
        yield _dropped(Counted.MAC_REFUSED, f"table={_ADMIT},priority=0")
        yield f"table={_CHECK_LIMIT},priority=1,{_LEARNT}=1,actions={sort}"
        yield _dropped(Counted.MAC_LIMIT, f"table={_CHECK_LIMIT},priority=0")
        yield f"table={_SORT},priority=4,eth_dst={_GROUP},actions=output:{front}"
        outward = to_front("inside", front, self.offloads)
        yield f"table={_SORT},priority=3,{_BEYOND}=1,actions={outward}"
        yield f"table={_SORT},priority=2,{_OWNER}=0,actions={_FLAG_AS_UNKNOWN},output:{front}"
        yield f"table={_SORT},priority=0,actions={_FLAG_AS_LOCAL},output:{front}"

    def _from_outside(self, numbers: dict[str, int]) -> Iterator[str]:
        port, front = numbers[self.outside], numbers[self.front_outside]
        learn = _learn(_ON_UPLINK, port, UPLINK_MACS_MAX, UPLINK_MAC_SECONDS, f"1->{_BEYOND}[]")
        inward = to_front("outside", front, self.offloads)
        for tag in vlan_matches(self.vlans):
            yield f"in_port={port}{tag},actions={learn},{inward}"
        # Or one frame with a forged source would keep the VMs' broadcasts from each other.
        groups = "metadata=0x010000000000/0x010000000000"
        yield f"table={_ON_UPLINK},{_FIXED},{groups},actions=load:0->{_BEYOND}[]"

    def _from_front(self, numbers: dict[str, int]) -> Iterator[str]:
        inside, outside = [numbers[name] for name in self.inside], numbers[self.outside]
        inward, outward = numbers[self.front_inside], numbers[self.front_outside]
        for front in (inward, outward):
            yield f"in_port={front},actions={_look_up('eth_dst')},goto_table:{_DELIVER}"
        deliver = f"table={_DELIVER}"
        yield f"{deliver},priority=2,in_port={outward},{_BEYOND}=1,actions=output:{outside}"
        yield f"{deliver},priority=1,{_OWNER}=0,actions={_look_up('eth_src')},goto_table:{_FLOOD}"
        yield f"{deliver},priority=0,actions=output:{_OWNER}[0..15]"
        for sender in (0, *inside):
            others = [port for port in inside if port != sender]
            # What a step sends outwards, such as a gateway's ARP, is not for the VMs.
            onward = [outside, *others] if sender else [outside]
            for front, ports in ((inward, others), (outward, onward)):
                yield f"table={_FLOOD},in_port={front},{_OWNER}={sender},actions={_to_each(ports)}"
        yield f"cookie={Counted.COPIES:#x},table={_COUNT_COPY},actions=drop"


def counted(dump: str) -> dict[Counted, int]:
    """Sums the packets of the counted rules, in the output of `ovs-ofctl dump-flows`."""
    totals = dict.fromkeys(Counted, 0)
    for cookie, packets in re.findall(r"^ cookie=(0x\w+),.*? n_packets=(\d+)", dump, re.MULTILINE):
        if int(cookie, 16) in totals:
            totals[Counted(int(cookie, 16))] += int(packets)
    return totals
