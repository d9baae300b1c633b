"""A chain, as its file describes it. docs/chain-file.md is the user's view of this."""

import re
from collections.abc import Iterator
from ipaddress import ip_network
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    StringConstraints,
    model_validator,
)

from appliance import firewall
from appliance.firewall import Network

STEPS_MAX = 8
WORKERS_MAX = 8
FIREWALL_RULES_MAX = 5_000
FIREWALL_ENTRIES_MAX = 20_000
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")
PRIVATE_NETWORKS = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")

_PCI_ADDRESS = re.compile(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)
_VHOST = "vhost-user:"

Location = tuple[str | int, ...]


class FieldError(ValueError):
    """A fault that is found in a whole, and lies in one of its parts."""

    def __init__(self, location: Location, message: str) -> None:
        super().__init__(message)
        self.location = location


def is_pci_address(port: str) -> bool:
    return _PCI_ADDRESS.fullmatch(port) is not None


def vhost_socket(port: str) -> str | None:
    """The socket of a port that is a guest's NIC."""
    return port.removeprefix(_VHOST) if port.startswith(_VHOST) else None


def is_interface(port: str) -> bool:
    return not is_pci_address(port) and vhost_socket(port) is None


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("use up to 32 letters, digits, - and _, starting with a letter or digit")
    return text


def _port(text: str) -> str:
    if is_pci_address(text):
        return text.lower() if text.count(":") == 2 else f"0000:{text.lower()}"
    if (socket := vhost_socket(text)) is not None:
        if not re.fullmatch(r"/[ -~]{1,106}", socket):
            raise ValueError("give the socket an absolute path of at most 107 ASCII characters")
    elif not re.fullmatch(r"[^\s/:\0-][^\s/:\0]{0,14}", text):
        raise ValueError(
            "use an interface name like eth1, a PCI address like 0000:3b:00.0, or vhost-user:SOCKET"
        )
    return text


def _home_network(value: object) -> Network:
    network = firewall.parse_network(str(value).strip())
    if network.prefixlen == 0:
        raise ValueError(f"{network} leaves nothing outside. List your own networks only")
    return network


def _firewall_rule(text: str) -> str:
    firewall.parse_rule(text)
    return text


