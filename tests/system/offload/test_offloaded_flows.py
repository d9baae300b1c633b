"""Which flows leave the front end, and what the chain still knows of them."""

import socket
from contextlib import ExitStack

import pytest

import tls_downloads
from appliance.bench import lab
from appliance.host import commands
from harness import inspect_step
from offloading import PATHS, RULES, offloading
from vlan_hosts import vlan_hosts
from wires import until, within

HELD_PORTS = {"monitor": 8001, "limit": 8002}
QUIC_INITIAL, QUIC_DATA = b"\xc0\0\0\0\1" + bytes(1195), b"\x40" + bytes(1199)


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """Both at once, so that their first flows expire together."""
    with ExitStack() as stack:
        made = {}
        for path in PATHS:
            folder = tmp_path_factory.mktemp(path)
            sees = {kind: {"match": f"tcp to any port {n}"} for kind, n in HELD_PORTS.items()}
            steps = [
                {"firewall": {"default": "deny", "rules": ["allow outbound ip"]}},
                inspect_step(folder, RULES, bypass_encrypted_kb=1024),
                {"monitor": {"module": "flow-log", "folder": "kept"} | sees["monitor"]},
                {"limit": {"rate": "1gbit"} | sees["limit"]},
            ]
            made[path] = chain = stack.enter_context(offloading(folder, path, steps))
            with chain.download() as chain.first:
                chain.completes(chain.first)
        yield made


@pytest.fixture(params=PATHS)
def chain(chains, request):
    return chains[request.param]


@pytest.mark.parametrize("version", [4, 6])
def test_a_long_tls_flow_is_offloaded_and_counted(chain, version):
    before = chain.adds_up()
    with chain.download(address=lab.SERVER[version]) as download:
        [row] = [
            each for each in chain.run("flows").stdout.splitlines() if f":{download.port} " in each
        ]
        assert chain.path in row.split()
        assert f"% {chain.path}" in chain.run("status", chain.name).stdout
        assert chain.status()["offload"]["flows"] == 1
        chain.completes(download)
        until(lambda: chain.flow(download.port)["state"] == "closed")
        size = chain.flow(download.port)["bytes"]
    after = chain.adds_up()
    for key in ("bytes_in", "bytes_out"):
        assert size <= after[key] - before[key] < size + 10_000  # and ARP
    assert after["offload"]["started"] == before["offload"]["started"] + 1
    [other] = set(PATHS) - {chain.path}
    assert (after["paths"][other]["packets"], after["warnings"]) == (0, [])
    until(lambda: chain.status()["offload"]["flows"] == 0)


def test_a_flow_that_a_step_must_see_stays_on_the_front_end(chain):
    ends = chain.network.client, chain.network.server
    started = chain.status()["offload"]["started"]
    with ExitStack() as stack:
        held = [
            stack.enter_context(tls_downloads.download(*ends, port=port))
            for port in HELD_PORTS.values()
        ]
        for download in held:
            download.goes_on(1 << 20)
        with chain.download() as free:  # which began later
            chain.completes(free)
        for download in held:
            assert chain.flow(download.port)["path"] == "front"
            download.arrives_whole()
            chain.has_counted(download)
    assert chain.adds_up()["offload"]["started"] == started + 1


def test_a_flow_on_a_vlan_keeps_its_tag(chain):
    network = chain.network
    far_side = lab.Lab(network.server, network.middle, network.client)
    with vlan_hosts(network, [7]) as near, vlan_hosts(far_side, [7]) as far:
        for number, host in enumerate((near[7], far[7]), 1):
            commands.run("ip", "-n", host, "address", "add", f"10.7.0.{number}/24", "dev", "wire")
        with chain.download(near[7], far[7], address="10.7.0.2") as download:
            assert chain.flow(download.port)["vlan"] == [7]
            chain.completes(download)


def test_quic_goes_by_the_policy_and_other_udp_stays_with_the_engine(chain):
    def exchange(client, server, datagram, count):
        for _ in range(count):
            client.send(datagram)
            assert server.recv(2000) == datagram
            server.send(datagram)
            assert client.recv(2000) == datagram

    def pair(stack):
        ends = []
        for namespace, address in ((network.client, lab.CLIENT), (network.server, lab.SERVER)):
            end = within(namespace, lambda: socket.socket(type=socket.SOCK_DGRAM))
            stack.enter_context(end).bind((address[4], 0))
            end.settimeout(60)
            ends.append(end)
        ends[0].connect(ends[1].getsockname())
        ends[1].connect(ends[0].getsockname())
        return ends

    network = chain.network
    with ExitStack() as stack:
        quic, plain = pair(stack), pair(stack)
        ports = [client.getsockname()[1] for client, _ in (quic, plain)]
        exchange(*quic, QUIC_INITIAL, rounds := 1)
        while chain.flow(ports[0])["path"] != chain.path:
            assert rounds < 5000, "it was never offloaded"
            for ends in (quic, plain):
                exchange(*ends, QUIC_DATA, 100)
            rounds += 100
        before = chain.carried(chain.path)
        exchange(*quic, QUIC_DATA, 100)
        until(lambda: chain.flow(ports[0])["packets"] == 2 * (rounds + 100))
        assert chain.carried(chain.path) - before >= 200 * len(QUIC_DATA)
        assert chain.flow(ports[1])["path"] == "engine"
    chain.adds_up()


def test_a_flow_that_was_offloaded_expires(chain):
    until(lambda: not chain.flow(chain.first.port), 180)
    assert chain.adds_up()["flows"]["expired"] > 0
