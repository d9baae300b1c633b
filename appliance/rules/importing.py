"""Brings sources into stored rule sets, and brings them up to date."""

import json
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from appliance.core.database import Connection
from appliance.core.errors import BadInputError, NotFoundError, TandemError
from appliance.rules import feeds, sets, store, syntax
from appliance.rules.feeds import Feed, FeedError, Schedule
from appliance.rules.recipe import Recipe, Source
from appliance.rules.results import SetChange
from appliance.rules.sources import RuleSet
from appliance.supported import DEFAULT_ENGINE, EngineName

RETRY_SECONDS = 900
HOURS_MIN, HOURS_MAX = 0.25, 24 * 365
SHRINKS_FROM = 20
"""A source with this many rules may not lose half of them unasked."""


def _read(path: Path, label: str) -> RuleSet:
    rules = RuleSet()
    try:
        rules.add_path(path, label)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return rules


def _download(feed: Feed, source: Source) -> tuple[Feed, RuleSet | None]:
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        try:
            after = feeds.download(feed, path := Path(scratch) / "feed")
            return (after, _read(path, source.name)) if after else (feed, None)
        except (FeedError, BadInputError) as error:
            raise FeedError(f"{source.location}: {error}") from None


def _filled(db: Connection, source: Source, rules: RuleSet, force: bool) -> Source:
    files, count = [], 0
    for file in rules.files:
        files.append((file.origin, digest := store.keep_file(db, file.content)))
        statements = list(syntax.read(file.content, file.origin))
        store.remember(file.origin, digest, statements)
        count += sum(not each.problem for each in statements)
    if count == 0:
        raise BadInputError(f"{source.location} holds no rule")
    if source.rules >= SHRINKS_FROM and count < source.rules / 2 and not force:
        raise BadInputError(
            f"{source.location} has shrunk from {source.rules:,} rules to {count:,}. If that is "
            "right, update with --force"
        )
    for table, contents in rules.tables.items():
        files += [(table, store.keep_file(db, content)) for content in contents]
    return source.model_copy(update={"files": files, "rules": count})


def _with_source(recipe: Recipe, source: Source) -> Recipe:
    others = {each.name: each for each in recipe.sources}
    return recipe.but(sources=list((others | {source.name: source}).values()))


def _source(name: str, label: str, kind: Literal["path", "upload", "feed"], where: str) -> Source:
    sets.check_name(name)
    if not (0 < len(label) <= 100 and label.isprintable()) or label in ("local", "filters"):
        raise BadInputError(f"{label[:40]!r} cannot name a source. Give it another with --as")
    return Source(name=label, kind=kind, location=where.encode(errors="replace").decode())


def _add(db: Connection, recipe: Recipe, source: Source, rules: RuleSet, named: bool) -> Recipe:
    for other in recipe.sources:
        if other.name == source.name and other.location != source.location and not named:
            raise BadInputError(
                f"the source {other.name} is {other.location}. Name this one with --as"
            )
    return _with_source(recipe, _filled(db, source, rules, True))


def add_file(name: str, path: Path, label: str | None = None, uploaded: bool = False) -> SetChange:
    """An upload is not looked for again."""
    where = "uploaded" if uploaded else str(path.absolute())
    source = _source(name, label or path.resolve().name, "upload" if uploaded else "path", where)
    rules = _read(path, source.name)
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


def _stored_feed(db: Connection, name: str, label: str) -> Feed | None:
    row = db.execute(
        "SELECT feed FROM feeds WHERE (name, source) = (?, ?)", (name, label)
    ).fetchone()
    return Feed(**json.loads(row[0])) if row else None


