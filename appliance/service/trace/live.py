"""Follows real packets. The front end keeps the trace, and each call here stands alone."""

import re
import secrets
import time
from collections.abc import Callable, Iterator

from appliance.chain import entries, matching, trace_replies
from appliance.chain.model import Chain
from appliance.chain.trace_replies import LEASE_SECONDS, PACKETS_MAX, State
from appliance.core.errors import BadInputError
from appliance.service.trace import explaining, front
from appliance.service.trace.results import Trace, TracePage, Wanted

POLL_SECONDS = 0.1

_STATES: dict[State, str] = {
    "running": "The trace is running.",
    "count": "The trace has reached its count.",
    "timeout": "The trace's time is up.",
    "stopped": "The trace was stopped.",
    "edited": "The trace has ended, because the chain's steps were changed.",
    "gone": "The trace is gone: the front end has restarted, or nobody read the trace for "
    f"{LEASE_SECONDS} s.",
}


def _match(pattern: str, chain: Chain) -> dict[str, list[str]]:
    text, _ = matching.split_comment(pattern)
    if not text:
        return {}
    try:
        found = entries.of_patterns(re.split(r"(?i) or ", text), chain.home_net)
    except ValueError as error:
        raise BadInputError(f"the pattern: {error}") from None
    if any(any(each.selections) for each in found):
        raise BadInputError(
            "the pattern: a trace cannot use named groups. Write the addresses and ports"
        )
    if chain.is_one_armed and any(each.rule.sides != matching.BOTH_SIDES for each in found):
        raise BadInputError("the pattern: a span port has no sides. Use `from home` or `to home`")
    return {"match": entries.lines(found)}


def start(name: str | None, wanted: Wanted) -> Trace:
    instance = front.find_settled(name)
    trace = Trace(chain=instance.record.name, id=secrets.randbits(52))
    reply = front.ask(
        instance,
        trace_replies.Started,
        "trace_start",
        id=trace.id,
        count=wanted.count,
        seconds=wanted.seconds,
        **_match(wanted.pattern, instance.record.chain),
    )
    front.check(instance, reply.refused)
    return trace


def read(trace: Trace, cursor: int, stop: bool = False) -> TracePage:
    """Some of the packets that follow the first `cursor`. After a `stop`, it chooses no more, and
    waits for none that a step still has."""
    instance = front.find(trace.chain)
    page = front.ask(
        instance, trace_replies.Page, "trace_read", id=trace.id, cursor=cursor, stop=stop
    )
    following = cursor + len(page.packets)
    # A guest is not trusted to come to an end.
    more = page.more and following < PACKETS_MAX and bool(page.packets or not stop)
    return TracePage(
        packets=[
            explaining.packet(instance.record.chain, report, number)
            for number, report in enumerate(page.packets, cursor + 1)
        ],
        next=following if more else None,
        state=page.state,
        text=_STATES[page.state],
        flows_taken_back=page.flows_taken_back,
    )


def follow(
    trace: Trace, seconds: int, stops: Callable[[], bool] = lambda: False
) -> Iterator[TracePage]:
    """To its end. `seconds` are those that it was started with."""
    cursor, overdue = 0, time.monotonic() + seconds + LEASE_SECONDS
    while True:
        yield (page := read(trace, cursor, stops() or time.monotonic() > overdue))
        if page.next is None:
            return
        cursor = page.next
        if not page.packets:
            time.sleep(POLL_SECONDS)
