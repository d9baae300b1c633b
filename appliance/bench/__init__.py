"""Measures Tandem beside stock Suricata. docs/performance.md gives the method."""

import os
import platform
import statistics
from contextlib import ExitStack
from typing import Any

from appliance import host
from appliance.bench import contenders
from appliance.bench.contenders import Contender, Run
from appliance.errors import TandemError
from appliance.replay import Progress

PEER = "peer"
WARM_UP_PACKETS = 50_000
WARM_UP_TRIES = 5

_CONTENDERS = {
    "small_packets": (contenders.tandem_on_dpdk, "Tandem between DPDK (vhost-user) ports"),
    PEER: (contenders.stock_suricata, "stock Suricata inline on AF_PACKET, between veth ports"),
    "small_packets_kernel": (contenders.tandem_on_kernel, "Tandem between veth ports"),
}


def _measure(contender: Contender, packets: int, tries: int = 1) -> Run:
    for _ in range(tries):
        run = contender.send(packets)
        if run.delivered == packets:
            return run
    raise TandemError(
        f"{run.delivered:,} of {packets:,} packets arrived, so the run is void. "
        "Try again on a quiet machine"
    )


def _spread(values: list[float]) -> dict[str, float]:
    figures = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: round(value, 3) for name, value in figures.items()}


def _describe(description: str, runs: list[Run], peer: list[Run]) -> dict[str, Any]:
    return {
        "description": description,
        "ratio": _spread(
            [ours.rate / theirs.rate for ours, theirs in zip(runs, peer, strict=True)]
        ),
        "packets_per_cpu_second": _spread([run.rate for run in runs]),
        "packets_per_second": _spread([run.delivered / run.seconds for run in runs]),
        "cpu_microseconds_per_packet": {
            name: _spread([1e6 * run.cpu_seconds[name] / run.delivered for run in runs])["median"]
            for name in runs[0].cpu_seconds
        },
    }


def run(rounds: int, packets: int, progress: Progress) -> dict[str, Any]:
    host.require_root("The benchmark")
    runs: dict[str, list[Run]] = {name: [] for name in _CONTENDERS}
    with ExitStack() as stack:
        progress("Starting Tandem and its peer", 0, None)
        started = [(name, stack.enter_context(start())) for name, (start, _) in _CONTENDERS.items()]
        for _, contender in started:
            _measure(contender, WARM_UP_PACKETS, WARM_UP_TRIES)  # a port may still be connecting
        for done in range(rounds):
            progress("Measuring", done, rounds)
            for name, contender in started[:: -1 if done % 2 else 1]:
                runs[name].append(_measure(contender, packets))

    results = {
        name: _describe(description, runs[name], runs[PEER])
        for name, (_, description) in _CONTENDERS.items()
    }
    return {
        "ratios": {name: each["ratio"]["median"] for name, each in results.items() if name != PEER},
        "workload": (
            f"{packets:,} generated 64-byte UDP packets in {contenders.FLOWS:,} flows, no rules"
        ),
        "rounds": rounds,
        "results": results,
        "machine": {"cores": len(os.sched_getaffinity(0)), "kernel": platform.release()},
    }
