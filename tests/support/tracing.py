"""Traces of a live chain, from inside the tests' own process."""

from contextlib import contextmanager

from appliance.service.trace import described, live
from appliance.service.trace.results import Description, Wanted


@contextmanager
def traced(name, pattern="", count=1):
    """Yields a list, which gets the packets once so many have crossed the chain."""
    found = []
    trace = live.start(name, Wanted(pattern=pattern, count=count))
    try:
        yield found
        found += [packet for page in live.follow(trace, 60) for packet in page.packets]
    finally:
        live.read(trace, count, stop=True)
    assert len(found) == count


def describe(name, packet, **more):
    return described.trace(name, Description(packet=packet, **more), None)


def named(packet):
    """What a drop_cases.Case's `named` is, of a traced packet."""
    line = packet.steps[-1].line if packet.steps else None
    return packet.end.reason, packet.end.step, packet.end.rule, line
