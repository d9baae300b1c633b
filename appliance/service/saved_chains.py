"""Chains as the web UI knows them: by their versions, of which one may be applied."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.chain.flow_filter import FlowFilter
from appliance.core import merging, paths
from appliance.core.errors import BadInputError, ConflictError, NotFoundError, TandemError
from appliance.lists import store as list_store
from appliance.runtime.instance import Instance
from appliance.service import (
    applied,
    capture_loss,
    chain_store,
    chains,
    composing,
    deployments,
    live_flows,
    unapplied,
)
from appliance.service.change import connections
from appliance.service.change.apply import Options
from appliance.service.change.diff import Change, Effect, diff
from appliance.service.results import (
    ChainChange,
    ChainDetail,
    ChainDifference,
    ChainSummary,
    ChainVersion,
    CutConnections,
    Merge,
    SetVersions,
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


def detail(name: str, number: int | None = None) -> ChainDetail:
    found = summary(name)
    found.version = number or found.version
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
    return detail(name, chain_store.save(name, text, based_on, note))


def as_text(name: str, document: object, based_on: int) -> str:
    """With the comments of the version that was edited."""
    base = next((e for e in chain_store.history(name) if e.version == based_on), None)
    with suppress(BadInputError):  # this release may refuse an old text
        return composing.edited(base.yaml, document) if base else composing.as_yaml(document)
    return composing.as_yaml(document)


def merge(name: str, text: str, based_on: int) -> Merge:
    """Of a draft and the newest version."""
    versions = history(name)
    newest = versions[0]
    base = next((each.yaml for each in versions if each.version == based_on), "")
    merged = merging.merged(base, newest.yaml, text) if base and base != newest.yaml else None
    old = (base if base != newest.yaml else "").splitlines()
    return Merge(
        version=newest.version,
        author=newest.author,
        yaml=newest.yaml,
        theirs=merging.difference(old, newest.yaml.splitlines()),
        yours=merging.difference(old, text.splitlines()),
        merged=merged if merged and composing.validate(merged).document else None,
    )


def wanted(name: str, text: str, before: Deployment | None) -> Deployment:
    """The web UI's limits do not hold for what root has applied from a file. That is the text and
    the files that it named then, so whoever can write those now gains nothing."""
    last = applied.of(name)
    if before and (before.source or before.base) and before.text == text:
        return deployments.resolve(before.file, before, last)
    if not (approved := chain_store.from_file(name, text)):
        return deployments.resolve(composing.load(text, name), before, last)
    source, digests = approved
    file = replace(chainfile.parse(chainfile.UNNAMED, text), base=source.parent)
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


def _planned(name: str, text: str, before: Deployment | None, rolls_back: bool) -> Deployment:
    after, last = wanted(name, text, before), before or applied.deployment_of(name)
    return after.keeping_sets_of(last) if last and rolls_back else after


def _review(before: Deployment | None, after: Deployment) -> str:
    """It changes with anything that a review shows."""
    shown = [
        each and (each.text, sorted(each.sets.items()), sorted(each.files.items()))
        for each in (before, after)
    ]
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:32]


def _cut(before: Deployment, after: Deployment, change: Change) -> CutConnections | None:
    try:
        return connections.cut(before, after, change, live_flows.every(before.name, FlowFilter()))
    except (TandemError, ValueError):  # a chain that does not answer may need this very change
        return CutConnections(checked=0, complete=False, count=0, first=[])


def difference(name: str, number: int | None, rolls_back: bool = False) -> ChainDifference:
    history(name)
    version, before = chain_store.version(name, number), running(name)
    change = diff(before, after := _planned(name, version.yaml, before, rolls_back))
    old, new = map(composing.in_one_layout, (before.text if before else "", version.yaml))
    last, lists = before or applied.deployment_of(name), list_store.latest()
    return ChainDifference(
        version=version.version,
        lines=merging.difference(old, new, context=6),
        effect="live" if change.effect in (Effect.NONE, Effect.LIVE) else change.effect.value,
        reasons=[f"{each.where[0]}: {each.reason}" for each in change.obstacles],
        warnings=[
            *(_file_warnings(before, after) if before else ()),
            *capture_loss.warnings(before.chain if before else None, after.chain),
        ],
        author=version.author,
        sets=[
            SetVersions(name=e, is_list=e in lists, old=last.sets.get(e) if last else None, new=n)
            for e, n in after.sets.items()
            if n
        ],
        risks=list(connections.risks(before, after, change)) if before else [],
        cut=_cut(before, after, change) if before else None,
        review=_review(before, after),
    )


def _refuse_if_administered(name: str, live: Deployment | None) -> None:
    known = live or applied.of(name)
    if known and _is_administered(known):
        raise ConflictError(f"{name} is applied from {known.source}. Change or remove that file")


def _deploy(
    name: str, version: ChainVersion, reviewed: str | None, rolls_back: bool = False
) -> ChainChange:
    def require_reviewed(after: Deployment) -> Deployment:
        if reviewed not in (None, _review(running(name), after)):
            raise ConflictError(
                f"{name}, or a rule set, list or file that it uses, has changed since this review, "
                "so nothing was applied. Review it again"
            )
        return after

    def want(before: Deployment | None) -> Deployment:
        if before is None or before.text != version.yaml:
            _refuse_if_administered(name, before)
        return require_reviewed(_planned(name, version.yaml, before, rolls_back))

    # Never a restart that the review did not announce.
    now = running(name)
    effect = diff(now, _planned(name, version.yaml, now, rolls_back)).effect
    note = f"rolled back to version {version.version}" if rolls_back else ""
    return chains.deploy(name, want, Options(may_restart=effect == Effect.RESTART), note=note)


def apply(name: str, number: int, reviewed: str | None = None) -> ChainChange:
    """Only the newest, so that nobody applies what they have not seen."""
    if (newest := history(name)[0]).version != number:
        raise ConflictError(
            f"{newest.author} has saved version {newest.version} meanwhile",
            "Nothing was applied. Review that version",
        )
    return _deploy(name, newest, reviewed)


def roll_back(name: str, number: int, based_on: int, reviewed: str | None = None) -> ChainChange:
    """An earlier version becomes the newest, but only once it is applied. A set that the chain
    has stays at its version."""
    history(name)
    earlier = chain_store.version(name, number)
    chain_store.require_newest(name, based_on)
    return _deploy(name, earlier, reviewed, rolls_back=True)


def stop(name: str) -> Stopped:
    history(name)
    _refuse_if_administered(name, running(name))
    return chains.down(name)


def delete(name: str) -> None:
    _refuse_if_administered(name, running(name))
    chains.forget(name)
