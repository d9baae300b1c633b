"""64-byte packets through a chain with Suricata, beside stock Suricata inline on AF_PACKET."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from ipaddress import ip_network

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, interleave, ratio, spread
from appliance.bench.traffic import SIDES, Contender, Wires
from appliance.engines import suricata

FLOWS = 1000
IDLE_SECONDS = 3
PEER = "small_packets_peer"

_DESCRIPTIONS = {
    "small_packets": "Tandem between DPDK (vhost-user) ports",
    PEER: "stock Suricata inline on AF_PACKET, between veth ports",
    "small_packets_kernel": "Tandem between veth ports",
}


@contextmanager
def _stock_suricata(wires: Wires) -> Iterator[Contender]:
    """As Suricata's manual advises for inline use, with a worker's own detection settings."""
    config = suricata.base_config([ip_network("10.0.0.0/8")]) | {
        "default-log-dir": str(wires.folder),
        "runmode": "workers",
        "livedev": {"use-for-tracking": False},
        "af-packet": [
            {
                "interface": interface,
                "copy-mode": "ips",
                "copy-iface": other,
                "threads": 1,
                "cluster-id": 1 + number,
                "cluster-type": "cluster_flow",
                "defrag": False,
                "use-mmap": True,
                "ring-size": 4096,
            }
            for number, (interface, other) in enumerate((SIDES, SIDES[::-1]))
        ],
    }
    suricata.write_yaml(wires.folder / "suricata.yaml", config)
    command = [str(suricata.PROGRAM), "-c", str(wires.folder / "suricata.yaml"), "--af-packet"]
    with traffic.daemon(
        wires, wires.network.middle, "suricata", command, "Engine started"
    ) as stock:
        yield Contender(wires, [stock])


def _idle_share(contender: Contender) -> float:
    before = sum(each.cpu_seconds() for each in contender.processes)
    time.sleep(IDLE_SECONDS)
    return (sum(each.cpu_seconds() for each in contender.processes) - before) / IDLE_SECONDS


def run(options: Options, report: Report) -> None:
    options.progress("Starting Tandem and stock Suricata", 0, None)
    with ExitStack() as stack:
        contenders = {}
        for name in _DESCRIPTIONS:
            wires = stack.enter_context(traffic.udp(on_dpdk=name == "small_packets"))
            start = _stock_suricata(wires) if name == PEER else traffic.chain(wires, {})
            contenders[name] = stack.enter_context(start)
            contenders[name].measure(50_000, FLOWS, traffic.WARM_UP_TRIES)
        runs = interleave(
            "small packets",
            options,
            {
                name: partial(each.measure, options.packets, FLOWS)
                for name, each in contenders.items()
            },
        )
        idle = {name: _idle_share(each) for name, each in contenders.items() if name != PEER}

    rates = {name: [run.per_cpu_second for run in each] for name, each in runs.items()}
    for name, each in runs.items():
        report.results[name] = {
            "description": f"packets for each CPU-second: {_DESCRIPTIONS[name]}",
            "value": spread(rates[name]),
            "packets_per_second": spread(run.per_second for run in each),
            "cpu_microseconds_per_packet": {
                process: spread(1e6 * run.cpu_seconds[process] / run.delivered for run in each)[
                    "median"
                ]
                for process in each[0].cpu_seconds
            },
        }
        if name != PEER:
            report.results[name] |= {
                "ratio": ratio(rates[name], rates[PEER]),
                "idle_share_of_a_core": round(idle[name], 3),
            }
