"""Real TCP stacks on either side of a live chain."""

import hashlib
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from appliance.bench import lab
from appliance.host import commands
from harness import inspect_step, write_chain
from wires import PORTS, live, until, within

RULES = """
drop tcp any any -> any any (msg:"forbidden"; flow:established; content:"FORBIDDEN"; sid:1;)
reject tcp any any -> any any (msg:"refused"; flow:established; content:"REFUSED"; sid:2;)
alert tcp any any -> any any (msg:"trusted"; flow:established; content:"TRUSTED"; %s sid:3;)
"""
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
versions = pytest.mark.parametrize("version", [4, 6])


@pytest.fixture(scope="module")
def chain(tmp_path_factory, pairing):
    folder = tmp_path_factory.mktemp("live")
    rules = ["deny tcp to any port 23", "allow outbound ip"]
    steps = [
        {"firewall": {"default": "deny", "rules": rules}},
        inspect_step(folder, RULES % pairing.bypass),
    ]
    with (
        lab.network() as network,
        live(network, write_chain(folder, *steps, name="traffic", ports=PORTS)) as running,
    ):
        yield running


def sockets(chain, version, kind):
    def make():
        end = socket.socket(FAMILIES[version], kind)
        end.settimeout(60)
        return end

    return within(chain.network.client, make), within(chain.network.server, make)


@contextmanager
def connection(chain, version):
    client, listener = sockets(chain, version, socket.SOCK_STREAM)
    with client, listener:
        listener.bind((lab.SERVER[version], 0))
        listener.listen()
        client.connect(listener.getsockname())
        with listener.accept()[0] as server:
            server.settimeout(60)
            yield client, server


def flow_of(chain, client):
    port = client.getsockname()[1]
    return next(flow for flow in chain.json("flows") if flow.get("src_port") == port)


def alerts_of(chain, client):
    port = client.getsockname()[1]
    found = (a for a in chain.json("alerts") if port in (a["src_port"], a["dest_port"]))
    return [(each["alert"]["signature_id"], each["alert"]["action"]) for each in found]


def download(client, server, content):
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(server.sendall, content)
        digest, left = hashlib.sha256(), len(content)
        while left:
            data = client.recv(1 << 20)
            assert data
            digest.update(data)
            left -= len(data)
        sending.result()
    assert digest.digest() == hashlib.sha256(content).digest()


@versions
@pytest.mark.parametrize("offloads", ["on", "off"])
def test_100_mb_arrive_identical_in_full_size_frames(chain, version, offloads):
    for end in (chain.network.client, chain.network.server):
        commands.run(*chain.network.within(end, "ethtool", "-K", "wire", "tx", offloads))
    before = chain.status()
    with connection(chain, version) as (client, server):
        download(client, server, random.Random(version).randbytes(100_000_000))
    after = chain.status()
    # Frames of 1,514 bytes hold 1,448 of data over IPv4, and 1,428 over IPv6.
    frames = after["packets_from_outside"] - before["packets_from_outside"]
    assert 100_000_000 / 1448 <= frames < 100_000_000 / 1200
    assert after["steps"][1]["inspected"] - before["steps"][1]["inspected"] >= frames - 100
    assert after["dropped"]["bad_checksum"] == after["dropped"]["edge_unusable"] == 0


@versions
def test_a_drop_rule_stops_its_download(chain, version):
    with connection(chain, version) as (client, server):
        download(client, server, bytes(50_000))
        server.sendall(b"FORBIDDEN")
        server.sendall(b"and all that follows")
        until(lambda: flow_of(chain, client).get("verdict") == "block")
        client.settimeout(2)  # long enough for several retransmissions
        with pytest.raises(TimeoutError):
            client.recv(1)
        assert until(lambda: alerts_of(chain, client)) == [(1, "blocked")]


@versions
@pytest.mark.parametrize("speaker", [0, 1], ids=["client", "server"])
def test_a_reject_rule_resets_both_ends(chain, version, speaker):
    with connection(chain, version) as ends:
        download(*ends, b"a greeting")
        ends[speaker].sendall(b"REFUSED")
        for end in ends:
            with pytest.raises(ConnectionResetError):
                end.recv(1)
        assert until(lambda: alerts_of(chain, ends[0])) == [(2, "blocked")]


def test_a_bypassed_download_stops_reaching_the_ids(chain):
    with connection(chain, 4) as (client, server):
        download(server, client, b"TRUSTED")
        download(client, server, b"an answer")  # Snort gives its verdict on the next packet
        until(lambda: flow_of(chain, client).get("verdict") == "bypass")
        before = chain.status()["steps"][1]
        download(client, server, b"FORBIDDEN" + random.Random(0).randbytes(10_000_000))
        # The counts of an offloaded flow come a moment later.
        until(lambda: chain.status()["steps"][1]["bypassed"] - before["bypassed"] > 6900)
        after = chain.status()["steps"][1]
    received = [step["workers"][0]["engine"]["received"] for step in (before, after)]
    assert received[1] - received[0] < 20  # ARP and the like


@versions
def test_the_firewall_denies_a_port_and_everything_inbound(chain, version):
    for port, outbound in ((23, True), (2222, False)):
        ends = sockets(chain, version, socket.SOCK_STREAM)
        caller, listener = ends if outbound else ends[::-1]
        with caller, listener:
            listener.bind(((lab.SERVER if outbound else lab.CLIENT)[version], port))
            listener.listen()
            caller.settimeout(1)
            with pytest.raises(TimeoutError):
                caller.connect(listener.getsockname())
    assert chain.status()["steps"][0]["rule_hits"][0] > 0


@versions
def test_fragments_and_icmp_errors_return_with_their_flow(chain, version):
    client, server = sockets(chain, version, socket.SOCK_DGRAM)
    with client:
        with server:
            server.bind((lab.SERVER[version], 0))
            client.connect(server.getsockname())
            client.send(bytes(5000))
            question, sender = server.recvfrom(9000)
            server.sendto(question + b"!", sender)
            assert client.recv(9000) == bytes(5000) + b"!"
        client.send(b"is anybody there?")
        with pytest.raises(ConnectionRefusedError):
            client.recv(1)


@versions
def test_ping_goes_out_but_not_in(chain, version):
    def ping(namespace, target, seconds):
        command = chain.network.within(namespace, "ping", "-c1", "-W", seconds, target[version])
        return subprocess.run(command, capture_output=True).returncode

    assert ping(chain.network.client, lab.SERVER, 30) == 0
    assert ping(chain.network.server, lab.CLIENT, 1) == 1


def test_the_commands_speak_to_people_too(chain):
    with connection(chain, 6) as (client, server):
        download(server, client, b"TRUSTED")
        port = client.getsockname()[1]
        assert f"[fd99::1]:{port}" in chain.run("flows").stdout
        until(lambda: alerts_of(chain, client))
    assert f"allowed  3  trusted  TCP [fd99:0000:0000:0000:0000:0000:0000:0001]:{port}" in (
        chain.run("alerts", "--limit", 1).stdout
    )
    assert "traffic is up between inside" in chain.run("status").stdout
