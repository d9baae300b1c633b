from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from appliance.chain import matching
from appliance.chain.fields import (
    ANY_CASE,
    AS_TEXT,
    ONE_OR_MANY,
    PROTOCOLS,
    Endpoint,
    FieldError,
    Host,
    Model,
    endpoint,
    number_range,
)
from appliance.chain.steps.base import WAITING_MBUFS, Settings
from appliance.chain.steps.status import Count, Shown, StepStatus

if TYPE_CHECKING:
    from appliance.chain.model import Chain


def _network(text: str) -> str:
    network = matching.parse_network(text)
    if network.version != 4:
        raise ValueError("only IPv4 is translated. Remove it")
    return str(network)


def _port_range(text: str) -> str:
    return "{}-{}".format(*number_range(text, "a port", 65535))


class Forward(Model):
    """A port of the outside address that leads to a server inside."""

    protocol: Annotated[Literal["tcp", "udp"], ANY_CASE] = Field(
        default="tcp", description="For both, add two forwards."
    )
    port: int = Field(ge=1, le=65535, description="On the outside address.")
    to: Endpoint = Field(description="The server, as ADDRESS or ADDRESS:PORT.")

    def front_config(self) -> dict[str, Any]:
        address, port = endpoint(self.to)
        return {
            "proto": PROTOCOLS[self.protocol],
            "port": self.port,
            "address": address,
            "to_port": port or self.port,
        }


class NatStatus(StepStatus):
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


class Nat(Settings):
    """Hides inside IPv4 addresses behind one, and forwards ports of that. IPv6 passes through."""

    STATUS = NatStatus
    WEB_UI_MAY_USE = True

    to: Host = Field(description="The outside address. The step answers ARP for it.")
    forwards: list[Forward] = Field(
        default=[], max_length=256, description="Ports that lead to servers inside."
    )
    gateway: Host | None = Field(
        default=None,
        description="An inside address for the step, for hosts to use as their router.",
    )
    via: Host | None = Field(
        default=None, description="The router outside, for what hosts send to the gateway."
    )
    sources: Annotated[list[Annotated[str, AfterValidator(_network)]], ONE_OR_MANY] = Field(
        default=["0.0.0.0/0"],
        min_length=1,
        max_length=128,
        description="The inside networks to translate. Any others pass as they are.",
    )
    ports: Annotated[str, AS_TEXT, AfterValidator(_port_range)] = Field(
        default="1-65535", description="The outside ports to hand out."
    )
    filtering: Annotated[Literal["address", "none"], ANY_CASE] = Field(
        default="address",
        description="Who may send to a host's outside port: addresses that it sent to, or anyone.",
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.via and not self.gateway:
            raise FieldError(
                ("via",), "without `gateway`, hosts pick their own router. Add that, or remove this"
            )
        if self.gateway == self.to or (self.via and self.via in (self.to, self.gateway)):
            raise ValueError("`to`, `gateway` and `via` are three machines' addresses. Change one")
        taken = set()
        for number, forward in enumerate(self.forwards):
            if (forward.protocol, forward.port) in taken:
                raise FieldError(("forwards", number, "port"), "it is forwarded twice. Keep one")
            taken.add((forward.protocol, forward.port))
            if endpoint(forward.to)[0] in (self.to, self.gateway):
                raise FieldError(
                    ("forwards", number, "to"), "that is the step's own address. Name a server"
                )
        return self

    def check(self, chain: "Chain") -> None:
        if sum(step.to == self.to for _, step in chain.steps_of(Nat)) > 1:
            raise FieldError(("to",), "another nat step has this address. Use one step for it")

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return self.model_dump(include={"to", "gateway", "via", "sources"}, exclude_none=True) | {
            "ports": number_range(self.ports, "a port", 65535),
            "open": self.filtering == "none",
            "exempt": sorted(chain.own_addresses() - {self.to}),
            "forwards": [each.front_config() for each in self.forwards],
        }

    def mbufs(self) -> int:
        return WAITING_MBUFS

    def tables_mb(self, chain: "Chain") -> int:
        return 16

    def heap_mb(self) -> int:
        return 16

    def own_addresses(self) -> set[str]:
        return {self.to}

    def exclusive_addresses(self) -> set[str]:
        return {self.to, self.gateway} if self.gateway else {self.to}

    def identity(self) -> object:
        return self.to
