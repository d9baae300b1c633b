"""Takes this member out of the path for an upgrade, and brings it back."""

import time
from collections.abc import Iterator
from contextlib import suppress

from appliance.cluster import daemon_process, draining, identity, reports
from appliance.cluster.identity import Identity
from appliance.cluster.store import NoQuorumError, Store
from appliance.core import progress
from appliance.core.errors import BadInputError, ConflictError, TandemError
from appliance.host import privileges
from appliance.runtime import gate
from appliance.runtime import instance as instances
from appliance.service.cluster_changes import calls, carrying, ledger, own_chains, standing
from appliance.service.cluster_changes.standing import Standing
from appliance.service.results import Drain, DrainedChain

LOCK_WAIT_SECONDS = 3
_FORCE = "--force drains this host all the same"


def _member() -> Identity:
    privileges.require_root("Draining")
    own = identity.required()
    if own.is_witness:
        raise BadInputError("a witness carries none of the cluster's traffic, so it needs no drain")
    if not daemon_process.running():
        raise TandemError("this member's daemon does not run", "Run `tandem cluster start`")
    return own


def keep_on_record(store: Store) -> None:
    """Make etcd say what this host's own mark says."""
    key = carrying.DRAINED + identity.required().name
    is_on_record = store.get(key) is not None
    if is_on_record != draining.is_draining():
        store.delete(key) if is_on_record else store.put(key, "")


def _clustered() -> list[str]:
    """A chain on a SPAN port is in no path."""
    return [name for name, each in own_chains.live().items() if gate.applies(each.chain)]


def _objections(own: Identity, store: Store) -> Iterator[str]:
    drained = carrying.drained_members(store) - {own.name}
    for name in sorted(drained):
        yield f"{name} is drained already. Run `tandem drain --undo` there first"
    heard = reports.heard()
    for chain in _clustered():
        if not carrying.other_carriers(chain, heard, drained):
            yield f"no other member can carry {chain}. See `tandem cluster status`"


def _begin(own: Identity, force: bool) -> None:
    store = Store(own)
    if force or draining.is_draining():
        draining.begin()
        with suppress(NoQuorumError):  # the daemon tells etcd later
            keep_on_record(store)
        return
    try:
        with store.lock(carrying.RESTART_LOCK, calls.LOCK_SECONDS, LOCK_WAIT_SECONDS):
            if objections := list(_objections(own, store)):
                raise ConflictError("\n".join(objections))
            draining.begin()
            keep_on_record(store)
    except (ConflictError, NoQuorumError) as error:
        draining.end()
        raise type(error)(str(error), _FORCE) from None


def _leave(chain: str, deadline: float) -> DrainedChain:
    progress.stage(f"Taking {chain} out of the path")
    if not carrying.wait_until_out(chain, deadline):
        problem = "it has not left the path yet. See `tandem cluster status`"
        return DrainedChain(name=chain, state="in", problem=problem)
    progress.stage(f"Waiting for the neighbours to stop sending to {chain}")
    found = [each for each in instances.running() if each.record.name == chain]
    if not found or not (rate := carrying.wait_until_quiet(found[0], deadline)):
        return DrainedChain(name=chain, state="out")
    problem = (
        f"the neighbours still send {rate:,.0f} packets a second, which it passes. Have them watch "
        "this link with LACP or BFD, or take it out of their bundle or routes"
    )
    return DrainedChain(name=chain, state="out", problem=problem)


def drain(force: bool = False, seconds: float | None = None) -> Drain:
    """The host stays drained even if a chain has a problem."""
    own = _member()
    _begin(own, force)
    deadline = time.monotonic() + (seconds or carrying.LEAVING_SECONDS)
    chains = [_leave(each, deadline) for each in _clustered()]
    warnings = [
        f"{name} has `cluster: off`, so it stays in the path"
        for name, each in sorted(own_chains.live().items())
        if not each.chain.is_clustered and not each.chain.is_one_armed
    ]
    return Drain(member=own.name, is_drained=True, chains=chains, warnings=warnings)


def _return(own: Identity, chain: str, deadline: float) -> DrainedChain:
    progress.stage(f"Waiting for {chain} to be in the path")
    if (found := carrying.wait_until_back(chain, deadline)).can_carry:
        return DrainedChain(name=chain, state="in" if found.state == "in" else "standby")
    said = Standing.model_validate(reports.heard()[own.name].section(standing.SECTION)).chains
    why = (said[chain].problem if chain in said else "") or found.reason
    return DrainedChain(name=chain, state="out", problem=f"it is still out of the path: {why}")


def undo(seconds: float | None = None) -> Drain:
    """The member's daemon starts the chains that were stopped on this host."""
    own = _member()
    draining.end()
    ledger.let_start()
    with suppress(NoQuorumError):
        keep_on_record(Store(own, patience=0))
    deadline = time.monotonic() + (seconds or carrying.RETURNING_SECONDS)
    last = filter(None, map(own_chains.last_run, ledger.chains()))
    names = sorted({*_clustered(), *(each.name for each in last if gate.applies(each.chain))})
    chains = [_return(own, each, deadline) for each in names]
    return Drain(member=own.name, is_drained=False, chains=chains, warnings=[])
