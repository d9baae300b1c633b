"""Stored lists whose entries a test gives."""

from appliance.lists import changes
from appliance.lists.kinds import Kind


def store(name, entries, kind=Kind.ADDRESSES, **more):
    """A new version with just these entries. `more` may have `allowed` and `exempt`."""
    given = {"allowed": [], "exempt": []} | more

    def make(db, recipe):
        return recipe.but(local=sorted(entries), **given)

    return changes.change(name, "typed", make, creates=kind)[0].version
