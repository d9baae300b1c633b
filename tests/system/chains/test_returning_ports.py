"""Kernel ports that are deleted, renamed or moved away under a live chain, and come back."""

import fcntl
import select
import struct
from pathlib import Path

import pytest

from appliance.bench import lab
from appliance.host import commands
from appliance.runtime import kernel_ports
from harness import frozen, write_chain
from packets import CLIENT, Flow
from ports_lab import Chain, ip, link, plug
from wires import PORTS, Wire, live, until, within

FRAME = bytes(Flow().udp(CLIENT, b"x" * 30))
TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002


class Site(Chain):
    def carries(self):
        """One frame crosses each way, and is counted."""
        self.wait_for()
        before = self.status()
        client, server = Wire(self.network.client), Wire(self.network.server)
        for near, far in ((client, server), (server, client)):
            near.send([FRAME])
            assert far.receive(1) == [FRAME]
        after = self.status()
        assert after["packets_out"] == before["packets_out"] + 2
        assert after["packets_in"] == after["packets_out"] + sum(after["dropped"].values())
        assert link(self.network, "inside")["promiscuity"] == 1
        assert self.port().guard


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its inside port is not there when it starts."""
    mirror = {"mirror": {"interface": "copies"}}
    path = write_chain(tmp_path_factory.mktemp("chain"), mirror, ports=PORTS, max_flows=1024)
    with lab.network(addressed=False) as network:
        ip(network, "link delete inside", "link add copies type veth peer name listener")
        found = Site(network, "test")
        found.warnings = [found.run(command, path).stderr for command in ("check", "up")]
        try:
            plug(network)
            yield found
        finally:
            found.run("down", "test")


def test_a_chain_starts_before_its_port_exists(site):
    for warning in site.warnings:
        assert "there is no interface inside. This host has: outside, " in " ".join(warning.split())
    site.carries()


def test_a_veth_that_is_made_again_resumes_and_what_it_missed_is_counted(site):
    site.unplug()
    assert site.port().problem.cause == "there is no interface inside"
    Wire(site.network.server).send([FRAME] * 3)
    until(lambda: site.dropped() == {"edge_send_failed": 3})
    plug(site.network)
    site.carries()
    assert site.dropped() == {"edge_send_failed": 3}


def test_a_tap_resumes_each_time_that_its_vm_starts(site):
    def start_vm():
        tap = Path("/dev/net/tun").open("r+b", buffering=0)  # noqa: SIM115
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", b"inside", TAP_WITHOUT_HEADER))
        return tap

    site.unplug()
    for _ in range(2):
        with within(site.network.middle, start_vm) as tap:
            site.wait_for()
            server = Wire(site.network.server)
            tap.write(FRAME)
            assert server.receive(1) == [FRAME]
            server.send([FRAME])
            assert select.select([tap], [], [], 30)[0]
            assert tap.read(2048) == FRAME
    plug(site.network)
    site.carries()


def test_a_port_is_followed_by_its_name(site):
    ip(site.network, "link set inside down", "link set inside name other")
    until(lambda: link(site.network, "other")["promiscuity"] == 0)
    until(
        lambda: (
            "clsact"
            not in commands.run("tc", "-n", site.network.middle, "qdisc", "show", "dev", "other")
        )
    )
    ip(site.network, "link set other name inside")
    site.carries()


@pytest.mark.parametrize("watched", [True, False])
def test_a_port_that_leaves_the_namespace_and_returns_with_its_index(site, watched):
    network, index = site.network, link(site.network, "inside")["ifindex"]

    def go_and_return():
        ip(network, f"link set inside netns {network.server}")
        commands.run("ip", "-n", network.server, "link", "set", "inside", "netns", network.middle)

    if watched:
        with frozen(site.pid("supervisor")):  # so that it never sees the port missing
            go_and_return()
    else:
        site.kill("supervisor")
        go_and_return()
        assert site.port().present
        site.start_supervisor()
    assert link(network, "inside")["ifindex"] == index
    site.carries()


def test_live_traffic_is_not_diverted_to_a_port_that_is_not_there(site, tmp_path):
    steps = {"mirror": {"interface": "copies"}}, {"divert": {"to": "nowhere", "match": "udp"}}
    path = write_chain(tmp_path, *steps, ports=PORTS, max_flows=1024)
    assert "there is no interface nowhere. Create it" in site.run("reload", path, status=2).stderr


def test_a_mirrors_port_resumes(site):
    ip(site.network, "link delete copies", "link add copies type veth peer name wire")
    ip(site.network, "link set wire up")
    site.wait_for("copies")
    listener = Wire(site.network.middle)
    site.carries()
    assert listener.receive(2) == [FRAME, FRAME]


@pytest.mark.parametrize(
    ("spoil", "mend", "cause"),
    [
        ("link set inside master br0", "link set inside nomaster", "inside belongs to br0"),
        (
            "address add 192.0.2.1/24 dev inside",
            "address flush dev inside",
            "the host uses inside, as 192.0.2.1",
        ),
    ],
)
def test_a_port_that_comes_back_unfit_is_left_to_the_host(site, spoil, mend, cause):
    ip(site.network, "link add br0 type bridge")
    site.unplug()
    plug(site.network)
    ip(site.network, spoil)
    tables = site.network.within(site.network.middle, "nft", "list", "ruleset")
    until(lambda: '"inside"' not in commands.run(*tables) and not site.port().taken)
    assert site.port().problem.cause == cause
    assert link(site.network, "inside")["promiscuity"] == ("br0" in spoil)
    ip(site.network, mend, "link delete br0")
    site.carries()


def test_a_port_that_is_not_ethernet_is_not_taken(site):
    site.unplug()
    ip(site.network, "tuntap add inside mode tun")
    assert site.port().problem.cause == "inside is not an Ethernet interface"
    site.unplug()
    plug(site.network)
    site.carries()


def test_an_address_on_a_port_long_in_use_does_not_stop_traffic(site):
    ip(site.network, "address add 192.0.2.1/24 dev outside")
    within(
        site.network.middle, lambda: kernel_ports.tend(site.instance.folder, kernel_ports.News())
    )
    assert site.port("outside").unfit.cause == "the host uses outside, as 192.0.2.1"
    site.carries()
    ip(site.network, "address flush dev outside")


def test_a_port_that_is_set_down_stays_down_through_restarts(site):
    lost = site.dropped()
    ip(site.network, "link set outside down")
    site.kill("supervisor")
    site.kill("switch")
    site.unplug()
    site.start_supervisor()
    until(site.instance.switch.answers)  # it starts without its inside port
    plug(site.network)
    site.wait_for()
    assert site.port("outside").problem.cause == "outside is set down"
    ip(site.network, "link set outside up")
    client, server = Wire(site.network.client), Wire(site.network.server)
    until(lambda: client.send([FRAME]) or select.select([server.socket], [], [], 0.2)[0])
    assert site.dropped()["edge_send_failed"] >= lost["edge_send_failed"] > 0


def test_frames_over_the_mtu_are_counted_apart(site):
    before = site.dropped()["edge_send_failed"]
    ip(site.network, "link set outside mtu 1000")
    Wire(site.network.client).send([Flow().udp(CLIENT, bytes(1200))] * 2)
    until(lambda: site.port("outside").too_long == 2)
    assert site.port("outside").too_long_bytes == 1242
    assert site.dropped()["edge_send_failed"] == before + 2
    target = f"unix:{site.instance.switch.bridge_socket}"
    assert "tx_oversize_errors=2" in commands.run(
        "ovs-ofctl", "-O", "OpenFlow14", "dump-ports", target
    )
    ip(site.network, "link set outside mtu 1500")


def test_a_span_port_resumes(tmp_path):
    path = write_chain(
        tmp_path, {"record": {"folder": "."}}, name="span", ports={"span": "inside"}, max_flows=1024
    )
    with lab.network(addressed=False) as network, live(network, path):
        chain = Chain(network, "span")
        chain.unplug()
        plug(network)
        chain.wait_for()
        Wire(network.client).send([FRAME])
        until(lambda: chain.dropped() == {"consumed": 1})
