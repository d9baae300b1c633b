from typing import TYPE_CHECKING, Any

from pydantic import Field

from appliance.chain.fields import Options, Text
from appliance.chain.steps.copies import Files

if TYPE_CHECKING:
    from appliance.chain.model import Chain

SHIPPED = ("changed-retransmissions", "flow-log", "syn-retransmissions")


class Monitor(Files):
    """Runs your own C function on the events of each flow, and keeps what it logs."""

    module: Text = Field(
        description="A shared object, relative to the chain file, or one of flow-log, "
        "syn-retransmissions and changed-retransmissions."
    )
    options: Options = Field(default={}, max_length=64, description="The module's own settings.")
    stream_kb: int = Field(
        default=256, ge=4, le=4096, description="The most that one direction of a flow may buffer."
    )
    memory_mb: int = Field(
        default=64, ge=1, le=1 << 16, description="For the state and the buffers of all flows."
    )

    def suffix(self) -> str:
        return "jsonl"

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        return super().front_config(chain) | {
            "options": self.options,
            "stream_bytes": self.stream_kb << 10,
            "memory_bytes": self.memory_mb << 20,
        }

    def inputs(self) -> list[str]:
        return [] if self.module in SHIPPED else [self.module]
