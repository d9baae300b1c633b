"""The controller's operations on rule sets."""

from typing import Annotated, Literal

from pydantic import Field

from appliance.core.progress import stage
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import job, quick, uploaded
from appliance.rules import browsing, exceptions, store
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import Filter
from appliance.rules.recipe import Action, Choice, Identity, Switch, Tool
from appliance.rules.results import (
    ChainRule,
    Effect,
    FoundRules,
    ListedSet,
    LocalMerge,
    Preview,
    RuleChanges,
    SetChange,
    SetCheck,
    SetDifference,
    SetOverview,
    SetUpdate,
    SetVersion,
)
from appliance.rules.sources import BUILT_IN
from appliance.rules.tuning_files import kinds, lines
from appliance.runtime import loaded_rules
from appliance.service import (
    applied,
    judging,
    rollout,
    rule_costs,
    rule_previews,
    saved_chains,
    set_reviews,
)
from appliance.service import rule_sets as service_sets
from appliance.service.results import Comparison, RuleCosts, SetRollout
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from appliance.sets.standing import Standing
from appliance.sets.updating import fail_if
from appliance.sets.versions import is_list
from appliance.supported import EngineName

LISTED_MAX = 500
"""Of the rules in a difference, and of those rejected."""


@quick
def rule_sets() -> list[ListedSet]:
    return service_sets.listing()


@quick
def rule_set(name: Name, engine: EngineName | None = None) -> SetOverview:
    return service_sets.overview(name, engine).shortened(LISTED_MAX)


@quick
def create_set(name: Name) -> SetChange:
    return service_sets.create(name)


@quick
def delete_set(name: Name) -> None:
    service_sets.delete(name)


@quick
def set_history(name: Name) -> list[SetVersion]:
    return service_sets.history(name)


@quick
def search(
    name: Name,
    query: str,
    state: str,
    category: str,
    offset: int,
    limit: int,
    engine: EngineName | None = None,
) -> FoundRules:
    return service_sets.search(name, query, state, category, offset, limit, engine)


@quick
def find_rule(chain: Name, identity: Identity) -> ChainRule | None:
    """As the chain runs it, or last ran it. A copy that an exception has made gives its rule."""
    original = exceptions.original(identity)
    found = _find_rule(chain, identity)
    if original == identity or (found and found.set):
        return found
    return _find_rule(chain, original) or found


def _find_rule(chain: str, identity: str) -> ChainRule | None:
    instance = saved_chains.live(chain)
    last = applied.of(chain)
    versions = (
        loaded_rules.sets_of(instance) if instance else last.deployment().sets if last else {}
    )
    found = [
        ChainRule(**dict(browsing.described(tuned, identity)), set=name)
        for name, number in versions.items()
        if not is_list(name)
        and identity in (tuned := judging.judged(store.version(name, number))).rules
    ]
    firing = [each for each in found if each.state not in ("off", "silent", "rejected")]
    from_file = None if firing or not instance else service_sets.running_rule(instance, identity)
    return max(firing, key=lambda each: each.rev, default=from_file or next(iter(found), None))


@quick
def choose(name: Name, choice: Choice, based_on: int | None = None) -> SetChange:
    return service_sets.choose(name, choice, based_on)


@quick
def preview_choice(
    name: Name, choice: Choice, effect: Effect | None, offset: int, limit: int
) -> Preview:
    return rule_previews.of_line(name, choice, rule_previews.Page(effect, offset, limit))


@quick
def switch_categories(
    name: Name, switches: dict[str, Switch | None], based_on: int | None
) -> SetChange:
    return service_sets.switch(name, switches, based_on).shortened(LISTED_MAX)


@quick
def preview_switches(
    name: Name, switches: dict[str, Switch | None], effect: Effect | None, offset: int, limit: int
) -> Preview:
    return rule_previews.of_switches(name, switches, rule_previews.Page(effect, offset, limit))


@quick
def move_policy_line(name: Name, number: int, to: int, based_on: int) -> SetChange:
    return service_sets.move(name, number, to, based_on).shortened(LISTED_MAX)


@quick
def keep_off(name: Name, based_on: int | None = None) -> SetChange:
    return service_sets.keep_off(name, based_on)


@quick
def override(
    name: Name, sid: Identity, action: Action | None, based_on: int | None = None
) -> SetChange:
    return service_sets.override(name, [sid], action, based_on)


