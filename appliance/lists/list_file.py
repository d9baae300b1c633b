"""A list's sources and typed entries as a YAML file."""

from collections.abc import Collection
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from appliance.core.database import Connection
from appliance.lists import changes, entries, importing, store
from appliance.lists.changes import Changed
from appliance.lists.recipe import ListRecipe, ListSource, Part, kind_of_part
from appliance.lists.store import StoredList
from appliance.lists.tally import Reading
from appliance.sets import declared, files, sources, versions
from appliance.sets.declared import Context, Entry, Reader, Wanted
from appliance.sets.files import Loading, Parsed, Request, SetFile, Writer
from appliance.sets.versions import Holds
from appliance.sets.yaml_text import Column


class ListEntry(Entry):
    column: str | None = None


@cache
def _model() -> type[ListRecipe]:
    return files.model_of(ListRecipe, ListEntry)


def _polish(document: dict[str, Any]) -> dict[str, Any]:
    return document | {part: Column(document[part]) for part in get_args(Part) if part in document}


def _writer(name: str, folder: Path | None) -> Writer:
    return Writer(Context(name, folder), ListEntry, _polish)


def export(name: str, folder: Path | None, public: Collection[str] = ()) -> SetFile:
    """Paths are written as seen from `folder`, or else whole."""
    return _writer(name, folder).export(store.load(name).recipe, public)


def _typed(parsed: Parsed[ListRecipe]) -> ListRecipe:
    """All but its sources."""
    recipe = ListRecipe.model_validate(dict(parsed.content) | {"sources": []})
    for part in get_args(Part):
        kind, found = kind_of_part(recipe.kind, part), set[str]()
        for index, text in enumerate(getattr(recipe, part)):
            with parsed.at(part, index):
                found.update(entries.entries_of(kind, text))
        try:
            recipe = recipe.but(**{part: sorted(found)})
        except ValidationError:
            raise parsed.error((part,), "its ranges expand to too many entries") from None
    return recipe


def _filled(
    db: Connection, wanted: Wanted[ListSource, Reading], old: ListSource | None, force: bool
) -> ListSource:
    if wanted.content is None:
        return wanted.source
    source = importing.filled(db, wanted.source, wanted.content)
    if old and not force:
        sources.refuse_shrinking(source, old.entries, source.entries, "entries")
    is_same = wanted.source == old and source.files == wanted.source.files
    return wanted.source if is_same else source  # a new date in a comment makes no version


def load(name: str, request: Request) -> tuple[Loading, Changed | None]:
    """Makes the list equal to the file. A dry run gives no change."""
    versions.check_new_name(name, Holds.LISTS)
    parsed, _ = files.parse(request, _model())
    typed = _typed(parsed)
    with parsed.at("kind"):
        changes.kind_for(name, typed.kind)
    is_stored = name in store.latest()
    before = store.load(name) if is_stored else StoredList(name, 0, ListRecipe(kind=typed.kind), 0)
    versions.check_unchanged(name, before.version, request.based_on)
    present = declared.as_stored(name, before.recipe.sources)
    writer = _writer(name, request.folder)
    by_name = {each.source.name: each for each in present}
    read = partial(importing.read, typed.kind)
    wanted = parsed.sources(Reader(writer.context, ListSource, by_name, read))
    outcome: list[Loading] = []

    def make(db: Connection, recipe: ListRecipe) -> ListRecipe:
        old, filled = {each.name: each for each in recipe.sources}, []
        for index, each in enumerate(wanted):
            with parsed.at("sources", index):
                filled.append(_filled(db, each, old.get(each.source.name), request.force))
        declared.keep_feeds(db, name, wanted)
        after = typed.but(sources=filled)
        compared = (recipe, after) if after != recipe else (typed, typed)
        were, are = (set(store.merged(db, each)) for each in compared)
        notes = files.source_notes(recipe.sources, filled, wanted)
        notes += (note for each in filled if each != old.get(each.name) for note in each.notes)
        outcome.append(
            Loading(
                difference=files.difference(
                    writer.text(recipe, present), writer.text(after, wanted)
                ),
                added=len(are - were),
                removed=len(were - are),
                modified=0,
                notes=notes,
            )
        )
        return after

    if request.dry_run:
        files.rehearse(make, before.recipe)
        return outcome[0], None
    note = f"loaded {request.path.name}"
    change = changes.change(name, note, make, creates=typed.kind, based_on=before.version)
    return outcome[0], change
