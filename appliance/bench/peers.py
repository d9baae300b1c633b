"""The stock engines inline, each with the rules and detection settings that a worker would have."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Any

import yaml

from appliance.alerts import eve, unified2
from appliance.bench import snort_setup, traffic
from appliance.bench.measure import UnavailableError
from appliance.bench.traffic import SIDES, Contender, Wires
from appliance.bench.workloads import HOME_NET
from appliance.chain.steps.inspect import Inspect
from appliance.functions.engines import suricata
from appliance.functions.engines.snort.config import SPOOL_NAME
from appliance.functions.engines.suricata import debian_root
from appliance.host import facts, processes
from appliance.rules.sources import RuleSet
from appliance.runtime import dpdk

_PATHS = (SIDES, SIDES[::-1])


def _af_packet() -> dict[str, Any]:
    """As Suricata's manual advises for inline use."""
    return {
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
            for number, (interface, other) in enumerate(_PATHS)
        ]
    }


def _drivers(root: Path) -> Path:
    return next((root / debian_root.LIBRARIES / "dpdk").glob("pmds-*"))


def _without_hosts_drivers(root: Path) -> list[str]:
    """DPDK also loads every driver that the host has for its release. This prefix hides those."""
    hosts = "/" / _drivers(root).relative_to(root)
    script = 'mount --bind "$1" "$2"; shift 2; exec "$@"'
    hide = ["unshare", "--mount", "sh", "-ec", script, "sh", str(_drivers(root)), str(hosts)]
    return hide if hosts.exists() else []


def _dpdk(wires: Wires, root: Path) -> dict[str, Any]:
    """It needs a core for each port, and never sleeps."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise UnavailableError("Suricata's DPDK mode needs two cores")
    devices = [f"{name},{more}" for name, more in wires.dpdk_devices().items()]
    has_hugepages = dpdk.choose_memory([256], facts.free_hugepages()).page_mb
    memory = ("in-memory",) if has_hugepages else ("no-huge", "no-shconf", "legacy-mem")
    flags = dict.fromkeys((*memory, "no-pci", "no-telemetry"), "")
    port = {"threads": 1, "promisc": True, "multicast": True, "mtu": 1500, "copy-mode": "ips"}
    port |= {"checksum-checks": True, "checksum-checks-offload": False, "socket-id": 0}
    port |= {"mempool-size": 8191, "mempool-cache-size": 256}
    port |= {"rx-descriptors": 1024, "tx-descriptors": 1024}
    return {
        "dpdk": {
            "eal-params": flags | {"m": 256, "d": str(_drivers(root)), "vdev": devices},
            "interfaces": [
                {"interface": f"net_vhost_{side}", "copy-iface": f"net_vhost_{other}"} | port
                for side, other in _PATHS
            ],
        },
        "threading": {
            "set-cpu-affinity": True,
            "cpu-affinity": [
                # Given every core, workers would leave out those that are named here.
                {"management-cpu-set": {"cpu": cores[:-2]}},
                {"worker-cpu-set": {"cpu": cores[-2:], "mode": "exclusive"}},
            ],
        },
    }


@contextmanager
def stock_suricata(
    wires: Wires,
    rules: RuleSet,
    options: dict[str, str],
    home_net: list[IPv4Network | IPv6Network] = HOME_NET,
) -> Iterator[Contender]:
    """On AF_PACKET, or in its own DPDK mode if the wires are DPDK's."""
    folder, install = wires.folder / "suricata", suricata.install.find()
    step = Inspect.model_validate({"rules": []})
    suricata.Suricata(step, home_net, rules, wires.folder).write_config(folder)
    config = yaml.safe_load((folder / "suricata.yaml").read_text())
    del config["plugins"], config["tandem"]
    config |= {"runmode": "workers", "livedev": {"use-for-tracking": False}}
    config |= _dpdk(wires, install.root) if wires.sockets else _af_packet()
    suricata.write_yaml(folder / "suricata.yaml", config)
    command = _without_hosts_drivers(install.root) if wires.sockets else []
    command += [*install.command(), "-c", str(folder / "suricata.yaml")]
    command += ["--dpdk" if wires.sockets else "--af-packet"]
    command += [word for pair in options.items() for word in ("--set", "=".join(pair))]
    began = time.monotonic()
    with traffic.daemon(wires, wires.network.middle, "suricata", command, "Engine started") as one:

        def finish() -> Counter[int]:
            processes.stop([one], traffic.START_SECONDS)
            return traffic.tally(eve.every(folder))

        spinning = one if wires.sockets else None
        yield Contender(wires, [one], spinning, time.monotonic() - began, finish)


@contextmanager
def stock_snort(wires: Wires, rules: RuleSet, options: dict[str, str]) -> Iterator[Contender]:
    """On AF_PACKET, with ac-split."""
    command = snort_setup.command(wires.folder, rules, "ips", stock=True, options=options)
    command += ["--daq-dir", snort_setup.STOCK_DAQS, "--daq", "afpacket", "-P", "1518"]
    command += ["-i", ":".join(SIDES)]
    began = time.monotonic()
    with traffic.daemon(wires, wires.network.middle, "snort", command, "Commencing packet") as one:

        def finish() -> Counter[int]:
            processes.stop([one], traffic.START_SECONDS)
            found: Counter[int] = Counter()
            for spool in wires.folder.glob(f"{SPOOL_NAME}*"):
                with spool.open("rb") as file:
                    records = (unified2.to_eve(event, {}) for event in unified2.events(file))
                    found += traffic.tally(filter(None, records))
            return found

        yield Contender(wires, [one], None, time.monotonic() - began, finish)


STOCK = {"snort": stock_snort, "suricata": stock_suricata}
