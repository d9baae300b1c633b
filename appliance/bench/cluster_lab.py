"""Several hosts between two Open vSwitch bridges, in network namespaces with no way out.

                    ┌── inside  host1  outside ──┐
client, on a bridge ┼── inside  host2  outside ──┼ server, on a bridge
                    └── inside  host3  outside ──┘

The bridges stand for the operator's switches. Each host also has a management link.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from appliance.bench import lab
from appliance.bench.lab import Lab
from appliance.core.errors import TandemError
from appliance.host import commands
from appliance.host.processes import Process, uninterrupted
from tandem_ovs.switch import DATABASE_SERVER, SCHEMA, VSWITCHD

Liveness = Literal["bfd", "lacp"]

BRIDGE = "wire"
PATIENCE_SECONDS = 180


def _processes_in(namespace: str) -> list[Process]:
    found = []
    for pid in commands.run("ip", "netns", "pids", namespace).split():
        with suppress(OSError, IndexError):  # it has just ended
            found.append(Process.of(namespace, int(pid)))
    return found


@dataclass(frozen=True)
class Host:
    name: str
    namespace: str
    address: str
    """On its management link."""
    folder: Path

    @property
    def environment(self) -> dict[str, str]:
        return {f"TANDEM_{kind.upper()}_DIR": f"{self.folder}/{kind}" for kind in ("run", "state")}

    def command(self, *arguments: object) -> list[str]:
        settings = (f"{name}={value}" for name, value in self.environment.items())
        tandem = (sys.executable, "-P", "-m", "appliance", *arguments)
        return Lab.within(self.namespace, "env", *settings, *tandem)

    def tandem(self, *arguments: object) -> str:
        return commands.run(*self.command(*arguments))

    def json(self, *arguments: object) -> Any:
        return json.loads(self.tandem(*arguments, "--json"))

    def revive(self) -> None:
        """As the controller would after a reboot."""
        self.tandem("cluster", "start")
        self.tandem("drain", "--undo")

    def kill(self) -> None:
        """As if it had crashed. Its links stay up, so only BFD or LACP can tell."""
        notes = (self.folder / "run").glob("*/*.process")
        chains = [Process.model_validate_json(each.read_bytes()) for each in notes]
        # Stopped first, so that none starts another again.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in chains + _processes_in(self.namespace):
                process.send(number)

    def set_link(self, name: str, is_up: bool) -> None:
        commands.run("ip", "-n", self.namespace, "link", "set", name, "up" if is_up else "down")


@dataclass(frozen=True)
class Bridge:
    """Its port towards each host has that host's name."""

    namespace: str
    folder: Path

    def command(self, *words: object) -> list[str]:
        settings = (f"OVS_{kind}DIR={self.folder}" for kind in ("RUN", "LOG", "DB", "SYSCONF"))
        return Lab.within(self.namespace, "env", *settings, *words)

    def run(self, *words: object) -> str:
        return commands.run(*self.command(*words))

    def members(self) -> set[str]:
        """The hosts that it sends traffic to."""
        ports = self.run("ovs-ofctl", "-O", "OpenFlow13", "dump-ports-desc", BRIDGE)
        described = (each.partition(")") for each in ports.split("(")[1:])
        return {name for name, _, rest in described if "LIVE" in rest} - {BRIDGE}


@dataclass(frozen=True)
class Site:
    folder: Path
    hosts: list[Host]
    inside: Bridge
    """The client is in its namespace."""
    outside: Bridge

    def form_cluster(self, witnesses: int = 0) -> None:
        """The last hosts are the witnesses."""
        first, *others = self.hosts
        first.tandem("cluster", "create", "--name", first.name, "--address", first.address)
        for host in others:
            flags = ["--witness"] * (host in self.hosts[len(self.hosts) - witnesses :])
            token = first.json("cluster", "invite")["token"]
            host.tandem(
                "cluster", "join", token, "--name", host.name, "--address", host.address, *flags
            )

    def wait_for(self, condition: Callable[[set[str]], bool]) -> set[str]:
        """Until both bridges use the same hosts, and their names fit. Returns those."""
        began = time.monotonic()
        while not (condition(names := self.inside.members()) and names == self.outside.members()):
            if (waited := time.monotonic() - began) > PATIENCE_SECONDS:
                raise TandemError(f"the bridges go on using {', '.join(names) or 'no host'}")
            time.sleep(min(0.05 + waited / 5, 1))
        return names

    def wait_for_members(self, hosts: list[Host]) -> None:
        self.wait_for(lambda names: names == {each.name for each in hosts})


