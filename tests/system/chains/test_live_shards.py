"""A gateway with one, two and four shards. Each case has enough flows to reach every shard.

client namespace        the chain              server namespace
10.0.0.2 ─────────── .254   203.0.113.9 ────── 203.0.113.1, and behind it the server's address
"""

import os
import signal
import socket
import time
from contextlib import ExitStack
from functools import partial

import pytest

import tls_downloads
from appliance.bench import lab
from appliance.host import commands
from appliance.runtime import blocking
from appliance.service import chains, watching
from harness import frozen, inspect_step, write_chain
from offloading import Offloading
from tracing import traced
from transfers import MARKED, Client, web_server
from wires import PORTS, live, until, within

HOST, GATEWAY, PUBLIC, ROUTER = "10.0.0.2", "10.0.0.254", "203.0.113.9", "203.0.113.1"
SERVER = lab.SERVER[4]
RULES = f'drop tcp any any -> any any (msg:"m"; flow:established; content:"{MARKED}"; sid:1;)\n'
OPEN_PORT, CLOSED_PORT, LIMITED_PORT = 7, 8, 9
LIMITED_FRAME, BURST_SECONDS = 1000, 10
"""The limit lets one such frame through each second."""
UDP_HEADERS = 42


def address_the_ends(network):
    def configure(namespace, *lines):
        for line in lines:
            commands.run("ip", "-n", namespace, *line.split())
        commands.run(*network.within(namespace, "sysctl", "net.ipv4.icmp_ratemask=0"))

    configure(network.client, f"addr add {HOST}/24 dev wire", f"route add default via {GATEWAY}")
    configure(network.server, f"addr add {ROUTER}/24 dev wire", f"addr add {SERVER} dev wire")


