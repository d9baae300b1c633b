"""Which chains use a rule set or a list."""

from collections.abc import Iterable
from contextlib import suppress

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.chain.model import Chain
from appliance.core.errors import BadInputError, ConflictError
from appliance.rules.sources import BUILT_IN
from appliance.runtime import instance as instances
from appliance.runtime import loaded_rules
from appliance.service import applied, chain_store, deployments
from appliance.sets import versions
from appliance.sets.standing import UsingChain


def live_deployments() -> list[Deployment]:
    return [deployments.of(each) for each in instances.running() if each.record.ready]


def live_users(name: str) -> list[Deployment]:
    return [each for each in live_deployments() if name in each.sets]


def running(name: str) -> set[int]:
    """The versions that workers have loaded or, of a list, that live chains were given."""
    if not versions.is_list(name):
        return loaded_rules.versions_in_use(name)
    return {each.sets[name] for each in live_users(name)}


def needed(name: str) -> set[int]:
    """The versions that a chain runs, or would start again with."""
    return running(name) | {e.sets[name] for e in applied.every().values() if name in e.sets}


def saved_chains() -> dict[str, Chain]:
    """The newest version of each, unless it is faulty. Then it cannot run either."""
    found = {}
    for name in chain_store.names():
        with suppress(BadInputError):
            found[name] = chainfile.parse(chainfile.UNNAMED, chain_store.version(name).yaml).chain
    return found


def steps_using(chain: Chain, name: str) -> list[int]:
    """Their indexes."""
    return [
        index
        for index, step in enumerate(chain.steps)
        if name
        in (*step.settings.rule_sources(), *(use.name for use in step.settings.lists_used()))
    ]


def _names(chain: Chain, name: str) -> bool:
    of_capture = chain.capture.lists_used() if chain.capture else ()
    return bool(steps_using(chain, name)) or any(use.name == name for use in of_capture)


def users(names: Iterable[str]) -> dict[str, list[UsingChain]]:
    """Of each rule set or list: the chains that have it applied, and those that would get it."""
    up = {each.record.name: each for each in instances.running() if each.record.ready}
    given = {chain: deployments.of(each).sets for chain, each in up.items()}
    loaded = {chain: loaded_rules.sets_in_use(each) for chain, each in up.items()}
    waiting = {chain: last.chain for chain, last in applied.every().items()} | saved_chains()

    def of(name: str) -> list[UsingChain]:
        found = {chain: set[int]() for chain, each in waiting.items() if _names(each, name)}
        for chain, sets in given.items():
            if name in sets:
                found[chain] = loaded[chain].get(name) or {sets[name]}
        return [UsingChain(chain=chain, running=sorted(found[chain])) for chain in sorted(found)]

    return {name: of(name) for name in names}


def refuse_deletion(name: str) -> None:
    """Raises ConflictError if a chain needs the set. A built-in one only loses its tuning."""
    if running(name) - {0}:
        other = f", or undo its tuning with `tandem rules rollback {name} 0`"
        cure = f"Take it out of that chain first{other if name in BUILT_IN else ''}"
        raise ConflictError(f"a chain that is up uses {name}. {cure}")
    if name in BUILT_IN:
        return
    saved = set(chain_store.names())
    starting = {
        chain
        for chain, last in applied.every().items()
        if name in last.sets and not (last.stopped and chain in saved)
    }
    naming = {chain for chain, each in saved_chains().items() if _names(each, name)}
    if users := sorted(starting | naming):
        raise ConflictError(
            f"{name} is needed by {', '.join(users)}. Take it out of that chain, or delete the "
            f"chain with `tandem forget {users[0]}`"
        )
