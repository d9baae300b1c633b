"""Several VMs behind one chain. Network namespaces stand for them."""

import os
import select
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from appliance.bench import lab
from appliance.chain.ports import INSIDE_MAX
from appliance.core import paths
from harness import inspect_step, write_chain
from tandem_ovs.shared_uplink import PORT_MACS_MAX
from wires import Wire, live, until, within

ROUTER = lab.SERVER[4]
RULES = """
drop tcp any any -> any any (msg:"drop"; flow:established; content:"poison"; sid:1;)
reject tcp any any -> any any (msg:"reject"; flow:established; content:"go away"; sid:2;)
"""
FIREWALL = {"firewall": {"default": "deny", "rules": ["allow outbound tcp to any port 80"]}}
EVERYONE, GATEWAY_MAC = b"\xff" * 6, bytes([2, 0x54, 192, 0, 2, 9])


def ip(namespace, line):
    subprocess.run(["ip", "-n", namespace, *line.split()], check=True)


@contextmanager
def vms_of(network, count, addressed=True):
    """Their namespaces. The chain sees vm1, vm2 and so on."""
    with ExitStack() as stack:
        names = [f"{network.client}{number}" for number in range(1, count + 1)]
        for number, name in enumerate(names, 1):
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            ip(network.middle, f"link add vm{number} up type veth peer name wire netns {name}")
            ip(name, "link set wire addrgenmode none")
            if addressed:
                ip(name, f"address add {address(number)}/24 dev wire")
            ip(name, "link set wire up")
        yield names


def address(number):
    return f"10.99.0.{10 + number}"


def connect(client, server, to, port=80, seconds=30):
    """Both ends of a real TCP connection."""
    with within(server, lambda: socket.create_server((to, port))) as listener:
        near = within(client, lambda: socket.create_connection((to, port), seconds))
        far = listener.accept()[0]
    far.settimeout(seconds)
    return near, far


def talk(near, far):
    for sender, receiver in ((far, near), (near, far)):
        sender.sendall(b"hello")
        assert receiver.recv(100) == b"hello"


def adds_up(chain):
    status = chain.status()
    gone = status["packets_out"] + sum(status["dropped"].values()) + status["in_flight"]
    return status["packets_in"] + status["packets_made"] == gone and status


def test_vms_reach_each_other_only_through_the_steps(tmp_path):
    def write(*inside):
        ports = {"inside": list(inside), "outside": "outside"}
        return write_chain(tmp_path, FIREWALL, inspect, ports=ports, max_flows=1024)

    inspect = inspect_step(tmp_path, RULES)
    with (
        lab.network() as network,
        vms_of(network, 3) as (one, two, three),
        live(network, write("vm1")) as chain,
    ):
        outward = connect(one, network.server, ROUTER)
        chain.run("reload", write("vm1", "vm2"))
        between = connect(one, two, address(2))
        for ends in (outward, between, connect(two, one, address(1))):
            talk(*ends)
        flows = chain.json("flows", "--proto", "tcp")  # the router's IPv6 may have made one too
        assert [each["state"] for each in flows] == ["established"] * 3
        with pytest.raises(TimeoutError):
            connect(one, two, address(2), port=81, seconds=0.5)

        for speaker in (0, 1):
            ends = connect(one, two, address(2))
            ends[speaker].sendall(b"go away")
            with pytest.raises(ConnectionResetError):
                ends[speaker].recv(100)
        near, far = connect(one, two, address(2))
        far.sendall(b"poison")
        until(lambda: chain.dropped().get("ids_rule") == 3)
        with pytest.raises(TimeoutError):
            near.settimeout(0.2), near.recv(100)

        switch = chain.pid("switch")
        chain.run("reload", write("vm1", "vm2", "vm3"))
        newcomer = connect(three, two, address(2))
        assert chain.pid("switch") == switch
        os.kill(switch, signal.SIGKILL)
        for ends in (outward, between, newcomer):
            talk(*ends)

        chain.run("reload", write("vm1", "vm3"))
        talk(*connect(three, one, address(1)))
        with pytest.raises(OSError):  # it times out or is unreachable
            connect(one, two, address(2), seconds=0.5)
        status = until(lambda: adds_up(chain))
        assert status["ports"] == {"inside": "vm1", "inside2": "vm3", "outside": "outside"}
        chain.run("reload", write("vm1"))
        talk(*outward)
        assert chain.status()["problems"] == []


def mac(number):
    return b"\x52\x54" + number.to_bytes(4)


def frame(source, destination, vlan=0):
    tag = b"\x81\x00" + vlan.to_bytes(2) if vlan else b""
    return destination + source + tag + b"\x88\xb5" + os.urandom(50)


