"""Brings sources into stored lists, and brings them up to date."""

from functools import partial
from pathlib import Path

from appliance.core.database import Connection
from appliance.lists import changes, coverage, reading, store
from appliance.lists.changes import Changed
from appliance.lists.entries import MANY
from appliance.lists.kinds import Kind
from appliance.lists.recipe import Choices, ListRecipe, ListSource
from appliance.lists.results import UploadPreview
from appliance.lists.tally import Reading
from appliance.sets import schedule, sources, updating, versions
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from appliance.sets.versions import Holds


def read(kind: Kind | None, path: Path, source: ListSource) -> Reading:
    return reading.read(path, source.name, kind, source.column)


def filled(db: Connection, source: ListSource, found: Reading) -> ListSource:
    digest = versions.keep_file(db, store.pack(found.entries))
    about = {"form": found.form, "skipped": found.skipped, "notes": found.notes}
    return source.model_copy(
        update={"files": [(source.name, digest)], "entries": len(found.entries)} | about
    )


def _notes(source: ListSource, found: Reading) -> list[str]:
    read_as = f"{source.name} is read as {found.form}; {MANY[found.kind]}: {len(found.entries):,}"
    return [read_as, *found.notes]


def _add(
    name: str,
    source: ListSource,
    found: Reading,
    choices: Choices,
    feed: tuple[Feed, Schedule] | None = None,
) -> Changed:
    def make(db: Connection, recipe: ListRecipe) -> ListRecipe:
        if not choices.label:
            if feed:
                schedule.refuse_other_address(db, name, recipe.sources, source, feed[0])
            sources.refuse_namesake(recipe.sources, source)
        if feed:
            schedule.keep(db, name, source.name, *feed)
        return recipe.but(
            sources=sources.replacing(recipe.sources, filled(db, source, found)),
            action=choices.action or recipe.action,
        )

    note = f"imported {source.name}"
    result = changes.change(name, note, make, creates=found.kind, based_on=choices.based_on)
    return result._replace(notes=_notes(source, found))


def add_file(name: str, path: Path, choices: Choices, uploaded: bool = False) -> Changed:
    kind = changes.kind_for(name, choices.kind)
    source = ListSource.of_file(path, choices.label, uploaded)
    source = source.model_copy(update={"column": choices.column})
    return _add(name, source, read(kind, path, source), choices)


def preview_file(name: str, path: Path, choices: Choices, most: int) -> UploadPreview:
    """What add_file() would do to a list that is there. Nothing is stored."""
    before = store.load(name)
    source = ListSource.of_file(path, choices.label, uploaded=True)
    source = source.model_copy(update={"column": choices.column})
    found, recipe = read(changes.kind_for(name, choices.kind), path, source), before.recipe
    others = [each for each in recipe.sources if each.name != source.name]
    with versions.connect() as db:
        after = set(store.merged(db, recipe.but(sources=others)))
    after.update(coverage.less(recipe.kind, found.entries, recipe.allowed))
    were = set(before.entries())
    added, removed = sorted(after - were), sorted(were - after)
    return UploadPreview(
        based_on=before.version,
        source=source.name,
        replaces=next((each.location for each in recipe.sources if each not in others), None),
        added_count=len(added),
        removed_count=len(removed),
        added=added[:most],
        removed=removed[:most],
        notes=_notes(source, found),
    )


def add_feed(name: str, feed: Feed, times: Schedule, choices: Choices) -> Changed:
    kind = changes.kind_for(name, choices.kind)
    source = ListSource.of_feed(feed.url, choices.label)
    source = source.model_copy(update={"column": choices.column})
    feed, found = updating.download(feed, source, partial(read, kind))
    assert found
    return _add(name, source, found, choices, (feed, times))


def remove(name: str, label: str) -> Changed:
    def make(_: Connection, recipe: ListRecipe) -> ListRecipe:
        return recipe.but(sources=sources.without(recipe.sources, label, name, Holds.LISTS))

    return changes.change(name, f"removed {label}", make)


def update(name: str, force: bool, only: str | None) -> tuple[Changed, dict[str, str]]:
    """Also returns why each source failed that did. Those keep their entries."""
    known, notes = store.load(name), []

    def keep(source: ListSource, found: Reading) -> bool:
        def make(db: Connection, recipe: ListRecipe) -> ListRecipe:
            if source not in recipe.sources:  # someone has changed it meanwhile
                return recipe
            if not force:
                sources.refuse_shrinking(source, source.entries, len(found.entries), "entries")
            after = filled(db, source, found)
            if after.files == source.files:  # a new date in a comment makes no version
                return recipe
            notes.extend(_notes(source, found))
            return recipe.but(sources=sources.replacing(recipe.sources, after))

        return changes.change(name, f"updated {source.name}", make).changed

    changed, failed = updating.update(
        name, known.recipe.sources, partial(read, known.kind), keep, force=force, only=only
    )
    return Changed(store.load(name), changed, notes), failed
