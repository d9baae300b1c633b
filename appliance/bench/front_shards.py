"""The built-in front end fed from memory, with one shard and with two."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from appliance.bench import front_end
from appliance.bench.measure import Options, Report, UnavailableError, interleave, ratio
from appliance.chain import plan
from appliance.chain.model import Chain
from appliance.core.errors import TandemError
from appliance.host import native, topology
from appliance.runtime import dpdk

RULES = 10
PACKETS_A_SECOND = 1_000_000
"""Of `--packets`, for each second of a run."""
LONGEST_SECONDS = 10
START_SECONDS = 120

_PEER = "front_shards_peer"
_ROWS = {
    "front_shards": (2, True, "two shards, on the queues that the switch would choose"),
    "front_shards_handed_off": (2, False, "two shards, which hand half of them to each other"),
    _PEER: (1, False, "one shard"),
}


def _two_cores() -> list[int]:
    core_of = topology.read().core_of
    cpus = list({core_of[cpu]: cpu for cpu in sorted(os.sched_getaffinity(0))}.values())
    if len(cpus) < 2:
        raise UnavailableError("It needs two physical cores")
    return cpus[:2]


def config(cpus: list[int], is_sorted: bool, seconds: float, folder: Path) -> dict[str, Any]:
    """With a shard and a queue on each of these CPUs."""
    settings = {"name": "bench", "steps": front_end.steps(RULES), "front_cores": len(cpus)}
    front = plan.live(Chain.model_validate(settings), has_offloader=False).functions[0]
    ports = {role: f"net_ring_{role}" for role in front.config["ports"]}
    arguments = dpdk.function_arguments(dpdk.Memory(0), front.memory_mb, {}, cpus[0])
    return front.config | {
        "ports": ports,
        "dpdk": [*arguments, *(word for each in ports.values() for word in ("--vdev", each))],
        "control": str(folder / "front.ctl"),
        "queues": len(cpus),
        "spins": True,
        "shard_spins": [True for _ in cpus[1:]],
        "shard_cpus": [[cpu] for cpu in cpus[1:]],
        "bench": {"flows": front_end.FLOWS, "seconds": seconds, "sorted": is_sorted},
    }


def _packets_per_second(cpus: list[int], is_sorted: bool, seconds: float) -> float:
    with tempfile.TemporaryDirectory(prefix="tandem-bench-") as folder:
        path = Path(folder, "front.json")
        path.write_text(json.dumps(config(cpus, is_sorted, seconds, path.parent)))
        try:
            done = subprocess.run(
                [native.path("tandem-front-bench"), path],
                env={"RUNTIME_DIRECTORY": folder},
                capture_output=True,
                text=True,
                timeout=START_SECONDS + seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise TandemError("The front end did not stop") from None
    if done.returncode:
        raise TandemError(f"The front end failed: {' '.join(done.stderr.split())[-300:]}")
    result = json.loads(done.stdout.splitlines()[-1])
    status = result["status"]
    if not result["packets"] or status["packets_out"] != status["packets_in"]:
        raise TandemError(
            f"The front end forwarded {status['packets_out']:,} of {status['packets_in']:,} packets"
        )
    return float(result["packets"] / result["seconds"])


def run(options: Options, report: Report) -> None:
    cpus = _two_cores()
    seconds = min(options.packets / PACKETS_A_SECOND, LONGEST_SECONDS)
    contenders = {
        name: partial(_packets_per_second, cpus[:shards], is_sorted, seconds)
        for name, (shards, is_sorted, _) in _ROWS.items()
    }
    rates = interleave("the front end's shards", options, contenders)
    for name, (_, _, label) in _ROWS.items():
        beside = None if name == _PEER else ratio(rates[name], rates[_PEER])
        report.add(name, f"packets a second from memory, with {label}", rates[name], beside)