def test_no_vm_takes_anothers_frames_or_its_room(tmp_path, front):
    def carried(sender, sent, *receivers):
        """A frame that reached any other wire would be the next that is read there."""
        sender.send([sent])
        assert [each.receive(1) for each in receivers] == [[sent]] * len(receivers)

    inside = ["vm1", "vm2", "vm3", *(f"absent{number}" for number in range(INSIDE_MAX - 3))]
    fixed = [{"mac": mac(3).hex(":"), "port": "vm3"}]
    ports = {"inside": inside, "outside": "outside", "vlans": [0, 7], "macs": fixed}

    def write(*steps):
        nat = {"nat": {"to": "192.0.2.9"}}
        return write_chain(tmp_path, nat, *steps, ports=ports, front=front, max_flows=1024)

    with (
        lab.network(addressed=False) as network,
        vms_of(network, 3, addressed=False) as names,
        live(network, write()) as chain,
    ):
        one, two, three, router = map(Wire, (*names, network.server))
        carried(one, frame(mac(1), EVERYONE), two, three, router)
        carried(router, frame(mac(9), EVERYONE, vlan=7), one, two, three)
        carried(two, frame(mac(2), mac(1), vlan=7), one)
        chain.run("reload", write({"firewall": {}}))  # what is learned stays

        flagged = b"\x53" + mac(2)[1:]
        taken = (mac(1), mac(3), mac(9), GATEWAY_MAC, flagged)
        two.send([frame(source, EVERYONE) for source in taken])
        two.send([frame(mac(2), mac(1), vlan=8), frame(mac(2), mac(2))])
        many = [frame(mac(1000 + number), mac(9)) for number in range(PORT_MACS_MAX + 9)]
        two.send(many)
        assert router.receive(PORT_MACS_MAX - 1) == many[: PORT_MACS_MAX - 1]

        carried(one, frame(mac(11), mac(9)), router)
        carried(router, frame(mac(9), mac(11)), one)
        carried(router, frame(mac(3), mac(1)), one)  # a fixed address stays where it is
        carried(two, frame(mac(2), mac(3)), three)
        carried(three, frame(mac(3), EVERYONE), one, two, router)
        carried(one, frame(mac(1), mac(77)), two, three, router)
        refused = {"edge_mac_refused": len(taken), "edge_mac_limit": 10, "edge_same_port": 1}
        # Four frames went to all ports, and the absent ones took none.
        expected = refused | {"edge_send_failed": 4 * (INSIDE_MAX - 3)}
        until(lambda: chain.dropped() == expected, 20)
        until(lambda: adds_up(chain)["packets_out"] == 4 * 3 + 5 + PORT_MACS_MAX - 1, 20)


def test_vms_behind_a_gateway_talk_untranslated_and_unheard(tmp_path):
    nat = {"to": "192.0.2.9", "gateway": "10.99.0.254", "via": "192.0.2.1", "bridge": "none"}
    ports = {"inside": ["vm1", "vm2"], "outside": "outside"}
    path = write_chain(tmp_path, FIREWALL, {"nat": nat}, ports=ports, max_flows=1024)
    with lab.network(addressed=False) as network, vms_of(network, 2) as (one, two):
        ip(network.server, "address add 192.0.2.1/24 dev wire")
        ip(one, "route add default via 10.99.0.254")
        with live(network, path):
            uplink = Wire(network.server)
            near, far = connect(one, two, address(2))
            talk(near, far)
            assert far.getpeername()[0] == address(1)
            near, far = connect(one, network.server, "192.0.2.1")
            talk(near, far)
            assert far.getpeername()[0] == "192.0.2.9"
            assert uplink.receive(1)[0][6:12] == GATEWAY_MAC  # nothing came before its ARP


def test_the_switch_follows_no_link_that_a_vm_leaves_for_its_socket(tmp_path):
    def listener(path):
        made = socket.create_server(str(path), family=socket.AF_UNIX)
        made.settimeout(30)
        return made

    ports = {"inside": ["vhost-user:rogue", "vhost-user:honest"], "outside": "outside"}
    path = write_chain(tmp_path, FIREWALL, ports=ports, max_flows=1024)
    folder = paths.sockets_dir()
    with lab.network() as network, live(network, path), listener(tmp_path / "other") as other:
        (folder / "rogue.sock").symlink_to(tmp_path / "other")
        for _ in range(2):  # so the switch has had its turn at each socket that it waits for
            with listener(folder / "honest.sock") as honest, honest.accept()[0]:
                (folder / "honest.sock").unlink()
        (folder / "rogue.sock").unlink()
        assert select.select([other], [], [], 0)[0] == []
