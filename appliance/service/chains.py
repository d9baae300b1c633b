"""Starts, changes and stops chains. Each function only says which deployment is wanted."""

from collections.abc import Callable
from pathlib import Path

from appliance.chain import chainfile
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.core.errors import ConflictError, NotFoundError, TandemError
from appliance.functions import fronts, inspection
from appliance.host import privileges
from appliance.runtime import attachments, saved_flows
from appliance.runtime import instance as instances
from appliance.runtime.instance import Record
from appliance.runtime.instance import running as running
from appliance.service import applied, chain_store, deployments, judging, repeats
from appliance.service.change import lifecycle, target
from appliance.service.change.apply import Options, apply
from appliance.service.change.diff import Change, Effect
from appliance.service.results import (
    ChainChange,
    ChainCheck,
    CheckedStep,
    LoadedRules,
    StepRules,
    Stopped,
)

Want = Callable[[Deployment | None], Deployment]
"""Takes what the chain runs. It is called under the chain's lock, so no other change is lost."""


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


def _result(record: Record, change: Change, warnings: list[str]) -> ChainChange:
    hows = {Effect.NONE: "is unchanged", Effect.LIVE: "has been changed without stopping"}
    return ChainChange(
        name=record.name,
        effect=change.effect.value,
        how=hows.get(change.effect, f"is up, in the {record.runtime} runtime"),
        steps=[
            StepRules(step=index + 1, loaded=report.loaded, rejected=report.rejected)
            for index, report in sorted(record.rules.items())
        ],
        added=[index + 1 for index in change.added],
        changed=[index + 1 for index in change.changed],
        removed=[index + 1 for index in change.removed],
        warnings=list(dict.fromkeys(warnings)),
    )


def deploy(
    name: str, want: Want, options: Options, timeout_seconds: float | None = None, note: str = ""
) -> ChainChange:
    """Every start and every change of a chain comes through here."""
    privileges.require_root("Starting or changing a chain")
    instances.sweep()
    with target.locked(name, timeout_seconds) as chain:
        chain.note = note
        last = chain.running or applied.deployment_of(name)
        before = list(chain.instance.record.rules.values())
        change = apply(chain, wanted := want(chain.running), options)
        reports = chain.instance.record.rules.items()
        if fresh := {index: e for index, e in reports if all(e is not old for old in before)}:
            chain.warnings[:] = repeats.without_old(chain.warnings, wanted, last, before)
            chain.warnings += judging.note_chain(wanted, fresh)
        only_rules = change.effect == Effect.LIVE and not change.edits_steps
        of_settings = wanted.file.list_warnings() if only_rules else wanted.file.warnings()
        return _result(chain.instance.record, change, of_settings + chain.warnings)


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
    return deploy(name, lambda live: require_live(name, live), Options())


def _stop(name: str, for_good: bool) -> list[str]:
    with target.locked(name) as chain:
        deployment = chain.running
        chain.warnings += lifecycle.stop(chain.instance)
        if for_good and (deployment := deployment or applied.deployment_of(name)):
            chain.remember(deployment, stopped=True)
    return chain.warnings


def down(name: str | None, for_good: bool = True) -> Stopped:
    """Stopping what is not up is no error.

    A chain that is stopped by name stays down. With no name all stop, as for a shutdown, and the
    controller starts its own again when it next starts.
    """
    stopped = [each.record.name for each in running() if name in (None, each.record.name)]
    waiting = [name] if name and for_good and not stopped and applied.of(name) else []
    warnings = [
        line for each in stopped + waiting for line in _stop(each, for_good and name is not None)
    ]
    instances.sweep()
    return Stopped(stopped=stopped, warnings=warnings)


def forget(name: str) -> None:
    """Delete a chain's versions, and all that was kept for its next start. Its alerts stay."""
    privileges.require_root("Forgetting a chain")
    with target.locked(name) as chain:
        if chain.running:
            raise ConflictError(f"{name} is up. Stop it first")
        if not chain_store.history(name) and not applied.of(name):
            raise NotFoundError(f"there is no chain {name}")
        applied.forget(name)
        saved_flows.forget(name)
        chain_store.delete(name)
