"""Adds filters to a recipe. An engine allows a rule only one threshold."""

from collections.abc import Iterable

from appliance.rules import remarks
from appliance.rules.filters import Filter, Threshold
from appliance.rules.recipe import Recipe


def describe(threshold: Threshold) -> str:
    if threshold.count == -1:
        return "no limit"
    return (
        f"type {threshold.type}, track {threshold.track}, count {threshold.count}, "
        f"seconds {threshold.seconds}"
    )


def _key(each: Filter) -> object:
    return each.identity if isinstance(each, Threshold) else each


def _put(kept: dict[object, Filter], added: Iterable[Filter]) -> None:
    for new in added:
        old, kept[_key(new)] = kept.get(_key(new)), new
        if isinstance(old, Threshold) and isinstance(new, Threshold) and old != new:
            kept[_key(new)] = kept.pop(_key(new))  # after any pattern that covers the rule too
            remarks.tell(
                f"a rule has one threshold, so for {new.identity} `{describe(new)}` replaces "
                f"`{describe(old)}`"
            )


def with_filters(recipe: Recipe, added: Iterable[Filter]) -> Recipe:
    """The latest threshold for a rule replaces any other, and that is told."""
    new: dict[object, Filter] = {}
    _put(new, added)
    kept = {_key(each): each for each in recipe.filters}
    _put(kept, new.values())
    return recipe.but(filters=list(kept.values()))
