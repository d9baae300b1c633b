"""Real connections through a chain that is stopped in good order and started again."""

import itertools
import os
import random
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from appliance.bench import lab
from appliance.host import commands
from harness import inspect_step, write_chain
from packets import CLIENT, SERVER, Flow
from wires import PORTS, Live, Wire, leftovers, live, until, within

RULE = 'drop tcp any any -> any any (msg:"no"; flow:established; content:"FORBIDDEN"; sid:1;)'
PUBLIC, VIRTUAL, BACKENDS = "10.99.0.9", "10.99.0.80", ["10.99.0.11", "10.99.0.12"]
OUTBOUND_ONLY = {"firewall": {"default": "deny", "rules": ["allow outbound tcp", "allow icmp"]}}


class Restartable(Live):
    def __init__(self, network, folder, stack):
        super().__init__(network, "again")
        self.folder, self._stack = folder, stack
        self.inspect = inspect_step(folder, RULE)

    def restart(self, *steps):
        self.run("down", self.name)
        self.run("up", write_chain(self.folder, *steps, name=self.name, ports=PORTS))

    def connect(self, address=lab.SERVER[4], inbound=False):
        """A client and its server, which have spoken."""
        near, far = (self.network.client, self.network.server)[:: -1 if inbound else 1]
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with within(far, lambda: socket.create_server(("", 7000), family=family)) as listener:
            client = within(near, lambda: socket.create_connection((address, 7000), 90))
            server = listener.accept()[0]
        server.settimeout(90)
        exchange(*map(self._stack.enter_context, (client, server)))
        return client, server


@pytest.fixture
def chain(tmp_path, pairing, own_state, private_folders):
    with lab.network() as network, ExitStack() as stack:
        made = Restartable(network, tmp_path, stack)
        stack.callback(made.run, "down", made.name)
        yield made
    assert leftovers(private_folders) == []


def exchange(first, second):
    for sender, receiver in ((first, second), (second, first)):
        sender.sendall(b"hello\n")
        assert receiver.recv(100) == b"hello\n"


@contextmanager
def downloading(client, server):
    """At full speed for as long as the block lasts. Every byte is checked."""
    piece, over = random.Random(1).randbytes(100_000), threading.Event()

    def send():
        while not over.is_set():
            server.sendall(piece)
        server.shutdown(socket.SHUT_WR)

    with ThreadPoolExecutor(2) as threads, client.makefile("rb") as stream:
        sent = threads.submit(send)
        try:
            assert stream.read(len(piece)) == piece
            pieces = threads.submit(set, iter(lambda: stream.read(len(piece)), b""))
            yield
        finally:
            over.set()
        sent.result()
        assert pieces.result() == {piece}


def block(chain, client):
    before = chain.dropped().get("ids_rule", 0)
    client.sendall(b"FORBIDDEN\n")
    until(lambda: chain.dropped().get("ids_rule", 0) > before)


def has_nothing(server):
    server.settimeout(0)
    with pytest.raises((BlockingIOError, ConnectionResetError)):
        server.recv(100)


def is_reset(sender):
    """A segment that it was sending again may have drawn the reset already."""
    with pytest.raises(ConnectionResetError):
        sender.sendall(b"hello\n")
        sender.recv(100)


def test_connections_go_on_and_are_inspected_and_a_blocked_one_is_not(chain, own_state):
    chain.restart(chain.inspect)
    idle = [chain.connect(lab.SERVER[version]) for version in (4, 6, 4, 6)]
    busy, blocked, later, closing = (chain.connect() for _ in range(4))
    block(chain, blocked[0])
    with downloading(*busy):
        chain.run("down", chain.name)
        [kept] = (own_state / "flows").iterdir()
        assert (kept.stat().st_mode & 0o777, kept.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        chain.restart(OUTBOUND_ONLY, inspect_step(chain.folder, RULE, workers=2))
        assert not kept.exists()

    for number, ends in enumerate(idle):
        exchange(*ends[:: 1 if number < 2 else -1])
    for end, other in (closing, closing[::-1]):
        end.shutdown(socket.SHUT_WR)
        assert other.recv(100) == b""
    block(chain, later[0])
    blocked[1].sendall(b"hello\n")
    until(lambda: chain.dropped().get("flow_blocked"))
    for end in (*blocked, later[1]):
        has_nothing(end)


def transfer_with_lost_acks(port, sender, resends, window, last_words):
    """Its segments before a restart, and after. More is in flight than any window suggests."""
    flow, receiver = Flow(port), 1 - sender
    before = flow.open() + flow.say(CLIENT, b"hello\n")
    flight = [flow.tcp(sender, "A", b"x" * 1400) for _ in range(20)]
    after = [flight[0].copy()] * resends
    after += [flow.tcp(receiver, "PA", b"thanks\n"), flow.tcp(sender, "FPA", last_words)]
    for segment in after:
        segment["TCP"].window = window
    return before + flight, after


def test_a_transfer_ends_whose_acks_were_lost_in_the_restart(tmp_path, pairing, own_state):
    kinds = itertools.product((CLIENT, SERVER), (True, False), (1, 500), (b"bye\n", b"FORBIDDEN"))
    transfers = [transfer_with_lost_acks(port, *kind) for port, kind in enumerate(kinds, 7000)]
    path = write_chain(tmp_path, inspect_step(tmp_path, RULE), name="again", ports=PORTS)
    with lab.network(addressed=False) as network:
        wires = [Wire(network.client), Wire(network.server)]

        def carry(chain, segments):
            for segment in segments:
                end = SERVER if segment["TCP"].sport < 40000 else CLIENT
                wires[end].send([segment])
                if b"FORBIDDEN" not in bytes(segment):
                    assert wires[1 - end].receive(1) == [bytes(segment)], chain.dropped()

        with live(network, path) as chain:
            for before, _ in transfers:
                carry(chain, before)
        with live(network, path) as chain:
            for _, after in transfers:
                carry(chain, after)
            until(lambda: chain.dropped() == {"ids_rule": len(transfers) // 2})


def test_translated_connections_go_on_or_are_reset(chain):
    for address in BACKENDS:
        commands.run(
            "ip", "-n", chain.network.client, "address", "add", f"{address}/24", "dev", "wire"
        )

    def balance(*backends):
        settings = {"address": VIRTUAL, "port": 7000, "health": {"check": "none"}}
        return {"balance": settings | {"backends": list(backends)}}

    nat = {"to": PUBLIC, "ports": "2000-2999"}
    chain.restart(chain.inspect, balance(BACKENDS[0]), {"nat": nat})
    outbound = [chain.connect() for _ in range(2)]
    balanced = [chain.connect(VIRTUAL, inbound=True) for _ in range(2)]
    drained = {"address": BACKENDS[0], "drain": True}
    chain.restart(chain.inspect, balance(drained, BACKENDS[1]), {"nat": nat})
    for first, second in (outbound, balanced):
        exchange(*first)
        exchange(*second[::-1])

    front = chain.pid("front")
    os.kill(front, signal.SIGTERM)
    until(lambda: chain.pid("front") != front and chain.status()["state"] == "up")
    exchange(*outbound[0][::-1])

    chain.restart(balance(BACKENDS[1]), {"nat": nat | {"ports": "3000-65535"}})
    is_reset(outbound[0][0])
    is_reset(balanced[0][0])
    has_nothing(outbound[0][1])
