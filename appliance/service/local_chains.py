"""Starts, changes and stops a chain on this host. In a cluster, each member does this in turn."""

from collections.abc import Callable

from appliance.chain.deployment import Deployment
from appliance.core.errors import ConflictError, NotFoundError
from appliance.runtime import instance as instances
from appliance.runtime import saved_flows
from appliance.runtime.instance import Record
from appliance.service import applied, chain_store, judging, repeats
from appliance.service.change import lifecycle, target
from appliance.service.change.apply import Options, apply
from appliance.service.change.diff import Change, Effect
from appliance.service.change.target import BeforeRestart
from appliance.service.results import ChainChange, StepRules

Want = Callable[[Deployment | None], Deployment]
"""Takes what the chain runs. It is called under the chain's lock, so no other change is lost."""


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
    name: str,
    want: Want,
    options: Options,
    timeout_seconds: float | None = None,
    note: str = "",
    before_restart: BeforeRestart | None = None,
) -> ChainChange:
    instances.sweep()
    with target.locked(name, timeout_seconds) as chain:
        chain.note, chain.before_restart = note, before_restart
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


def stop(name: str, for_good: bool) -> list[str]:
    with target.locked(name) as chain:
        deployment = chain.running
        chain.warnings += lifecycle.stop(chain.instance)
        if for_good and (deployment := deployment or applied.deployment_of(name)):
            chain.remember(deployment, stopped=True)
    return chain.warnings


def forget(name: str) -> None:
    with target.locked(name) as chain:
        if chain.running:
            raise ConflictError(f"{name} is up. Stop it first")
        if not chain_store.history(name) and not applied.of(name):
            raise NotFoundError(f"there is no chain {name}")
        applied.forget(name)
        saved_flows.forget(name)
        chain_store.delete(name)