@contextmanager
def _namespace(name: str) -> Iterator[str]:
    commands.run("ip", "netns", "add", name)
    try:
        lab.silence_ipv6(name)
        commands.run("ip", "-n", name, "link", "set", "lo", "up")
        yield name
    finally:
        with uninterrupted():
            for process in _processes_in(name):
                process.send(signal.SIGKILL)
            commands.run("ip", "netns", "delete", name)


def _cable(host: Host, port: str, namespace: str) -> None:
    commands.run(
        *("ip", "-n", host.namespace, "link", "add", port, "up", "type", "veth"),
        *("peer", "name", host.name, "netns", namespace),
    )
    commands.run("ip", "-n", namespace, "link", "set", host.name, "arp", "off", "up")


@contextmanager
def _host(name: str, namespace: str, address: str, folder: Path, management: str) -> Iterator[Host]:
    with _namespace(namespace):
        host = Host(name, namespace, address, folder)
        folder.mkdir()
        _cable(host, "manage", management)
        commands.run("ip", "-n", management, "link", "set", name, "master", "hub")
        commands.run("ip", "-n", namespace, "address", "add", f"{address}/24", "dev", "manage")
        try:
            yield host
        finally:
            with uninterrupted():
                host.kill()


@contextmanager
def _daemon(bridge: Bridge, *words: object) -> Iterator[None]:
    command = bridge.command(*words, "-vconsole:off", "-vsyslog:off", "--log-file")
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as child:
        try:
            yield
        finally:
            child.kill()


def _ports(names: list[str], liveness: Liveness, bfd_ms: int) -> Iterator[str]:
    if liveness == "lacp":
        yield from ("--", "add-bond", BRIDGE, "hosts", *names, "lacp=active")
        yield from ("bond_mode=balance-tcp", "other_config:lacp-time=fast")
        return
    for name in names:
        yield from ("--", "add-port", BRIDGE, name, "--", "set", "Interface", name)
        yield from ("bfd:enable=true", f"bfd:min_rx={bfd_ms}", f"bfd:min_tx={bfd_ms}")


@contextmanager
def _bridge(
    bridge: Bridge, address: str, names: list[str], liveness: Liveness, bfd_ms: int
) -> Iterator[None]:
    bridge.folder.mkdir()
    bridge.run("ovsdb-tool", "create", bridge.folder / "conf.db", SCHEMA)
    socket = bridge.folder / "db.sock"
    with _daemon(bridge, DATABASE_SERVER, f"--remote=punix:{socket}"):
        bridge.run("ovs-vsctl", "--retry", f"--timeout={PATIENCE_SECONDS}", "--no-wait", "init")
        with _daemon(bridge, VSWITCHD, "--disable-system"):
            bridge.run(
                *("ovs-vsctl", f"--timeout={PATIENCE_SECONDS}", "add-br", BRIDGE, "--", "set"),
                *("bridge", BRIDGE, "datapath_type=netdev", "fail_mode=secure"),
                *_ports(names, liveness, bfd_ms),
            )
            spread = f"bundle(symmetric_l3l4+udp,0,hrw,ofport,members:{','.join(names)})"
            for rule in (f"priority=2,in_port=LOCAL,actions={spread}", "priority=1,actions=LOCAL"):
                bridge.run("ovs-ofctl", "--names", "add-flow", BRIDGE, rule)
            bridge.run("ip", "address", "add", f"{address}/24", "dev", BRIDGE)
            bridge.run("ip", "link", "set", BRIDGE, "txqueuelen", 10_000, "up")
            yield


@contextmanager
def site(count: int = 3, liveness: Liveness = "bfd", bfd_ms: int = 100) -> Iterator[Site]:
    """The client and the server have the addresses of lab.py. Nothing runs on the hosts yet."""
    prefix, names = f"tandem-{os.urandom(3).hex()}", [f"host{n + 1}" for n in range(count)]
    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="tandem-", dir="/tmp")
        (folder := Path(stack.enter_context(scratch))).chmod(0o755)
        management = stack.enter_context(_namespace(f"{prefix}-manage"))
        commands.run("ip", "-n", management, "link", "add", "hub", "up", "type", "bridge")
        hosts = [
            stack.enter_context(
                _host(name, f"{prefix}-{name}", f"10.98.0.{number}", folder / name, management)
            )
            for number, name in enumerate(names, 1)
        ]
        bridges = []
        for side, address in (("inside", lab.CLIENT[4]), ("outside", lab.SERVER[4])):
            bridge = Bridge(stack.enter_context(_namespace(f"{prefix}-{side}")), folder / side)
            for host in hosts:
                _cable(host, side, bridge.namespace)
            stack.enter_context(_bridge(bridge, address, names, liveness, bfd_ms))
            bridges.append(bridge)
        yield Site(folder, hosts, *bridges)
