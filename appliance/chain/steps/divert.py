from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from appliance.chain.fields import FieldError
from appliance.chain.ports import TapPort
from appliance.chain.steps.base import Selective
from appliance.chain.steps.status import Count, Shown, StepStatus

if TYPE_CHECKING:
    from appliance.chain.model import Chain


class DivertStatus(StepStatus):
    kind: Literal["divert"]
    sent: Count
    missed: Count
    to: Shown[str] = ""

    def line(self) -> str:
        return f"divert to {self.to}; packets: {self.listed('sent', 'missed')}"


class Divert(Selective):
    """Sends traffic out of another port, instead of on through the chain."""

    STATUS = DivertStatus
    WEB_UI_MAY_USE = True
    TAP_SETTING = "to"

    to: TapPort = Field(title="Port", description="A kernel interface, or vhost-user:SOCKET.")

    def check(self, chain: "Chain") -> None:
        super().check(chain)
        if not self.mark and not self.match:
            raise FieldError((), "it would take all traffic. Give it a `mark` or a `match`")

    def tap(self) -> str | None:
        return self.to

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        yield f"open connections that it sends to {self.to} no longer reach their other end"

    def identity(self) -> object:
        return self.to
