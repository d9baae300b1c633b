"""Single frames through the real kernel and switch paths, compared with the front end's work."""

import os
import select
import signal
import struct
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest
from scapy.layers.inet import IP, TCP, UDP, fragment
from scapy.layers.l2 import ARP, Dot1Q, Ether

from appliance.bench import lab
from appliance.core import paths
from appliance.host import commands
from appliance.runtime.instance import Instance
from harness import write_chain
from offloading import Offloading
from vlan_hosts import open_tap
from wires import PORTS, Wire, live, until, within

PUBLIC, ROUTER, SERVER = "203.0.113.9", "203.0.113.1", "198.51.100.7"
HOST_MAC, ROUTER_MAC, STEP_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02", "02:54:cb:00:71:09"
UPLINK_VLAN = 30
NAT = {
    "to": PUBLIC,
    "via": ROUTER,
    "ports": "2000-2999",
    "outside_vlan": UPLINK_VLAN,
    "vlans": [{"id": 10, "gateway": "10.0.10.1/24"}, {"id": 0, "gateway": "10.0.0.1/24"}],
}
ALLOW = {"firewall": {"default": "allow"}}
DATA = bytes(range(250)) * 5
BURST = 50
source_ports = count(40000)


def link(source, destination, vlan):
    ether = Ether(src=source, dst=destination)
    return ether / Dot1Q(vlan=vlan, prio=5) if vlan else ether


class Tap:
    """The VM's end of the inside port."""

    def __init__(self, stack, network):
        ip = ("ip", "-n", network.middle, "link")
        commands.run(*ip, "delete", "inside")
        self.socket = within(network.middle, open_tap)
        stack.callback(os.close, self.socket)
        commands.run(*ip, "set", "wire", "name", "inside")

    def send(self, frames):
        for frame in frames:
            os.write(self.socket, bytes(frame))

    def receive(self, number):
        def one():
            assert select.select([self.socket], [], [], 30)[0]
            return os.read(self.socket, 1 << 16)

        return [one() for _ in range(number)]


class Bench(Offloading):
    def join(self, inside):
        self.ends = {"inside": inside, "outside": Wire(self.network.server)}

    def cross(self, side, frame, times=1):
        """What comes out. A gateway's questions for its router are answered."""
        far = self.ends["outside" if side == "inside" else "inside"]
        self.ends[side].send([bytes(frame)] * times)
        found = []
        while len(found) < times:
            [each] = far.receive(1)
            if b"\x08\x06" not in (each[12:14], each[16:18]):
                found.append(each)
                continue
            answer = ARP(op=2, hwsrc=ROUTER_MAC, psrc=ROUTER, hwdst=STEP_MAC, pdst=PUBLIC)
            far.send([link(ROUTER_MAC, STEP_MAC, UPLINK_VLAN) / answer])
        assert len(set(found)) == 1
        return found[0]

    def packets(self, path):
        return self.status()["paths"][path]["packets"]

    def offloads(self, frames):
        """Sends these, by their sides, until none reaches the front end. Returns what came out."""
        first = {side: self.cross(side, frame) for side, frame in frames.items()}

        def goes_past():
            before = self.packets("front")
            for side, frame in frames.items():
                assert self.cross(side, frame, BURST) == first[side]
            return self.packets("front") == before

        until(goes_past)
        return first

    def tc(self, line):
        return commands.run("tc", "-n", self.network.middle, *line.split())


@contextmanager
def bench(folder, path, step, tap=False, ports=PORTS, **settings):
    with ExitStack() as stack:
        network = stack.enter_context(lab.network(addressed=False))
        chain = Bench(network, f"routes-{folder.name[-12:].replace('_', '-')}", path)
        chain.join(Tap(stack, network) if tap else Wire(network.client))
        if path == "switch":
            spare = ("spare", "up", "type", "veth", "peer", "name", "other")
            commands.run("ip", "-n", network.middle, "link", "add", *spare)
            commands.run("ip", "-n", network.middle, "link", "set", "other", "up")
            ports = ports | {"inside": ["inside", "spare"]}
        settings |= {"name": chain.name, "ports": ports, "max_flows": 1024, "hugepages": False}
        with live(network, write_chain(folder, step, **settings)):
            yield chain
        assert "tandem" not in chain.tc("filter show dev inside ingress")
        assert not chain.tc("qdisc show dev inside ingress").strip()


