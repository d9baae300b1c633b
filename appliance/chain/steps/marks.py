"""The step that marks flows, and two that mostly act on marks."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from appliance.chain.fields import ANY_CASE, AS_TEXT, FieldError, Name, Selective
from appliance.chain.ports import TapPort

if TYPE_CHECKING:
    from appliance.chain.model import Chain

_RATE = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([kmg]?)(?:bit|bit/s|bps)", re.IGNORECASE)


def bits_per_second(text: str) -> int:
    found = _RATE.fullmatch(text)
    if not found or text.endswith("Bps"):
        raise ValueError(f"{text!r} is not a rate. Write one like 500kbit, 2.5mbit or 1gbit")
    rate = round(float(found[1]) * 1000 ** " kmg".index(found[2].lower() or " "))
    if not 8_000 <= rate <= 10**10:
        raise ValueError("use a rate from 8kbit to 10gbit")
    return int(rate)


def _rate(text: str) -> str:
    bits_per_second(text)
    return text


class Mark(Selective):
    """Marks flows by their addresses and ports, for other steps to act on."""

    name: Name = Field(description="The mark to give.")

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | {"name": self.name}

    def is_passive(self) -> bool:
        return True

    def marks_set(self) -> set[str]:
        return {self.name}


class Limit(Selective):
    """Holds traffic to a rate, in each direction."""

    rate: Annotated[str, AS_TEXT, AfterValidator(_rate)] = Field(
        description="Of whole frames, such as 500kbit or 20mbit."
    )
    per: Annotated[Literal["flow", "step"], ANY_CASE] = Field(
        default="flow", description="Whether each flow has this rate, or all share it."
    )
    burst_ms: int = Field(
        default=20, ge=0, le=10_000, description="How much unused time may be saved up."
    )
    queue_ms: int = Field(
        default=100, ge=0, le=10_000, description="A packet that would wait longer is dropped."
    )

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | {
            "bits_per_second": bits_per_second(self.rate),
            "shared": self.per == "step",
            "burst_ms": self.burst_ms,
            "queue_ms": self.queue_ms,
        }


class Divert(Selective):
    """Sends traffic out of another port, instead of on through the chain."""

    to: TapPort = Field(description="A kernel interface, or vhost-user:SOCKET.")

    def check(self, chain: "Chain") -> None:
        super().check(chain)
        if not self.mark and not self.match:
            raise FieldError((), "it would take all traffic. Give it a `mark` or a `match`")

    def identity(self) -> object:
        return self.to

    def tap(self) -> str | None:
        return self.to
