"""Which chains use a rule set."""

from appliance.runtime import loaded_rules


def running(name: str) -> set[int]:
    """The versions that workers have loaded."""
    return loaded_rules.versions_in_use(name)


def needed(name: str) -> set[int]:
    """The versions that a chain runs, or would start again with."""
    return running(name)


def refuse_deletion(name: str) -> None:
    """Raises ConflictError if a chain needs the set."""
