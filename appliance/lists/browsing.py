"""Looks into stored lists, and compares their versions."""

from collections.abc import Iterator

from appliance.core.errors import BadInputError
from appliance.lists import coverage, store
from appliance.lists.entries import entries_of
from appliance.lists.recipe import ListRecipe
from appliance.lists.results import FoundEntries, ListDifference, Lookup, Match
from appliance.lists.store import StoredList
from appliance.sets import versions

MATCHES_SHOWN = 20


def _matches(found: StoredList, item: str) -> Iterator[Match]:
    for entry in coverage.covering(found.kind, found.recipe.local, item):
        yield Match(entry=entry, source="local")
    with versions.connect() as db:
        for source in found.recipe.sources:
            for entry in coverage.covering(found.kind, store.entries_of(db, source), item):
                yield Match(entry=entry, source=source.name)


def _lookup(found: StoredList, text: str) -> Lookup | None:
    try:
        [item] = entries_of(found.kind, text)
    except (BadInputError, ValueError):  # it is a part of an entry, or a range of several
        return None
    matches = list(_matches(found, item))
    is_left = bool(coverage.less(found.kind, [item], found.recipe.allowed))
    return Lookup(
        item=item,
        listed=is_left and coverage.is_listed(found.kind, found.entries(), item),
        matches=matches[:MATCHES_SHOWN],
        allowed_by=coverage.covering(found.kind, found.recipe.allowed, item),
    )


def _why_no_entry(found: StoredList, text: str) -> str | None:
    try:
        entries_of(found.kind, text)
    except BadInputError as error:
        return str(error)
    return None


def search(name: str, text: str = "", offset: int = 0, limit: int = 50) -> FoundEntries:
    """A limit of 0 is none."""
    found, wanted = store.load(name), text.strip().lower()
    fitting = [each for each in found.entries() if wanted in each.lower()]
    return FoundEntries(
        total=len(fitting),
        entries=fitting[offset : offset + limit if limit else None],
        lookup=_lookup(found, text) if wanted else None,
        not_an_entry=_why_no_entry(found, text) if wanted else None,
    )


def _settings(before: ListRecipe, after: ListRecipe) -> Iterator[str]:
    if before.action != after.action:
        yield f"the action was {before.action}, and is {after.action}"
    for part in ("allowed", "exempt"):
        old, new = set(getattr(before, part)), set(getattr(after, part))
        yield from (f"{each} is {part}" for each in sorted(new - old))
        yield from (f"{each} is no longer {part}" for each in sorted(old - new))


def difference(name: str, old: int, new: int, most: int | None = None) -> ListDifference:
    before, after = store.load(name, old), store.load(name, new)
    were, are = set(before.entries()), set(after.entries())
    added, removed = sorted(are - were), sorted(were - are)
    return ListDifference(
        name=name,
        old=old,
        new=new,
        added_count=len(added),
        removed_count=len(removed),
        added=added[:most],
        removed=removed[:most],
        settings=list(_settings(before.recipe, after.recipe))[:most],
    )
