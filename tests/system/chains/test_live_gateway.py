"""Real clients and servers on either side of one chain that has most kinds of step.

client namespace            the chain           server namespace         far namespace
10.0.0.2, .11, .12 ──── .254   203.0.113.9 ──── 203.0.113.1, router ──── 198.51.100.7
"""

import json
import os
import re
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from appliance.bench import lab
from appliance.host import commands
from appliance.service import watching
from harness import SHARDS, inspect_step, write_chain
from packets import read_pcap
from wires import PORTS, live, until, within

PUBLIC, VIRTUAL, FAR = "203.0.113.9", "203.0.113.80", "198.51.100.7"
BACKENDS = ["10.0.0.11", "10.0.0.12"]
RULES = """
alert http any any -> any any (msg:"bulk"; http.uri; content:"/bulk"; sid:1;)
alert udp any any -> any any (msg:"odd"; content:"DIVERT"; sid:2;)
alert udp any any -> any any (msg:"hostile"; content:"HOSTILE"; sid:3;)
"""


class Page(BaseHTTPRequestHandler):
    """Says who asked whom, and then sends as many bytes as the path ends in."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = f"{self.client_address[0]} {self.server.server_address[0]}\n".encode()
        body += bytes(int(re.search(r"\d*$", self.path)[0] or 0))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self):  # without looking its name up
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


@contextmanager
def serving(namespace, address):
    with within(namespace, lambda: Server((address, 80), Page)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def run(namespace, *command):
    return commands.run(*lab.Lab.within(namespace, *command))


def ip(namespace, commands):
    subprocess.run(["ip", "-n", namespace, "-batch", "-"], input=commands.encode(), check=True)


def curl(namespace, url):
    return run(namespace, "curl", "-sS", "--noproxy", "*", "--max-time", "60", url).split()[:2]


def udp(namespace, address, port=0):
    end = within(namespace, lambda: socket.socket(type=socket.SOCK_DGRAM))
    end.settimeout(30)
    end.bind((address, port))
    return end


def connect(namespace, address):
    return within(namespace, lambda: socket.create_connection((address, 80), 30))


def ask(connection):
    """The two addresses on the page."""
    connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
    text = b""
    while not text.partition(b"\r\n\r\n")[2].endswith(b"\n"):
        text += (data := connection.recv(1000))
        if not data:
            raise ConnectionResetError
    return text.decode().split()[-2:]


def steps_in(folder):
    reactions = [
        {"sids": 1, "mark": "bulk"},
        {"sids": 2, "mark": "odd"},
        {"sids": 3, "block": "server", "seconds": 500},
    ]
    health = {"interval_ms": 200, "fall": 5, "rise": 1}
    forwards = [{"port": 8080, "to": "10.0.0.11:80"}]
    return [
        inspect_step(folder, RULES, on_match=reactions),
        {"limit": {"mark": "bulk", "rate": "4mbit"}},
        {"divert": {"mark": "odd", "to": "aside"}},
        {"record": {"mark": "bulk", "folder": "captures", "file_mb": 1, "files": 2}},
        {"balance": {"address": VIRTUAL, "port": 80, "backends": BACKENDS, "health": health}},
        {
            "nat": {
                "to": PUBLIC,
                "gateway": "10.0.0.254",
                "via": "203.0.113.1",
                "forwards": forwards,
            }
        },
        {"mirror": {"interface": "copy0", "match": "udp to any port 7"}},
    ]


@pytest.fixture(scope="module")
def chain(tmp_path_factory, front):
    folder = tmp_path_factory.mktemp("gateway")
    with ExitStack() as stack:
        network = stack.enter_context(lab.network(addressed=False))
        far = f"{network.server}-far"
        commands.run("ip", "netns", "add", far)
        stack.callback(commands.run, "ip", "netns", "delete", far)
        inside = "".join(f"address add {a}/24 dev wire\n" for a in ["10.0.0.2", *BACKENDS])
        ip(network.client, f"{inside}route add default via 10.0.0.254\n")
        ip(
            network.server,
            "address add 203.0.113.1/24 dev wire\n"
            f"link add far up type veth peer wire netns {far}\n"
            "address add 198.51.100.1/24 dev far\n",
        )
        run(network.server, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        ip(
            far,
            f"link set wire up\naddress add {FAR}/24 dev wire\nroute add default via 198.51.100.1",
        )
        ip(network.middle, "link add aside type veth peer honeypot\nlink set honeypot up\n")
        stack.enter_context(serving(far, FAR))
        stack.enter_context(serving(network.client, BACKENDS[0]))
        steps = steps_in(folder)

        def write(*others, **settings):
            own = {"name": "gateway", "ports": PORTS, "front": front}
            own["front_cores"] = SHARDS or (1 if front == "builtin" else 2)
            return write_chain(folder, *others, **own | {"max_flows": 10000} | settings)

        running = stack.enter_context(live(network, write(*steps)))
        running.far, running.folder, running.steps, running.write = far, folder, steps, write
        running.status = lambda: watching.status(running.name)[0].model_dump()  # beats the CLI
        yield running
        running.run("down", running.name)
        left = json.loads(commands.run("ip", "-n", network.middle, "-json", "link"))
        assert not [e for e in left if e["ifname"] == "copy0"]
        assert not [e for e in left if e["ifname"] == "aside" and "UP" in e["flags"]]


def step(chain, kind):
    return next(each for each in chain.status()["steps"] if each["kind"] == kind)


def test_curl_ping_and_traceroute_cross_the_nat(chain):
    client = chain.network.client
    assert curl(client, f"http://{FAR}/") == [PUBLIC, FAR]
    assert " 2 received" in run(client, "ping", "-c2", "-i0.1", "-W20", "-s3000", FAR)
    for method in ("-Mdefault", "-Micmp"):
        lines = run(
            client, "traceroute", method, "-n", "-q1", "-N1", "-m5", "-w9", FAR
        ).splitlines()[1:]
        assert [line.split()[1] for line in lines] == ["10.0.0.254", "203.0.113.1", FAR]


def test_a_fragmented_exchange_crosses_the_nat_and_is_mirrored(chain):
    listen = ["tcpdump", "-lnc8", "--immediate-mode", "-Zroot", "-icopy0", "ip"]
    command = lab.Lab.within(chain.network.middle, "timeout", "60", *listen)
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as dump,
        udp(chain.network.client, "10.0.0.2") as client,
        udp(chain.far, FAR, 7) as server,
    ):
        until(lambda: "listening" in dump.stderr.readline())
        curl(chain.network.client, f"http://{FAR}/")
        client.sendto(question := os.urandom(5000), (FAR, 7))
        data, sender = server.recvfrom(9000)
        assert (data, sender[0]) == (question, PUBLIC)
        server.sendto(question[::-1], sender)
        assert client.recv(9000) == question[::-1]
        seen = dump.stdout.read().splitlines()
    assert [line.split()[2].startswith(PUBLIC) for line in seen] == [True] * 4 + [False] * 4


def test_a_forwarded_port_works_from_both_sides(chain):
    assert curl(chain.far, f"http://{PUBLIC}:8080/") == [FAR, "10.0.0.11"]
    assert curl(chain.network.client, f"http://{PUBLIC}:8080/") == [PUBLIC, "10.0.0.11"]


def test_a_back_end_dies_and_only_its_connections_notice(chain):
    def healthy():
        return [each["up"] for each in step(chain, "balance")["backends"]]

    with ExitStack() as stack:
        with serving(chain.network.client, BACKENDS[1]):
            until(lambda: healthy() == [True, True])
            connections = [stack.enter_context(connect(chain.far, VIRTUAL)) for _ in range(24)]
            before = list(map(ask, connections))
        assert {tuple(each) for each in before} == {(FAR, each) for each in BACKENDS}
        ip(chain.network.client, f"address del {BACKENDS[1]}/24 dev wire")
        until(lambda: healthy() == [True, False])
        for connection, answer in zip(connections, before, strict=True):
            if answer[1] == BACKENDS[0]:
                assert ask(connection) == answer
                continue
            connection.settimeout(0.02)
            with pytest.raises(TimeoutError):
                ask(connection)
        for _ in range(10):
            assert ask(stack.enter_context(connect(chain.far, VIRTUAL))) == [FAR, BACKENDS[0]]
    assert "10.0.0.12:80 is down" in chain.run("status").stdout


def test_a_marked_download_is_held_back_and_recorded(chain):
    earlier = len(chain.json("alerts"))  # the other front end's chain had the same name
    curl(chain.network.client, f"http://{FAR}/plain3000000")
    assert step(chain, "limit")["passed"] == 0
    curl(chain.network.client, f"http://{FAR}/bulk2200000")
    assert step(chain, "limit")["passed"] > 2_200_000 / 1448
    assert step(chain, "limit")["delayed"] > 0
    [alert] = until(lambda: chain.json("alerts")[earlier:])
    assert (alert["alert"]["signature_id"], alert["src_ip"]) == (1, "10.0.0.2")
    [flow] = [each for each in watching.flows(chain.name) if each.marks == ["bulk"]]
    assert (flow.src_ip, flow.translated.src_ip) == ("10.0.0.2", PUBLIC)

    files = sorted((chain.folder / "captures").iterdir())
    assert [path.name for path in files] == [f"gateway-step4-0000000{n}.pcapng" for n in (2, 3)]
    assert 1_000_000 < files[0].stat().st_size <= 1 << 20
    assert {record.data[26:30] for record in read_pcap(files[0])} == {
        socket.inet_aton(each) for each in ("10.0.0.2", FAR)
    }


def test_a_marked_flow_is_diverted(chain):
    def listen():
        end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        end.bind(("honeypot", 0x800))
        end.settimeout(30)
        return end

    with within(chain.network.middle, listen) as pot, udp(chain.network.client, "") as client:
        client.sendto(b"DIVERT", (FAR, 9))
        assert pot.recv(2000).endswith(b"DIVERT")
        client.sendto(b"and the rest", (FAR, 9))
        assert pot.recv(2000).endswith(b"and the rest")
    assert chain.dropped()["diverted"] == 2


def test_rules_and_operators_block_addresses(chain):
    def blocks():
        return {each["address"]: each["seconds"] for each in chain.json("blocks")}

    with udp(chain.network.client, "") as client:
        client.sendto(b"HOSTILE", (FAR, 9))
        assert 400 < until(blocks)[FAR] <= 500
        client.sendto(b"harmless", (FAR, 10))
        until(lambda: chain.dropped().get("address_blocked"))
    chain.run("block", "2001:db8::1", "--seconds", 9000)
    chain.run("unblock", FAR)
    assert list(blocks()) == ["2001:db8::1"]
    assert curl(chain.network.client, f"http://{FAR}/") == [PUBLIC, FAR]
    assert "not one address" in chain.run("block", "10.0.0.0/8", status=2).stderr


def test_edits_keep_connections_bindings_and_workers(chain):
    def edit(*steps):
        result = json.loads(chain.run("reload", chain.write(*steps), "--json").stdout)
        assert [ask(each) for each in connections] == [[PUBLIC, FAR]] * len(connections)
        status = chain.status()
        assert (status["state"], status["unapplied"]) == ("up", [])
        return [result[how] for how in ("added", "changed", "removed")]

    def workers():
        ports = {each.getsockname()[1] for each in connections}
        found = (each for each in watching.flows(chain.name) if each.src_port in ports)
        return {each.src_port: each.worker for each in found if each.proto == 6}

    inspect, *others = chain.steps
    nat, firewall = others[-2], {"firewall": {"default": "deny", "rules": "allow outbound ip"}}
    pids = chain.pid("front"), chain.pid("step1-worker1")
    with ExitStack() as stack:

        def open_more():
            return [stack.enter_context(connect(chain.network.client, FAR)) for _ in range(20)]

        connections = open_more()
        two = {"inspect": inspect["inspect"] | {"workers": 2}}
        assert edit(firewall, two, nat) == [[1], [2], [2, 3, 4, 5, 7]]
        assert set(workers().values()) == {1}
        connections += open_more()
        assert set(workers().values()) == {1, 2}

        assert edit(inspect, nat, {"monitor": {"module": "flow-log", "folder": "log"}})[0] == [3]
        assert step(chain, "inspect")["flows_inherited"] > 0
        assert (chain.pid("front"), chain.pid("step1-worker1")) == pids
        assert "step1-worker2" not in str(chain.status()["processes"])

        refused = chain.write(inspect, nat, max_flows=2000)
        assert "max_flows: only a restart can" in chain.run("reload", refused, status=2).stderr
        broken = chain.write(nat, inspect_step(chain.folder, "alert nonsense\n"))
        assert "none of these rules" in chain.run("reload", broken, status=2).stderr
        assert ask(connections[0]) == [PUBLIC, FAR]

    def logged():
        return "".join(path.read_text() for path in (chain.folder / "log").iterdir())

    until(lambda: logged().count('"state":"closed"') == 40)
    os.kill(pids[0], 9)
    until(lambda: chain.pid("front") != pids[0] and chain.status()["state"] == "up")
    assert [each["kind"] for each in chain.status()["steps"]] == ["inspect", "nat", "monitor"]
    assert curl(chain.network.client, f"http://{FAR}/") == [PUBLIC, FAR]