@pytest.fixture(scope="module", params=["kernel", "tap", "switch", "hardware"])
def gateway(request, tmp_path_factory):
    kind = request.param
    path = "kernel" if kind in ("kernel", "tap") else "switch"
    fast_path = "hardware" if kind == "hardware" else "auto"
    folder = tmp_path_factory.mktemp(kind)
    with bench(folder, path, {"nat": NAT}, tap=kind == "tap", fast_path=fast_path) as chain:
        yield chain


def open_flow(chain, vlan, transport):
    """Returns a frame of it for each side."""
    near = link(HOST_MAC, STEP_MAC, vlan) / IP(src=f"10.0.{vlan}.2", dst=SERVER)
    far = link(ROUTER_MAC, STEP_MAC, UPLINK_VLAN) / IP(src=SERVER, dst=PUBLIC, ttl=55)
    own = next(source_ports)
    first = TCP(sport=own, dport=443, flags="S") if transport is TCP else UDP(sport=own, dport=443)
    given = Ether(chain.cross("inside", near / first))[transport].sport
    out, back = transport(sport=own, dport=443), transport(sport=443, dport=given)
    if transport is TCP:
        chain.cross("outside", far / TCP(sport=443, dport=given, flags="SA", ack=1))
        out.flags = back.flags = "A"
        out.seq = out.ack = back.seq = back.ack = 1
    return {"inside": near / out / DATA, "outside": far / back / DATA}


@pytest.mark.parametrize(("vlan", "transport"), [(10, TCP), (0, UDP)])
def test_a_route_rewrites_a_frame_as_the_gateway_does(gateway, vlan, transport):
    frames = open_flow(gateway, vlan, transport)
    odd = []
    for side, frame in frames.items():
        for checksum in (0x1234, 0):  # a wrong one stays wrong; for UDP, 0 is none
            odd.append((side, changed := frame.copy()))
            changed[transport].chksum = checksum
    expected = [gateway.cross(side, frame) for side, frame in odd]
    before = gateway.packets(gateway.path)

    came_out = gateway.offloads(frames)
    left = Ether(came_out["inside"])
    assert (left[Dot1Q].vlan, left[IP].src, left[IP].ttl) == (UPLINK_VLAN, PUBLIC, 63)
    assert [gateway.cross(side, frame) for side, frame in odd] == expected
    until(lambda: gateway.packets(gateway.path) >= before + 2 * BURST)


def test_a_segment_without_ack_reaches_the_front_end(gateway):
    """Rules for scans hold no flow, since they count on that."""
    frames = open_flow(gateway, 10, TCP)
    gateway.offloads(frames)
    frames["inside"][TCP].flags = 0
    before = gateway.packets("front")
    gateway.cross("inside", frames["inside"])
    assert gateway.packets("front") > before


def test_what_a_route_must_not_take_reaches_the_front_end(gateway):
    frames = open_flow(gateway, 10, TCP)
    gateway.offloads(frames)
    closing, tired = frames["inside"].copy(), frames["inside"].copy()
    closing[TCP].flags = "FA"
    tired[IP].ttl = 9
    pieces = fragment(frames["inside"], 800)
    before = gateway.packets("front")
    for frame in (*pieces, closing):
        gateway.cross("inside", frame)
    assert Ether(gateway.cross("inside", tired))[IP].ttl == 8
    assert gateway.packets("front") >= before + len(pieces) + 2


def bridged(vlan=0, size=None):
    port = next(source_ports)
    near = link(HOST_MAC, ROUTER_MAC, vlan) / IP(src="10.0.0.2", dst=SERVER)
    far = link(ROUTER_MAC, HOST_MAC, vlan) / IP(src=SERVER, dst="10.0.0.2")
    return {
        "inside": near / UDP(sport=port, dport=443) / DATA[:size],
        "outside": far / UDP(sport=443, dport=port) / DATA[:size],
    }


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bridge")
    with bench(folder, "kernel", ALLOW, ports=PORTS | {"vlans": [0, 10]}) as chain:
        yield chain


def arrivals(wire, seconds=0.2):
    found = []
    while select.select([wire.socket], [], [], seconds)[0]:
        found += wire.receive(1)
    return found


