from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from appliance.chain import first_release
from appliance.chain.fields import (
    ANY_CASE,
    ONE_OR_MANY,
    PROTOCOLS,
    Endpoint,
    FieldError,
    Host,
    Model,
    endpoint,
)
from appliance.chain.steps import translating
from appliance.chain.steps.base import WAITING_MBUFS, Settings
from appliance.chain.steps.nat import Nat
from appliance.chain.steps.status import Address, Count, PortNumber, Report, Shown, StepStatus

if TYPE_CHECKING:
    from appliance.chain.model import Chain


class Backend(Model):
    """A server behind the virtual address."""

    address: Endpoint = Field(description="ADDRESS, or ADDRESS:PORT if its port is another.")
    weight: int = Field(default=1, ge=1, le=1000, description="Its share of new connections.")
    drain: bool = Field(default=False, description="Give it no new connections.")

    @model_validator(mode="before")
    @classmethod
    def _address_alone(cls, value: object) -> object:
        return {"address": value} if isinstance(value, str) else value


class Health(Model):
    """How back ends are checked."""

    check: Annotated[Literal["auto", "tcp", "ping", "none"], ANY_CASE] = Field(
        default="auto", description="Auto is a handshake for TCP, and ping for UDP."
    )
    port: int | None = Field(
        default=None, ge=1, le=65535, description="For the handshake, if not the back end's own."
    )
    interval_ms: int = Field(
        default=1000, ge=50, le=600_000, description="Between checks, and for each one's answer."
    )
    fall: int = Field(
        default=3,
        ge=1,
        le=100,
        title="Failures to go down",
        description="So many failed checks in a row take a back end out.",
    )
    rise: int = Field(
        default=2,
        ge=1,
        le=100,
        title="Passes to come up",
        description="So many good checks in a row bring it back.",
    )
    vlan: int = Field(default=0, ge=0, le=4094, description="The back ends', or 0 for untagged.")


class BackendStatus(Report):
    address: Address
    port: PortNumber
    weight: Count
    up: bool
    draining: bool
    active: Count
    connections: Count
    failures: Count = 0

    def line(self) -> str:
        state = "down" if not self.up else "draining" if self.draining else "up"
        return (
            f"{self.address}:{self.port} is {state}; weight {self.weight}; "
            f"connections: {self.active:,} active, {self.connections:,} in all"
        )


class BalanceStatus(StepStatus):
    kind: Literal["balance"]
    backends: list[BackendStatus]
    address: Shown[str] = ""
    port: Shown[int] = 0
    protocol: Shown[str] = ""

    def line(self) -> str:
        service = f"balance {self.protocol} {self.address}:{self.port}"
        return "\n".join([service, *(each.line() for each in self.backends)])


class Balance(Settings):
    """Spreads the connections to a virtual IPv4 address and port over several servers."""

    STATUS = BalanceStatus
    WEB_UI_MAY_USE = True
    FOLDED: ClassVar = {
        "Health checks and records": "health log",
    }

    address: Host = Field(
        title="Virtual address",
        description="The one that clients use. The step answers ARP for it.",
    )
    port: int = Field(ge=1, le=65535, description="The port that clients use.")
    protocol: Annotated[Literal["tcp", "udp"], ANY_CASE] = Field(
        default="tcp", description="For both, add two steps."
    )
    backends: Annotated[list[Backend], ONE_OR_MANY] = Field(
        min_length=1,
        max_length=64,
        title="Back ends",
        description="On the other side of the chain from the clients.",
    )
    health: Health = Field(
        default=Health(), title="Health check", description="When a back end counts as down."
    )
    log: translating.Log = "auto"

    def _endpoints(self) -> list[tuple[str, int]]:
        found = (endpoint(each.address) for each in self.backends)
        return [(address, port or self.port) for address, port in found]

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        found = self._endpoints()
        for number, each in enumerate(found):
            if each in found[:number]:
                raise FieldError(("backends", number), "it is listed twice. Give it a `weight`")
            if each[0] == self.address:
                raise FieldError(("backends", number), "that is the virtual address. Name a server")
        return self

    def check(self, chain: "Chain") -> None:
        others = [step.identity() for _, step in chain.steps_of(Balance)]
        if others.count(self.identity()) > 1:
            raise FieldError(("port",), "another step balances this address and port. Keep one")
        for step in chain.steps:
            if self.address in step.settings.exclusive_addresses():
                raise FieldError(("address",), f"a {step.kind} step has this address. Use another")
        self._gateway(chain)

    def _gateway(self, chain: "Chain") -> Nat | None:
        """The nat step that parts the back ends' link from the clients'."""
        gateways = [(index, step) for index, step in chain.steps_of(Nat) if step.gateways()]
        if not gateways or not gateways[0][1].vlans:
            return gateways[0][1] if gateways else None
        if any(index > gateways[0][0] for index, step in chain.steps_of(Balance) if step is self):
            raise FieldError((), "a nat step with `vlans` is listed before it. List this one first")
        vlan = self.health.vlan
        for _, step in gateways:
            if any(each.id == vlan for each in step.vlans):
                for number, (address, _) in enumerate(self._endpoints()):
                    step.vlan_of(address, vlan, ("backends", number))
                return step
        raise FieldError(
            ("health",),
            "set `vlan` here to the back ends' VLAN, which must be one of the nat step's `vlans`",
        )

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        usual = "tcp" if self.protocol == "tcp" else "ping"
        check = self.health.model_dump(exclude={"check"}) | {
            "kind": usual if self.health.check == "auto" else self.health.check,
            "port": self.health.port or 0,
        }
        config: dict[str, Any] = {
            "address": self.address,
            "port": self.port,
            "proto": PROTOCOLS[self.protocol],
            "check": check,
            "backends": [
                each.model_dump() | {"address": address, "port": port}
                for each, (address, port) in zip(self.backends, self._endpoints(), strict=True)
            ],
        }
        if gateway := self._gateway(chain):
            config["beside"] = {"to": gateway.to, "retags": bool(gateway.vlans)}
            for each in config["backends"]:
                each["side"] = "inside" if gateway.vlans else gateway.side_of(each["address"])
        return config | translating.log_config(self.log, chain)

    def for_first_release(self, chain: "Chain", config: dict[str, Any]) -> dict[str, Any]:
        if self.log == "on":
            raise first_release.TooNewError("a balance step's `log`")
        return config

    def mbufs(self, shards: int) -> int:
        return WAITING_MBUFS

    def own_addresses(self) -> set[str]:
        return {self.address}

    def protected_networks(self) -> list[str]:
        return [endpoint(each.address)[0] for each in self.backends]

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        if was is None:
            yield f"connections that are already open to {self.address}:{self.port} may end"
        for address, port in was._endpoints() if was else ():
            if (address, port) not in self._endpoints():
                fate = "are reset" if self.protocol == "tcp" else "move to another"
                yield f"the connections of the back end {address}:{port} {fate}"

    def identity(self) -> object:
        return [self.address, self.port, self.protocol]
