"""Brings sources into stored rule sets, and brings them up to date."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from appliance import supported
from appliance.core.database import Connection
from appliance.core.errors import BadInputError, ConflictError
from appliance.rules import editions, kept_data, remarks, sets, store, syntax
from appliance.rules.recipe import Recipe, Source
from appliance.rules.results import SetChange
from appliance.rules.sources import RuleSet
from appliance.sets import schedule, sources, updating, versions
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from appliance.sets.versions import Holds
from appliance.supported import DEFAULT_ENGINE, EngineName

_IN_PLACE_OF = " in place of "


@dataclass(frozen=True)
class Placing:
    """What becomes of a source of which a new one is a later edition."""

    keeps_both: bool = False
    force: bool = False
    """It is replaced even if the new one has under half of its rules."""
    based_on: int | None = None
    """No source is replaced unless this is the newest version."""


USUAL = Placing()


def read(path: Path, source: Source) -> RuleSet:
    rules = RuleSet()
    try:
        rules.add_path(path, source.name, alone=source.kind != "path")
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return rules


def filled(db: Connection, source: Source, rules: RuleSet, force: bool) -> Source:
    files, count = [], 0
    for file in rules.files:
        files.append((file.origin, digest := versions.keep_file(db, file.content)))
        statements = list(syntax.read(file.content, file.origin))
        store.remember(file.origin, digest, statements)
        count += sum(not each.problem for each in statements)
    data = kept_data.keep(db, source, rules.data, force)
    if count == 0 and not data.digests:
        raise BadInputError(f"{source.location} holds no rule")
    if not force:
        sources.refuse_shrinking(source, source.rules, count, "rules")
    for table, contents in rules.tables.items():
        files += [(table, versions.keep_file(db, content)) for content in contents]
    return source.model_copy(update={"files": files, "rules": count, "data": data})


def _with_source(recipe: Recipe, source: Source) -> Recipe:
    return recipe.but(sources=sources.replacing(recipe.sources, source))


def _succeeded(name: str, recipe: Recipe, old: Source, new: Source, force: bool) -> Recipe:
    if not force and sources.has_shrunk(old.rules, new.rules):
        raise BadInputError(
            f"{new.name} looks like a later edition of {old.name}, but has shrunk from "
            f"{old.rules:,} rules to {new.rules:,}. Choose to replace that source anyway "
            "(`--force`), or to keep both (`--keep-both`)",
            field="force",
        )
    feeds = schedule.states(name)
    if old.kind == "feed" and (hours := feeds[old.name].every_hours):
        remarks.tell(f"{old.name} is no longer fetched every {hours:g} h")
    return recipe.but(sources=[new if each.name == old.name else each for each in recipe.sources])


def _refuse_stale(name: str, recipe: Recipe, replaced: set[str], based_on: int | None) -> None:
    lost = next((each for each in recipe.sources if each.name in replaced), None)
    if lost and based_on not in (None, newest := store.version(name).number):
        raise ConflictError(
            f"this would replace the source {lost.name}, and {name} has changed since version "
            f"{based_on}. Review version {newest}, and import it again"
        )


def _add(
    name: str,
    source: Source,
    rules: RuleSet,
    placing: Placing,
    prepare: Callable[[Connection, Recipe], Recipe],
) -> SetChange:
    known = store.version(name) if name in store.latest() else store.first(name)
    found = editions.predecessor(source.name, rules, known.recipe.sources)
    old = found.source if found and found.is_certain and not placing.keeps_both else None

    def make(db: Connection, recipe: Recipe) -> Recipe:
        _refuse_stale(name, recipe, {source.name, (old or source).name}, placing.based_on)
        recipe, new = prepare(db, recipe), filled(db, source, rules, True)
        if found and old:
            remarks.tell(
                f"{new.name} replaces the source {old.name}, since {found.sign}. To keep both, "
                f"run `tandem rules rollback {name} --no-apply` and import it with --keep-both"
            )
            return _succeeded(name, recipe, old, new, placing.force)
        if found and not found.is_certain and not placing.keeps_both:
            remarks.tell(
                f"{new.name} is kept beside {found.source.name}, since they share no SID. If it "
                f"is a later edition, run `tandem rules remove {name} source "
                f"{shlex.quote(found.source.name)}`"
            )
        elif found:
            remarks.tell(f"{new.name} is kept beside {found.source.name}, though {found.sign}")
        for each in recipe.sources:
            if each.name == new.name and sources.has_shrunk(each.rules, new.rules):
                remarks.tell(f"{new.name} has shrunk from {each.rules:,} rules to {new.rules:,}")
        return _with_source(recipe, new)

    note = f"imported {source.name}" + (f"{_IN_PLACE_OF}{old.name}" if old else "")
    result = sets.change(name, note, make, creates=True, based_on=known.number if old else None)
    return result.model_copy(update={"replaced": old.name if old else None})


def add_file(
    name: str,
    path: Path,
    label: str | None = None,
    uploaded: bool = False,
    placing: Placing = USUAL,
) -> SetChange:
    """A source that the user names replaces only one of that name. An upload's is its file's."""
    versions.check_new_name(name, Holds.RULES)
    source = Source.of_file(path, label, uploaded)

    def prepare(_: Connection, recipe: Recipe) -> Recipe:
        if not label:
            sources.refuse_namesake(recipe.sources, source)
        return recipe

    placing = replace(placing, keeps_both=True) if label and not uploaded else placing
    return _add(name, source, read(path, source), placing, prepare)


def add_built_in(name: str, which: str) -> SetChange:
    source = Source(name=which, kind="built-in", location=which)
    return sets.change(
        name, f"imported {which}", lambda _, recipe: _with_source(recipe, source), creates=True
    )


def _engine_of(name: str, asked: EngineName | None) -> EngineName:
    known = store.version(name).recipe.engine if name in store.latest() else None
    if asked and known and asked != known:
        raise BadInputError(f"{name} has rules for {known}. Use another set for {asked}")
    return asked or known or DEFAULT_ENGINE


def add_feed(
    name: str,
    feed: Feed,
    times: Schedule,
    engine: EngineName | None,
    label: str | None = None,
    placing: Placing = USUAL,
) -> SetChange:
    """Its address may be a preset's name."""
    versions.check_new_name(name, Holds.RULES)
    placing = replace(placing, keeps_both=True) if label else placing
    if preset := supported.RULE_FEEDS.get(feed.url):
        engine, label = _engine_of(name, engine), label or feed.url
        feed = replace(feed, url=preset[engine])
    source = Source.of_feed(feed.url, label)
    feed, rules = updating.download(feed, source, read)
    assert rules

    def prepare(db: Connection, recipe: Recipe) -> Recipe:
        if not label:
            schedule.refuse_other_address(db, name, recipe.sources, source, feed)
            sources.refuse_namesake(recipe.sources, source)
        schedule.keep(db, name, source.name, feed, times)
        return recipe.but(engine=engine or recipe.engine)

    return _add(name, source, rules, placing, prepare)


def remove(name: str, label: str) -> SetChange:
    """It is no error if a later edition has replaced it: scripts import one, and then do this."""

    def make(_: Connection, recipe: Recipe) -> Recipe:
        if all(each.name != label for each in recipe.sources):
            for each in sets.history(name):
                if each.note.endswith(f"{_IN_PLACE_OF}{label}"):
                    remarks.tell(
                        f"{label} has already been removed: version {each.version} {each.note}"
                    )
                    return recipe
        return recipe.but(sources=sources.without(recipe.sources, label, name, Holds.RULES))

    return sets.change(name, f"removed {label}", make)


def update(name: str, force: bool, only: str | None) -> updating.Outcome:
    def keep(source: Source, rules: RuleSet) -> bool:
        def make(db: Connection, recipe: Recipe) -> Recipe:
            if source not in recipe.sources:  # someone has changed it meanwhile
                return recipe
            return _with_source(recipe, filled(db, source, rules, force))

        return sets.change(name, f"updated {source.name}", make).changed

    known = store.version(name).recipe.sources
    return updating.update(name, known, read, keep, force=force, only=only)
