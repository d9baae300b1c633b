"""Where a chain meets the network."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from appliance.chain.fields import ONE_OR_MANY, FieldError, Model

_PCI_ADDRESS = re.compile(r"([0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", re.IGNORECASE)
_VHOST = "vhost-user:"


def is_pci_address(port: str) -> bool:
    return _PCI_ADDRESS.fullmatch(port) is not None


def vhost_socket(port: str) -> str | None:
    """The socket of a port that is a guest's NIC."""
    return port.removeprefix(_VHOST) if port.startswith(_VHOST) else None


def is_interface(port: str) -> bool:
    return not is_pci_address(port) and vhost_socket(port) is None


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


def _tap(text: str) -> str:
    if is_pci_address(_port(text)):
        raise ValueError("use a kernel interface or vhost-user:SOCKET, and not a PCI device")
    return text


Port = Annotated[str, AfterValidator(_port)]
TapPort = Annotated[str, AfterValidator(_tap)]


class Ports(Model):
    """Either `inside` and `outside`, or `span`."""

    inside: Port | None = Field(default=None, description="Faces the networks that you protect.")
    outside: Port | None = Field(default=None, description="Faces everything else.")
    span: Port | None = Field(
        default=None, description="Instead of those two: one port on which the chain only listens."
    )
    vlans: Annotated[list[Annotated[int, Field(ge=0, le=4094)]], ONE_OR_MANY] = Field(
        default=[],
        max_length=256,
        description="Take only these VLANs, and leave the rest to other chains. 0 is untagged.",
    )
    mtu: int = Field(default=1500, ge=576, le=9198, description="For PCI devices only.")

    @model_validator(mode="after")
    def _one_or_two(self) -> Self:
        for side in ("inside", "outside"):
            if self.span and getattr(self, side):
                raise FieldError((side,), "a chain with a span port has no other. Remove one")
            if not self.span and not getattr(self, side):
                raise FieldError((side,), "it is required. Add it")
        if self.inside and self.inside == self.outside:
            raise FieldError(("outside",), "it is the inside port too. Use two different ports")
        return self

    def by_side(self) -> dict[str, str]:
        sides = {"inside": self.inside, "outside": self.outside, "span": self.span}
        return {side: port for side, port in sides.items() if port}
