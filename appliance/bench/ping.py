"""The round trip through an idle chain between veth ports, beside stock Suricata's."""

import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from appliance.bench import lab, mixes, peers, traffic, workloads
from appliance.bench.kernel_tcp import HOME_NET
from appliance.bench.measure import Options, Report, interleave, ratio, require_programs, spread
from appliance.bench.results import Measurement
from appliance.bench.traffic import Contender, Wires
from appliance.core.errors import TandemError

INTERVAL_SECONDS = 0.05
"""Long enough for every poller that sleeps to be asleep again."""
PACKETS_A_PING = 20_000
"""A round has one ping for so many of --packets."""
PINGS_MIN = 10
WARM_UP_PINGS = 5

_MADE_UP_RULES = 'alert icmp any any -> any any (msg:"ping"; itype:8; sid:9001;)\n'


@dataclass(frozen=True)
class _Round:
    median_ms: float
    seconds: float
    cpu_seconds: float


@contextmanager
def _wires() -> Iterator[Wires]:
    with traffic.place(addressed=True) as (folder, network):
        yield Wires(folder, network, {}, lambda *_: None)


def _ping(wires: Wires, count: int) -> list[float]:
    """The round trip of each that was answered, in milliseconds."""
    words = ("ping", "-n", "-c", count, "-i", INTERVAL_SECONDS, "-W", 5, lab.SERVER[4])
    command = ["env", "LC_ALL=C", *wires.network.within(wires.network.client, *words)]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    return [float(each) for each in re.findall(r"time=([\d.]+) ms", said)]


def _measure(contender: Contender, count: int) -> _Round:
    def cpu_seconds() -> float:
        return sum(each.cpu_seconds() for each in contender.processes)

    began, used = time.monotonic(), cpu_seconds()
    trips = _ping(contender.wires, count)
    if len(trips) != count:
        raise TandemError(f"{count} pings got {len(trips)} answers, so the run is void")
    return _Round(statistics.median(trips), time.monotonic() - began, cpu_seconds() - used)


def _rounds(options: Options, contenders: dict[str, Contender]) -> dict[str, list[_Round]]:
    for each in contenders.values():
        _ping(each.wires, WARM_UP_PINGS)
    count = max(PINGS_MIN, options.packets // PACKETS_A_PING)
    pings = {name: partial(_measure, each, count) for name, each in contenders.items()}
    return interleave("round trips", options, pings)


def _measurement(about: str, rounds: list[_Round], peer: list[_Round] | None) -> Measurement:
    trips = [each.median_ms for each in rounds]
    share = sum(each.cpu_seconds for each in rounds) / sum(each.seconds for each in rounds)
    return Measurement(
        description=f"milliseconds for a ping, on {share:.0%} of a core: {about}",
        value=spread(trips),
        ratio=ratio(trips, (each.median_ms for each in peer)) if peer else None,
        idle_share_of_a_core=round(share, 3),
    )


def run(options: Options, report: Report) -> None:
    """The chain with `latency: low` runs alone, since it would take a core from the others."""
    require_programs("ping")
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        rules = workloads.rules(Path(scratch), "suricata", _MADE_UP_RULES)
        chain = partial(
            traffic.chain, step={"rules": [str(rules)]}, home_net=list(map(str, HOME_NET))
        )
        stock = partial(
            peers.stock_suricata, rules=workloads.rule_set(rules), options={}, home_net=HOME_NET
        )
        options.progress("Starting Tandem and stock Suricata", 0, None)
        with ExitStack() as stack:
            ours = stack.enter_context(chain(stack.enter_context(_wires())))
            theirs = stack.enter_context(stock(stack.enter_context(_wires())))
            rounds = _rounds(options, {"ping": ours, "ping_peer": theirs})
            alerts = theirs.finish()
            mixes.require_same(ours.finish(), alerts)
        options.progress("Starting Tandem with low latency", 0, None)
        with _wires() as wires, chain(wires, latency="low") as ours:
            rounds |= _rounds(options, {"ping_low": ours})
            mixes.require_same(ours.finish(), alerts)
    for name, about in (
        ("ping", "Tandem between veth ports"),
        ("ping_low", "the same with `latency: low`"),
        ("ping_peer", "stock Suricata inline on AF_PACKET"),
    ):
        peer = None if name == "ping_peer" else rounds["ping_peer"]
        result = _measurement(about, rounds[name], peer)
        report.results[name] = result.model_copy(update={"alerts": alerts.total()})