@quick
def add_filter(
    name: Name, added: Annotated[Filter, Field(discriminator="kind")], based_on: int | None = None
) -> SetChange:
    return service_sets.add_filter(name, added, based_on)


@quick
def add_exception(name: Name, added: RuleException, based_on: int | None = None) -> SetChange:
    return service_sets.add_exception(name, added, based_on)


@quick
def forget(
    name: Name,
    part: Literal["policy", "edits", "filters", "exceptions"],
    number: int,
    based_on: int,
) -> SetChange:
    return service_sets.forget(name, part, number, based_on)


@quick
def write_local(name: Name, text: str, based_on: int) -> SetChange:
    result = service_sets.write_local(name, text.encode(errors="replace"), based_on)
    own = [each for each in result.rejected if each.file == "local"]
    return result.model_copy(update={"rejected": own, "newly_rejected": len(own)}).shortened(
        LISTED_MAX
    )


@quick
def merge_local(name: Name, original: str, text: str) -> LocalMerge:
    return rule_previews.merge_local(name, original, text)


@quick
def remove_source(name: Name, label: str) -> SetChange:
    return service_sets.remove_source(name, label)


@quick
def set_difference(
    name: Name, old: int | None, new: int | None, engine: EngineName | None = None
) -> SetDifference:
    return service_sets.difference(name, old, new, engine).shortened(LISTED_MAX)


@quick
def set_changes(
    name: Name, old: int, new: int, effect: Effect | None, offset: int, limit: int
) -> RuleChanges:
    return rule_previews.between(name, old, new, rule_previews.Page(effect, offset, limit))


@quick
def set_standing(name: Name) -> Standing:
    return set_reviews.standing(store.version(name, 0).name)


@job
def import_upload(
    name: Name,
    label: str,
    keep_both: bool = False,
    force: bool = False,
    based_on: int | None = None,
) -> SetChange:
    stage("Reading the rules")
    placing = service_sets.Placing(keep_both, force, based_on)
    return service_sets.add_file(name, uploaded(), label, True, placing).shortened(LISTED_MAX)


@job
def import_list(
    name: Name,
    label: str,
    kind: kinds.Kind | None,
    tool: Tool | None = None,
    state_order: str | None = None,
) -> SetChange:
    with uploaded().open("rb") as file:
        files = {label: file.read(lines.SIZE_MAX + 1)}
    return service_sets.import_lists(name, files, kind, tool, state_order)


@job
def import_feed(
    name: Name,
    url: str,
    token: str,
    checksum: str,
    every_hours: float | None,
    applies: bool,
    engine: EngineName | None,
    label: str | None,
    keep_both: bool = False,
    force: bool = False,
    based_on: int | None = None,
) -> SetChange:
    if url in BUILT_IN:
        return service_sets.add_built_in(name, url)
    stage("Downloading the feed")
    feed, schedule = Feed(url, token, checksum), Schedule(every_hours, applies)
    placing = service_sets.Placing(keep_both, force, based_on)
    return service_sets.add_feed(name, feed, schedule, engine, label, placing).shortened(LISTED_MAX)


@job
def update_set(name: Name, force: bool) -> SetUpdate:
    stage("Reading the sources")
    result = service_sets.update(name, force)
    fail_if(result.failed)
    return result.shortened(LISTED_MAX)


@job
def check_set(name: Name, engine: EngineName) -> SetCheck:
    stage("Reading the rules")
    return service_sets.check_set(name, engine).shortened(LISTED_MAX)


@job
def try_set(name: Name, fix_checksums: bool) -> Comparison:
    return rollout.effect(service_sets.difference(name), uploaded(), None, fix_checksums, stage)


@job
def cost_of_set(
    name: Name, engine: EngineName | None, fix_checksums: bool, limit: int
) -> RuleCosts:
    return rule_costs.measure(name, uploaded(), stage, None, engine, fix_checksums, limit)


@job
def apply_set(name: Name, version: int | None, reviewed: str | None = None) -> SetRollout:
    set_reviews.confirm(name, reviewed)
    stage("Checking and compiling the rules")
    result = rollout.apply(store.version(name).name, reviewed=version)
    fail_if(result.failed)
    return result


@job
def roll_back_set(
    name: Name,
    version: int,
    based_on: int | None = None,
    reviewed: str | None = None,
    applies: bool = True,
) -> SetRollout:
    saved = set_reviews.roll_back(service_sets.roll_back, name, version, based_on, reviewed)
    return apply_set(name, saved) if applies else rollout.to_no_chain(name, saved)
