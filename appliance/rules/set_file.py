"""A rule set's sources and tuning as a YAML file."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from appliance import supported
from appliance.core import text
from appliance.core.database import Connection
from appliance.core.errors import ConflictError
from appliance.rules import importing, sets, store, syntax
from appliance.rules.filters import Threshold
from appliance.rules.notes import Notes
from appliance.rules.recipe import Recipe, Source, identity
from appliance.rules.results import SetChange
from appliance.rules.sources import BUILT_IN, RuleSet
from appliance.sets import declared, files, versions
from appliance.sets.declared import Context, Entry, Reader, Wanted
from appliance.sets.files import Loading, Parsed, Request, SetFile, Writer
from appliance.sets.versions import Holds
from appliance.sets.yaml_text import Block

_FIRST = ("action", "kind", "find", "replace")
"""The keys that say what a line does."""


@cache
def _model() -> type[Recipe]:
    return files.model_of(Recipe, Entry)


def _short(sid: str) -> str:
    return sid.removeprefix("1:")


def _line(keys: dict[str, Any]) -> dict[str, Any]:
    if isinstance(keys.get("sid"), list):
        keys["sid"] = list(map(_short, keys["sid"]))
    return {key: keys[key] for key in _FIRST if key in keys} | keys


def _writer(name: str, recipe: Recipe, folder: Path | None) -> Writer:
    def polish(document: dict[str, Any]) -> dict[str, Any]:
        for keys, each in zip(document.get("filters", []), recipe.filters, strict=True):
            keys["kind"] = each.kind  # it is each one's default
        for part in document.keys() & {"policy", "edits", "filters"}:
            document[part] = list(map(_line, document[part]))
        if overrides := document.get("overrides"):
            order = sorted(overrides, key=lambda each: [*map(int, each.split(":"))])
            document["overrides"] = {_short(each): overrides[each] for each in order}
        if "local" in document:
            document["local"] = Block(document.pop("local"))
        return document

    engine = recipe.engine or supported.DEFAULT_ENGINE
    presets = {preset: urls[engine] for preset, urls in supported.RULE_FEEDS.items()}
    return Writer(Context(name, folder, presets, BUILT_IN), Entry, polish)


def export(name: str, folder: Path | None, public: Collection[str] = ()) -> SetFile:
    """Paths are written as seen from `folder`, or else whole."""
    recipe = store.version(name).recipe
    return _writer(name, recipe, folder).export(recipe, public)


def _refuse_repeats(parsed: Parsed[Recipe], overrides: Collection[str]) -> None:
    seen: set[str] = set()
    for written in overrides:
        if identity(written) in seen:
            raise parsed.error(("overrides", written), "this rule is given twice. Keep one")
        seen.add(identity(written))
    seen.clear()
    for index, each in enumerate(parsed.content.filters):
        if isinstance(each, Threshold):
            if each.identity in seen:
                raise parsed.error(("filters", index), "a rule has one threshold. Keep one")
            seen.add(each.identity)


def _refuse_built_in_name(name: str, parsed: Parsed[Recipe], before: Recipe) -> None:
    """A file may tune a built-in set, but not put another set in its place."""
    is_built_in = any((each.kind, each.location) == ("built-in", name) for each in before.sources)
    if is_built_in and all(each.built_in != name for each in dict(parsed.content)["sources"]):
        raise ConflictError(
            f"{name} is the built-in rule set, and this file describes another. Load it under "
            f"another name. To tune {name}, add `built_in: {name}` to the file's sources"
        )


def _tuning(parsed: Parsed[Recipe]) -> Recipe:
    """All but its sources."""
    given = dict(parsed.content)
    try:
        local = syntax.as_unicode(text.normalise(given["local"].encode()))
    except ValueError as error:
        raise parsed.error(("local",), str(error)) from None
    if any(each.feed in supported.RULE_FEEDS for each in given["sources"]):
        given["engine"] = given["engine"] or supported.DEFAULT_ENGINE
    return Recipe.model_validate(given | {"sources": [], "local": local})


def _filled(
    db: Connection, wanted: Wanted[Source, RuleSet], old: Source | None, force: bool
) -> Source:
    if wanted.content is None:
        return wanted.source
    where = wanted.source.model_dump(include={"kind", "location"})
    source = old.model_copy(update=where) if old else wanted.source
    return importing.filled(db, source, wanted.content, force)


def load(name: str, request: Request) -> tuple[Loading, SetChange | None]:
    """Makes the set equal to the file. A dry run gives no change."""
    versions.check_new_name(name, Holds.RULES)
    parsed, data = files.parse(request, _model())
    _refuse_repeats(parsed, data.get("overrides", {}))
    tuning = _tuning(parsed)
    before = store.version(name) if name in store.latest() else store.first(name)
    versions.check_unchanged(name, before.number, request.based_on)
    _refuse_built_in_name(name, parsed, before.recipe)
    present = declared.as_stored(name, before.recipe.sources)
    writer = _writer(name, tuning, request.folder)
    by_name = {each.source.name: each for each in present}
    wanted = parsed.sources(Reader(writer.context, Source, by_name, importing.read))
    old_text = _writer(name, before.recipe, request.folder).text(before.recipe, present)
    outcome: list[Loading] = []

    def make(db: Connection, recipe: Recipe) -> Recipe:
        old, filled = {each.name: each for each in recipe.sources}, []
        for index, each in enumerate(wanted):
            with parsed.at("sources", index):
                filled.append(_filled(db, each, old.get(each.source.name), request.force))
        declared.keep_feeds(db, name, wanted)
        after = tuning.but(sources=filled)
        earlier, later = (store.tuned_in(db, each) for each in (recipe, after))
        was, now = earlier.loaded(), later.loaded()
        notes = files.source_notes(recipe.sources, filled, wanted)
        if request.dry_run:
            notes += Notes(name, after, later).since(Notes(name, recipe, earlier))
        outcome.append(
            Loading(
                difference=files.difference(old_text, writer.text(after, wanted)),
                added=len(now.keys() - was.keys()),
                removed=len(was.keys() - now.keys()),
                modified=sum(was.get(each, line) != line for each, line in now.items()),
                notes=notes,
            )
        )
        return after

    if request.dry_run:
        files.rehearse(make, before.recipe)
        return outcome[0], None
    note = f"loaded {request.path.name}"
    change = sets.change(name, note, make, creates=name not in BUILT_IN, based_on=before.number)
    return outcome[0], change
