import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from appliance.chain.fields import ANY_CASE, AS_TEXT
from appliance.chain.steps.base import Selective
from appliance.chain.steps.hop import Headers, Hop
from appliance.chain.steps.status import Count, Shown, StepStatus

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


class LimitStatus(StepStatus):
    kind: Literal["limit"]
    passed: Count
    delayed: Count
    dropped: Count
    queued: Count = 0
    rate: Shown[str] = ""

    def line(self) -> str:
        return f"limit to {self.rate}; packets: {self.listed('passed', 'delayed', 'dropped')}"

    def queues(self) -> dict[str, int]:
        return {"limit": self.queued}


class Limit(Selective):
    """Holds traffic to a rate, in each direction."""

    STATUS = LimitStatus
    WEB_UI_MAY_USE = True
    FOLDED: ClassVar = {
        "Bursts and queue": "burst_ms queue_ms",
    }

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

    def explain(self, hop: Hop, headers: Headers, passed: bool) -> Iterator[str]:
        if isinstance(delay := hop.notes.get("delay_us"), int):
            yield f"over {self.rate}, so it waits {delay / 1000:,.1f} ms"
        else:
            yield f"{'within' if passed else 'over'} {self.rate}"