def _flatten(value: object, prefix: str = "") -> object:
    """Read nested options as dotted ones, and their values as text."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, object] = {}
    for key, item in value.items():
        if isinstance(nested := _flatten(item, f"{prefix}{key}."), dict):
            flat |= nested
        else:
            flat[f"{prefix}{key}"] = str(item).lower() if isinstance(item, int | float) else item
    return flat


_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Firewall(_Model):
    """Allows or denies new flows. The first rule that matches decides."""

    default: Annotated[Literal["allow", "deny"], _ANY_CASE] = "allow"
    rules: Annotated[list[Annotated[str, AfterValidator(_firewall_rule)]], _ONE_OR_MANY] = Field(
        default=[], max_length=FIREWALL_RULES_MAX
    )

    def entries(self, home_net: list[Network]) -> Iterator[dict[str, Any]]:
        return firewall.entries([firewall.parse_rule(text) for text in self.rules], home_net)

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        allow = [firewall.parse_rule(text).allow for text in self.rules]
        return {
            "allow": [self.default == "allow", *allow],
            "entries": list(self.entries(chain.home_net)),
        }


class Inspect(_Model):
    """Shows the traffic to an intrusion detection engine."""

    engine: Annotated[Literal["suricata", "snort"], _ANY_CASE] = "suricata"
    mode: Annotated[Literal["ips", "ids"], _ANY_CASE] = "ips"
    rules: Annotated[list[Annotated[str, Field(min_length=1)]], _ONE_OR_MANY]
    workers: int = Field(default=1, ge=1, le=WORKERS_MAX)
    on_failure: Annotated[Literal["closed", "open"], _ANY_CASE] = "closed"
    metadata: bool = True
    link: Annotated[Literal["vhost-user", "ring"], _ANY_CASE] = "vhost-user"
    guest_memory_mb: int = Field(
        default=2048, ge=384, le=1 << 18, description="For each worker, in the vm runtime."
    )
    options: Annotated[dict[str, str], BeforeValidator(lambda value: _flatten(value))] = {}

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        # Every worker's answers come back through one ring of 1,024.
        workers = sum(step.workers for _, step in chain.inspect_steps())
        return {
            "in_path": self.mode == "ips",
            "fail_open": self.on_failure == "open",
            "metadata": self.metadata,
            "link": self.link,
            "workers": self.workers,
            "window": 512 // workers,
            "timeout_ms": 2000,
        }


class Click(_Model):
    """Sends the traffic through your own Click elements. It needs `front: fastclick`."""

    elements: Annotated[str, StringConstraints(strip_whitespace=False)] | None = Field(
        default=None,
        description="The body of a compound element. Port 0 is outbound, and port 1 inbound.",
    )
    file: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="A file with that text, relative to the chain file."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.elements is None) == (self.file is None):
            raise ValueError("give it either `elements:` with Click text, or `file:` with a path")
        return self

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return {}


class Step(_Model):
    """Exactly one of its fields is set."""

    firewall: Firewall | None = None
    inspect: Inspect | None = None
    click: Click | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_kind(cls, value: object) -> object:
        if not isinstance(value, dict) or len(value) != 1:
            kinds = " or ".join(f"`{kind}:`" for kind in cls.model_fields)
            raise ValueError(f"a step is one {kinds}, with its settings indented below it")
        return {kind: {} if settings is None else settings for kind, settings in value.items()}

    @property
    def kind(self) -> str:
        return next(iter(self.model_fields_set))

    @property
    def settings(self) -> Firewall | Inspect | Click:
        settings: Firewall | Inspect | Click = getattr(self, self.kind)
        return settings


class Ports(_Model):
    inside: Annotated[str, AfterValidator(_port)]
    outside: Annotated[str, AfterValidator(_port)]
    mtu: int = Field(default=1500, ge=576, le=9198, description="For PCI devices only.")

    @model_validator(mode="after")
    def _different(self) -> Self:
        if self.inside == self.outside:
            raise FieldError(("outside",), "it is the inside port too. Use two different ports")
        return self

    def by_side(self) -> dict[str, str]:
        return {"inside": self.inside, "outside": self.outside}


class Chain(_Model):
    name: Annotated[str, AfterValidator(_name)]
    home_net: Annotated[
        list[Annotated[IPvAnyNetwork, BeforeValidator(_home_network)]], _ONE_OR_MANY
    ] = Field(default=[ip_network(text) for text in PRIVATE_NETWORKS], min_length=1, max_length=128)
    front: Annotated[Literal["builtin", "fastclick"], _ANY_CASE] = "builtin"
    runtime: Annotated[Literal["auto", "process", "vm"], _ANY_CASE] = "auto"
    cpus: list[Annotated[int, Field(ge=0, le=1023)]] = Field(
        default=[], description="A core for the switch, the front end and each worker, in order."
    )
    ports: Ports | None = None
    max_flows: int = Field(default=1_000_000, ge=1024, le=16_000_000)
    hugepages: bool = True
    steps: list[Step] = Field(min_length=1, max_length=STEPS_MAX)

    def inspect_steps(self) -> list[tuple[int, Inspect]]:
        return [(index, step.inspect) for index, step in enumerate(self.steps) if step.inspect]

    def click_steps(self) -> list[tuple[int, Click]]:
        return [(index, step.click) for index, step in enumerate(self.steps) if step.click]

    @model_validator(mode="after")
    def _front_runs_click(self) -> Self:
        if (found := self.click_steps()) and self.front != "fastclick":
            raise FieldError(
                ("steps", found[0][0], "click"),
                f"the {self.front} front end runs no Click elements. Set `front: fastclick`",
            )
        return self

    @model_validator(mode="after")
    def _a_core_for_each(self) -> Self:
        pollers = 2 + sum(step.workers for _, step in self.inspect_steps())
        if self.cpus and len(self.cpus) != pollers:
            raise FieldError(
                ("cpus",), f"list {pollers} cores: the switch's, the front end's, and each worker's"
            )
        return self

    @model_validator(mode="after")
    def _firewalls_compile(self) -> Self:
        for index, step in enumerate(self.steps):
            if step.firewall is None:
                continue
            where = ("steps", index, "firewall", "rules")
            found = list(islice(step.firewall.entries(self.home_net), FIREWALL_ENTRIES_MAX + 1))
            if len(found) > FIREWALL_ENTRIES_MAX:
                raise FieldError(
                    (*where, found[-1]["rule"] - 1),
                    f"by here the rules make over {FIREWALL_ENTRIES_MAX:,} combinations of "
                    "addresses and ports. Use shorter lists, or wider ranges",
                )
            idle = set(range(len(step.firewall.rules))) - {entry["rule"] - 1 for entry in found}
            if idle:
                raise FieldError(
                    (*where, min(idle)),
                    "it mixes IPv4 and IPv6, so it can match nothing. Use one version in a rule",
                )
        return self
