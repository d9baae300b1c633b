"""Chains as the web UI knows them: by their versions, of which one may run."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.core import paths
from appliance.core.errors import ConflictError, NotFoundError
from appliance.lists import store as list_store
from appliance.runtime.instance import Instance
from appliance.service import applied, chain_store, chains, composing, deployments, unapplied
from appliance.service.change.apply import Options
from appliance.service.change.diff import Effect, diff
from appliance.service.results import (
    ChainChange,
    ChainDetail,
    ChainDifference,
    ChainSummary,
    ChainVersion,
    Stopped,
)


def live(name: str) -> Instance | None:
    return next((each for each in chains.running() if each.record.name == name), None)


def running(name: str) -> Deployment | None:
    return deployments.of(found) if (found := live(name)) and found.record.ready else None


def history(name: str) -> list[ChainVersion]:
    """Newest first. The first release kept none of a chain that it started from a file."""
    if (found := live(name)) and found.record.ready and found.record.deployment is None:
        chain_store.note_applied(deployments.of(found))
    if not (versions := chain_store.history(name)):
        raise NotFoundError(f"there is no chain {name}")
    return versions


def _is_administered(deployment: Deployment) -> bool:
    """Its file would take the chain back at the controller's next look."""
    source, folder = deployment.source, paths.administered_dir()
    is_kept = source and (source.is_relative_to("/etc") or source.parent == folder)
    return bool(is_kept and source and source.exists())


def summary(name: str) -> ChainSummary:
    versions, instance, last = history(name), live(name), applied.of(name)
    newest, in_force = versions[0], chain_store.last_applied(versions)
    deployment = running(name)
    source = deployment.source if deployment else None
    waiting = unapplied.of(instance) if instance and deployment else None
    lines = waiting.lines() if waiting else []
    newer, lists = waiting.sets if waiting else {}, list_store.latest()
    if deployment and newest.yaml != deployment.text:
        lines.insert(0, f"version {newest.version} of the chain")
    return ChainSummary(
        name=name,
        version=newest.version,
        applied=in_force.version if in_force and (instance or (last and last.resumes())) else None,
        live=instance is not None,
        file=str(source) if source and source.parent != paths.web_chains_dir() else None,
        administered=bool(deployment and _is_administered(deployment)),
        unapplied=lines,
        unapplied_sets=[each for each in newer if each not in lists],
        unapplied_lists=[each for each in newer if each in lists],
    )


def detail(name: str) -> ChainDetail:
    found = summary(name)
    text = chain_store.version(name, found.version).yaml
    return ChainDetail(**dict(found), yaml=text, document=composing.validate(text).document)


def listing() -> list[ChainSummary]:
    found = []
    for name in sorted({*chain_store.names(), *(each.record.name for each in chains.running())}):
        with suppress(NotFoundError):  # it is still on its first start, or has just been deleted
            found.append(summary(name))
    return found


def save(name: str, text: str, based_on: int, note: str) -> ChainDetail:
    if not chain_store.from_file(name, text):
        composing.load(text, name)
    if instance := live(name):
        if not instance.record.ready and not chain_store.history(name):
            raise ConflictError(f"a chain named {name} is starting. Use another name")
        history(name)
    chain_store.save(name, text, based_on, note)
    return detail(name)


def wanted(name: str, version: ChainVersion, before: Deployment | None) -> Deployment:
    """The web UI's limits do not hold for what root has applied from a file. That is the text and
    the files that it named then, so whoever can write those now gains nothing."""
    last = applied.of(name)
    if before and (before.source or before.base) and before.text == version.yaml:
        return deployments.resolve(before.file, before, last)
    if not (approved := chain_store.from_file(name, version.yaml)):
        return deployments.resolve(composing.load(version.yaml, name), before, last)
    source, digests = approved
    file = replace(chainfile.parse(chainfile.UNNAMED, version.yaml), base=source.parent)
    found = deployments.resolve(file, before, last)
    found = found.model_copy(update={"files": {n: digests.get(n, "") for n in found.files}})
    if lost := deployments.lost_files(found):
        raise ConflictError(
            f"{lost[0]} has changed since this version ran. Only root can apply that, from {source}"
        )
    return found


def _file_warnings(before: Deployment, after: Deployment) -> Iterator[str]:
    for name, digest in after.files.items():
        if before.files.get(name, digest) != digest:
            yield f"{after.file.locate(name)} has changed, and that is applied too."
    if before.source == after.source and unapplied.source_differs(before):
        yield f"The change to {before.source} is not applied. For that, run `tandem reload`."


def difference(name: str, number: int | None) -> ChainDifference:
    history(name)
    version, before = chain_store.version(name, number), running(name)
    change = diff(before, after := wanted(name, version, before))
    old, new = map(composing.in_one_layout, (before.text if before else "", version.yaml))
    return ChainDifference(
        version=version.version,
        lines=list(difflib.unified_diff(old, new, n=6))[2:],
        effect="live" if change.effect in (Effect.NONE, Effect.LIVE) else change.effect.value,
        reasons=[f"{each.where[0]}: {each.reason}" for each in change.obstacles],
        warnings=list(_file_warnings(before, after)) if before else [],
    )


def _refuse_if_administered(name: str, live: Deployment | None) -> None:
    known = live or applied.of(name)
    if known and _is_administered(known):
        raise ConflictError(f"{name} runs from {known.source}. Change or remove that file")


def _deploy(name: str, version: ChainVersion, rolls_back: bool = False) -> ChainChange:
    def want(before: Deployment | None) -> Deployment:
        if before is None or before.text != version.yaml:
            _refuse_if_administered(name, before)
        after = wanted(name, version, before)
        last = before or applied.deployment_of(name)
        return after.keeping_sets_of(last) if last and rolls_back else after

    # Never a restart that the review did not announce.
    options = Options(may_restart=difference(name, version.version).effect == "restart")
    note = f"rolled back to version {version.version}" if rolls_back else ""
    return chains.deploy(name, want, options, note=note)


def apply(name: str, number: int) -> ChainChange:
    """Only the newest, so that nobody applies what they have not seen."""
    if (newest := history(name)[0]).version != number:
        raise ConflictError(f"{newest.author} has saved version {newest.version} meanwhile")
    return _deploy(name, newest)


def roll_back(name: str, number: int, based_on: int) -> ChainChange:
    """An earlier version becomes the newest, but only once it runs. Its review shows no rules, so
    a set that the chain runs stays at its version."""
    history(name)
    earlier = chain_store.version(name, number)
    chain_store.require_newest(name, based_on)
    return _deploy(name, earlier, rolls_back=True)


def stop(name: str) -> Stopped:
    history(name)
    _refuse_if_administered(name, running(name))
    return chains.down(name)


def delete(name: str) -> None:
    _refuse_if_administered(name, running(name))
    chains.forget(name)
