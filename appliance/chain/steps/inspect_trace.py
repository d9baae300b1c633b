"""Puts into words what dataplane/lib/steps/inspect/tracing.c notes of a packet."""

from collections.abc import Iterator

from appliance.chain.steps.hop import Hop

SHOWN = ("held", "copied")
"""The values of the note `handling` with which a worker is sent the packet."""

_HANDLINGS = {
    "bypassed": "bypassed: {engine} has said that it is done with this flow",
    "let_go": "bypassed: no loaded rule can match this flow any more",
    "given_up": "bypassed: the flow is past the size in `bypass_encrypted_kb` or `bypass_any_kb`",
    "clears_ports": "not inspected: it ends a blocked connection, to make way for a new one",
    "blocked": "not sent to {engine}, which has blocked this flow",
    "down": "not inspected: worker {worker} is down",
    "overloaded": "not inspected: the queue of worker {worker} is full",
}
_VERDICTS = {
    "pass": "pass",
    "drop": "drop",
    "replace": "pass, with changed content",
    "bypass": "pass, and bypass the rest of the flow",
    "block": "drop, and block the flow",
}
_CAUSES = {"other": "", "rule": "", "let_go": " (no loaded rule can match it any more)"}


def _verdict(hop: Hop) -> str:
    verdict, cause = str(hop.notes["verdict"]), str(hop.notes.get("cause", "other"))
    why = _CAUSES.get(cause, f" ({cause.replace('_', ' ')})")
    return f"verdict: {_VERDICTS.get(verdict, verdict)}{why}"


def phrases(hop: Hop, engine: str) -> Iterator[str]:
    handling, worker = str(hop.notes.get("handling")), hop.notes.get("worker")
    if handling in SHOWN:
        what = "a copy" if handling == "copied" else "it"
        if hop.notes.get("undecided"):
            yield f"{engine} worker {worker} would get {what}"
        else:
            yield f"{engine} worker {worker} gets {what}"
            yield _verdict(hop) if "verdict" in hop.notes else "no verdict came"
    elif handling in _HANDLINGS:
        yield _HANDLINGS[handling].format(engine=engine, worker=worker)
    if hop.rule is not None:
        yield f"the rule is sid {hop.rule}"
    sids = hop.notes.get("sids")
    if isinstance(sids, list) and (others := [str(sid) for sid in sids if sid != hop.rule]):
        yield f"alerts: sid {', '.join(others)}"
