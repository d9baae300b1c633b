"""Keeps the standing notes of rule sets out of a chain's warnings, where they would bury news."""

from collections.abc import Iterable

from appliance.chain.deployment import Deployment
from appliance.functions.engines.report import RuleReport
from appliance.rules import store


def _of_sets(deployment: Deployment) -> set[str]:
    """The change that brought each about has told it, and `tandem rules show` has them all."""
    sources = {source for _, step in deployment.chain.inspect_steps() for source in step.rules}
    return {
        f"{name}: {note}"
        for name in sources & deployment.sets.keys()
        for note in store.tuned(store.version(name, deployment.sets[name])).notes
    }


def without_old(
    warnings: list[str], now: Deployment, last: Deployment | None, reports: Iterable[RuleReport]
) -> list[str]:
    """`last` is what the chain ran before, and `reports` are its steps' if it was up."""
    told = _of_sets(now) | {n for each in reports for n in each.notes if store.SHARED_BITS in n}
    same_rules = last and (last.text, last.sets, last.files) == (now.text, now.sets, now.files)
    return [
        each
        for each in warnings
        if each.partition(": ")[2] not in told and not (same_rules and store.SHARED_BITS in each)
    ]
