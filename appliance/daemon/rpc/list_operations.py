"""The controller's operations on stored lists."""

from appliance.core.progress import stage
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import job, quick, uploaded
from appliance.lists import browsing, store
from appliance.lists.kinds import Kind
from appliance.lists.recipe import Choices, ListAction, Part
from appliance.lists.results import (
    FoundEntries,
    ListChange,
    ListDetails,
    ListDifference,
    ListSummary,
    ListUpdate,
    ListVersion,
    UploadPreview,
)
from appliance.service import lists, rollout, set_reviews
from appliance.service.results import Comparison, SetRollout
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from appliance.sets.standing import Standing
from appliance.sets.updating import fail_if

LISTED_MAX = 500
"""Of the entries in a difference."""


@quick
def stored_lists() -> list[ListSummary]:
    return lists.listing()


@quick
def stored_list(name: Name) -> ListDetails:
    return lists.show(name)


@quick
def create_list(
    name: Name, kind: Kind | None, action: ListAction, entries: list[str]
) -> ListChange:
    return lists.create(name, kind, action, entries)


@quick
def delete_list(name: Name) -> None:
    lists.delete(name)


@quick
def list_history(name: Name) -> list[ListVersion]:
    return lists.history(name)


@quick
def search_list(name: Name, query: str, offset: int, limit: int) -> FoundEntries:
    return browsing.search(name, query, offset, limit)


@quick
def set_list_action(name: Name, action: ListAction, based_on: int | None = None) -> ListChange:
    return lists.set_action(name, action, based_on)


@quick
def add_entries(name: Name, part: Part, entries: list[str]) -> ListChange:
    return lists.add(name, part, entries)


@quick
def remove_entry(name: Name, part: Part, entry: str) -> ListChange:
    return lists.take_out(name, part, [entry])


@quick
def remove_list_source(name: Name, label: str) -> ListChange:
    return lists.remove_source(name, label)


@quick
def list_difference(
    name: Name, old: int | None, new: int | None, limit: int = LISTED_MAX
) -> ListDifference:
    return lists.difference(name, old, new, limit)


@job
def import_list_upload(name: Name, choices: Choices) -> ListChange:
    stage("Reading the list")
    return lists.add_file(name, uploaded(), choices, uploaded=True)


@job
def preview_list_upload(name: Name, choices: Choices) -> UploadPreview:
    stage("Reading the list")
    return lists.preview_file(name, uploaded(), choices, LISTED_MAX)


@job
def import_list_feed(
    name: Name,
    url: str,
    token: str,
    checksum: str,
    every_hours: float | None,
    applies: bool,
    choices: Choices,
) -> ListChange:
    stage("Downloading the feed")
    return lists.add_feed(name, Feed(url, token, checksum), Schedule(every_hours, applies), choices)


@job
def update_list(name: Name, force: bool) -> ListUpdate:
    stage("Reading the sources")
    result = lists.update(name, force)
    fail_if(result.failed)
    return result


@job
def try_list(name: Name, fix_checksums: bool) -> Comparison:
    return rollout.effect(lists.difference(name, most=0), uploaded(), None, fix_checksums, stage)


@quick
def list_standing(name: Name) -> Standing:
    return set_reviews.standing(store.load(name).name)


@job
def apply_list(name: Name, version: int | None, reviewed: str | None = None) -> SetRollout:
    set_reviews.confirm(name, reviewed)
    stage("Preparing the list")
    result = rollout.apply(store.load(name).name, reviewed=version)
    fail_if(result.failed)
    return result


@job
def roll_back_list(
    name: Name,
    version: int,
    based_on: int | None = None,
    reviewed: str | None = None,
    applies: bool = True,
) -> SetRollout:
    saved = set_reviews.roll_back(lists.roll_back, name, version, based_on, reviewed)
    return apply_list(name, saved) if applies else rollout.to_no_chain(name, saved)
