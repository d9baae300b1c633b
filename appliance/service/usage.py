"""Which chains use a rule set."""

from contextlib import suppress

from appliance.chain import chainfile
from appliance.core.errors import BadInputError, ConflictError
from appliance.rules.sources import BUILT_IN
from appliance.runtime import loaded_rules
from appliance.service import applied, chain_store


def running(name: str) -> set[int]:
    """The versions that workers have loaded."""
    return loaded_rules.versions_in_use(name)


def needed(name: str) -> set[int]:
    """The versions that a chain runs, or would start again with."""
    return running(name) | {e.sets[name] for e in applied.every().values() if name in e.sets}


def _saved_users(name: str) -> set[str]:
    found = set()
    for chain in chain_store.names():
        with suppress(BadInputError):  # then it cannot run with the set either
            file = chainfile.parse(chainfile.UNNAMED, chain_store.version(chain).yaml)
            if any(name in step.rules for _, step in file.chain.inspect_steps()):
                found.add(chain)
    return found


def refuse_deletion(name: str) -> None:
    """Raises ConflictError if a chain needs the set. A built-in one only loses its tuning."""
    if running(name) - {0}:
        other = f", or undo its tuning with `tandem rules rollback {name} 0`"
        cure = f"Take it out of that chain first{other if name in BUILT_IN else ''}"
        raise ConflictError(f"a live chain uses {name}. {cure}")
    if name in BUILT_IN:
        return
    saved = set(chain_store.names())
    starting = {
        chain
        for chain, last in applied.every().items()
        if name in last.sets and not (last.stopped and chain in saved)
    }
    if users := sorted(starting | _saved_users(name)):
        raise ConflictError(
            f"{name} is needed by {', '.join(users)}. Take it out of that chain, or delete the "
            f"chain with `tandem forget {users[0]}`"
        )
