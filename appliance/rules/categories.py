"""Each category's counts and its switch, which is an ordinary line of the policy."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from appliance.core.errors import NotFoundError
from appliance.rules.recipe import Choice, Recipe, Switch
from appliance.rules.results import Category
from appliance.rules.tuning import OFF, REJECTED, SILENT, Tuned, drops


def _selecting(category: str) -> str:
    """The value that selects it alone: selectors have wildcards, and drop PulledPork's prefixes."""
    return re.sub(r"^(?=et-|vrt-|custom-)(.)", r"[\1]", glob.escape(category))


def _is_switch(line: Choice) -> bool:
    """It was not imported, and selects whole categories."""
    plain = Choice(action=line.action, among=line.among, category=line.category)
    return bool(line.category) and line == plain


def counted(recipe: Recipe, tuned: Tuned) -> list[Category]:
    states = defaultdict[str, Counter[str]](Counter)
    altered, alerting = Counter[str](), Counter[str]()
    for identity, rule in tuned.rules.items():
        states[rule.category][tuned.state(identity)] += 1
        alerting[rule.category] += tuned.state(identity) == "alert" and not rule.is_silent
        came = tuned.shipped[identity]
        is_on = rule.enabled and identity not in tuned.silent
        altered[rule.category] += (is_on and rule.action) != (came.enabled and came.action)
    switches = {
        value: line.action for line in filter(_is_switch, recipe.policy) for value in line.category
    }
    found = []
    for category, counts in sorted(states.items()):
        enabled = counts.total() - counts[OFF] - counts[SILENT] - counts[REJECTED]
        found.append(
            Category(
                category=category,
                rules=counts.total(),
                states=dict(sorted(counts.items())),
                enabled=enabled,
                alerting=alerting[category],
                dropping=sum(count for state, count in counts.items() if drops(state)),
                altered=altered[category],
                switch=switches.get(_selecting(category)),
            )
        )
    return found


def _without(policy: list[Choice], values: set[str]) -> list[Choice]:
    kept = []
    for line in policy:
        if not _is_switch(line):
            kept.append(line)
        elif rest := [each for each in line.category if each not in values]:
            kept.append(line.model_copy(update={"category": rest}))
    return kept


def switched(
    recipe: Recipe, switches: Mapping[str, Switch | None], tune: Callable[[Recipe], Tuned]
) -> Recipe:
    """Each category's earlier switch goes, and its new one ends the policy. None is for no switch.

    Rules that are off stay off, unless other lines have turned off the whole category.
    """
    cleared = recipe.but(policy=_without(recipe.policy, set(map(_selecting, switches))))
    tuned = tune(cleared)
    known = {rule.category for rule in tuned.rules.values()}
    if unknown := [each for each, action in switches.items() if action and each not in known]:
        raise NotFoundError(f"no rule of this set has the category {unknown[0][:60]}")
    left_on = {
        rule.category
        for identity, rule in tuned.rules.items()
        if tuned.fires(identity) and identity not in recipe.overrides
    }
    lines = [
        Choice(
            action=action,
            category=[_selecting(category)],
            among="on" if action == "off" or category in left_on else "shipped",
        )
        for category, action in switches.items()
        if action
    ]
    return cleared.but(policy=[*cleared.policy, *lines])
