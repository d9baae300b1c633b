"""What becomes of each rule between two tunings, grouped by what that does to traffic."""

from collections import defaultdict

from appliance.rules import browsing
from appliance.rules.results import ChangeGroup, Effect, RuleChange
from appliance.rules.tuning import Tuned, drops


def _state(tuned: Tuned, identity: str) -> str:
    """Empty for a rule that is absent or never matches on its own."""
    return tuned.state(identity) if identity in tuned.rules and tuned.fires(identity) else ""


def _effect(was: str, now: str) -> Effect:
    if drops(was) != drops(now):
        return Effect.STOPS_BLOCKING if drops(was) else Effect.STARTS_BLOCKING
    if drops(was) or "pass" in (was, now):
        return Effect.ALTERS_BLOCKING
    if bool(was) != bool(now):
        return Effect.STOPS_ALERTING if was else Effect.STARTS_ALERTING
    return Effect.OTHER


def _differing(before: Tuned, after: Tuned) -> list[str]:
    was, now = before.loaded(), after.loaded()
    found = [
        each
        for each in was | now
        if was.get(each) != now.get(each) or before.state(each) != after.state(each)
    ]
    return sorted(found, key=lambda each: [*map(int, each.split(":"))])


def grouped(
    before: Tuned, after: Tuned, only: Effect | None, offset: int, limit: int
) -> list[ChangeGroup]:
    """A page of each group that has rules. Those that concern blocking come first."""
    groups = defaultdict(list)
    for identity in _differing(before, after):
        groups[_effect(_state(before, identity), _state(after, identity))].append(identity)

    def change(identity: str) -> RuleChange:
        was, now = (
            browsing.described(each, identity) if identity in each.rules else None
            for each in (before, after)
        )
        return RuleChange(was=was, now=now)

    return [
        ChangeGroup(
            effect=effect,
            total=len(groups[effect]),
            rules=list(map(change, groups[effect][offset : offset + limit])),
        )
        for effect in Effect
        if groups[effect] and only in (None, effect)
    ]
