from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from appliance.chain.fields import Name
from appliance.chain.steps.base import WAITING_MBUFS, Selective
from appliance.chain.steps.status import Count, Shown, StepStatus

if TYPE_CHECKING:
    from appliance.chain.model import Chain


class MarkStatus(StepStatus):
    kind: Literal["mark"]
    flows_marked: Count
    name: Shown[str] = ""

    def line(self) -> str:
        return f"mark {self.name}; {self.flows_marked:,} flows"


class Mark(Selective):
    """Marks flows by their addresses and ports, for other steps to act on."""

    STATUS = MarkStatus
    WEB_UI_MAY_USE = True

    name: Name = Field(
        title="Mark to give", description="Other steps can be limited to the flows that have it."
    )

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | {"name": self.name}

    def mbufs(self, shards: int) -> int:
        return WAITING_MBUFS

    def is_passive(self) -> bool:
        return True

    def marks_set(self) -> set[str]:
        return {self.name}
