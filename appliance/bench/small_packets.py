"""64-byte packets through a chain with Suricata and no rules, beside stock Suricata."""

import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from appliance.bench import peers, traffic
from appliance.bench.measure import Options, Report, UnavailableError, interleave
from appliance.bench.traffic import Contender
from appliance.rules.sources import RuleSet

FLOWS = 1000
FLOW_COUNTS = (1000, 10_000, 100_000, 1_000_000)
IDLE_SECONDS = 3

LABELS = {
    "": "Tandem between DPDK (vhost-user) ports",
    "_kernel": "Tandem between veth ports",
    "_peer": "stock Suricata inline on AF_PACKET, between veth ports",
}
"""Of each row, by the ending of its name."""
_DPDK_PEER = "stock Suricata in its DPDK mode"


def start_all(
    stack: ExitStack, flows: int = FLOWS, settings: dict[str, str] | None = None
) -> dict[str, Contender]:
    """Those in LABELS, warmed up."""
    room: dict[str, Any] = {"max_flows": flows + flows // 8} if flows > FLOWS else {}
    contenders = {}
    for key in LABELS:
        wires = stack.enter_context(traffic.udp(on_dpdk=not key, flows=flows))
        contenders[key] = stack.enter_context(
            peers.stock_suricata(wires, RuleSet(), settings or {})
            if key == "_peer"
            else traffic.chain(wires, {"options": settings or {}}, **room)
        )
        contenders[key].measure(50_000, FLOWS, traffic.WARM_UP_TRIES)
    return contenders


def _idle_share(contender: Contender) -> float:
    before = sum(each.cpu_seconds() for each in contender.processes)
    time.sleep(IDLE_SECONDS)
    return (sum(each.cpu_seconds() for each in contender.processes) - before) / IDLE_SECONDS


def run(options: Options, report: Report) -> None:
    name, labels = "small_packets", LABELS | {"_dpdk_peer": _DPDK_PEER}
    options.progress("Starting Tandem and stock Suricata", 0, None)
    with ExitStack() as stack:
        contenders = start_all(stack)
        wires = stack.enter_context(traffic.udp(on_dpdk=True))
        try:
            peer = stack.enter_context(peers.stock_suricata(wires, RuleSet(), {}))
        except UnavailableError as error:
            report.skipped[f"{name}_dpdk_peer"] = str(error)
        else:
            peer.measure(50_000, FLOWS, traffic.WARM_UP_TRIES)
            contenders["_dpdk_peer"] = peer
        sends = {n: partial(each.measure, options.packets, FLOWS) for n, each in contenders.items()}
        runs = interleave("small packets", options, sends)
        for key, each in contenders.items():
            ours = not key.endswith("_peer")
            beside, costs = runs["_peer"] if ours else None, each.costs()
            idle = round(_idle_share(each), 3) if ours else None
            report.add_rate(name + key, labels[key], runs[key], beside, costs, idle_share=idle)
    if "_dpdk_peer" in runs:
        report.add_beside(f"{name}_dpdk", name, runs[""], runs["_dpdk_peer"], _DPDK_PEER)


def flow_growth(options: Options, report: Report) -> None:
    """Every flow is open before it is measured, and each engine has room for all."""
    options.progress("Starting Tandem and stock Suricata", 0, None)
    settings = {"flow.memcap": "2gb", "flow.hash-size": "1048576"}
    with ExitStack() as stack:
        contenders = start_all(stack, FLOW_COUNTS[-1], settings)
        for flows in FLOW_COUNTS:
            name = f"flows_{flows}"
            if flows > options.packets:
                report.skipped[name] = "--packets is less than that"
                continue
            for each in contenders.values():
                each.measure(flows, flows)
            sends = {
                key: partial(each.measure, options.packets, flows)
                for key, each in contenders.items()
            }
            runs = interleave(f"{flows:,} flows", options, sends)
            for key, each in contenders.items():
                beside = None if key == "_peer" else runs["_peer"]
                about = f"{flows:,} UDP flows: {LABELS[key]}"
                report.add_rate(name + key, about, runs[key], beside, each.costs())
