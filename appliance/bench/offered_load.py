"""64-byte packets at a fixed rate: the highest that loses none (RFC 2544), and the latency."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from appliance.bench.measure import Options, Report, interleave, ratio
from appliance.bench.small_packets import FLOWS, LABELS, start_all
from appliance.bench.traffic import Contender

HALVINGS = 6
LATENCY_RATE = 20_000
LATE_AT_MOST = 1.02
"""A trial that took longer than this, over its plan, was not offered its rate."""


def highest_passing(passes: Callable[[int], bool], ceiling: float) -> int:
    """0 if none does."""
    low, high = 0.0, ceiling
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if passes(round(middle)) else (low, middle)
    return round(low)


def _zero_loss(contender: Contender, seconds: float, packets: int) -> int:
    def passes(rate: int) -> bool:
        count = max(1, int(rate * seconds))
        answer = contender.wires.order(count, FLOWS, rate)
        return answer.delivered == count and answer.seconds <= seconds * LATE_AT_MOST

    return highest_passing(passes, 1.5 * contender.measure(packets // 4, FLOWS).per_second)


def run(options: Options, report: Report) -> None:
    """A trial lasts a second for each million of --packets."""
    options.progress("Starting Tandem and stock Suricata", 0, None)
    seconds = options.packets / 1e6
    with ExitStack() as stack:
        contenders = start_all(stack)
        order = (int(LATENCY_RATE * seconds), FLOWS, LATENCY_RATE)
        probes = {key: partial(each.wires.order, *order) for key, each in contenders.items()}
        delays = interleave("latency", options, probes)
        searches = {
            key: partial(_zero_loss, each, seconds, options.packets)
            for key, each in contenders.items()
        }
        rates = interleave("the zero-loss rate", options, searches)
    for key, label in LABELS.items():
        has_peer = key != "_peer" and all(rates["_peer"])
        beside = ratio(rates[key], rates["_peer"]) if has_peer else None
        about = f"packets a second without loss for {seconds:g} s: {label}"
        report.add(f"zero_loss{key}", about, rates[key], beside)
        for rank, delays_ns in (
            ("p50", [answer.p50_ns for answer in delays[key]]),
            ("p99", [answer.p99_ns for answer in delays[key]]),
        ):
            about = f"microseconds at {rank}, {LATENCY_RATE:,} packets/s: {label}"
            report.add(f"latency_{rank}{key}", about, (each / 1000 for each in delays_ns))
