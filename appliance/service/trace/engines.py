"""Has real engines judge a described packet, each in a private replay of its step alone.

The chain's own workers are never shown it: they would count it, log it and remember it.
"""

import json
import tempfile
import time
from pathlib import Path

import dpkt

from appliance.chain.deployment import Deployment
from appliance.chain.steps.inspect import Inspect
from appliance.core.progress import Progress, shown_by
from appliance.service import comparison
from appliance.service.trace import frames
from appliance.service.trace.results import Alert, Decision, TracedPacket

_OF_THE_LIVE_STEP = {"match", "mark", "on_match", "workers", "link", "log"}
_SNAP_LENGTH = 65535


def _alone(deployment: Deployment, settings: Inspect) -> Deployment:
    """With the very rules that the chain runs."""
    step = settings.model_dump(mode="json", exclude_unset=True, exclude=_OF_THE_LIVE_STEP)
    kept = deployment.chain.model_dump(mode="json", include={"name", "home_net", "hugepages"})
    text = json.dumps(kept | {"max_flows": 1024, "steps": [{"inspect": step}]})
    return deployment.model_copy(update={"text": text})


def _unshown(_stage: str, _done: int, _total: int | None) -> None:
    """A replay's own stages speak of a capture and a chain that the user has never seen."""


def _replay(deployment: Deployment, packets: list[frames.Packet]) -> comparison.Outcome:
    with (
        tempfile.NamedTemporaryFile(prefix="tandem-", suffix=".pcap") as capture,
        shown_by(_unshown),
    ):
        writer, start = dpkt.pcap.Writer(capture, _SNAP_LENGTH), time.time()
        for number, packet in enumerate(packets):
            writer.writepkt(packet.frame(), start + number / 1000)
        capture.flush()
        return comparison.outcome(
            deployment.file, Path(capture.name), False, _unshown, deployment.runtime
        )


def _judged(decision: Decision, outcome: comparison.Outcome) -> Decision:
    alerts = [
        Alert(sid=sid, action=action, signature=outcome.messages[gid, sid])
        for gid, sid, action in dict.fromkeys(alert[:3] for alert in outcome.alerts)
    ]
    # The packets that follow a dropped one are dropped for its sake.
    reason = min(outcome.dropped, key=lambda each: each == "flow_blocked", default=None)
    rule = next((each.sid for each in alerts if each.action == "blocked"), None) if reason else None
    notes = {key: value for key, value in decision.notes.items() if key != "undecided"}
    notes |= {"verdict": "drop", "reason": reason} if reason else {"verdict": "pass"}
    phrases = [
        decision.text,
        f"verdict of a private replay: {notes['verdict']}",
        *(f"sid {each.sid} ({each.action}): {each.signature}" for each in alerts),
    ]
    changes = {"notes": notes, "text": "; ".join(phrases), "alerts": alerts, "rule": rule}
    return decision.model_copy(update=changes | {"result": "dropped" if reason else "passed"})


def judge(
    deployment: Deployment, packet: frames.Packet, found: TracedPacket, progress: Progress
) -> list[Decision]:
    """The decisions with the engines' verdicts, as far as the first drop."""
    inspects, decisions = dict(deployment.chain.inspect_steps()), []
    for decision in found.steps:
        if decision.notes.get("undecided") and decision.step - 1 in inspects:
            progress(f"Starting a private copy of the engine of step {decision.step}", 0, None)
            is_answer = found.flow is not None and found.flow.answer
            packets = frames.with_handshake(packet.as_seen(decision.headers), is_answer)
            alone = _alone(deployment, inspects[decision.step - 1])
            decision = _judged(decision, _replay(alone, packets))
        decisions.append(decision)
        if decision.result == "dropped":
            break
    return decisions
