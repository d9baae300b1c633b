"""Where a worker departs from Suricata's sample configuration, to stand in the path of traffic."""

from appliance.engines.capacity import Capacity
from appliance.model import Inspect


def settings(step: Inspect, capacity: Capacity, rule_count: int) -> dict[str, str]:
    """Dotted names and their values. The step's own `options` win over them."""
    return {}


def warnings(capacity: Capacity, rule_count: int) -> list[str]:
    return []
