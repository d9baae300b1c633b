"""Whole chains beside the stock engines, on two-way traffic with rules."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from appliance.bench import peers, snort_setup, traffic, workloads
from appliance.bench.measure import Options, Report, UnavailableError, interleave
from appliance.bench.workloads import Workload
from appliance.core.errors import TandemError

RULE_COUNTS = (1000, 5000, 25_000)

# For Tandem and its peer alike: room for every flow, and streams that are cut at fixed places, or
# else an engine's alerts would differ from its own.
_OPTIONS = {
    "snort": {
        "preprocessor.stream5_tcp": "policy windows, detect_anomalies, log_asymmetric_traffic no, "
        "use_static_footprint_sizes, ports both all"
    },
    "suricata": {
        "flow.memcap": "1gb",
        "stream.memcap": "1gb",
        "stream.reassembly.memcap": "4gb",
        "stream.reassembly.randomize-chunk-size": "false",
    },
}
BYPASS = {"stream.bypass": "true", "app-layer.protocols.tls.encryption-handling": "bypass"}
_PEERS = {"snort": peers.stock_snort, "suricata": peers.stock_suricata}
_SHARE_OF_PACKETS = {"snort": 0.25, "suricata": 0.5}
"""Of --packets, since a packet costs many times more here than without rules."""


def require_same(ours: Counter[int], theirs: Counter[int]) -> None:
    if differing := sorted((ours - theirs) + (theirs - ours)):
        some = ", ".join(f"sid {sid}: {ours[sid]} and {theirs[sid]}" for sid in differing[:5])
        raise TandemError(f"Tandem's alerts and its peer's differ ({some}), so the run is void")


def _compare(
    name: str,
    about: str,
    engine: str,
    workload: Workload,
    options: Options,
    report: Report,
    more: dict[str, str] | None = None,
    with_dpdk: bool = False,
) -> None:
    settings = _OPTIONS[engine] | (more or {})
    step = {"engine": engine, "rules": [str(workload.rules)], "options": settings}
    home_net = list(map(str, workloads.HOME_NET))
    peer = partial(_PEERS[engine], rules=workload.rule_set(), options=settings)
    stock = f"stock {engine.title()}"
    rows = {
        name: (
            f"Tandem with {engine.title()}",
            partial(traffic.chain, step=step, home_net=home_net),
        ),
        f"{name}_peer": (f"{stock} inline on AF_PACKET", peer),
    } | ({f"{name}_dpdk_peer": (f"{stock} in its DPDK mode", peer)} if with_dpdk else {})
    copies = max(1, round(options.packets * _SHARE_OF_PACKETS[engine] / workload.frames))
    with ExitStack() as stack:
        contenders = {}
        for row, (label, start) in rows.items():
            options.progress(f"Starting {label}", 0, None)
            on_dpdk = row != f"{name}_peer"
            try:
                wires = stack.enter_context(traffic.capture(on_dpdk, workload.capture, home_net))
                contender = stack.enter_context(start(wires))
            except UnavailableError as error:
                if not row.endswith("_dpdk_peer"):
                    raise
                report.skipped[row] = str(error)
                continue
            contender.measure(0, 0, traffic.WARM_UP_TRIES)
            contender.measure(1, 0)
            contenders[row] = contender
        plays = {row: partial(each.measure, copies, 0) for row, each in contenders.items()}
        runs = interleave(about, options, plays)
        costs = {row: each.costs() for row, each in contenders.items()}
        alerts = {row: each.finish() for row, each in contenders.items()}
    for row in contenders:
        require_same(alerts[name], alerts[row])
    for row in contenders:
        beside = runs[f"{name}_peer"] if row == name else None
        report.add_rate(
            row,
            f"{about}: {rows[row][0]}",
            runs[row],
            beside,
            costs[row],
            alerts=alerts[row].total(),
            sent_each_round=copies * workload.frames,
        )


def snort_mix(options: Options, report: Report) -> None:
    snort_setup.find(hooked=False)
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        workload = workloads.mix(Path(scratch), "snort")
        _compare("snort_mix", "the mix", "snort", workload, options, report)


def suricata_mix(options: Options, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        workload = workloads.mix(Path(scratch), "suricata")
        _compare("suricata_mix", "the mix", "suricata", workload, options, report, with_dpdk=True)


def encrypted_bulk(options: Options, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        workload = workloads.encrypted_bulk(Path(scratch), "suricata")
        _compare("encrypted_bulk", "long TLS flows", "suricata", workload, options, report, BYPASS)


def rule_growth(options: Options, report: Report) -> None:
    """The whole set is suricata_mix's."""
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        whole = workloads.mix(Path(scratch), "suricata")
        for count in RULE_COUNTS:
            name, about = f"rules_{count}", f"the mix, {count:,} rules"
            if workload := workloads.with_fewer_rules(Path(scratch), whole, count):
                _compare(name, about, "suricata", workload, options, report)
            else:
                report.skipped[name] = "there are fewer rules; suricata_mix has them all"
