"""Finds the SIDs in a step's `on_match` that can set nothing off."""

from bisect import bisect_left

from appliance.chain.steps.inspect import Inspect, sid_range
from appliance.rules import step_lists, tuning
from appliance.rules.exceptions import COPIES_MAX, COPY_GID_STEP
from appliance.rules.sources import RuleSet

_REPORTED_GIDS = range(1, COPIES_MAX * COPY_GID_STEP + 2, COPY_GID_STEP)
"""Workers report only the rules of GID 1, and their copies."""


def _alerting(rules: RuleSet) -> list[int]:
    """In order."""
    own = (
        each.number("sid", -1)
        for each in rules.enabled()
        if not each.is_filter and not each.is_silent and each.number("gid", 1) in _REPORTED_GIDS
    )
    of_lists = (sid for each in rules.lists if each.is_on for sid in step_lists.sids(each.name))
    return sorted([*own, *of_lists])


def notes(step: Inspect, rules: RuleSet) -> list[str]:
    if not step.on_match:
        return []
    sids = _alerting(rules)

    def is_idle(text: str) -> bool:
        first, last = sid_range(text)
        return bisect_left(sids, first) == bisect_left(sids, last + 1)

    return tuning.noted(
        "`on_match` does nothing for these SIDs, since none of the step's rules alerts with them",
        {text for each in step.on_match for text in each.sids if is_idle(text)},
    )
