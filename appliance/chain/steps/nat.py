from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Interface
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from appliance.chain import first_release
from appliance.chain.fields import (
    ANY_CASE,
    AS_TEXT,
    ONE_OR_MANY,
    PROTOCOLS,
    Endpoint,
    FieldError,
    Host,
    Location,
    Model,
    endpoint,
    number_range,
)
from appliance.chain.steps import translating
from appliance.chain.steps.base import WAITING_MBUFS, Settings
from appliance.chain.steps.status import Count, Metric, Sample, Shown, StepStatus
from appliance.core import networks

if TYPE_CHECKING:
    from appliance.chain.model import Chain


def _network(text: str) -> str:
    network = networks.parse_network(text)
    if network.version != 4:
        raise ValueError("only IPv4 is translated. Remove it")
    return str(network)


def _port_range(text: str) -> str:
    return "{}-{}".format(*number_range(text, "a port", 65535))


def _interface(text: str) -> str:
    address, _, bits = text.partition("/")
    if not (bits.isascii() and bits.isdigit() and 1 <= int(bits) <= 31):
        raise ValueError("write the address with its network's length, like 10.0.10.1/24")
    if endpoint(address)[1]:
        raise ValueError("a gateway has no port. Write one like 10.0.10.1/24")
    found = IPv4Interface(f"{address}/{int(bits)}")
    if int(bits) < 31 and found.ip in (found.network[0], found.network[-1]):
        raise ValueError(
            f"no host of {found.network} can have this address. Use one like {found.network[1]}"
        )
    return str(found)


VlanId = Annotated[int, Field(ge=0, le=4094)]


class Vlan(Model):
    """An inside VLAN, and the step's address on it."""

    id: VlanId = Field(description="Its tag. 0 is untagged.")
    gateway: Annotated[str, AfterValidator(_interface)] = Field(
        description="Its hosts' router, with the network's length, such as 10.0.10.1/24."
    )

    def address(self) -> str:
        return self.gateway.partition("/")[0]

    def holds(self, address: str) -> bool:
        return IPv4Address(address) in IPv4Interface(self.gateway).network


class Forward(Model):
    """A port of the outside address that leads to a server inside."""

    protocol: Annotated[Literal["tcp", "udp"], ANY_CASE] = Field(
        default="tcp", description="For both, add two forwards."
    )
    port: int = Field(ge=1, le=65535, description="On the outside address.")
    to: Endpoint = Field(
        title="Server", description="ADDRESS, or ADDRESS:PORT if its port is another."
    )
    vlan: VlanId | None = Field(
        default=None, description="The server's, if several of `vlans` have its network."
    )

    def front_config(self) -> dict[str, Any]:
        address, port = endpoint(self.to)
        return {
            "proto": PROTOCOLS[self.protocol],
            "port": self.port,
            "address": address,
            "to_port": port or self.port,
        }


_BINDINGS = Metric("nat_bindings", "Bindings that a NAT holds")
_MADE = Metric("nat_bindings_made_total", "Bindings that a NAT has made")
_EXHAUSTED = Metric("nat_ports_exhausted_total", "Times that a NAT had no free port")


class NatStatus(StepStatus):
    METRICS = (_BINDINGS, _MADE, _EXHAUSTED)

    kind: Literal["nat"]
    outbound: Count
    inbound: Count
    hairpinned: Count
    bindings: Count
    bindings_made: Count = 0
    ports_exhausted: Count
    to: Shown[str] = ""

    def line(self) -> str:
        return (
            f"nat to {self.to}; {self.bindings:,} bindings; "
            f"packets: {self.listed('outbound', 'inbound', 'hairpinned')}"
            + self.listed_if_any("ports_exhausted")
        )

    def samples(self) -> Iterator[Sample]:
        yield _BINDINGS, (), self.bindings
        yield _MADE, (), self.bindings_made
        yield _EXHAUSTED, (), self.ports_exhausted


