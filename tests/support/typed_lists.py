"""Stored lists whose entries a test gives."""

from appliance.lists import changes
from appliance.lists.kinds import Kind


def keep_list(name, kind, entries, action="drop", allowed=(), exempt=()):
    """Makes a list or its next version, with just these entries. Returns the version."""

    def make(_, recipe):
        return recipe.but(local=sorted(entries), action=action, allowed=allowed, exempt=exempt)

    return changes.change(name, "typed", make, creates=Kind(kind)).stored.version
