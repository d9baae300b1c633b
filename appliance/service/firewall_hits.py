"""The hits of a chain's firewall rules, each beside the rule that it counts."""

from appliance.chain.steps.status import FirewallHits
from appliance.runtime import counters
from appliance.service import saved_chains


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
    steps = enumerate(zip(instance.record.chain.steps, account.steps, strict=False), 1)
    return [
        hits for number, (step, status) in steps if (hits := step.settings.hits(number, status))
    ]
