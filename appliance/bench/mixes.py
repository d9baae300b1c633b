"""Whole chains beside the stock engines, on two-way traffic with rules."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from appliance.bench import peers, snort_setup, traffic, workloads
from appliance.bench.measure import Options, Report, Run, UnavailableError, interleave, spread
from appliance.bench.traffic import Contender
from appliance.bench.workloads import Workload
from appliance.chain.steps.inspect import EVENT_TYPES
from appliance.core.errors import TandemError
from appliance.service import watching

RULE_COUNTS = (1000, 5000, 25_000)

# For Tandem and its peer alike: room for every flow, and streams that are cut at fixed places, or
# else an engine's alerts would differ from its own.
OPTIONS = {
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
_HOME_NET = list(map(str, workloads.HOME_NET))
_WORKLOADS = {"mix": ("the mix", workloads.mix), "web": ("web browsing", workloads.web)}
_SHARE_OF_PACKETS = {"snort": 0.25, "suricata": 0.5}
"""Of --packets, since a packet costs many times more here than without rules."""


def require_same(ours: Counter[int], theirs: Counter[int]) -> None:
    if differing := sorted((ours - theirs) + (theirs - ours)):
        some = ", ".join(f"sid {sid}: {ours[sid]} and {theirs[sid]}" for sid in differing[:5])
        raise TandemError(f"Tandem's alerts and its peer's differ ({some}), so the run is void")


@dataclass(frozen=True)
class _Row:
    label: str
    start: Callable[..., AbstractContextManager[Contender]]
    """Takes the wires."""
    on_dpdk: bool


def _rows(engine: str, workload: Workload) -> dict[str, _Row]:
    """All that can be measured, by the ending of its name. Tandem has its default settings."""
    settings = OPTIONS[engine]
    step = {"engine": engine, "rules": [str(workload.rules)], "options": settings}
    chain = partial(traffic.chain, step=step, home_net=_HOME_NET)
    peer = partial(peers.STOCK[engine], rules=workload.rule_set(), options=settings)
    ours, stock = f"Tandem with {engine.title()}", f"stock {engine.title()}"
    return {
        "": _Row(f"{ours}, between vhost-user ports", chain, True),
        "_kernel": _Row(f"{ours}, between veth ports", chain, False),
        "_peer": _Row(f"{stock} inline on AF_PACKET", peer, False),
        "_dpdk_peer": _Row(f"{stock} in its DPDK mode", peer, True),
    }


def _with_kernel_path(chain: Contender, runs: list[Run]) -> list[Run]:
    """The kernel forwards a frame in the time of the program that sent it, which is not counted.
    So each such frame is charged what the others cost the switch, which does more for them."""
    [status] = watching.status(chain.name)
    offloaded = status.paths.kernel.packets if status.paths else 0
    factor = offloaded / (status.packets_in - offloaded)
    return [
        replace(run, cpu_seconds=run.cpu_seconds | {"kernel": factor * run.cpu_seconds["switch"]})
        for run in runs
    ]


def _compare(
    name: str,
    about: str,
    rows: dict[str, _Row],
    workload: Workload,
    share: float,
    options: Options,
    report: Report,
) -> dict[str, list[Run]]:
    """Reports each row, with Tandem's beside the peer on AF_PACKET. Returns their runs."""
    copies = max(1, round(options.packets * share / workload.frames))
    with ExitStack() as stack:
        contenders = {}
        for key, row in rows.items():
            options.progress(f"Starting {row.label}", 0, None)
            try:
                wires = stack.enter_context(
                    traffic.capture(row.on_dpdk, workload.capture, _HOME_NET)
                )
                contender = stack.enter_context(row.start(wires))
            except UnavailableError as error:
                if not key.endswith("_dpdk_peer"):
                    raise
                report.skipped[name + key] = str(error)
                continue
            contender.measure(0, 0, traffic.WARM_UP_TRIES)
            contender.measure(1, 0)
            contenders[key] = contender
        plays = {key: partial(each.measure, copies, 0) for key, each in contenders.items()}
        runs = interleave(about, options, plays)
        costs = {key: each.costs() for key, each in contenders.items()}
        if "_kernel" in runs:
            runs["_kernel"] = _with_kernel_path(contenders["_kernel"], runs["_kernel"])
        alerts = {key: each.finish() for key, each in contenders.items()}
    for key in contenders:
        require_same(alerts[""], alerts[key])
    for key in contenders:
        report.add_rate(
            name + key,
            f"{about}: {rows[key].label}",
            runs[key],
            None if key.endswith("_peer") else runs["_peer"],
            costs[key],
            alerts=alerts[key].total(),
            sent_each_round=copies * workload.frames,
        )
    return runs


