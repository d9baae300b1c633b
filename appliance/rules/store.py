"""Stored rule sets: their recipes, and the rules that each version gives."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.rules import data_files, flowbits, kept_data, syntax, tables, tuning
from appliance.rules.notes import Notes
from appliance.rules.recipe import Recipe, Source
from appliance.rules.sources import BUILT_IN, TABLES, RuleSet
from appliance.rules.syntax import Rule
from appliance.rules.tuning import Tuned
from appliance.sets import versions
from appliance.sets.versions import Holds

KEPT_VERSIONS = 50
KEPT_SECONDS = 30 * 86400
_TUNED_KEPT = 4
SHARED_BITS = (
    "these rules are off, but run silently because another source's rules need their flowbits"
)


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    """0 for a set that is not stored: a built-in one, or an empty one."""
    recipe: Recipe


View = Callable[[Version], Tuned]
"""Gives a version's rules: as they are tuned, or also with what the engines have said of them."""


def latest() -> dict[str, int]:
    """Each stored rule set's newest version."""
    return versions.latest(Holds.RULES)


def first(name: str) -> Version:
    """What a set is before it is stored."""
    built_in = [Source(name=name, kind="built-in", location=name)] if name in BUILT_IN else []
    return Version(name, 0, Recipe(sources=built_in))


def version(name: str, number: int | None = None) -> Version:
    stored = latest()
    if name not in stored and name not in BUILT_IN:
        if versions.is_list(name):
            raise NotFoundError(f"{name} is a list, not a rule set. See `tandem lists show {name}`")
        names = ", ".join(sorted({*stored, *BUILT_IN}))
        raise NotFoundError(f"there is no rule set {name}. There are: {names}")
    if (number := stored.get(name, 0) if number is None else number) == 0:
        return first(name)
    recipe, _ = versions.read(name, number, Holds.RULES)
    return Version(name, number, Recipe.model_validate_json(recipe))


_parsed: dict[tuple[str, str], list[Rule]] = {}
"""The files of the last set that was tuned, since the next is most often another version of it."""


def remember(origin: str, digest: str, rules: list[Rule]) -> None:
    _parsed[origin, digest] = rules


def _own_tables(db: Connection, recipe: Recipe) -> dict[str, list[bytes]]:
    files = [file for source in recipe.sources for file in source.files]
    return {
        name: [versions.content(db, d) for origin, d in files if origin == name] for name in TABLES
    }


def tune(db: Connection, recipe: Recipe) -> Tuned:
    statements: list[Rule] = []
    used = {}
    for source in recipe.sources:
        if source.kind == "built-in":
            statements += syntax.read(BUILT_IN[source.location].read_bytes(), source.location)
        for origin, digest in (file for file in source.files if file[0] not in TABLES):
            rules = _parsed.get((origin, digest)) or list(
                syntax.read(versions.content(db, digest), origin)
            )
            used[origin, digest] = rules
            statements += rules
    _parsed.clear()
    _parsed.update(used)
    return tuning.tune(recipe, statements, tables.merged(_own_tables(db, recipe)))


_tuned: dict[tuple[Path, str], Tuned] = {}
"""By store and recipe, the last used last."""
_tuned_lock = threading.Lock()


def tuned_in(db: Connection, recipe: Recipe) -> Tuned:
    """Shared, so leave it as it is. `db` may have files that are not committed yet."""
    key = (versions.path(), recipe.model_dump_json())
    result = _tuned.get(key) or tune(db, recipe)
    with _tuned_lock:
        _tuned.pop(key, None)
        _tuned[key] = result
        for old in list(_tuned)[:-_TUNED_KEPT]:
            del _tuned[old]
    return result


def tuned(found: Version) -> Tuned:
    """Shared, so leave it as it is."""
    if found.number == 0:
        built_in = BUILT_IN[found.name].read_bytes() if found.recipe.sources else b""
        stock = tables.merged(RuleSet().tables)
        return tuning.tune(found.recipe, syntax.read(built_in, found.name), stock)
    with versions.connect() as db:
        return tuned_in(db, found.recipe)


def notes(found: Version) -> Notes:
    return Notes(found.name, found.recipe, tuned(found))


def save(db: Connection, after: Version, result: Tuned, note: str) -> None:
    counts = result.counts().model_copy(update={"rejected": len(result.rejected)})
    versions.save(
        db, Holds.RULES, after.name, after.number, note=note, recipe=after.recipe, counts=counts
    )


def names_a_set(source: str, base: Path) -> bool:
    """A file or folder of the same name comes first."""
    if source in BUILT_IN:
        return True
    return "/" not in source and not (base / source).exists() and source in latest()


def share_bits(rules: RuleSet) -> None:
    """Have a step's stored sets serve the flowbits that its other sources check."""
    if not rules.versions or len(rules.versions) + len(rules.files) < 2:
        return
    merged: dict[str, Rule] = {}
    disabled = (each for each in rules.stored if not each.enabled)
    for rule in (*disabled, *rules.enabled()):
        merged[rule.identity or ""] = rule
    needed, woken = flowbits.resolve(merged)[0], []
    for index, rule in enumerate(rules.stored):
        if (identity := rule.identity or "") in needed and merged[identity] is rule:
            rules.stored[index] = flowbits.silenced(rule)
            woken.append(identity)
    rules.notes += tuning.noted(SHARED_BITS, woken)


def add_to(rules: RuleSet, name: str, engine: str, number: int | None = None) -> None:
    """By default its newest version."""
    if name in rules.versions:
        return
    if name in BUILT_IN and versions.path().exists() and not os.access(versions.path(), os.R_OK):
        rules.notes.append(f"{name} is checked without your tuning, which only root can read")
        found = first(name)
    else:
        found = version(name, number)
    result = tuned(found)
    rules.versions[name] = found.number
    rules.data += (data := kept_data.load(name, found.recipe))
    rules.stored += [*data_files.attached(result.rules.values(), data), *result.filters]
    rules.exceptions += found.recipe.exceptions
    rules.rejected += result.rejected
    rules.notes += (f"{name}: {note}" for note in result.notes)
    if found.recipe.engine not in (None, engine):
        rules.notes.append(f"{name} was fetched for {found.recipe.engine}, and not for {engine}")
    if found.number:
        with versions.connect() as db:
            for table, contents in _own_tables(db, found.recipe).items():
                rules.tables[table] += contents
