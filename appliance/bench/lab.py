"""A small network with no way out, for the demo, the benchmark and the tests.

client namespace        middle namespace         server namespace
     wire  ───────────  inside      outside  ───────────  wire
"""

import ctypes
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from appliance.bench.measure import UnavailableError
from appliance.host import commands
from appliance.host.processes import uninterrupted

CLIENT = {4: "10.99.0.1", 6: "fd99::1"}
SERVER = {4: "10.99.0.2", 6: "fd99::2"}

_CLONE_NEWNET = 0x40000000


@dataclass(frozen=True)
class Lab:
    client: str
    middle: str
    server: str

    @staticmethod
    def within(namespace: str, *command: object) -> list[str]:
        return ["ip", "netns", "exec", namespace, *map(str, command)]

    def tandem(self, *arguments: object) -> list[str]:
        """A Tandem command that sees the interfaces named inside and outside."""
        return self.within(self.middle, sys.executable, "-P", "-m", "appliance", *arguments)


def socket_in(namespace: str, kind: socket.SocketKind) -> socket.socket:
    def make() -> socket.socket:
        with Path("/run/netns", namespace).open("rb") as handle:
            if ctypes.CDLL(None).setns(handle.fileno(), _CLONE_NEWNET) != 0:
                raise UnavailableError(f"cannot enter the network namespace {namespace}")
        return socket.socket(type=kind)

    with ThreadPoolExecutor(1) as thread:  # the namespace is the thread's, and ends with it
        return thread.submit(make).result()


def silence_ipv6(namespace: str) -> None:
    setting = "/proc/sys/net/ipv6/conf/default/disable_ipv6"
    commands.run(*Lab.within(namespace, "sh", "-c", f"[ ! -e {setting} ] || echo 1 >{setting}"))


def _join(lab: Lab, namespace: str, port: str, addresses: dict[int, str] | None) -> None:
    commands.run(
        *("ip", "-n", lab.middle, "link", "add", port, "up", "type", "veth"),
        *("peer", "name", "wire", "netns", namespace),
    )
    ip = ("ip", "-n", namespace)
    if addresses:
        commands.run(*ip, "address", "add", f"{addresses[4]}/24", "dev", "wire")
        commands.run(*ip, "address", "add", f"{addresses[6]}/64", "dev", "wire", "nodad")
    commands.run(*ip, "link", "set", "wire", "up")


@contextmanager
def network(addressed: bool = True) -> Iterator[Lab]:
    """Without addresses, nothing crosses the links but what is sent on purpose."""
    prefix = f"tandem-{os.urandom(3).hex()}"
    lab = Lab(f"{prefix}-client", f"{prefix}-middle", f"{prefix}-server")
    namespaces = (lab.client, lab.middle, lab.server)
    try:
        for namespace in namespaces:
            commands.run("ip", "netns", "add", namespace)
            if namespace == lab.middle or not addressed:
                silence_ipv6(namespace)
        _join(lab, lab.client, "inside", CLIENT if addressed else None)
        _join(lab, lab.server, "outside", SERVER if addressed else None)
        yield lab
    finally:
        with uninterrupted():
            for namespace in namespaces:
                subprocess.run(["ip", "netns", "delete", namespace], capture_output=True)
