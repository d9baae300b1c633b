"""Changes to stored lists. Each makes a new version, and touches no live chain.

Nothing here knows what chains use. Callers go through service/lists.py, which does.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from appliance.core import database
from appliance.core.complaints import first_fault
from appliance.core.database import Connection
from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.core.text import first_few
from appliance.lists import coverage, entries, store
from appliance.lists.kinds import ENTRIES_MAX, Kind
from appliance.lists.recipe import ListAction, ListRecipe, Part, kind_of_part
from appliance.lists.store import ListCounts, StoredList
from appliance.sets import versions
from appliance.sets.versions import Holds

Change = Callable[[Connection, ListRecipe], ListRecipe]


MD5_DIGITS = 32
"""A JA3 fingerprint has as many."""
NAMED = 5
"""How many entries the note of a version names."""
KEPT_VERSIONS = 24
"""However recent the others are: a large feed may change every few minutes."""


class Changed(NamedTuple):
    stored: StoredList
    """Afterwards."""
    changed: bool
    notes: Sequence[str] = ()


def kind_for(name: str, asked: Kind | None) -> Kind | None:
    """That of the list, if there is one."""
    versions.check_new_name(name, Holds.LISTS)
    known = store.load(name).kind if name in store.latest() else None
    if asked and known and asked != known:
        raise BadInputError(f"{name} holds {known}, and not {asked}. Use another list")
    return known or asked


def _name_taken(name: str) -> ConflictError:
    return ConflictError(f"there is already a list {name}. Choose another name", field="name")


def change(
    name: str, note: str, make: Change, *, creates: Kind | None = None, based_on: int | None = None
) -> Changed:
    """No version is made if nothing changes. With `creates`, the list need not exist."""
    with versions.connect() as db, database.transaction(db):
        kind_for(name, creates)
        if creates and name not in store.latest():
            before = StoredList(name, 0, ListRecipe(kind=creates), 0)
        else:
            before = store.load(name)
        if based_on == 0 and before.version:
            raise _name_taken(name)
        versions.check_unchanged(name, before.version, based_on)
        try:
            recipe = make(db, before.recipe)
        except ValidationError as error:
            field, cause = first_fault(error)
            raise BadInputError(f"{name}: {field}: {cause}") from None
        if recipe == before.recipe and before.version:
            return Changed(before, False)
        after = StoredList(name, before.version + 1, recipe, len(store.merged(db, recipe)))
        if after.count > ENTRIES_MAX:
            raise BadInputError(f"{name} would have over {ENTRIES_MAX:,} entries. Use two lists")
        counts = ListCounts(entries=after.count)
        versions.save(db, Holds.LISTS, name, after.version, note=note, recipe=recipe, counts=counts)
    return Changed(after, True)


def _typed(kind: Kind, part: Part, texts: Iterable[str]) -> set[str]:
    kind = kind_of_part(kind, part)
    try:
        return {entry for text in texts for entry in entries.entries_of(kind, text)}
    except BadInputError as error:
        error.field = "entries"
        raise


def _described(verb: str, part: Part, changed: Collection[str]) -> str:
    return f"{part}: {verb} {first_few(sorted(changed), NAMED)}"


def _kind_shown_by(texts: Sequence[str]) -> Kind:
    kind = entries.kind_of(texts[0].strip()) if texts else None
    if kind is None or (kind in (Kind.JA3, Kind.HASHES) and len(texts[0].strip()) == MD5_DIGITS):
        raise BadInputError(
            f"the kind of list cannot be told from these entries. Give its kind: {', '.join(Kind)}",
            field="kind",
        )
    return kind


def create(name: str, kind: Kind | None, action: ListAction, texts: Sequence[str]) -> Changed:
    if name in store.latest():
        raise _name_taken(name)
    kind = kind or _kind_shown_by(texts)
    local = sorted(_typed(kind, "local", texts))
    return change(
        name, "created", lambda _, recipe: recipe.but(action=action, local=local), creates=kind
    )


def set_action(name: str, action: ListAction, based_on: int | None = None) -> Changed:
    note = f"set to {action}"
    return change(name, note, lambda _, recipe: recipe.but(action=action), based_on=based_on)


def add(name: str, part: Part, texts: Iterable[str]) -> Changed:
    """Typed entries."""
    added = _typed(store.load(name).kind, part, texts)

    def make(_: Connection, recipe: ListRecipe) -> ListRecipe:
        return recipe.but(**{part: sorted(added.union(getattr(recipe, part)))})

    result = change(name, _described("added", part, added), make)
    recipe = result.stored.recipe
    if part != "local":
        return result
    void = (
        each for each in sorted(added) if not coverage.less(recipe.kind, [each], recipe.allowed)
    )
    return result._replace(notes=[f"{each} is allowed, so it is not listed" for each in void])


def take_out(name: str, part: Part, texts: Iterable[str]) -> Changed:
    gone = _typed(store.load(name).kind, part, texts)

    def make(_: Connection, recipe: ListRecipe) -> ListRecipe:
        present: list[str] = getattr(recipe, part)
        if missing := sorted(gone.difference(present)):
            cure = (
                "If it comes from a source, add it to the allowed entries instead"
                if part == "local"
                else "Check its spelling"
            )
            raise NotFoundError(f"{missing[0]} is not among the {part} entries of {name}. {cure}")
        return recipe.but(**{part: [each for each in present if each not in gone]})

    return change(name, _described("removed", part, gone), make)


def roll_back(name: str, number: int | None, based_on: int | None = None) -> Changed:
    """A new version that is the same as an earlier one: by default, the one before."""
    number = store.load(name).version - 1 if number is None else number
    if number == 0:
        raise BadInputError(f"{name} has no earlier version")
    earlier = store.load(name, number).recipe
    return change(name, f"rolled back to version {number}", lambda *_: earlier, based_on=based_on)
