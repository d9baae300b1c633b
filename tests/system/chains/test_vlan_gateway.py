"""Real hosts on two VLANs, with the same address, behind a gateway whose front end is killed.

VLAN 10: 10.0.0.2 ──┐
VLAN 20: 10.0.0.2 ──┴── .254   203.0.113.9 ──── 203.0.113.1, untagged
"""

import json
import os
import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from scapy.layers.inet6 import ICMPv6ND_RA, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from appliance.bench import lab
from appliance.host import commands
from appliance.service import watching
from harness import inspect_step, write_chain
from vlan_hosts import vlan_hosts
from wires import PORTS, Wire, live, until, within

PUBLIC, ROUTER, GATEWAY, HOST = "203.0.113.9", "203.0.113.1", "10.0.0.254", "10.0.0.2"
RULE = 'alert tcp any any -> any any (msg:"bulk"; content:"BULK"; sid:1;)'
NAT = {
    "to": PUBLIC,
    "via": ROUTER,
    "vlans": [{"id": vlan, "gateway": f"{GATEWAY}/24"} for vlan in (10, 20)],
    "ports": "2000-2999",
    "forwards": [{"port": 8080, "to": f"{HOST}:7000", "vlan": 20}],
}


def run(namespace, line):
    return commands.run(*lab.Lab.within(namespace, *line.split()))


@pytest.fixture(scope="module")
def chain(tmp_path_factory, front):
    folder = tmp_path_factory.mktemp("vlans")
    steps = [
        {
            "firewall": {
                "default": "deny",
                "rules": ["allow outbound ip", "allow tcp to any port 7000"],
            }
        },
        inspect_step(folder, RULE, on_match=[{"sids": 1, "mark": "bulk"}]),
        {"limit": {"mark": "bulk", "rate": "20mbit"}},
        {"nat": NAT},
    ]
    path = write_chain(folder, *steps, name="vlans", ports=PORTS, front=front, max_flows=4096)
    with lab.network(addressed=False) as network, vlan_hosts(network, [10, 20]) as hosts:
        run(network.server, f"ip address add {ROUTER}/24 dev wire")
        for host in hosts.values():
            run(host, f"ip address add {HOST}/24 dev wire")
            run(host, f"ip route add default via {GATEWAY}")
        with live(network, path) as running:
            running.hosts, running.path = hosts, path
            running.status = lambda: watching.status(running.name)[0].model_dump()
            yield running


@contextmanager
def connection(near, far, to, port=7001):
    """Its two ends. The server listens on `port`."""
    with within(far, lambda: socket.create_server(("", port))) as listener:
        listener.settimeout(60)
        client = within(near, lambda: socket.create_connection(to, 60))
        server = listener.accept()[0]
    server.settimeout(60)
    with client, server:
        yield client, server


def outbound(chain, vlan):
    return connection(chain.hosts[vlan], chain.network.server, (ROUTER, 7001))


def exchange(first, second):
    for sender, receiver in ((first, second), (second, first)):
        sender.sendall(b"hello")
        assert receiver.recv(100) == b"hello"


def test_both_vlans_reach_the_untagged_uplink(chain):
    for vlan, host in chain.hosts.items():
        assert " 1 received" in run(host, f"ping -c1 -W20 -s3000 {ROUTER}")
        hops = run(host, f"traceroute -n -q1 -N1 -m3 -w9 {ROUTER}").splitlines()[1:]
        assert [line.split()[1] for line in hops] == [GATEWAY, ROUTER]
        with outbound(chain, vlan) as (client, server):
            exchange(client, server)
            assert server.getpeername()[0] == PUBLIC


def test_a_forward_leads_to_one_vlan_until_its_server_is_blocked(chain):
    with ExitStack() as stack:
        both = [
            stack.enter_context(connection(near, chain.hosts[20], (PUBLIC, 8080), 7000))
            for near in (chain.network.server, chain.hosts[10])
        ]
        assert [server.getpeername()[0] for _, server in both] == [ROUTER, PUBLIC]
        exchange(*both[1])
        client, server = both[0]
        chain.run("block", HOST)
        client.sendall(b"late")
        until(lambda: chain.dropped().get("address_blocked", 0) >= 2)
        server.settimeout(0)
        with pytest.raises(BlockingIOError):
            server.recv(100)
        chain.run("unblock", HOST)
        server.settimeout(60)
        assert server.recv(100) == b"late"


def test_a_host_outside_cannot_become_the_insides_router(chain):
    host, impostor = chain.hosts[10], "02:00:00:00:06:66"
    run(host, f"ping -c1 -W20 {GATEWAY}")
    link = Ether(src=impostor, dst="ff:ff:ff:ff:ff:ff") / Dot1Q(vlan=10)
    frames = [
        link / ARP(op=2, hwsrc=impostor, psrc=GATEWAY, hwdst=impostor, pdst=GATEWAY),
        link / IPv6(src="fe80::666", dst="ff02::1", hlim=255) / ICMPv6ND_RA(),
    ]
    before, wire = chain.dropped(), Wire(chain.network.server)
    with wire.socket:
        wire.send(frames)
    for reason in ("gateway_arp", "gateway_ipv6"):
        until(lambda reason=reason: chain.dropped().get(reason, 0) > before.get(reason, 0))
    [entry] = json.loads(run(host, f"ip -json neighbour show {GATEWAY}"))
    assert entry["lladdr"] == "02:54:cb:00:71:09"
    assert "default" not in run(host, "ip -6 route")


def kill_front(chain):
    front = chain.pid("front")
    os.kill(front, signal.SIGKILL)
    until(lambda: chain.pid("front") != front and chain.status()["state"] == "up")


def down_and_up_after_a_kill(chain):
    """So that `down` finds no saved flows. It keeps the journal, and still ends the blocks."""
    chain.run("block", "192.0.2.7")
    for pid in [chain.pid("supervisor"), chain.pid("front")]:
        os.kill(pid, signal.SIGKILL)
    chain.run("down", chain.name)
    chain.run("up", chain.path)
    assert chain.json("blocks") == []


@pytest.mark.parametrize("fault", [kill_front, down_and_up_after_a_kill])
def test_a_marked_download_on_another_port_outlasts_the_front_end(chain, fault):
    content = random.Random(1).randbytes(600_000)
    with (
        outbound(chain, 10) as (client, server),
        outbound(chain, 20) as idle,
        client.makefile("rb") as stream,
        ThreadPoolExecutor(1) as thread,
    ):
        assert server.getpeername()[1] != client.getsockname()[1]
        client.sendall(b"BULK")
        assert server.recv(100) == b"BULK"
        sent = thread.submit(server.sendall, content)
        assert stream.read(100_000) == content[:100_000]
        fault(chain)
        exchange(*idle[::-1])
        assert stream.read(500_000) == content[100_000:]
        sent.result()
        before = chain.status()["steps"][2]["passed"]
        exchange(server, client)
        assert chain.status()["steps"][2]["passed"] > before
        port = client.getsockname()[1]
        [flow] = [each for each in watching.flows(chain.name) if each.src_port == port]
        assert (flow.marks, flow.translated.src_port) == (["bulk"], server.getpeername()[1])
