"""Changes to stored lists. Each makes a new version, and touches no live chain.

Nothing here knows what chains use. Callers go through service/lists.py, which does.
"""

from collections.abc import Callable

from pydantic import ValidationError

from appliance.core import database
from appliance.core.database import Connection
from appliance.core.errors import BadInputError
from appliance.lists import store
from appliance.lists.kinds import ENTRIES_MAX, Kind
from appliance.lists.recipe import ListRecipe
from appliance.lists.store import ListCounts, StoredList
from appliance.sets import versions
from appliance.sets.versions import Holds

Change = Callable[[Connection, ListRecipe], ListRecipe]


def change(
    name: str, note: str, make: Change, *, creates: Kind | None = None, based_on: int | None = None
) -> tuple[StoredList, bool]:
    """The list afterwards, and whether it has changed. If not, no version is made.

    With `creates`, a list of that kind is made if there is none."""
    versions.check_name(name, Holds.LISTS)
    with versions.connect() as db, database.transaction(db):
        if creates and name not in store.latest():
            before = StoredList(name, 0, ListRecipe(kind=creates), 0)
        else:
            before = store.load(name)
        if creates not in (None, before.kind):
            raise BadInputError(f"{name} holds {before.kind}, and not {creates}. Use another list")
        versions.check_unchanged(name, before.version, based_on)
        try:
            recipe = make(db, before.recipe)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInputError(f"{name}: {first['loc'][0]}: {first['msg']}") from None
        if recipe == before.recipe and before.version:
            return before, False
        after = StoredList(name, before.version + 1, recipe, len(store.merged(db, recipe)))
        if after.count > ENTRIES_MAX:
            raise BadInputError(f"{name} would have over {ENTRIES_MAX:,} entries. Use two lists")
        counts = ListCounts(entries=after.count)
        versions.save(db, Holds.LISTS, name, after.version, note=note, recipe=recipe, counts=counts)
    return after, True
