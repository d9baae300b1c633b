"""The controller's operations on rule sets."""

from typing import Annotated, Literal

from pydantic import Field

from appliance.core.errors import TandemError
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import job, progress, quick, stage, uploaded
from appliance.rules import browsing, feeds, importing, lists, sets, store
from appliance.rules.filters import Filter
from appliance.rules.recipe import Action, Choice, Identity
from appliance.rules.sets import Summary
from appliance.rules.sources import BUILT_IN
from appliance.runtime import loaded_rules
from appliance.service import applied, rollout, saved_chains
from appliance.service import rule_sets as service_sets
from appliance.supported import EngineName

LISTED_MAX = 500
"""Of the rules in a difference, and of those rejected."""


def _shortened(found: Summary, *fields: str) -> Summary:
    counts = {f"{each}_count": len(found[each]) for each in fields}
    return found | counts | {each: found[each][:LISTED_MAX] for each in fields}


@quick
def rule_sets() -> list[Summary]:
    return sets.listing()


@quick
def rule_set(name: Name) -> Summary:
    return _shortened(sets.show(name), "rejected") | {"categories": browsing.categories(name)}


@quick
def create_set(name: Name) -> Summary:
    return sets.create(name)


@quick
def delete_set(name: Name) -> None:
    sets.delete(name)


@quick
def set_history(name: Name) -> list[Summary]:
    return sets.history(name)


@quick
def search(name: Name, query: str, state: str, category: str, offset: int, limit: int) -> Summary:
    return browsing.search(name, query, state, category, offset, limit)


@quick
def find_rule(chain: Name, identity: Identity) -> Summary | None:
    """As the chain runs it, or last ran it."""
    instance = saved_chains.live(chain)
    last = applied.of(chain)
    versions = (
        loaded_rules.sets_of(instance) if instance else last.deployment().sets if last else {}
    )
    found = [
        browsing.described(tuned, identity) | {"set": name}
        for name, number in versions.items()
        if identity in (tuned := store.tuned(store.version(name, number))).rules
    ]
    firing = [each for each in found if each["state"] not in ("off", "silent")]
    from_file = None if firing or not instance else service_sets.running_rule(instance, identity)
    return max(firing, key=lambda each: each["rev"], default=from_file or next(iter(found), None))


@quick
def choose(name: Name, choice: Choice) -> Summary:
    return sets.choose(name, choice)


@quick
def override(name: Name, sid: Identity, action: Action | None) -> Summary:
    return sets.override(name, [sid], action)


@quick
def add_filter(name: Name, added: Annotated[Filter, Field(discriminator="kind")]) -> Summary:
    return sets.add_filter(name, added)


@quick
def forget(
    name: Name, part: Literal["policy", "edits", "filters"], number: int, based_on: int
) -> Summary:
    return sets.forget(name, part, number, based_on)


@quick
def write_local(name: Name, text: str, based_on: int) -> Summary:
    result = sets.write_local(name, text.encode(errors="replace"), based_on)
    return _shortened(result | {"rejected": service_sets.check_local(name)["rejected"]}, "rejected")


@quick
def remove_source(name: Name, label: str) -> Summary:
    return importing.remove(name, label)


@quick
def set_difference(name: Name, old: int | None, new: int | None) -> Summary:
    return _shortened(service_sets.difference(name, old, new), "added", "removed", "changed")


@job
def import_upload(name: Name, label: str) -> Summary:
    stage("Reading the rules")
    return _shortened(importing.add_file(name, uploaded(), label, uploaded=True), "rejected")


@job
def import_list(name: Name, label: str, kind: lists.Kind | None) -> Summary:
    with uploaded().open("rb") as file:
        return sets.import_lists(name, {label: file.read(lists.SIZE_MAX + 1)}, kind)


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
) -> Summary:
    if url in BUILT_IN:
        return importing.add_built_in(name, url)
    stage("Downloading the feed")
    feed, schedule = feeds.Feed(url, token, checksum), importing.Schedule(every_hours, applies)
    return _shortened(importing.add_feed(name, feed, schedule, engine, label), "rejected")


def _unless_failed(result: Summary) -> Summary:
    if result["failed"]:
        raise TandemError("\n".join(map(": ".join, result["failed"].items())))
    return result


@job
def update_set(name: Name, force: bool) -> Summary:
    stage("Reading the sources")
    return _shortened(_unless_failed(importing.update(name, force)), "rejected")


@job
def check_set(name: Name, engine: EngineName) -> Summary:
    stage(f"Loading the rules into {engine}")
    return _shortened(service_sets.check_set(name, engine), "rejected")


@job
def try_set(name: Name, fix_checksums: bool) -> Summary:
    return rollout.effect(
        service_sets.difference(name), uploaded(), None, fix_checksums, progress.get()
    )


@job
def apply_set(name: Name, version: int | None) -> Summary:
    stage("Checking and compiling the rules")
    return _unless_failed(rollout.apply(name, reviewed=version).model_dump())


@job
def roll_back_set(name: Name, version: int) -> Summary:
    return apply_set(name, sets.roll_back(name, version)["version"])
