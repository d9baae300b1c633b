"""Who is who in an alert: the outside party, the protected host, and the chain itself."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal, Self, get_args

from pydantic import Field

from appliance.alerts.eve import Alert
from appliance.alerts.store import Side
from appliance.chain.model import Chain
from appliance.core.models import Model

Role = Literal["outside", "protected", "router", "shared", "own"]
"""In the order in which a block is likely to be meant for them."""

_BROADCAST = IPv4Address("255.255.255.255")


class Party(Model):
    address: str
    end: Literal["src", "dest"]
    role: Role = Field(
        description="`shared` is a broadcast, multicast or unspecified address, `own` one of the "
        "chain's steps', and `router` the one that they send to."
    )


class Surroundings(Model):
    """What a chain's settings say of the addresses around it."""

    protected: list[str]
    own: list[str]
    hiding: list[str] = Field(description="Those of `own` behind which inside hosts are.")
    routers: list[str]

    @classmethod
    def of(cls, chain: Chain) -> Self:
        steps = [step.settings for step in chain.steps]
        own = {a for step in steps for a in step.own_addresses() | step.exclusive_addresses()}
        return cls(
            protected=[
                *map(str, chain.home_net),
                *(each for step in steps for each in step.protected_networks()),
            ],
            own=sorted(own),
            hiding=[each for step in steps for each in step.hiding_addresses()],
            routers=sorted({each for step in steps for each in step.needed_addresses()} - own),
        )

    def role(self, address: IPv4Address | IPv6Address, is_hidden: bool) -> Role:
        if str(address) in self.own:
            return "own"
        if str(address) in self.routers:
            return "router"
        if address.is_multicast or address.is_unspecified or address == _BROADCAST:
            return "shared"
        is_home = any(address in ip_network(each, strict=False) for each in self.protected)
        return "protected" if is_hidden or is_home else "outside"


def of(alert: Alert, sides: Sequence[Side], around: Surroundings) -> list[Party]:
    """The outside party first. `sides` are those of its connection, if a NAT has translated it."""
    pairs = [{side.src_ip for side in sides}, {side.dest_ip for side in sides}]
    found: dict[str, Party] = {}
    ends: tuple[Literal["src", "dest"], ...] = ("src", "dest")
    for end in ends:
        seen = str(alert.get(f"{end}_ip"))
        names = next((each for each in pairs if seen in each), {seen})  # it may be of an answer
        for name in sorted(filter(None, names)):
            with suppress(ValueError):
                address = ip_address(name)
                role = around.role(address, is_hidden=not names.isdisjoint(around.hiding))
                found.setdefault(str(address), Party(address=str(address), end=end, role=role))
    return sorted(found.values(), key=lambda each: get_args(Role).index(each.role))