class Nat(Settings):
    """Hides inside IPv4 addresses behind one, and forwards ports of that."""

    STATUS = NatStatus
    WEB_UI_MAY_USE = True
    FOLDED: ClassVar = {
        "Act as the gateway": "gateway via bridge",
        "VLANs": "vlans outside_vlan",
        "Translation and records": "sources ports filtering log",
    }

    to: Host = Field(
        title="Outside address",
        description="Inside hosts appear as this IPv4 address. The step answers ARP for it.",
    )
    forwards: list[Forward] = Field(
        default=[],
        max_length=256,
        title="Port forwards",
        description="Ports that lead to servers inside.",
    )
    gateway: Host | None = Field(
        default=None,
        title="Gateway address",
        description="An inside address for the step, for hosts to use as their router.",
    )
    via: Host | None = Field(
        default=None,
        title="Next hop",
        description="The router outside, for what hosts send to the gateway.",
    )
    vlans: list[Vlan] = Field(
        default=[],
        max_length=128,
        description="Instead of `gateway`: inside VLANs that share the outside address.",
    )
    outside_vlan: VlanId = Field(
        default=0, description="With `vlans`, the uplink's tag. 0 is untagged."
    )
    bridge: Annotated[Literal["auto", "none", "ipv6", "other", "all"], ANY_CASE] = Field(
        default="auto",
        description="What crosses the gateway besides IPv4: IPv6, other frames, or all. None is "
        "safest. Auto is all with a gateway address, and none with VLANs.",
    )
    sources: Annotated[list[Annotated[str, AfterValidator(_network)]], ONE_OR_MANY] = Field(
        default=["0.0.0.0/0"],
        min_length=1,
        max_length=128,
        title="Networks to translate",
        description="Any other inside networks pass as they are.",
    )
    ports: Annotated[str, AS_TEXT, AfterValidator(_port_range)] = Field(
        default="1-65535", title="Outside ports", description="The range of ports to hand out."
    )
    filtering: Annotated[Literal["address", "none"], ANY_CASE] = Field(
        default="address",
        description="Who may send to a host's outside port. Address: those that the host has sent"
        " to. None: anyone.",
    )
    log: translating.Log = "auto"

    def gateways(self) -> set[str]:
        """Its inside addresses. With any, it parts the inside link from the outside one."""
        return {self.gateway} if self.gateway else {vlan.address() for vlan in self.vlans}

    def vlan_of(self, server: str, given: int | None, location: Location) -> int:
        """Which of `vlans` has this server. Raises FieldError unless that is just one."""
        found = [e.id for e in self.vlans if e.holds(server) and given in (None, e.id)]
        if not found:
            which = "the nat step's `vlans`" if given is None else f"a VLAN {given} of the nat step"
            raise FieldError(location, f"{server} is in no network of {which}. Change one")
        if len(found) > 1:
            raise FieldError(
                location, f"VLANs {found[0]} and {found[1]} both have {server}. Add `vlan`"
            )
        return found[0]

    def side_of(self, server: str) -> Literal["inside", "outside"]:
        """The link of a gateway that a neighbour is on. Only the addresses tell."""

        def shared_bits(addresses: set[str]) -> int:
            number = int(IPv4Address(server))
            return 32 - min(number ^ int(IPv4Address(each)) for each in addresses).bit_length()

        outside = shared_bits({self.to, self.via or self.to})
        return "outside" if outside >= 16 and outside > shared_bits(self.gateways()) else "inside"

    @model_validator(mode="after")
    def _links_fit(self) -> Self:
        if self.gateway and self.vlans:
            raise FieldError(
                ("gateway",),
                "each of `vlans` has its own gateway, so remove this key. For untagged "
                "hosts, add a VLAN with id 0",
            )
        if self.via and not self.gateways():
            raise FieldError(
                ("via",),
                "without `gateway`, hosts pick their own router. Add `gateway`, or remove `via`",
            )
        if self.bridge != "auto" and not self.gateways():
            raise FieldError(
                ("bridge",),
                "without `gateway`, both sides are one link. Add `gateway`, or remove `bridge`",
            )
        if self.outside_vlan and not self.vlans:
            raise FieldError(
                ("outside_vlan",),
                "it needs `vlans`. List the inside VLANs there, with id 0 for untagged",
            )
        if self.to in self.gateways() or self.via in (self.to, *self.gateways()):
            raise ValueError(
                "`to`, `gateway` and `via` must be three different addresses. Change one"
            )
        for number, vlan in enumerate(self.vlans):
            if vlan.id in (each.id for each in self.vlans[:number]):
                raise FieldError(("vlans", number, "id"), "it is listed twice. Keep one")
            for address in filter(vlan.holds, filter(None, (self.to, self.via))):
                raise FieldError(
                    ("vlans", number, "gateway"),
                    f"its network has {address}, which is outside. Use another network",
                )
        return self

    @model_validator(mode="after")
    def _forwards_fit(self) -> Self:
        taken = set()
        for number, forward in enumerate(self.forwards):
            if (forward.protocol, forward.port) in taken:
                raise FieldError(("forwards", number, "port"), "it is forwarded twice. Keep one")
            taken.add((forward.protocol, forward.port))
            if endpoint(forward.to)[0] in self.exclusive_addresses():
                raise FieldError(
                    ("forwards", number, "to"), "that is the step's own address. Name a server"
                )
            if forward.vlan is not None and not self.vlans:
                raise FieldError(("forwards", number, "vlan"), "it needs `vlans`. Remove it")
            self._forward_config(number)
        return self

    def _forward_config(self, number: int) -> dict[str, Any]:
        forward = self.forwards[number]
        config = forward.front_config()
        if self.vlans:
            location = ("forwards", number, "to")
            config["vlan"] = self.vlan_of(config["address"], forward.vlan, location)
        return config

    def _others(self, chain: "Chain") -> list["Nat"]:
        return [step for _, step in chain.steps_of(Nat) if step is not self]

    def check(self, chain: "Chain") -> None:
        if sum(step.to == self.to for _, step in chain.steps_of(Nat)) > 1:
            raise FieldError(("to",), "another nat step has this address. Use one step for it")
        if not self.vlans:
            return
        if not all(step.vlans for step in self._others(chain)):
            raise FieldError(
                ("vlans",),
                "another nat step leaves VLAN tags unchanged. Give that step `vlans` too",
            )
        taken = chain.ports.vlans if chain.ports else []
        needed = {self.outside_vlan, *(vlan.id for vlan in self.vlans)}
        if taken and (missing := sorted(needed - set(taken))):
            raise FieldError(
                ("vlans",),
                "`ports.vlans` applies to both ports, and would keep this step's frames out. "
                f"Add {', '.join(map(str, missing))} there",
            )

    def warnings(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        if self.gateway and self.bridge == "auto":
            yield (
                ("gateway",),
                "IPv6 and frames that are not IP cross this gateway as they would a bridge, so a "
                "host outside can advertise itself as the inside's IPv6 router. Add `bridge: none` "
                "to stop them, or `bridge: all` to keep them",
            )

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        bridge = {"auto": "none" if self.vlans else "all"}.get(self.bridge, self.bridge)
        plain = {"to", "gateway", "via", "sources", "vlans", "outside_vlan"}
        return self.model_dump(include=plain, exclude_none=True) | {
            "ports": number_range(self.ports, "a port", 65535),
            "open": self.filtering == "none",
            "bridge_ipv6": bridge in ("ipv6", "all"),
            "bridge_others": bridge in ("other", "all"),
            "exempt": sorted(chain.own_addresses() - {self.to}),
            "routers": [step.to for step in self._others(chain)],
            "forwards": list(map(self._forward_config, range(len(self.forwards)))),
            **translating.log_config(self.log, chain),
        }

    def for_first_release(self, chain: "Chain", config: dict[str, Any]) -> dict[str, Any]:
        if self.vlans or self.bridge not in ("auto", "all"):
            raise first_release.TooNewError("a nat step's `vlans` or `bridge`")
        if self.log == "on":
            raise first_release.TooNewError("a nat step's `log`")
        return config

    def mbufs(self, shards: int) -> int:
        return WAITING_MBUFS

    def tables_mb(self, chain: "Chain") -> int:
        return 16

    def heap_mb(self) -> int:
        return 16

    def own_addresses(self) -> set[str]:
        return {self.to}

    def exclusive_addresses(self) -> set[str]:
        return {self.to, *self.gateways()}

    def needed_addresses(self) -> set[str]:
        return super().needed_addresses() | ({self.via} if self.via else set())

    def protected_networks(self) -> list[str]:
        servers = (endpoint(each.to)[0] for each in self.forwards)
        return [*(vlan.gateway for vlan in self.vlans), *servers]

    def hiding_addresses(self) -> list[str]:
        return [self.to]

    def router_address(self) -> str | None:
        return self.to if self.gateways() else None

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        harmless = {"log", "forwards"}
        if was is None:
            yield "open connections that it translates from now on end"
        elif self.model_dump(exclude=harmless) != was.model_dump(exclude=harmless):
            yield "open connections may end if its new settings translate or route them otherwise"
        for each in was.forwards if was else ():
            if each not in self.forwards:
                yield f"connections to forwarded {each.protocol.upper()} port {each.port} may end"

    def identity(self) -> object:
        return [self.to, self.outside_vlan] if self.vlans else self.to
