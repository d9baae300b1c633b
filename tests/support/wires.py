"""Sockets inside a lab's namespaces, and ways to watch a live chain."""

import ctypes
import json
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from forks import CLONE_NEWNET
from harness import tandem

SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING, SO_RCVBUFFORCE = 263, 8, 23, 33
PORTS = {"inside": "inside", "outside": "outside"}


def until(condition, seconds=60):
    """Wait for a true value, and return it."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never happened"
        time.sleep(min(0.05 + waited / 10, 1))  # asking costs the other tests CPU time
    return result


def _threads(pids):
    """The CPU seconds of each thread, and how often it has gone to sleep."""
    found = {}
    for thread in (each for pid in pids for each in Path(f"/proc/{pid}/task").iterdir()):
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
            sleeps = re.search(r"^voluntary\S+\s+(\d+)", (thread / "status").read_text(), re.M)
            found[thread] = int((thread / "schedstat").read_text().split()[0]) / 1e9, int(sleeps[1])
    return found


def spinning(pids):
    """Threads of these idle processes that poll without sleeping.

    A share of a core would not tell, since on a busy host even those get little.
    """
    before = _threads(pids)
    time.sleep(1)
    after = _threads(pids)
    found = []
    for thread in before.keys() & after.keys():
        seconds, sleeps = (
            now - then for now, then in zip(after[thread], before[thread], strict=True)
        )
        if seconds > 0.05 + 0.005 * sleeps:
            found.append((thread / "comm").read_text().strip())
    return found


def leftovers(private_folders):
    """Processes and files of the tests' chains."""
    run = private_folders / "run"
    found = [str(run)] if run.exists() else []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            command = path.read_bytes().decode(errors="replace")
            found += [command] if str(run) in command else []
    return found


def within(namespace, make):
    """Call `make` in a namespace. The sockets that it makes stay there."""

    def enter():
        with Path("/run/netns", namespace).open() as handle:
            assert ctypes.CDLL(None).setns(handle.fileno(), CLONE_NEWNET) == 0
        return make()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter).result()


class Wire:
    """Raw frames at one far end of a lab."""

    def __init__(self, namespace):
        self.socket = within(namespace, lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self.socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        within(namespace, lambda: self.socket.bind(("wire", 3)))
        self.socket.settimeout(30)

    def send(self, packets):
        for packet in packets:
            self.socket.send(bytes(packet))

    def receive(self, count):
        return [self._receive() for _ in range(count)]

    def _receive(self):
        frame, [(_, _, about)], _, _ = self.socket.recvmsg(65536, 64)
        status, _, _, _, _, tci, tpid = struct.unpack("IIIHHHH", about)
        tagged = status & 0x10  # the kernel has taken a VLAN tag off
        return frame[:12] + struct.pack("!HH", tpid, tci) + frame[12:] if tagged else frame


class Live:
    def __init__(self, network, name):
        self.network = network
        self.name = name

    def run(self, *arguments, status=0):
        return tandem(*arguments, status=status, network=self.network)

    def json(self, command, *arguments):
        return json.loads(self.run(command, self.name, "--json", *arguments).stdout)

    def status(self):
        return self.json("status")["chains"][0]

    def dropped(self):
        return {reason: count for reason, count in self.status()["dropped"].items() if count}

    def pid(self, name):
        return next(each["pid"] for each in self.status()["processes"] if each["name"] == name)


@contextmanager
def live(network, chain):
    running = Live(network, chain.stem)
    running.run("up", chain)
    try:
        yield running
    finally:
        running.run("down", running.name)
