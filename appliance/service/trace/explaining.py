"""Joins a front end's report on a packet with the chain's settings, and puts it into words."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from appliance.chain import drop_reasons
from appliance.chain.model import Chain
from appliance.chain.ports import side_of
from appliance.chain.steps import inspect_trace
from appliance.chain.steps.base import Settings
from appliance.chain.steps.hop import Headers, Hop
from appliance.chain.trace_replies import FlowFacts, PacketReport, Side
from appliance.core.errors import TandemError
from appliance.service.trace import wording
from appliance.service.trace.results import Decision, Ending, TracedFlow, TracedPacket

_Result = Literal["skipped", "passed", "dropped", "kept", "undecided"]

_FIN_SYN_RST = 0x07
"""Segments with these flags are never offloaded."""
_SKIPS = {
    "match": "the packet does not fit this step's `match`",
    "mark": "the flow lacks this step's `mark`",
}


def _settings(chain: Chain, step: int) -> Settings:
    if not 1 <= step <= len(chain.steps):
        raise TandemError(
            f"the front end of {chain.name} reported a step that the chain does not have"
        )
    return chain.steps[step - 1].settings


def _port(chain: Chain, side: Side) -> str | None:
    """None if the side has several, of which the switch picks one."""
    ports = chain.ports.by_side() if chain.ports else {}
    found = [port for name, port in ports.items() if chain.is_one_armed or side_of(name) == side]
    return found[0] if len(found) == 1 else None


def _place(chain: Chain, side: Side) -> str:
    port, name = _port(chain, side), "span" if chain.is_one_armed else side
    if port is None:
        return f"an {name} port"
    return port if port == name else f"{port} ({name})"


def _phrases(settings: Settings, hop: Hop, headers: Headers, result: _Result) -> Iterator[str]:
    if hop.skipped:
        yield _SKIPS[hop.skipped]
    elif hop.notes.get("unasked"):
        listens = "it would see the packet, and changes nothing"
        yield listens if settings.is_passive() else "only a real packet shows what it would do"
    else:
        yield from settings.explain(hop, headers, result == "passed")
    if asked := hop.notes.get("asks_for"):
        yield f"it would first ask for {asked} by ARP"
    if silent := hop.notes.get("no_answer_from"):
        yield f"{silent} has not answered its ARP requests"
    if hop.translated:
        yield wording.translation(headers, hop.translated)
    if hop.marks:
        yield f"marks the flow {', '.join(hop.marks)}"


def _result(settings: Settings, report: PacketReport, hop: Hop) -> _Result:
    if hop.skipped:
        return "skipped"
    if hop is report.hops[-1] and report.end is None:
        return "kept"
    if hop is report.hops[-1] and report.end and report.end.step == hop.step:
        return "dropped"
    is_open = hop.notes.get("unasked") or hop.notes.get("undecided")
    return "undecided" if is_open and not settings.is_passive() else "passed"


def _decisions(chain: Chain, report: PacketReport, described: bool) -> Iterator[Decision]:
    headers = report.headers
    later = [hop.at_us for hop in report.hops[1:]] + [report.end.at_us if report.end else None]
    for hop, left_us in zip(report.hops, later, strict=False):
        settings = _settings(chain, hop.step)
        result = _result(settings, report, hop)
        phrases = list(_phrases(settings, hop, headers, result))
        yield Decision(
            step=hop.step,
            kind=settings.kind(),
            result=result,
            text="; ".join(phrases),
            rule=hop.rule,
            line=None if hop.rule is None else settings.rule_line(hop.rule),
            notes=hop.notes,
            headers=headers,
            translated=hop.translated,
            marks=hop.marks,
            microseconds=None if described or left_us is None else max(left_us - hop.at_us, 0),
        )
        headers = hop.translated or headers


def dropped(chain: Chain, reason: str, step: int | None, steps: list[Decision]) -> Ending:
    explained = drop_reasons.REASONS.get(reason)
    where = f" by step {step} ({_settings(chain, step).kind()})" if step else ""
    return Ending(
        result="dropped",
        text=f"dropped{where}: {reason}",
        step=step,
        reason=reason,
        rule=next((each.rule for each in steps if each.result == "dropped"), None),
        meaning=explained.meaning if explained else None,
        cure=explained.cure if explained and explained.fault else None,
    )


def _forwarded(chain: Chain, side: Side, steps: list[Decision]) -> Ending:
    waiting = [str(each.step) for each in steps if each.result == "undecided"]
    condition = f", unless step {' or '.join(waiting)} drops it" if waiting else ""
    text = f"leaves by {_place(chain, side)}{condition}"
    return Ending(result="forwarded", text=text, side=side, port=_port(chain, side))


def ending(chain: Chain, report: PacketReport, steps: list[Decision]) -> Ending:
    end = report.end
    if end and end.reason:
        return dropped(chain, end.reason, end.step, steps)
    if end and end.side:
        return _forwarded(chain, end.side, steps)
    return Ending(result="unfinished", text="still in the chain when the trace ended")


def _flow(facts: FlowFacts, described: bool) -> TracedFlow:
    if facts.new:
        phrases = ["it starts a new flow"]
    else:
        phrases = [f"{facts.state}; from its {'server' if facts.answer else 'client'}"]
    if facts.wrong_side:
        phrases.append("its sender's other packets come from the other side")
    if facts.offloaded:
        back = "" if described else " until this trace began"
        phrases.append(f"offloaded to the {facts.offloaded}{back}")
    return TracedFlow(
        new=facts.new,
        answer=facts.answer,
        state=facts.state,
        offloaded=facts.offloaded,
        text="; ".join(phrases),
    )


def _path(report: PacketReport, described: bool) -> Literal["engine", "front", "switch", "kernel"]:
    if any(hop.notes.get("handling") in inspect_trace.SHOWN for hop in report.hops):
        return "engine"
    is_ordinary = not (report.headers.tcp_flags or 0) & _FIN_SYN_RST
    offloaded = report.flow.offloaded if described and is_ordinary and report.flow else None
    return offloaded or "front"


def packet(
    chain: Chain, report: PacketReport, number: int = 1, described: bool = False
) -> TracedPacket:
    steps, flow = list(_decisions(chain, report, described)), report.flow
    time = datetime.fromtimestamp(report.time_ns / 1e9, UTC).astimezone()
    damage = ", with a bad checksum" if report.bad_checksum else ""
    return TracedPacket(
        chain=chain.name,
        number=number,
        described=described,
        timestamp=time.strftime("%Y-%m-%dT%H:%M:%S.%f%z"),
        side=report.side,
        port=_port(chain, report.side),
        length=report.length,
        headers=report.headers,
        text=f"{wording.summary(report.headers)}, {report.length:,} bytes{damage}, "
        f"from {_place(chain, report.side)}",
        flow_id=flow.flow_id if flow and not (described and flow.new) else None,
        community_id=report.headers.community_id,
        flow=_flow(flow, described) if flow else None,
        steps=steps,
        path=_path(report, described),
        end=ending(chain, report, steps),
    )
