"""The things that the benchmark compares, each with a packet generator across it."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from appliance import host, lab, paths, plan, service
from appliance.engines import suricata
from appliance.errors import TandemError
from appliance.runtime import dpdk
from appliance.runtime.processes import Process

FLOWS = 1000
START_SECONDS = 120

_TIED = ("setpriv", "--pdeathsig", "KILL")


@dataclass(frozen=True)
class Run:
    delivered: int
    seconds: float
    cpu_seconds: dict[str, float]

    @property
    def rate(self) -> float:
        return self.delivered / sum(self.cpu_seconds.values())


@dataclass(frozen=True)
class Contender:
    processes: list[Process]
    generator: subprocess.Popen[str]

    def send(self, packets: int) -> Run:
        assert self.generator.stdin and self.generator.stdout
        before = {each.name: each.cpu_seconds() for each in self.processes}
        print(packets, file=self.generator.stdin, flush=True)
        answer = self.generator.stdout.readline()
        used = {each.name: each.cpu_seconds() - before[each.name] for each in self.processes}
        if not answer:
            raise TandemError("the packet generator has died. `tandem doctor` may show why")
        return Run(cpu_seconds=used, **json.loads(answer))


@contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tandem-", dir="/run") as folder:
        yield Path(folder)


@contextmanager
def _generator(
    folder: Path, prefix: list[str], config: dict[str, Any]
) -> Iterator[subprocess.Popen[str]]:
    (folder / "blast.json").write_text(json.dumps(config | {"flows": FLOWS}))
    with subprocess.Popen(
        [*prefix, *_TIED, paths.native("tandem-blast"), folder / "blast.json"],
        env=os.environ | {"RUNTIME_DIRECTORY": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def _kernel_wires(folder: Path) -> Iterator[tuple[lab.Lab, subprocess.Popen[str]]]:
    """A lab whose two far ends are in one namespace, where the generator can see both."""
    with lab.network(addressed=False) as network:
        move = ("link", "set", "wire", "down", "netns", network.client, "name", "sink")
        host.run("ip", "-n", network.server, *move)
        host.run("ip", "-n", network.client, "link", "set", "sink", "up")
        prefix = network.within(network.client)
        with _generator(folder, prefix, {"from": "wire", "to": "sink"}) as generator:
            yield network, generator


@contextmanager
def _chain(folder: Path, network: lab.Lab, ports: dict[str, str]) -> Iterator[list[Process]]:
    name = f"bench-{os.urandom(3).hex()}"
    chain = {"name": name, "ports": ports, "steps": [{"inspect": {"mode": "ips", "rules": []}}]}
    (folder / "chain.json").write_text(json.dumps(chain))
    try:
        host.run(*network.tandem("up", folder / "chain.json"))
        yield service.running(name)[0].record.processes
    finally:
        service.down(name)


@contextmanager
def tandem_on_dpdk() -> Iterator[Contender]:
    with _folder() as folder, lab.network(addressed=False) as network:
        sockets = {side: folder / f"{side}.sock" for side in ("inside", "outside")}
        config = {
            "dpdk": dpdk.function_arguments(dpdk.Memory(0), 96, sockets),
            "from": plan.device("inside"),
            "to": plan.device("outside"),
        }
        ports = {side: f"vhost-user:{socket}" for side, socket in sockets.items()}
        with _generator(folder, [], config) as generator, _chain(folder, network, ports) as running:
            yield Contender(running, generator)


@contextmanager
def tandem_on_kernel() -> Iterator[Contender]:
    with (
        _folder() as folder,
        _kernel_wires(folder) as (network, generator),
        _chain(folder, network, {"inside": "inside", "outside": "outside"}) as running,
    ):
        yield Contender(running, generator)


def _stock_config(folder: Path) -> dict[str, Any]:
    """As Suricata's manual advises for inline use, with a worker's own detection settings."""
    sides = [("inside", "outside"), ("outside", "inside")]
    return suricata.base_config([ip_network("10.0.0.0/8")]) | {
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


@contextmanager
def stock_suricata() -> Iterator[Contender]:
    with _folder() as folder, _kernel_wires(folder) as (network, generator):
        config, log = folder / "suricata.yaml", folder / "suricata.log"
        suricata.write_yaml(config, _stock_config(folder))
        command = (*_TIED, suricata.PROGRAM, "-c", config, "--af-packet")
        with log.open("w") as output:
            child = subprocess.Popen(
                network.within(network.middle, *command), stdout=output, stderr=output
            )
        try:
            deadline = time.monotonic() + START_SECONDS
            while "Engine started" not in log.read_text():
                if child.poll() is not None or time.monotonic() > deadline:
                    raise TandemError(f"stock Suricata did not start: {log.read_text()[-500:]}")
                time.sleep(0.1)
            yield Contender([Process.of("suricata", child.pid)], generator)
        finally:
            child.kill()
            child.wait()