@contextmanager
def stopped(chain, name):
    os.kill(pid := chain.pid(name), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
        while arrivals(chain.ends["outside"], 1):  # those that waited for it
            continue


@pytest.mark.parametrize("name", ["front", "switch"])
def test_no_flow_outlasts_a_program_that_hangs(bridge, name):
    frames = bridged()
    bridge.offloads(frames)

    def is_stopped():
        bridge.ends["inside"].send([frames["inside"]])
        return not arrivals(bridge.ends["outside"], 0.5)

    with stopped(bridge, name):
        until(is_stopped, 15)
    bridge.offloads(frames)


def test_a_frame_that_is_too_long_for_the_other_port_is_counted(bridge):
    frames = bridged(size=900)
    bridge.offloads(frames)
    commands.run("ip", "-n", bridge.network.middle, "link", "set", "outside", "mtu", "1000")
    before = bridge.dropped().get("edge_send_failed", 0)

    def is_counted():
        bridge.ends["inside"].send([frames["inside"] / DATA[:400], frames["inside"]])
        # Until the route has the new MTU, the long one arrives too.
        until(lambda: bytes(frames["inside"]) in arrivals(bridge.ends["outside"]))
        return bridge.dropped().get("edge_send_failed", 0) > before

    try:
        until(is_counted)
    finally:
        commands.run("ip", "-n", bridge.network.middle, "link", "set", "outside", "mtu", "1500")


def test_a_filter_that_is_deleted_comes_back(bridge):
    frames = bridged()
    bridge.offloads(frames)
    bridge.tc("filter delete dev inside ingress pref 1")
    bridge.ends["inside"].send([frames["inside"]] * BURST)
    until(lambda: arrivals(bridge.ends["outside"], 1))
    bridge.offloads(frames)
    assert "tandem_offload" in bridge.tc("filter show dev inside ingress")
    assert bridge.status()["offload"]["problem"] is None


def order_for(frame, route, serial):
    """As docs/internals/header.md has it."""
    raw = bytes(frame)
    headers = raw[:12] + struct.pack("!H", 0x1000 | frame[Dot1Q].vlan)
    headers += raw[30:34].ljust(16, b"\0") + raw[34:38].ljust(16, b"\0") + raw[38:42]
    return struct.pack("!HBxI", route, 1, serial) + (headers + bytes([4, 17, 0, 0])) * 2


def test_a_front_end_cannot_order_a_route_for_another_chains_vlan(bridge):
    own, foreign = bridged(10)["inside"], bridged(20)["inside"]
    instance = Instance.open(paths.run_dir() / bridge.name)
    port = instance.record.port_numbers["offloader"]
    start = "0254444d0001 0254444d0002 894f 0fcc02fe 000002ff fff60124 010c"
    serials = count(1)

    def obeyed():
        number = next(serials)
        header = bytes.fromhex(start) + struct.pack("!6xQ20x", 77)
        orders = order_for(foreign, 4 * number, number) + order_for(own, 4 * number + 2, number)
        packet = f"in_port=controller packet={(header + orders).hex()} actions=output:{port}"
        target = f"unix:{instance.switch.bridge_socket}"
        commands.run("ovs-ofctl", "-O", "OpenFlow13", "packet-out", target, packet)
        bridge.ends["inside"].send([foreign, own] * 3)
        found = arrivals(bridge.ends["outside"])
        assert bytes(foreign) not in found
        return bytes(own) in found

    with stopped(bridge, "front"):
        until(obeyed, 15)


def test_a_tap_loses_no_frame_as_its_first_flow_is_offloaded(tmp_path):
    """It gets a qdisc then. One way is kept busy, by a flow that has no answer and so stays."""
    under_way = 400
    with bench(tmp_path, "kernel", ALLOW, tap=True) as chain:
        tap, wire = chain.ends["inside"], chain.ends["outside"]
        frames, unanswered = bridged(), bytes(bridged(size=0)["outside"])
        chain.cross("outside", frames["outside"])
        chain.cross("inside", frames["inside"])
        wire.send([unanswered] * under_way)
        for frame in [bytes(frames["outside"]), *[unanswered] * BURST] * 400:
            wire.send([frame])
            tap.receive(1)
        assert len(tap.receive(under_way)) == under_way
        until(lambda: chain.packets("kernel"))


def test_with_the_fast_path_off_every_packet_crosses_the_front_end(tmp_path):
    with bench(tmp_path, "kernel", ALLOW, fast_path="off") as chain:
        frames = bridged()
        for _ in range(6):
            for side, frame in frames.items():
                chain.cross(side, frame, BURST)
        status = chain.adds_up()
        assert status["paths"]["front"]["packets"] == status["packets_in"] == 12 * BURST
        assert not status.get("offload")
