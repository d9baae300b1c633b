"""How much one worker of an inspect step must hold, and the memory that it has for that."""

from dataclasses import dataclass

from appliance.chain.steps.inspect import Inspect

UNEVENNESS = 1.25
"""A hash does not give every worker exactly its share."""


@dataclass(frozen=True)
class Capacity:
    flows: int
    memory_mb: int
    list_bytes: int = 0
    """What its stored lists take of that memory."""

    @classmethod
    def of(cls, step: Inspect, max_flows: int) -> "Capacity":
        share = min(max_flows, int(max_flows * UNEVENNESS / step.workers))
        return cls(share, step.memory_mb or step.guest_memory_mb)
