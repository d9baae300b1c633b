"""What PCI ports need of the real switch. DPDK's virtual devices and a veth stand in for NICs."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from scapy.all import Dot1AD, Dot1Q, Ether, raw

from appliance.bench import lab
from appliance.host import commands, native, topology
from appliance.runtime import attachments, dpdk
from appliance.runtime.instance import Instance
from harness import tandem, write_chain
from packets import read_pcap
from queues import passes_in_order, pollers_of_queues, received_by_pollers
from servers import Server, far_siblings
from tandem_ovs import steering
from tandem_ovs.pollers import pool_mb
from tandem_ovs.ports import PciPort
from wires import PORTS, Live, Wire, until

# `tandem`, with a Mellanox NIC at an address that no host has. Its interface is mlx0.
WITH_MELLANOX = """
import runpy
from appliance.host import mellanox
from appliance.runtime.launch import Launcher

start = Launcher.start
Launcher.start = lambda self, folder, _: start(self, folder, ["ffff:ff:1f.7"])
mellanox.interfaces = lambda address: ["mlx0"]
runpy.run_module("appliance", run_name="__main__")
"""


@pytest.fixture
def network(request):
    """A parameter says whether its hosts have addresses."""
    with lab.network(addressed=getattr(request, "param", True)) as made:
        yield made


@pytest.fixture
def bare(network, private_folders, tmp_path, monkeypatch):
    """A switch without functions or hugepages, sized for a host with two NUMA nodes."""
    cpus = sorted(os.sched_getaffinity(0))[-2:]
    Server(far_siblings()).install(tmp_path, monkeypatch)
    arguments = [*dpdk.switch_arguments(topology.read(), 0, []), "--no-pci"]
    instance, children = Instance.open(Path(tempfile.mkdtemp(dir=private_folders))), []
    switch, instance.record.switch_cpus = instance.switch, cpus

    def start(command):
        environment = os.environ | switch.environment | {"RUNTIME_DIRECTORY": str(switch.folder)}
        children.append(subprocess.Popen(network.within(network.middle, *command), env=environment))

    try:
        start(switch.prepare_database())
        until(switch.database_is_ready)
        start(
            switch.prepare_daemon(arguments, instance.record.pollers, native.path("tandem-edge.so"))
        )
        until(switch.is_ready)
        yield instance
    finally:
        for child in children:
            child.kill()
            child.wait()


def qinq(mtu):
    ethernet = Ether(dst="02:00:00:00:00:02", src="02:00:00:00:00:01")
    return raw(ethernet / Dot1AD() / Dot1Q() / bytes(mtu))


def test_full_size_qinq_frames_pass_and_another_node_has_room_for_its_pool(bare, tmp_path):
    numbers = bare.record.port_numbers
    for mtu, largest in ((1500, 1500), (9194, 9194), (9198, 9194)):
        name, sent = f"nic{mtu}", tmp_path / f"{mtu}.pcap"
        numbers[name] = mtu
        port = PciPort(name, f"net_pcap_{name},tx_pcap={sent}", mtu)
        assert attachments._add_port(bare, port) is None
        for frame in (qinq(largest), qinq(100)):
            bare.switch._ofctl(
                "packet-out", f"in_port=controller packet={frame.hex()} actions=output:{mtu}"
            )
        until(lambda sent=sent: sent.read_bytes().endswith(qinq(100)))
        assert [each.data for each in read_pcap(sent)] == [qinq(largest), qinq(100)]

    # This device refuses an MTU over 1,500.
    numbers["small"] = 1
    small = PciPort("small", "net_af_packet_small,iface=inside", 1500)
    assert "takes no MTU over 1500" in str(attachments._add_port(bare, small))

    control = str(bare.switch.folder / "switch.ctl")
    heaps = commands.run("ovs-appctl", "-t", control, "dpdk/get-malloc-stats")
    assert int(re.search(r"Free_size:(\d+)", heaps)[1]) >> 20 >= pool_mb()


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("network", [False], indirect=True, ids=["silent"])
def test_each_poller_has_a_queue_of_a_nic_that_has_enough(bare, network):
    bare.record.ports = dict.fromkeys(PORTS, "0000:3b:00.0")
    for number, (side, queues) in enumerate((("inside", 2), ("outside", 1)), 1):
        bare.record.port_numbers[side] = number
        port = attachments._switch_port(bare, side, bare.record.ports[side], 1500, None)
        device = f"net_af_packet_{side},iface={side},qpairs={queues}"
        attachments._add_port(bare, replace(port, address=device))
    bare.switch.steer([steering.Wire(*PORTS)], bare.record.port_numbers)
    queues = pollers_of_queues(bare)
    assert (sorted(queues["inside"]), len(queues["outside"])) == (bare.record.switch_cpus, 1)
    passes_in_order(Wire(network.client), Wire(network.server))
    assert all(received_by_pollers(bare))
    assert len(bare.record.pollers.loads(bare.switch.folder)) == 2


def test_a_mellanox_interface_is_lent_to_the_switch_and_put_back(network, tmp_path):
    ip = ("ip", "-n", network.middle)
    commands.run(*ip, "link", "add", "mlx0", "mtu", "1400", "up", "type", "veth", "peer", "far")
    sysctl = "/proc/sys/net/ipv4/conf/mlx0/arp_ignore"
    commands.run(*network.within(network.middle, "sh", "-c", f"echo 2 >{sysctl}"))

    def on_host():
        links = json.loads(commands.run(*ip, "-json", "link"))
        return {
            each["ifname"]: (each["mtu"], set(each["flags"]) - {"NO-CARRIER"}) for each in links
        }

    def as_switch(*command):
        enter = ("nsenter", "-t", str(chain.pid("switch")), "--net", "--mount", "--root")
        return commands.run(*enter, *command)

    def is_up():
        return chain.status()["state"] == "up"

    before, chain = on_host(), Live(network, "test")
    path = write_chain(tmp_path, {"firewall": {"default": "allow"}}, ports=PORTS, max_flows=1024)
    tandem("up", path, prefix=network.within(network.middle, sys.executable, "-c", WITH_MELLANOX))
    try:
        assert on_host().keys() == before.keys() - {"mlx0"}  # nor has it the switch's taps
        as_switch("ip", "link", "set", "mlx0", "mtu", "1508", "promisc", "on", "up")  # as DPDK does
        commands.run(*ip, "link", "set", "far", "up")
        first = chain.pid("switch")
        os.kill(first, signal.SIGKILL)
        until(lambda: not Path(f"/proc/{first}").exists() and is_up())
        assert as_switch("cat", "/sys/class/net/mlx0/mtu") == "1508\n"
        assert "inet" not in as_switch("ip", "address", "show", "mlx0")
        commands.run(*network.within(network.client, "ping", "-c1", "-w30", lab.SERVER[4]))
        commands.run(*ip, "link", "set", "far", "down")
    finally:
        chain.run("down", chain.name)
    assert on_host()["mlx0"] == before["mlx0"]
    assert commands.run(*network.within(network.middle, "cat", sysctl)) == "2\n"
