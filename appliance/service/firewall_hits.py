"""The hits of a chain's firewall rules, each beside the rule that it counts."""

from appliance.chain.steps.firewall import Firewall, FirewallStatus
from appliance.runtime import counters
from appliance.service import saved_chains
from appliance.service.results import FirewallHits


def of(name: str) -> list[FirewallHits]:
    """Nothing while the chain is stopped, or in the middle of a change."""
    instance = saved_chains.live(name)
    if not instance or not instance.record.ready or instance.record.unfinished:
        return []
    account, since = counters.front(instance), saved_chains.live(name)
    if not account or not since or since.record.unfinished:
        return []
    if since.record.deployment != instance.record.deployment:
        return []
    return [
        FirewallHits(
            step=index + 1,
            rules=step.rules,
            hits=status.rule_hits,
            default=step.default,
            default_hits=status.default_hits,
        )
        for index, step in instance.record.chain.steps_of(Firewall)
        if isinstance(status := account.steps[index], FirewallStatus)
        and len(status.rule_hits) == len(step.rules)
    ]
