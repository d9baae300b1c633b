"""A flood that a firewall drops, among flows that it allows, with the drop log and without."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, interleave, ratio
from appliance.bench.traffic import Contender
from appliance.chain.plan import FRONT

ADDRESSES = 100_000
ESTABLISHED = 1023
"""The generator's first sources, from 10.0.0.1 to 10.0.3.255."""
RATE = 300_000
STEPS: traffic.Steps = [
    {"firewall": {"rules": ["deny udp from not 10.0.0.0/22"]}},
    {"inspect": {"mode": "ips", "rules": []}},
]

_LABELS = {"drop_flood": "with the drop log", "drop_flood_unlogged": "with `drop_log: off`"}


@dataclass(frozen=True)
class Flood:
    delivered_percent: float
    p99_microseconds: float
    front_nanoseconds: float


def flood(chain: Contender, sweeps: int) -> Flood:
    """A sweep has one packet from each address."""
    [front] = (each for each in chain.processes if each.name == FRONT)
    before = front.cpu_seconds()
    outcome = chain.wires.order(sweeps * ADDRESSES, ADDRESSES, RATE)
    return Flood(
        100 * outcome.delivered / (sweeps * ESTABLISHED),
        outcome.p99_ns / 1000,
        1e9 * (front.cpu_seconds() - before) / outcome.sent,
    )


def run(options: Options, report: Report) -> None:
    options.progress("Starting a chain with the drop log, and one without", 0, None)
    sweeps = max(1, options.packets // ADDRESSES)
    with ExitStack() as stack:
        floods = {}
        for name in _LABELS:
            wires = stack.enter_context(traffic.udp(on_dpdk=True, flows=ADDRESSES))
            chain = stack.enter_context(
                traffic.chain(wires, {}, steps=STEPS, drop_log=name == "drop_flood")
            )
            chain.measure(10 * ESTABLISHED, ESTABLISHED, traffic.WARM_UP_TRIES)
            floods[name] = partial(flood, chain, sweeps)
        found = interleave("a flood of drops", options, floods)
    costs = {name: [each.front_nanoseconds for each in found[name]] for name in _LABELS}
    for name, label in _LABELS.items():
        load = f"{RATE:,} packets/s from {ADDRESSES:,} addresses, {label}"
        report.add(
            f"{name}_delivered",
            f"percent of the established flows' packets that arrive, among {load}",
            (each.delivered_percent for each in found[name]),
        )
        report.add(
            f"{name}_p99",
            f"microseconds of delay at p99 in that flood, {label}",
            (each.p99_microseconds for each in found[name]),
        )
        beside = ratio(costs["drop_flood_unlogged"], costs[name]) if name == "drop_flood" else None
        about = f"nanoseconds of the front end's CPU for each packet of that flood, {label}"
        report.add(name, about, costs[name], beside)
