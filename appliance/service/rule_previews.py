"""Shows what a change of a rule set does to its rules, before it is saved or applied."""

import difflib
from collections.abc import Mapping
from typing import NamedTuple

from appliance.rules import browsing, effects, merging, store
from appliance.rules.recipe import Choice, Switch
from appliance.rules.results import Effect, FoundRules, LocalMerge, Preview, RuleChanges
from appliance.rules.store import Version
from appliance.service import judging, rule_sets


class Page(NamedTuple):
    effect: Effect | None = None
    offset: int = 0
    limit: int = 50


def between(name: str, old: int, new: int, page: Page) -> RuleChanges:
    before, after = (judging.judged(store.version(name, each)) for each in (old, new))
    return RuleChanges(groups=effects.grouped(before, after, *page))


def _preview(before: Version, after: Version, page: Page) -> Preview:
    groups = effects.grouped(judging.judged(before), judging.judged(after), *page)
    notes = store.notes(after).since(store.notes(before))
    return Preview(version=before.number, groups=groups, notes=notes)


def of_switches(name: str, switches: Mapping[str, Switch | None], page: Page) -> Preview:
    before = store.version(name)
    return _preview(before, rule_sets.rehearse(before, rule_sets.switching(switches)), page)


def of_line(name: str, choice: Choice, page: Page) -> Preview:
    """The rules that it selects are told as they would be afterwards."""
    before = store.version(name)
    after = rule_sets.rehearse(before, rule_sets.choosing(choice))
    tuned = judging.judged(after)
    selected = tuned.selection.of(choice)
    shown = [each for each in tuned.rules if each in selected][page.offset :][: page.limit]
    rules = [browsing.described(tuned, each) for each in shown]
    matched = FoundRules(version=before.number, total=len(selected), rules=rules)
    return _preview(before, after, page).model_copy(update={"matched": matched})


def merge_local(name: str, original: str, mine: str) -> LocalMerge:
    newest = store.version(name)
    theirs = newest.recipe.local
    lines = difflib.unified_diff(original.splitlines(), theirs.splitlines(), lineterm="", n=1)
    text, clashes = merging.merged(original, theirs, mine)
    return LocalMerge(
        version=newest.number,
        theirs=theirs,
        difference=list(lines)[2:],
        merged=text,
        clashes=clashes,
    )
