"""Offloaded downloads through other kinds of chain, and on a host without BPF."""

import sys
from contextlib import ExitStack

import pytest

import harness
from appliance.bench import lab
from appliance.host import commands
from harness import REPOSITORY, inspect_step, tandem, write_chain
from offloading import PATHS, RULES, Offloading, offloading
from vhost_hosts import vhost_hosts
from wires import PORTS, live, until

PUBLIC, ROUTER, GATEWAY = "203.0.113.9", "203.0.113.1", "10.99.0.254"


def ip(namespace, line):
    commands.run("ip", "-n", namespace, *line.split())


def blocks_and_completes(chain, download, address):
    chain.run("block", address, chain.name)
    chain.stops(download, "address_blocked")
    chain.run("unblock", address, chain.name)
    chain.carries(download.port)
    chain.completes(download)


@pytest.mark.parametrize("path", PATHS)
def test_through_a_nat_gateway(tmp_path, path, front):
    nat = {"to": PUBLIC, "gateway": GATEWAY, "via": ROUTER, "ports": "2000-2999"}
    steps = [inspect_step(tmp_path, RULES), {"nat": nat}]
    with offloading(tmp_path, path, steps, addressed=False, front=front) as chain:
        ip(chain.network.client, f"address add {lab.CLIENT[4]}/24 dev wire")
        ip(chain.network.client, f"route add default via {GATEWAY}")
        ip(chain.network.server, f"address add {ROUTER}/24 dev wire")
        with chain.download(address=ROUTER) as download:
            address, port = download.server.getpeername()
            assert (address, port // 1000) == (PUBLIC, 2)
            blocks_and_completes(chain, download, lab.CLIENT[4])
            received = sum(each.received for each in download.segments())

            def translated():
                counted = chain.status()["steps"][1]
                return counted["outbound"] + counted["inbound"]

            until(lambda: translated() >= received)  # the last tally may be on its way


def test_snort_lets_a_flow_go_too(tmp_path):
    harness.require("snort")
    steps = [inspect_step(tmp_path, RULES, engine="snort", bypass_encrypted_kb=64)]
    with (
        offloading(tmp_path, "kernel", steps, front_cores=2) as chain,
        chain.download() as download,
    ):
        blocks_and_completes(chain, download, lab.SERVER[4])


def test_between_a_vm_and_a_kernel_port(tmp_path):
    with lab.network() as network, vhost_hosts(network, ["inside"]) as ports:
        path = write_chain(tmp_path, inspect_step(tmp_path, RULES), ports=ports, max_flows=1024)
        chain = Offloading(network, "test", "switch")
        with live(network, path), chain.download() as download:
            blocks_and_completes(chain, download, lab.SERVER[4])


def test_each_vm_on_a_shared_uplink_gets_its_own_download(tmp_path):
    ports = PORTS | {"inside": ["inside", "second"]}
    path = write_chain(tmp_path, inspect_step(tmp_path, RULES), ports=ports, max_flows=1024)
    with lab.network() as network, ExitStack() as stack:
        other = f"{network.client}2"
        commands.run("ip", "netns", "add", other)
        stack.callback(commands.run, "ip", "netns", "delete", other)
        ip(network.middle, f"link add second up type veth peer name wire netns {other}")
        ip(other, "address add 10.99.0.3/24 dev wire")
        ip(other, "link set wire up")
        stack.enter_context(live(network, path))
        chain = Offloading(network, "test", "switch")
        with chain.download() as first, chain.download(other) as second:
            chain.run("block", "10.99.0.3")
            chain.stops(second, "address_blocked")
            chain.carries(first.port)
            chain.run("unblock", "10.99.0.3")
            first.arrives_whole()
            chain.completes(second)


def test_without_bpf_that_is_said_and_the_file_arrives(tmp_path):
    path = write_chain(tmp_path, inspect_step(tmp_path, RULES), ports=PORTS, max_flows=1024)
    without = [sys.executable, REPOSITORY / "tests/support/without.py", "bpf"]
    with lab.network() as network:
        chain = Offloading(network, "test", "front")
        tandem("up", path, prefix=[*without, *network.tandem()])
        try:
            with chain.download() as download:
                download.goes_on(1 << 20)
                [warning] = until(lambda: chain.status()["warnings"])
                assert "BPF" in warning
                assert warning in chain.run("status", "--check").stdout
                chain.completes(download)
            assert chain.carried("kernel") == 0
        finally:
            chain.run("down", "test")