def _best(runs: dict[str, list[Run]], keys: Iterable[str]) -> str:
    return max(keys, key=lambda key: spread(run.per_cpu_second for run in runs[key]).median)


def _beside_the_best(
    name: str, rows: dict[str, _Row], runs: dict[str, list[Run]], report: Report
) -> None:
    """Sets `name` beside the peer's best mode, and `name`_dpdk beside its best on DPDK."""
    modes = [key for key in runs if key.endswith("_peer")]
    if like := [key for key in modes if rows[key].on_dpdk]:
        best = _best(runs, like)
        report.add_beside(f"{name}_dpdk", name, runs[""], runs[best], rows[best].label)
    best = _best(runs, modes)
    report.add_beside(name, name, runs[""], runs[best], rows[best].label)


def _on_af_packet(
    name: str, about: str, engine: str, workload: Workload, options: Options, report: Report
) -> None:
    rows = _rows(engine, workload)
    del rows["_dpdk_peer"]
    _compare(name, about, rows, workload, _SHARE_OF_PACKETS[engine], options, report)


def snort(kind: str, options: Options, report: Report) -> None:
    """Stock Snort has no DPDK mode."""
    snort_setup.find(hooked=False)
    about, make = _WORKLOADS[kind]
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        workload = make(Path(scratch), "snort")
        _on_af_packet(f"snort_{kind}", about, "snort", workload, options, report)


def suricata(kind: str, options: Options, report: Report) -> None:
    """Beside the better of the peer's two modes."""
    name, (about, make) = f"suricata_{kind}", _WORKLOADS[kind]
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        workload = make(Path(scratch), "suricata")
        rows = _rows("suricata", workload)
        runs = _compare(name, about, rows, workload, _SHARE_OF_PACKETS["suricata"], options, report)
    _beside_the_best(name, rows, runs, report)


def encrypted_bulk(options: Options, report: Report) -> None:
    """Beside the peer at its best: on AF_PACKET or in its DPDK mode, with its bypass or without."""
    name = "encrypted_bulk"
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        workload = workloads.encrypted_bulk(Path(scratch), "suricata")
        plain = _rows("suricata", workload)
        rows = {"": plain[""]}
        for key in ("_peer", "_dpdk_peer"):
            row = plain[key]
            start = partial(row.start, options=OPTIONS["suricata"] | BYPASS)
            rows[key] = _Row(f"{row.label}, with its bypass", start, row.on_dpdk)
            rows[f"_no_bypass{key}"] = row
        share = _SHARE_OF_PACKETS["suricata"]
        runs = _compare(name, "long TLS flows", rows, workload, share, options, report)
    _beside_the_best(name, rows, runs, report)


def _logging_rows(rules: str, state: Path) -> dict[str, _Row]:
    """The peer is the same chain without `log`."""
    step = {"rules": [rules], "options": OPTIONS["suricata"]}
    chain = partial(traffic.chain, shared_state=state, home_net=_HOME_NET)
    protocols = [kind for kind in EVENT_TYPES if kind != "flow"]
    logs = {"": protocols, "_flow": [*protocols, "flow"], "_peer": []}
    return {
        key: _Row(f"log: [{', '.join(log)}]", partial(chain, step=step | {"log": log}), True)
        for key, log in logs.items()
    }


def logging(options: Options, report: Report) -> None:
    """What `log` costs on the mix, and where `flow` keeps long flows with the engine."""
    share = _SHARE_OF_PACKETS["suricata"] / 2  # it has two workloads
    for name, about, make in (
        ("logging", "the mix", workloads.mix),
        ("logging_bulk", "long TLS flows", workloads.encrypted_bulk),
    ):
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            workload, state = make(Path(scratch), "suricata"), Path(scratch, "state")
            # A large set would take long to load, and rules cost little on encrypted bytes.
            rules = str(workload.rules) if name == "logging" else "starter"
            rows = _logging_rows(rules, state)
            _compare(name, about, rows, workload, share, options, report)
            if len(list(state.glob("events/*/step1-worker1.jsonl"))) != len(rows) - 1:
                raise TandemError("a chain with `log` wrote no records, so the run is void")


def rule_growth(options: Options, report: Report) -> None:
    """The whole set is suricata_mix's."""
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        whole = workloads.mix(Path(scratch), "suricata")
        for count in RULE_COUNTS:
            name, about = f"rules_{count}", f"the mix, {count:,} rules"
            if workload := workloads.with_fewer_rules(Path(scratch), whole, count):
                _on_af_packet(name, about, "suricata", workload, options, report)
            else:
                report.skipped[name] = "there are fewer rules; suricata_mix has them all"
