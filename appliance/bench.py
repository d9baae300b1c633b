"""Measures Tandem beside stock Suricata. docs/performance.md gives the method."""

import json
import os
import platform
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from appliance import host, lab, paths, service
from appliance.engines import suricata
from appliance.errors import TandemError
from appliance.replay import Progress
from appliance.runtime import processes
from appliance.runtime.processes import Process

FLOWS = 1000
WARM_UP_PACKETS = 50_000
START_SECONDS = 120


@dataclass(frozen=True)
class Contender:
    """Something that forwards from a lab's inside interface to its outside one."""

    network: lab.Lab
    processes: list[Process]


@dataclass(frozen=True)
class Run:
    sent: int
    delivered: int
    seconds: float
    cpu_seconds: dict[str, float]

    @property
    def rate(self) -> float:
        return self.delivered / sum(self.cpu_seconds.values())


@contextmanager
def _network() -> Iterator[lab.Lab]:
    """A lab whose two far ends are in one namespace, where the generator can see both."""
    with lab.network(addressed=False) as network:
        move = ("link", "set", "wire", "down", "netns", network.client, "name", "sink")
        host.run("ip", "-n", network.server, *move)
        host.run("ip", "-n", network.client, "link", "set", "sink", "up")
        yield network


@contextmanager
def _tandem(folder: Path) -> Iterator[Contender]:
    name = f"bench-{os.getpid()}"
    chain = {
        "name": name,
        "ports": {"inside": "inside", "outside": "outside"},
        "steps": [{"inspect": {"mode": "ips", "rules": []}}],
    }
    (folder / "chain.json").write_text(json.dumps(chain))
    with _network() as network:
        try:
            host.run(*network.tandem("up", folder / "chain.json"))
            yield Contender(network, service.running(name)[0].record.processes)
        finally:
            service.down(name)


@contextmanager
def _stock_suricata(folder: Path) -> Iterator[Contender]:
    """Set up as its manual advises for inline use, with the worker's own detection settings."""
    sides = [("inside", "outside"), ("outside", "inside")]
    config = suricata.base_config([ip_network("10.0.0.0/8")]) | {
        "default-log-dir": str(folder),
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
            for number, (interface, other) in enumerate(sides)
        ],
    }
    suricata.write_yaml(folder / "suricata.yaml", config)
    log = folder / "suricata.log"
    with _network() as network, log.open("w") as output:
        command = network.within(
            network.middle,
            *("setpriv", "--pdeathsig", "KILL"),
            *(suricata.PROGRAM, "-c", folder / "suricata.yaml", "--af-packet"),
        )
        child = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
        process = Process.of("suricata", child.pid)
        try:
            deadline = time.monotonic() + START_SECONDS
            while "Engine started" not in log.read_text():
                if child.poll() is not None or time.monotonic() > deadline:
                    raise TandemError(f"stock Suricata did not start: {log.read_text()[-500:]}")
                time.sleep(0.1)
            yield Contender(network, [process])
        finally:
            processes.stop([process], 0)


def _measure(contender: Contender, packets: int) -> Run:
    network = contender.network
    blast = (paths.native("tandem-blast"), "wire", "sink", packets, FLOWS)
    before = {each.name: each.cpu_seconds() for each in contender.processes}
    result = json.loads(host.run(*network.within(network.client, *blast)))
    used = {each.name: each.cpu_seconds() - before[each.name] for each in contender.processes}
    if result["delivered"] < packets:
        raise TandemError(
            f"only {result['delivered']:,} of {packets:,} packets arrived, so the run is void. "
            "Try again on a quiet machine"
        )
    return Run(result["sent"], result["delivered"], result["seconds"], used)


def _spread(values: list[float]) -> dict[str, float]:
    figures = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: round(value, 3) for name, value in figures.items()}


def _describe(description: str, runs: list[Run]) -> dict[str, Any]:
    return {
        "description": description,
        "packets_per_cpu_second": _spread([run.rate for run in runs]),
        "packets_per_second": _spread([run.delivered / run.seconds for run in runs]),
        "cpu_microseconds_per_packet": {
            name: _spread([1e6 * run.cpu_seconds[name] / run.delivered for run in runs])["median"]
            for name in runs[0].cpu_seconds
        },
    }


def run(rounds: int, packets: int, progress: Progress) -> dict[str, Any]:
    host.require_root("The benchmark")
    ours: list[Run] = []
    theirs: list[Run] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tandem-")))
        progress("Starting Tandem and its peer", 0, None)
        pair = [
            (stack.enter_context(_tandem(folder)), ours),
            (stack.enter_context(_stock_suricata(folder)), theirs),
        ]
        for contender, _ in pair:
            _measure(contender, WARM_UP_PACKETS)
        for done in range(rounds):
            progress("Measuring", done, rounds)
            for contender, runs in pair[:: -1 if done % 2 else 1]:
                runs.append(_measure(contender, packets))

    ratio = _spread([a.rate / b.rate for a, b in zip(ours, theirs, strict=True)])
    workload = {
        "description": f"{packets:,} generated 64-byte UDP packets in {FLOWS:,} flows, no rules",
        "ratio": ratio,
        "tandem": _describe("switch, front end and one ips worker", ours),
        "peer": _describe("stock Suricata inline on AF_PACKET", theirs),
    }
    return {
        "ratios": {"small_packets": ratio["median"]},
        "workloads": {"small_packets": workload},
        "rounds": rounds,
        "machine": {"cores": len(os.sched_getaffinity(0)), "kernel": platform.release()},
    }
