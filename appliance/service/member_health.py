"""What a member of a cluster tells the others about its chains."""

from pydantic import Field

from appliance.cluster import draining
from appliance.cluster.records import Record
from appliance.core.errors import TandemError
from appliance.runtime.instance import Instance, running
from appliance.service import health

SECTION = "health"
PROBLEMS_MAX = 20


class ChainSummary(Record):
    name: str
    state: str
    traffic: str = "unknown"
    problems: list[str] = Field(default=[])
    is_clustered: bool = True
    packets_in: int = 0
    flows: int = 0


class Health(Record):
    chains: list[ChainSummary] = Field(default=[])
    is_draining: bool = False


def _summary(instance: Instance) -> ChainSummary:
    try:
        status = health.of(instance)
    except (TandemError, OSError, ValueError) as error:
        status = health.unreadable(instance, error)
    return ChainSummary(
        name=status.name,
        state=status.state,
        traffic=status.traffic,
        problems=status.problems[:PROBLEMS_MAX],
        is_clustered=not instance.record.deployment or instance.record.chain.is_clustered,
        packets_in=status.packets_in,
        flows=status.flows.active,
    )


def examine() -> Health:
    return Health(chains=list(map(_summary, running())), is_draining=draining.is_draining())