def add_feed(
    name: str, feed: Feed, schedule: Schedule, engine: EngineName | None, label: str | None = None
) -> SetChange:
    """Its address may be a preset's name."""
    if not feeds.CHECKSUM.fullmatch(feed.checksum):
        raise BadInputError("a checksum is auto, required, none, or an MD5 or SHA-256 in hex")
    if schedule.every_hours is not None and not HOURS_MIN <= schedule.every_hours <= HOURS_MAX:
        raise BadInputError(f"a feed is fetched every {HOURS_MIN} to {HOURS_MAX:,} hours")
    if preset := feeds.PRESETS.get(feed.url):
        engine, label = _engine_of(name, engine), label or feed.url
        feed = replace(feed, url=preset[engine])
    where = feeds.shown(feed.url)
    default = where.rpartition("/")[2].strip(".") or where.split("/")[2].replace(":", "-")
    source = _source(name, label or default, "feed", where)
    feed, rules = _download(feed, source)
    assert rules

    def make(db: Connection, recipe: Recipe) -> Recipe:
        other = _stored_feed(db, name, source.name)
        in_use = any(each.name == source.name for each in recipe.sources)
        if other and other.url != feed.url and in_use and not label:
            raise BadInputError(
                f"the source {source.name} has another address. Name this one with --as, or give "
                "that name to replace it"
            )
        db.execute(
            "INSERT OR REPLACE INTO feeds VALUES (?, ?, ?, ?, ?, ?, '')",
            (name, source.name, json.dumps(asdict(feed)), *asdict(schedule).values(), time.time()),
        )
        return _add(db, recipe, source, rules, bool(label)).but(engine=engine or recipe.engine)

    return sets.change(name, f"imported {source.name}", make, creates=True)


def remove(name: str, label: str) -> SetChange:
    """A feed's address is kept, for a rollback, until the set is deleted."""

    def make(_: Connection, recipe: Recipe) -> Recipe:
        if all(each.name != label for each in recipe.sources):
            raise NotFoundError(f"{name} has no source {label}. See `tandem rules show {name}`")
        return recipe.but(sources=[each for each in recipe.sources if each.name != label])

    return sets.change(name, f"removed {label}", make)


def _note_check(db: Connection, name: str, label: str, feed: Feed, error: str) -> None:
    db.execute(
        "UPDATE feeds SET feed = ?, checked = ?, error = ? WHERE name = ? AND source = ?",
        (json.dumps(asdict(feed)), time.time(), error, name, label),
    )


def _update_one(name: str, source: Source, force: bool) -> bool:
    with store.connect() as db:
        feed = _stored_feed(db, name, source.name) if source.kind == "feed" else None

    def make(db: Connection, recipe: Recipe) -> Recipe:
        if after:
            _note_check(db, name, source.name, after, "")
        if rules is None or source not in recipe.sources:
            return recipe
        return _with_source(recipe, _filled(db, source, rules, force))

    try:
        after, rules = (
            _download(replace(feed, etag="", modified="") if force else feed, source)
            if feed
            else (None, _read(Path(source.location), source.name))
        )
        return sets.change(name, f"updated {source.name}", make).changed
    except TandemError as error:
        if feed:
            with store.connect() as db:
                _note_check(db, name, source.name, feed, str(error))
        raise


def update(name: str, force: bool, only: str | None) -> tuple[bool, dict[str, str]]:
    """Whether the set changed, and why each source failed that did. Those keep their rules."""
    changed, failed = False, {}
    for source in store.version(name).recipe.sources:
        if source.kind in ("path", "feed") and only in (None, source.name):
            try:
                changed |= _update_one(name, source, force)
            except TandemError as error:
                failed[source.name] = str(error)
    return changed, failed


def due() -> list[tuple[str, str, bool]]:
    """Each feed's set and name, and whether its changes are to be applied."""
    if not store.path().exists():
        return []
    with store.connect() as db:
        rows = db.execute(
            "SELECT name, source, applies FROM feeds WHERE every_hours AND (checked > :now "
            "OR checked + iif(error = '', every_hours * 3600, :retry) <= :now)",
            {"now": time.time(), "retry": RETRY_SECONDS},
        ).fetchall()
    return [
        (name, source, bool(applies))
        for name, source, applies in rows
        if any(each.name == source for each in store.version(name).recipe.sources)
    ]
