"""Starts, changes and stops chains. Each function only says which deployment is wanted."""

from contextlib import suppress
from pathlib import Path

from appliance.chain import chainfile
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.cluster import draining, identity
from appliance.cluster.store import NoQuorumError
from appliance.core.errors import NotFoundError, TandemError
from appliance.functions import fronts, inspection
from appliance.host import privileges
from appliance.runtime import attachments
from appliance.runtime import instance as instances
from appliance.runtime.instance import running as running
from appliance.service import applied, deployments, local_chains
from appliance.service.change.apply import Options
from appliance.service.cluster_changes import chains as cluster_chains
from appliance.service.cluster_changes import here, ledger, own_chains
from appliance.service.cluster_changes.calls import Manner
from appliance.service.local_chains import Want
from appliance.service.results import ChainChange, ChainCheck, CheckedStep, LoadedRules, Stopped


def check(file: ChainFile, finds_holds: bool = False, refuses_foreign: bool = False) -> ChainCheck:
    """Have each engine load its rules. Ports need not exist here.

    A chain starts with what its engine can use of another engine's rule set, so that is only
    warned of, unless this `refuses_foreign` sets.
    """
    steps = [CheckedStep(kind=step.kind) for step in file.chain.steps]
    fronts.prepare(file).check()
    warnings = file.warnings() + attachments.port_warnings(file.chain)
    for index, engine in inspection.prepare(file, refuses_foreign=refuses_foreign).items():
        report = inspection.try_out(file, index, engine)
        warnings += inspection.review(file, index, report)
        steps[index].rules = LoadedRules(loaded=report.loaded, rejected=report.rejected)
        if finds_holds and dict(file.chain.inspect_steps())[index].offload == "auto":
            steps[index].holding_rules = inspection.holding_rules(file, index, engine)
    return ChainCheck(name=file.chain.name, steps=steps, warnings=warnings)


def _is_for_cluster(name: str, want: Want) -> bool:
    """A chain with `cluster: off` needs no etcd, so this asks none."""
    if not identity.with_chains():
        return False
    if live := own_chains.live().get(name):
        return live.chain.is_clustered
    with suppress(NotFoundError):  # it is not up here, but may be on other members
        return bool(own_chains.last_run(name)) or want(None).chain.is_clustered
    return True


def deploy(
    name: str, want: Want, options: Options, timeout_seconds: float | None = None, note: str = ""
) -> ChainChange:
    """Every start and every change of a chain comes through here."""
    privileges.require_root("Starting or changing a chain")
    if not _is_for_cluster(name, want):
        return local_chains.deploy(name, want, options, timeout_seconds, note)
    manner = Manner(**vars(options), timeout_seconds=timeout_seconds)
    return cluster_chains.deploy(name, want, manner, note)


def require_live(name: str, live: Deployment | None) -> Deployment:
    if live is None:
        others = ", ".join(each.record.name for each in running()) or "none"
        raise NotFoundError(f"no chain named {name} is up. Those that are: {others}")
    return live


def require_down(name: str, live: Deployment | None) -> None:
    if live:
        raise TandemError(f"{name} is already up. Run `tandem down {name}` first")


def up(path: Path, runtime: str | None = None) -> ChainChange:
    file = chainfile.load(path)
    name = file.chain.name
    if file.chain.is_clustered and identity.with_chains() and (started := here.start(file)):
        return started

    def want(live: Deployment | None) -> Deployment:
        require_down(name, live)
        return deployments.resolve(file, last=applied.of(name), runtime=runtime)

    return deploy(name, want, Options())


def reload(
    name: str, file: ChainFile | None = None, timeout_seconds: float | None = None
) -> ChainChange:
    """Give a live chain the steps and rules of this file, or else of the one that it came from."""

    def want(live: Deployment | None) -> Deployment:
        live = require_live(name, live)
        newest = file or (chainfile.load(live.source) if live.source else live.file)
        if newest.chain.name != name:
            raise newest.error(("name",), f"the chain that runs from this file is {name}")
        return deployments.resolve(newest, live)

    return deploy(name, want, Options(reloads_anyway=True), timeout_seconds)


def finish_interrupted(name: str) -> ChainChange:
    """Clear up after a change that was killed."""
    return local_chains.deploy(name, lambda live: require_live(name, live), Options())


def _is_clusters(name: str) -> bool:
    own = identity.with_chains() and (own_chains.live().get(name) or applied.of(name))
    return own.chain.is_clustered if own else identity.with_chains() is not None


def _stop_here(name: str, for_good: bool) -> list[str]:
    return here.stop(name) if _is_clusters(name) else local_chains.stop(name, for_good)


def down(name: str | None, for_good: bool = True, only_here: bool = False) -> Stopped:
    """Stopping what is not up is no error.

    A chain that is stopped by name stays down. With no name all stop, as for a shutdown, and the
    controller starts its own again when it next starts. Other members stop only a chain that is
    named, and not for a host that is drained.
    """
    if name and _is_clusters(name) and not (only_here or draining.is_draining()):
        try:
            return cluster_chains.down(name)
        except NoQuorumError as error:
            cure = f"`tandem down --here {name}` stops it on this host alone"
            raise NoQuorumError(error.diagnosis.cause, cure) from None
    if identity.with_chains():  # or the member's daemon would start them
        for each in filter(own_chains.last_run, [name] if name else ledger.chains()):
            ledger.stop_here(each)
    stopped = [each.record.name for each in running() if name in (None, each.record.name)]
    waiting = [name] if name and for_good and not stopped and applied.of(name) else []
    stays_down = for_good and name is not None
    warnings = [line for each in stopped + waiting for line in _stop_here(each, stays_down)]
    instances.sweep()
    return Stopped(stopped=stopped, warnings=warnings)


def forget(name: str) -> None:
    """Delete a chain's versions, and all that was kept for its next start. Its alerts stay."""
    privileges.require_root("Forgetting a chain")
    cluster_chains.forget(name) if _is_clusters(name) else local_chains.forget(name)