@pytest.fixture(scope="module", params=[4, 2, 1])
def chain(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    limit = {"rate": "8kbit", "per": "step", "burst_ms": 1000 * BURST_SECONDS, "queue_ms": 0}
    path = write_chain(
        folder,
        {"limit": limit | {"match": f"udp to any port {LIMITED_PORT}"}},
        inspect_step(folder, RULES, workers=2),
        {"nat": {"to": PUBLIC, "gateway": GATEWAY, "via": ROUTER}},
        name=f"shards{request.param}",
        ports=PORTS,
        home_net=["10.0.0.0/24"],
        front_cores=request.param,
        max_flows=4096,
    )
    with lab.network(addressed=False) as network:
        address_the_ends(network)
        with web_server(network) as seen, live(network, path):
            running = Offloading(network, path.stem, "kernel")
            running.shards, running.seen = request.param, seen
            yield running


def udp(namespace, address, port=0):
    end = within(namespace, lambda: socket.socket(type=socket.SOCK_DGRAM))
    end.settimeout(30)
    end.bind((address, port))
    return end


def one_for_each_shard(chain, open_flow, **wanted):
    """Calls `open_flow`, which returns an end and its port, until each shard has such a flow."""
    found = {}
    while len(found) < chain.shards:
        end, port = open_flow()
        flow = until(partial(chain.flow, port))
        if wanted.items() <= flow.items():
            found.setdefault(flow["shard"], end)
    return list(found.values())


@pytest.fixture
def udp_flows(chain):
    """The server's socket, and a client's for each shard."""

    def open_flow():
        client = stack.enter_context(udp(chain.network.client, HOST))
        client.connect((SERVER, OPEN_PORT))
        exchange(client, server, b"hello")
        return client, client.getsockname()[1]

    with ExitStack() as stack:
        server = stack.enter_context(udp(chain.network.server, SERVER, OPEN_PORT))
        yield server, one_for_each_shard(chain, open_flow)


def exchange(client, server, question):
    """Returns the client's address as the server sees it."""
    client.send(question)
    data, sender = server.recvfrom(9000)
    assert (data, sender[0]) == (question, PUBLIC)
    server.sendto(question[::-1], sender)
    assert client.recv(9000) == question[::-1]
    return sender


def test_fragments_and_icmp_errors_cross_the_nat_both_ways(chain, udp_flows):
    server, clients = udp_flows
    for client in clients:
        public = exchange(client, server, os.urandom(5000))
        with udp(chain.network.server, SERVER, CLOSED_PORT) as caller:
            client.connect((SERVER, CLOSED_PORT))
            assert exchange(client, caller, b"the same binding") == public
        for size in (10, 5000):
            client.send(bytes(size))
            with pytest.raises(ConnectionRefusedError):
                client.recv(1)
        with udp(chain.network.server, SERVER, CLOSED_PORT) as caller:
            client.close()
            caller.connect(public)
            for size in (10, 5000):
                caller.send(bytes(size))
                with pytest.raises(ConnectionRefusedError):
                    caller.recv(1)
    assert chain.dropped().keys() <= {"consumed"}


@pytest.mark.parametrize("chain", [4], indirect=True)
def test_limits_blocks_traces_offload_and_counters_are_the_whole_chains(chain, udp_flows):
    server, clients = udp_flows

    with traced(chain.name, f"udp to any port {OPEN_PORT}", 2 * len(clients)) as packets:
        for client in clients * 2:  # twice as many as it asks for
            exchange(client, server, b"traced")
    assert {each.end.result for each in packets} == {"forwarded"}
    ports = [each.getsockname()[1] for each in clients]
    assert [each.steps[0].headers.src_port for each in packets[::2]] == ports

    blocking.block(chain.name, SERVER, 500)
    for client in clients:
        client.send(b"blocked")
    until(lambda: chain.dropped().get("address_blocked") == len(clients))
    assert [each.address for each in blocking.blocks(chain.name)] == [SERVER]
    blocking.unblock(chain.name, SERVER)
    for client in clients:
        exchange(client, server, b"free again")

    def limited():
        step = chain.status()["steps"][0]
        return step["passed"] + step["dropped"] == sent and step

    began, sent = time.monotonic(), 3 * BURST_SECONDS * len(clients)
    with udp(chain.network.server, SERVER, LIMITED_PORT):
        for client in clients * 3 * BURST_SECONDS:
            client.sendto(bytes(LIMITED_FRAME - UDP_HEADERS), (SERVER, LIMITED_PORT))
        passed = until(limited)["passed"]
    assert BURST_SECONDS <= passed <= BURST_SECONDS + 1 + time.monotonic() - began
    assert chain.dropped()["rate_limit"] == sent - passed

    shard = 0
    while shard == 0:  # the first shard takes the order to block, so another must have the flow
        with tls_downloads.download(chain.network.client, chain.network.server) as download:
            if shard := until(partial(chain.flow, download.port))["shard"]:
                chain.carries(download.port)
                blocking.block(chain.name, SERVER, 500)
                chain.stops(download, "address_blocked")
                blocking.unblock(chain.name, SERVER)
                chain.completes(download)

    status = chain.adds_up()
    shards = status["shards"]
    assert sum(each["packets"] for each in shards) == status["packets_in"]
    assert sum(each["offloaded"] for each in shards) == status["paths"]["kernel"]["packets"]
    assert shards[shard]["offloaded"] > 0
    assert sum(each["flows"] for each in shards) == status["flows"]["active"]
    assert len(list(watching.flows(chain.name))) == status["flows"]["active"]


def test_connections_outlast_a_hung_worker_and_a_killed_front_end(chain):
    def pid(name):
        return chains.running(chain.name)[0].processes(name)[0].pid

    def blocked_ports():
        return {each["src_port"] for each in watching.alert_reader(chain.name).latest(None)}

    def open_flow():
        client = stack.enter_context(Client(chain.network))
        client.download(1000)
        return client, client.port

    with ExitStack() as stack:
        clients = one_for_each_shard(chain, open_flow, worker=1)
        with frozen(pid("step2-worker1")):
            for client in clients:
                client.download(seed=1)
            status = chain.status()
            assert "steps" in status, status
            step = status["steps"][1]
            assert (step["flows_moved"] >= len(clients), step["uninspected"]) == (True, 0)
        os.kill(before := pid("front"), signal.SIGKILL)
        until(lambda: pid("front") != before and chain.status()["state"] == "up")
        for client in clients:
            client.download(seed=2)
            client.ask(MARKED)
        until(lambda: blocked_ports() == {client.port for client in clients})
    assert MARKED not in chain.seen
