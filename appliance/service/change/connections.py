"""Says which open connections a change ends."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from appliance.chain import matching, openings
from appliance.chain.deployment import Deployment
from appliance.chain.fields import PROTOCOLS
from appliance.chain.model import Chain
from appliance.chain.openings import Judge, Opening
from appliance.chain.replies import FlowEnds, FlowEntry
from appliance.chain.steps.base import Selective
from appliance.core import networks
from appliance.service.change.diff import Change, Effect
from appliance.service.results import CutConnection, CutConnections

SEARCH_SECONDS = 2
SHOWN = 20

_PROTOCOL_NAMES = {number: name.upper() for name, number in PROTOCOLS.items()}
_OPEN_STATES = ("established", "answered", "unanswered")


def _edited(before: Chain, after: Chain, change: Change) -> list[int]:
    """The steps that may judge an open connection otherwise than before."""
    if change.effect == Effect.RESTART:
        return list(range(len(after.steps)))
    edited = {*change.added, *change.changed}
    steps = [step.settings for step in after.steps]
    if not change.keeps_outline and any(
        e.settings.may_rewrite() for e in (*before.steps, *after.steps)
    ):
        edited |= {index for index, step in enumerate(steps) if not step.engine_count()}
    marks = {name for index in (*edited, *change.reloaded) for name in steps[index].marks_set()}
    edited |= {n for n, e in enumerate(steps) if isinstance(e, Selective) and e.mark in marks}
    return sorted(edited)


def risks(running: Deployment, wanted: Deployment, change: Change) -> Iterator[str]:
    """A sentence for each way in which connections end. With none, all are kept."""
    before, after = running.chain, wanted.chain
    edited = _edited(before, after, change)
    for index, step in enumerate(after.steps):
        was = before.steps[change.kept[index]].settings if index in change.kept else None
        own = list(step.settings.cuts(was, change.effect == Effect.RESTART)) * (index in edited)
        if step.settings.engine_count() and not step.settings.is_passive():
            is_new = index in (*change.added, *change.reloaded)
            own += ["an open connection ends if one of its new rules drops it"] * is_new
        yield from (f"Step {index + 1}, `{step.kind}`: {each}." for each in own)
    for index in change.removed:
        if (step := before.steps[index]).settings.may_rewrite():
            yield f"The removed `{step.kind}` step: the connections that it translates end."
    ports = [
        set(each.ports.by_side().values()) if each.ports else set() for each in (before, after)
    ]
    if gone := sorted(ports[0] - ports[1]):
        yield f"Connections through {', '.join(gone)} end, unless they find another way."
    if before.ports and after.ports and after.ports.vlans not in ([], before.ports.vlans):
        yield "Connections on VLANs that the chain no longer takes end."
    if after.max_flows < before.max_flows:
        yield "Connections for which the smaller flow table has no room may end."


@dataclass(frozen=True)
class _Checkpoint:
    """A step that stops connections by their addresses and ports."""

    index: int
    mark: str | None
    sees: Callable[[Opening], bool]
    judge: Judge


def _checkpoints(running: Deployment, wanted: Deployment, change: Change) -> Iterator[_Checkpoint]:
    file = wanted.file
    for index in _edited(running.chain, wanted.chain, change):
        settings = file.chain.steps[index].settings
        if isinstance(settings, Selective) and (judge := settings.judge(file)):
            yield _Checkpoint(index, settings.mark, openings.chooser(settings.match, file), judge)


def _ends_at(flow: FlowEntry, index: int, translators: list[int]) -> FlowEnds | None:
    """As that step sees them. None between two steps that translate, where they are not known."""
    passed = [each for each in translators if (each < index) == (flow.from_side == "inside")]
    if not flow.translated or not passed:
        return flow
    return flow.translated if passed == translators else None


def _opening(flow: FlowEntry, ends: FlowEnds) -> Opening:
    return Opening(
        side=int(flow.from_side != "inside"),
        protocol=matching.PROTOCOLS[6 if ":" in ends.src_ip else 4][0] + flow.proto,
        vlan=next(iter(flow.vlan), 0),
        source=networks.span(ends.src_ip)[0],
        source_port=ends.src_port,
        destination=networks.span(ends.dest_ip)[0],
        destination_port=ends.dest_port,
    )


def _cut(
    flow: FlowEntry, checks: list[_Checkpoint], translators: list[int]
) -> CutConnection | None:
    for check in checks if flow.from_side == "inside" else reversed(checks):
        ends = _ends_at(flow, check.index, translators)
        if not ends or (check.mark and check.mark not in flow.marks):
            continue
        if check.sees(opening := _opening(flow, ends)) and (cause := check.judge(opening)):
            return CutConnection(
                **flow.model_dump(include={"src_ip", "src_port", "dest_ip", "dest_port"}),
                proto=_PROTOCOL_NAMES[flow.proto],
                step=check.index + 1,
                cause=cause,
            )
    return None


def cut(
    running: Deployment, wanted: Deployment, change: Change, flows: Iterable[FlowEntry]
) -> CutConnections | None:
    """Those of the TCP and UDP flows that a firewall or a block list will stop. None if the change
    gives no such step anything new to judge."""
    if not (checks := list(_checkpoints(running, wanted, change))):
        return None
    translators = [n for n, step in enumerate(wanted.chain.steps) if step.settings.may_rewrite()]
    found = CutConnections(checked=0, complete=True, count=0, first=[])
    deadline = time.monotonic() + SEARCH_SECONDS
    for flow in flows:
        if time.monotonic() > deadline:
            found.complete = False
            break
        if flow.proto in _PROTOCOL_NAMES and flow.state in _OPEN_STATES:
            found.checked += 1
            if ended := _cut(flow, checks, translators):
                found.count += 1
                found.first += [ended] * (found.count <= SHOWN)
    return found
