"""64-byte packets through a chain with Suricata and no rules, beside stock Suricata."""

import time
from contextlib import ExitStack
from functools import partial

from appliance.bench import peers, traffic
from appliance.bench.measure import Options, Report, UnavailableError, interleave
from appliance.bench.traffic import Contender
from appliance.rules.sources import RuleSet

FLOWS = 1000
FLOW_COUNTS = (1000, 10_000, 100_000, 1_000_000)
IDLE_SECONDS = 3
PEER, DPDK_PEER = "small_packets_peer", "small_packets_dpdk_peer"

_DESCRIPTIONS = {
    "small_packets": "Tandem between DPDK (vhost-user) ports",
    PEER: "stock Suricata inline on AF_PACKET, between veth ports",
    "small_packets_kernel": "Tandem between veth ports",
    DPDK_PEER: "stock Suricata in its DPDK mode",
}


def start_pair(
    stack: ExitStack, flows: int = FLOWS, settings: dict[str, str] | None = None
) -> tuple[Contender, Contender]:
    """Tandem and its peer, warmed up."""
    wires = [stack.enter_context(traffic.udp(on_dpdk, flows)) for on_dpdk in (True, False)]
    room = {"max_flows": flows + flows // 8} if flows > FLOWS else {}
    ours = stack.enter_context(traffic.chain(wires[0], {"options": settings or {}}, **room))
    theirs = stack.enter_context(peers.stock_suricata(wires[1], RuleSet(), settings or {}))
    for each in (ours, theirs):
        each.measure(50_000, FLOWS, traffic.WARM_UP_TRIES)
    return ours, theirs


def _idle_share(contender: Contender) -> float:
    before = sum(each.cpu_seconds() for each in contender.processes)
    time.sleep(IDLE_SECONDS)
    return (sum(each.cpu_seconds() for each in contender.processes) - before) / IDLE_SECONDS


def run(options: Options, report: Report) -> None:
    options.progress("Starting Tandem and stock Suricata", 0, None)
    with ExitStack() as stack:
        contenders = dict(zip(("small_packets", PEER), start_pair(stack), strict=True))
        for name in ("small_packets_kernel", DPDK_PEER):
            wires = stack.enter_context(traffic.udp(on_dpdk=name == DPDK_PEER))
            try:
                contenders[name] = stack.enter_context(
                    peers.stock_suricata(wires, RuleSet(), {})
                    if name == DPDK_PEER
                    else traffic.chain(wires, {})
                )
            except UnavailableError as error:
                report.skipped[name] = str(error)
            else:
                contenders[name].measure(50_000, FLOWS, traffic.WARM_UP_TRIES)
        sends = {n: partial(each.measure, options.packets, FLOWS) for n, each in contenders.items()}
        runs = interleave("small packets", options, sends)
        for name, each in contenders.items():
            ours = not name.endswith("_peer")
            beside, costs = runs[PEER] if ours else None, each.costs()
            idle = round(_idle_share(each), 3) if ours else None
            report.add_rate(name, _DESCRIPTIONS[name], runs[name], beside, costs, idle_share=idle)


def flow_growth(options: Options, report: Report) -> None:
    """Every flow is open before it is measured, and both engines have room for all."""
    options.progress("Starting Tandem and stock Suricata", 0, None)
    settings = {"flow.memcap": "2gb", "flow.hash-size": "1048576"}
    with ExitStack() as stack:
        ours, theirs = start_pair(stack, FLOW_COUNTS[-1], settings)
        for flows in FLOW_COUNTS:
            name = f"flows_{flows}"
            if flows > options.packets:
                report.skipped[name] = "--packets is less than that"
                continue
            rows = {name: ours, f"{name}_peer": theirs}
            for each in rows.values():
                each.measure(flows, flows)
            sends = {
                row: partial(each.measure, options.packets, flows) for row, each in rows.items()
            }
            runs = interleave(f"{flows:,} flows", options, sends)
            for row, label in zip(rows, ("Tandem", "stock Suricata on AF_PACKET"), strict=True):
                beside = runs[f"{name}_peer"] if row == name else None
                about = f"{flows:,} UDP flows: {label}"
                report.add_rate(row, about, runs[row], beside, rows[row].costs())
