"""Measures Tandem beside its peers. docs/reference/benchmark.md gives the methods."""

import os
import platform
from collections.abc import Callable, Sequence
from functools import partial

from appliance.bench import (
    alert_store,
    capture,
    cluster_failover,
    domain_list,
    drop_flood,
    event_store,
    failover,
    front_end,
    front_shards,
    kernel_tcp,
    live_change,
    mixes,
    named_groups,
    offered_load,
    ping,
    rule_change,
    small_packets,
    snort_parts,
    snort_paths,
    snort_shortcuts,
    workloads,
)
from appliance.bench.measure import Options, Report, UnavailableError
from appliance.bench.results import Benchmark, Machine
from appliance.core.errors import TandemError
from appliance.host import facts, privileges

SUITES: dict[str, Callable[[Options, Report], None]] = {
    "small_packets": small_packets.run,
    "snort_mix": partial(mixes.snort, "mix"),
    "suricata_mix": partial(mixes.suricata, "mix"),
    "snort_web": partial(mixes.snort, "web"),
    "suricata_web": partial(mixes.suricata, "web"),
    "encrypted_bulk": mixes.encrypted_bulk,
    "logging": mixes.logging,
    "tls_download": kernel_tcp.tls_download,
    "tcp_inspected": kernel_tcp.tcp_inspected,
    "front_10_rules": partial(front_end.run, 10),
    "front_1000_rules": partial(front_end.run, 1000),
    "front_shards": front_shards.run,
    "offered_load": offered_load.run,
    "ping": ping.run,
    "failover": failover.run,
    "cluster_failover": cluster_failover.spread,
    "cluster_standby": cluster_failover.standby,
    "live_change": live_change.run,
    "rule_change": rule_change.run,
    "capture": capture.run,
    "drop_flood": drop_flood.run,
    "named_groups": named_groups.run,
    "domain_list": domain_list.run,
    "flow_growth": small_packets.flow_growth,
    "rule_growth": mixes.rule_growth,
    "snort_paths": snort_paths.run,
    "snort_parts": snort_parts.run,
    "metadata": snort_shortcuts.metadata,
    "snort_hyperscan": snort_shortcuts.hyperscan,
    "snort_pcre": snort_shortcuts.pcre,
    "alert_store": alert_store.run,
    "event_store": event_store.run,
}
ON_REQUEST = {"alert_store", "event_store"}
"""Each takes minutes, and gigabytes of disk."""


def run(only: Sequence[str], options: Options) -> Benchmark:
    privileges.require_root("The benchmark")
    report, failed = Report(), {}
    for name in dict.fromkeys(only or (each for each in SUITES if each not in ON_REQUEST)):
        try:
            SUITES[name](options, report)
        except UnavailableError as error:
            report.skipped[name] = str(error)
        except TandemError as error:  # the other suites' results still stand
            failed[name] = str(error)
    return Benchmark(
        ratios={name: each.ratio.median for name, each in report.results.items() if each.ratio},
        rounds=options.rounds,
        traffic="corpus" if workloads.corpus() else "generated",
        results=report.results,
        skipped=report.skipped,
        failed=failed,
        machine=Machine(
            cores=len(os.sched_getaffinity(0)),
            kernel=platform.release(),
            hugepages_mb=sum(size * n for size, n in facts.free_hugepages().items()),
        ),
    )
