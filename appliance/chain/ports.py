"""Where a chain meets the network."""

import re
from typing import Annotated, ClassVar, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from appliance.chain.fields import ONE_OR_MANY, FieldError, Location, Model
from appliance.core import paths
from appliance.core.names import NAME

INSIDE_MAX = 16
"""One thread of the switch polls them all, and DPDK drives 32 interfaces at most."""

_PCI_ADDRESS = re.compile(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)
_VHOST = "vhost-user:"


def is_pci_address(port: str) -> bool:
    return _PCI_ADDRESS.fullmatch(port) is not None


def socket_name(port: str) -> str | None:
    """Of a guest's NIC whose socket is in Tandem's folder for those, and so needs no path."""
    name = port.removeprefix(_VHOST)
    return name if port.startswith(_VHOST) and NAME.fullmatch(name) else None


def named_socket_port(name: str) -> str:
    return _VHOST + name


def vhost_socket(port: str) -> str | None:
    """The socket of a port that is a guest's NIC."""
    if name := socket_name(port):
        return str(paths.sockets_dir() / f"{name}.sock")
    return port.removeprefix(_VHOST) if port.startswith(_VHOST) else None


def is_interface(port: str) -> bool:
    return not is_pci_address(port) and vhost_socket(port) is None


def side_of(name: str) -> str:
    """inside, outside or span, for a key of Ports.by_side()."""
    return name.rstrip("0123456789")


def _port(text: str) -> str:
    if is_pci_address(text):
        return text.lower() if text.count(":") == 2 else f"0000:{text.lower()}"
    if (socket := vhost_socket(text)) is not None:
        if not re.fullmatch(r"/[ -~]{1,106}", socket):
            raise ValueError(
                "give the socket a name of up to 32 letters, digits, - and _, or an absolute path "
                "of at most 107 ASCII characters"
            )
    elif not re.fullmatch(r"[^\s/:\0-][^\s/:\0]{0,14}", text):
        raise ValueError(
            "use an interface name like eth1, a PCI address like 0000:3b:00.0, or vhost-user:SOCKET"
        )
    return text


def _tap(text: str) -> str:
    if is_pci_address(_port(text)):
        raise ValueError("use a kernel interface or vhost-user:SOCKET, and not a PCI device")
    return text


def _mac(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", text, re.IGNORECASE):
        raise ValueError("write a MAC address like 52:54:00:12:34:56")
    if int(text[:2], 16) & 1:
        raise ValueError(f"{text} is a multicast address. Use the one that the VM's NIC has")
    return text.lower()


Port = Annotated[str, AfterValidator(_port)]
TapPort = Annotated[str, AfterValidator(_tap)]


class FixedMac(Model):
    """A MAC address that only one inside port may use."""

    mac: Annotated[str, AfterValidator(_mac)] = Field(description="Like 52:54:00:12:34:56.")
    port: Port = Field(description="One of the inside ports.")


class Ports(Model):
    """Either `inside` and `outside`, or `span`."""

    FOLDED: ClassVar = {
        "Span port, VLANs, MTU and MAC addresses": "span vlans mtu macs",
    }

    inside: list[Port] = Field(
        default=[],
        max_length=INSIDE_MAX,
        description="Faces what you protect. Several VMs may each have a port here.",
    )
    outside: Port | None = Field(default=None, description="Faces everything else.")
    span: Port | None = Field(
        default=None,
        title="Span port",
        description="Instead of inside and outside: one port on which the chain only listens.",
    )
    vlans: Annotated[list[Annotated[int, Field(ge=0, le=4094)]], ONE_OR_MANY] = Field(
        default=[],
        max_length=256,
        description="Take only these VLANs, and leave the rest to other chains. 0 is untagged.",
    )
    mtu: int = Field(default=1500, ge=576, le=9198, description="For PCI devices only.")
    macs: list[FixedMac] = Field(
        default=[],
        max_length=256,
        title="Fixed MAC addresses",
        description="With several inside ports: addresses that no other port can take.",
    )

    @field_validator("inside", mode="wrap")
    @classmethod
    def _one_or_many(cls, value: object, as_list: ValidatorFunctionWrapHandler) -> object:
        if isinstance(value, str):
            return [_port(value.strip())]
        return as_list([] if value is None else value)

    @field_serializer("inside")
    def _one_as_text(self, inside: list[str]) -> list[str] | str | None:
        return inside if len(inside) > 1 else next(iter(inside), None)

    @model_validator(mode="after")
    def _one_or_two(self) -> Self:
        for side in ("inside", "outside"):
            if self.span and getattr(self, side):
                raise FieldError(
                    (side,),
                    "a chain with a span port has no other port. Remove `span`, or `inside` and "
                    "`outside`",
                )
            if not self.span and not getattr(self, side):
                raise FieldError((side,), "it is required. Add it")
        if self.outside in self.inside:
            raise FieldError(("outside",), "it is the inside port too. Use two different ports")
        return self

    @model_validator(mode="after")
    def _can_share(self) -> Self:
        for index, port in enumerate(self.inside if self.shares_uplink else ()):
            if port in self.inside[:index]:
                raise FieldError(("inside", index), f"{port} is listed twice. Keep one")
            if is_pci_address(port):
                raise FieldError(
                    ("inside", index), "a PCI device must be the only inside port. Remove the rest"
                )
        for index, fixed in enumerate(self.macs):
            if fixed.port not in self.inside:
                raise FieldError(
                    ("macs", index, "port"), f"{fixed.port} is not an inside port. Name one that is"
                )
            if any(fixed.mac == earlier.mac for earlier in self.macs[:index]):
                raise FieldError(("macs", index, "mac"), "it is listed twice. Keep one")
        return self

    @property
    def shares_uplink(self) -> bool:
        return len(self.inside) > 1

    @property
    def has_named_socket(self) -> bool:
        return any(map(socket_name, self.by_side().values()))

    def by_side(self) -> dict[str, str]:
        """Each port by its name on the switch: inside, inside2, inside3... and outside, or span."""
        inside = {f"inside{n if n > 1 else ''}": port for n, port in enumerate(self.inside, 1)}
        others = {"outside": self.outside, "span": self.span}
        return inside | {side: port for side, port in others.items() if port}

    def location(self, name: str) -> Location:
        """Where the chain file has the port of this name."""
        if side_of(name) == "inside" and self.shares_uplink:
            return "ports", "inside", list(self.by_side()).index(name)
        return "ports", name
