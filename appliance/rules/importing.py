"""Brings sources into stored rule sets, and brings them up to date."""

from dataclasses import replace
from pathlib import Path

from appliance import supported
from appliance.core.database import Connection
from appliance.core.errors import BadInputError
from appliance.rules import sets, store, syntax
from appliance.rules.recipe import Recipe, Source
from appliance.rules.results import SetChange
from appliance.rules.sources import RuleSet
from appliance.sets import schedule, sources, updating, versions
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from appliance.sets.versions import Holds
from appliance.supported import DEFAULT_ENGINE, EngineName


def _read(path: Path, source: Source) -> RuleSet:
    rules = RuleSet()
    try:
        rules.add_path(path, source.name)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return rules


def _filled(db: Connection, source: Source, rules: RuleSet, force: bool) -> Source:
    files, count = [], 0
    for file in rules.files:
        files.append((file.origin, digest := versions.keep_file(db, file.content)))
        statements = list(syntax.read(file.content, file.origin))
        store.remember(file.origin, digest, statements)
        count += sum(not each.problem for each in statements)
    if count == 0:
        raise BadInputError(f"{source.location} holds no rule")
    if not force:
        sources.refuse_shrinking(source, source.rules, count, "rules")
    for table, contents in rules.tables.items():
        files += [(table, versions.keep_file(db, content)) for content in contents]
    return source.model_copy(update={"files": files, "rules": count})


def _with_source(recipe: Recipe, source: Source) -> Recipe:
    return recipe.but(sources=sources.replacing(recipe.sources, source))


def _add(db: Connection, recipe: Recipe, source: Source, rules: RuleSet, named: bool) -> Recipe:
    if not named:
        sources.refuse_namesake(recipe.sources, source)
    return _with_source(recipe, _filled(db, source, rules, True))


def add_file(name: str, path: Path, label: str | None = None, uploaded: bool = False) -> SetChange:
    versions.check_name(name, Holds.RULES)
    source = Source.of_file(path, label, uploaded)
    rules = _read(path, source)
    return sets.change(
        name,
        f"imported {source.name}",
        lambda db, recipe: _add(db, recipe, source, rules, bool(label)),
        creates=True,
    )


def add_built_in(name: str, which: str) -> SetChange:
    source = Source(name=which, kind="built-in", location=which)
    return sets.change(
        name, f"imported {which}", lambda _, recipe: _with_source(recipe, source), creates=True
    )


def _engine_of(name: str, asked: EngineName | None) -> EngineName:
    known = store.version(name).recipe.engine if name in store.latest() else None
    if asked and known and asked != known:
        raise BadInputError(f"{name} is for {known}. Use another set for {asked}")
    return asked or known or DEFAULT_ENGINE


def add_feed(
    name: str, feed: Feed, times: Schedule, engine: EngineName | None, label: str | None = None
) -> SetChange:
    """Its address may be a preset's name."""
    versions.check_name(name, Holds.RULES)
    if preset := supported.RULE_FEEDS.get(feed.url):
        engine, label = _engine_of(name, engine), label or feed.url
        feed = replace(feed, url=preset[engine])
    source = Source.of_feed(feed.url, label)
    feed, rules = updating.download(feed, source, _read)
    assert rules

    def make(db: Connection, recipe: Recipe) -> Recipe:
        if not label:
            schedule.refuse_other_address(db, name, recipe.sources, source, feed)
        schedule.keep(db, name, source.name, feed, times)
        return _add(db, recipe, source, rules, bool(label)).but(engine=engine or recipe.engine)

    return sets.change(name, f"imported {source.name}", make, creates=True)


def remove(name: str, label: str) -> SetChange:
    def make(_: Connection, recipe: Recipe) -> Recipe:
        return recipe.but(sources=sources.without(recipe.sources, label, name, Holds.RULES))

    return sets.change(name, f"removed {label}", make)


def update(name: str, force: bool, only: str | None) -> updating.Outcome:
    def keep(source: Source, rules: RuleSet) -> bool:
        def make(db: Connection, recipe: Recipe) -> Recipe:
            if source not in recipe.sources:  # someone has changed it meanwhile
                return recipe
            return _with_source(recipe, _filled(db, source, rules, force))

        return sets.change(name, f"updated {source.name}", make).changed

    known = store.version(name).recipe.sources
    return updating.update(name, known, _read, keep, force=force, only=only)
