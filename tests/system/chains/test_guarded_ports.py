"""The host's own stack is kept off a chain's kernel ports, and `down` puts them back."""

import json
import select
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_RA, ICMPv6NDOptPrefixInfo, IPv6
from scapy.layers.l2 import ARP, Dot1Q, Ether

from appliance.bench import lab
from appliance.core.errors import TandemError
from appliance.host import native, stacked
from appliance.runtime import guard_nftables, guard_tc, kernel_ports
from harness import REPOSITORY, tandem, write_chain
from packets import CLIENT, Flow
from ports_lab import Chain, ip, link, on_host, plug
from wires import PORTS, Wire, live, until, within

FIREWALL = {"firewall": {"default": "deny", "rules": "allow udp to any port 80"}}
FRAME = bytes(Flow().udp(CLIENT, b"x" * 30))
NEIGHBOUR, EXPERIMENTAL = "02:00:00:00:00:99", 0x88B5
MACVLAN, BROADCAST = "02:00:00:00:00:55", "ff:ff:ff:ff:ff:ff"
ADVERTISEMENT = (
    IPv6(src="fe80::99", dst="ff02::1", hlim=255)
    / ICMPv6ND_RA()
    / ICMPv6NDOptPrefixInfo(prefix="2001:db8::")
)
RAW = {"a raw socket hears", "a raw socket speaks"}
ALL = RAW | {
    *("link-local service", "management service", "ARP", "router advertisement"),
    *("forwarding", "IPv6 leaves"),
}


def sysctl(network, name, value):
    within(network.middle, lambda: Path("/proc/sys/net", name).write_text(str(value)))


@pytest.fixture
def network():
    """The host has IPv6 on its inside port, and routes to a management network."""
    with lab.network(addressed=False) as made:
        ip(made, "link add management up type veth peer name beyond", "link set beyond up")
        ip(made, "address add 192.0.2.1/24 dev management", "link set outside down")
        ip(made, f"neighbour add 192.0.2.2 lladdr {NEIGHBOUR} dev management")
        for name in ("all", "default", "inside"):
            sysctl(made, f"ipv4/conf/{name}/rp_filter", 0)
            sysctl(made, f"ipv4/conf/{name}/arp_ignore", 0)
            sysctl(made, f"ipv4/conf/{name}/forwarding", 1)
        for name in ("default", "inside"):
            sysctl(made, f"ipv6/conf/{name}/disable_ipv6", 0)
        yield made


@pytest.fixture(scope="module", autouse=True)
def both_guards():
    with lab.network(addressed=False) as made:
        try:
            attach_programs(made, [])
            on_host(made, "nft add table netdev probe")
        except TandemError as error:
            pytest.skip(f"this kernel lacks BPF or nftables: {error}")


def attach_programs(network, devices):
    index, loader = link(network, "inside")["ifindex"], native.path("tandem-guard")
    within(network.middle, lambda: guard_tc.attach(loader, "inside", index, devices))


def raw_socket(network, interface, protocol=EXPERIMENTAL):
    def make():
        made = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        made.bind((interface, protocol))
        return made

    return within(network.middle, make)


def waiting(receiver):
    """A veth delivers a frame, and the host answers it, before the send returns."""
    found = []
    while select.select([receiver], [], [], 0.02)[0]:
        found.append(receiver.recv(2048))
    return found


def exposure(network, wire=None):
    """The ways in which a neighbour on the inside port and the host reach each other."""
    wire, port = wire or Wire(network.client), link(network, "inside")
    ip(network, "address replace fe80::1/64 dev inside nodad")
    to_host = Ether(src=NEIGHBOUR, dst=port["address"])
    with ExitStack() as stack:
        service = within(network.middle, lambda: socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
        raw, beyond = raw_socket(network, "inside"), raw_socket(network, "beyond", 0x0800)
        for each in (service, raw, beyond):
            stack.enter_context(each)
        service.bind(("::", 9999))
        udp = UDP(sport=9, dport=9999)
        frames = [
            IPv6(src="fe80::99", dst="fe80::1") / udp / b"link-local service",
            IP(src="198.51.100.9", dst="192.0.2.1") / udp / b"management service",
            IP(src="198.51.100.9", dst="192.0.2.2") / udp / b"forwarding",
            ARP(hwsrc=NEIGHBOUR, psrc="198.51.100.9", pdst="192.0.2.1"),
            ADVERTISEMENT,
        ]
        wire.send(to_host / each for each in frames)
        experiment = Ether(src=NEIGHBOUR, dst=port["address"], type=EXPERIMENTAL) / bytes(50)
        wire.send([experiment])
        with suppress(OSError):  # as a DHCP client does
            raw.send(bytes(experiment))
        with suppress(OSError):
            service.sendto(b"hello", ("ff02::1", 9, 0, port["ifindex"]))
        found = {each.decode() for each in waiting(service)}
        found |= {"forwarding" for _ in waiting(beyond)}
        found |= {"a raw socket hears" for _ in waiting(raw)}
    kinds = {0x0806: "ARP", 0x86DD: "IPv6 leaves", EXPERIMENTAL: "a raw socket speaks"}
    found |= {kinds[Ether(each).type] for each in waiting(wire.socket)}
    learnt = ip(network, "-6 address show dev inside", "-6 route show dev inside")
    return found | ({"router advertisement"} if "2001:db8" in learnt or "via" in learnt else set())


def settings(network):
    links = json.loads(ip(network, "-json -details link"))
    hooks = [f"tc filter show dev {port} {hook}" for port in PORTS for hook in guard_tc.HOOKS]
    return (
        [(each["ifname"], "UP" in each["flags"], each["promiscuity"]) for each in links],
        [on_host(network, line) for line in ("nft list ruleset", *hooks)],
        [line for line in on_host(network, "tc qdisc").splitlines() if "noqueue" not in line],
    )


def carries(chain):
    chain.wait_for("outside")
    server = Wire(chain.network.server)
    Wire(chain.network.client).send([FRAME])
    assert server.receive(1) == [FRAME]


def chain_file(folder, *steps, **more):
    return write_chain(folder, FIREWALL, *steps, **{"ports": PORTS, "max_flows": 1024} | more)


def up_without(features, network, path):
    without = [sys.executable, REPOSITORY / "tests/support/without.py", features]
    return tandem("up", path, prefix=[*without, *network.tandem()])


@pytest.mark.parametrize(("lacking", "guard"), [("nftables", "bpf"), ("bpf", "nftables")])
def test_either_guard_alone_keeps_the_host_off_the_wire(network, tmp_path, lacking, guard):
    chain, before = Chain(network, "test"), settings(network)
    assert "warning" not in up_without(lacking, network, chain_file(tmp_path)).stderr
    try:
        assert [chain.port(name).guard for name in PORTS] == [guard, guard]
        assert exposure(network) == set()
        carries(chain)

        chain.unplug()
        plug(network)
        wire = Wire(network.client)  # it would hear the duplicate address detection
        chain.wait_for()
        assert exposure(network, wire) == set()
        carries(chain)

        chain.kill("supervisor")
        chain.kill("switch")
        assert exposure(network) == set()
    finally:
        chain.run("down", "test")
    assert settings(network)[1:] == before[1:]
    ip(network, "link set inside up")
    assert exposure(network) == ALL


def test_a_host_with_neither_is_told_so(network, tmp_path):
    chain, before = Chain(network, "test"), settings(network)
    said = " ".join(up_without("bpf,nftables", network, chain_file(tmp_path)).stderr.split())
    try:
        assert "stack can be reached on inside, since neither BPF (cannot load" in said
        assert chain.port().guard is None
        assert "nor nftables" in chain.port().unguarded.cause
        carries(chain)
    finally:
        chain.run("down", "test")
    assert settings(network) == before


def test_the_guard_is_mended_and_covers_a_new_port_before_anyone_has_seen_it(network, tmp_path):
    with live(network, chain_file(tmp_path, {"mirror": {"interface": "copies"}})):
        chain, guarded = Chain(network, "test"), settings(network)
        on_host(network, "nft flush ruleset")
        on_host(network, "tc qdisc delete dev inside clsact")
        until(lambda: on_host(network, "nft list ruleset") == guarded[1][0])
        until(lambda: within(network.middle, lambda: guard_tc.is_attached("inside")))
        assert exposure(network) == set()

        with raw_socket(network, "copies", 3) as tcpdump:
            carries(chain)
            assert select.select([tcpdump], [], [], 30)[0]
            assert waiting(tcpdump) == [FRAME]

        chain.kill("supervisor")
        chain.unplug()
        plug(network)
        wire = Wire(network.client)
        ip(network, "link set inside up")
        until(lambda: link(network, "inside")["operstate"] == "UP")
        assert exposure(network, wire) == RAW


def test_a_restart_leaves_no_moment_for_a_router_advertisement(network, tmp_path):
    restart = (
        "from pathlib import Path\n"
        "from appliance.chain import chainfile\n"
        "from appliance.service import chains, deployments\n"
        "from appliance.service.change.apply import Options\n"
        f"file = chainfile.load(Path({str(tmp_path / 'test.yaml')!r}))\n"
        "chains.deploy('test', lambda live: deployments.resolve(file, live, None), Options(True))"
    )
    frame = bytes(Ether(src=NEIGHBOUR, dst="33:33:00:00:00:01") / ADVERTISEMENT)
    with live(network, chain_file(tmp_path)):
        chain, router = Chain(network, "test"), Wire(network.client)
        front, tables = chain.pid("front"), on_host(network, "nft list tables")
        chain_file(tmp_path, max_flows=2048)
        with subprocess.Popen(
            network.within(network.middle, sys.executable, "-c", restart)
        ) as child:
            for _ in range(20_000):
                router.send([frame])
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.005)
                    break
        assert (child.returncode, on_host(network, "nft list tables")) == (0, tables)
        assert chain.pid("front") != front
        assert exposure(network) == set()


def test_the_operators_qdiscs_and_filters_stay_through_a_kill(network, tmp_path):
    """An ingress qdisc has no hook for what leaves, so nftables guards that port."""
    accept = "protocol all u32 match u32 0 0 classid 1:1"
    for line in (
        "qdisc add dev inside root tbf rate 1gbit burst 1m limit 1m",
        "qdisc add dev inside clsact",
        f"filter add dev inside ingress pref 2 {accept}",
        f"filter add dev inside egress pref 2 {accept}",
        "qdisc add dev outside ingress",
        f"filter add dev outside ingress pref 1 {accept}",
    ):
        on_host(network, f"tc {line}")
    chain, before = Chain(network, "test"), settings(network)
    with live(network, chain_file(tmp_path)):
        assert [chain.port(name).guard for name in PORTS] == ["bpf", "nftables"]
        assert exposure(network) == set()
        carries(chain)
        chain.kill("supervisor")
        for process in chain.instance.processes():
            process.send(signal.SIGKILL)
        until(lambda: not chain.instance.is_running())
        tandem("down")  # from another namespace
        assert settings(network) == before
        chain.run("up", chain_file(tmp_path))


def test_the_last_of_the_chains_that_share_a_port_puts_it_back(network, tmp_path):
    before = settings(network)
    first = chain_file(tmp_path, name="a", ports=PORTS | {"vlans": [10]})
    second = chain_file(tmp_path, name="b", ports=PORTS | {"vlans": [0]})
    chain = Chain(network, "b")
    with live(network, first):
        chain.run("up", second)
    try:
        assert within(network.middle, lambda: guard_tc.is_attached("inside"))
        assert exposure(network) == set()
        carries(chain)
    finally:
        chain.run("down", "b")
    assert settings(network) == before


def add_macvlan(network, mode):
    """It is up, and has no address yet, as while it waits for DHCP."""
    try:
        ip(network, f"link add host0 link inside address {MACVLAN} up type macvlan mode {mode}")
    except TandemError as error:
        pytest.skip(f"this kernel has no macvlan: {error}")


def crosses_macvlan(network):
    """The destinations that it hears frames for, and the sources that it can send from."""
    wire, other = Wire(network.client), "02:00:00:00:00:77"

    def frame(source, destination):
        return bytes(Ether(src=source, dst=destination, type=EXPERIMENTAL) / bytes(50))

    with raw_socket(network, "host0") as host:
        wire.send(frame(NEIGHBOUR, each) for each in (MACVLAN, other, BROADCAST))
        # The kernel hands a macvlan its broadcasts later.
        heard = [host.recv(2048) for _ in range(2) if select.select([host], [], [], 5)[0]]
        for source in (host.getsockname()[4].hex(":"), other):
            with suppress(OSError):
                host.send(frame(source, NEIGHBOUR))
        heard += waiting(host)
    sent = (Ether(each) for each in waiting(wire.socket))
    return {Ether(e).dst for e in heard}, {e.src for e in sent if e.type == EXPERIMENTAL}


@pytest.mark.parametrize("lacking", ["nftables", "bpf"])
def test_the_host_keeps_a_macvlan_on_a_port_and_is_warned(network, tmp_path, lacking):
    add_macvlan(network, "bridge")
    chain, path = Chain(network, "test"), chain_file(tmp_path)
    outputs = [chain.run("check", path), up_without(lacking, network, path)]
    try:
        for output in (*outputs, chain.run("status")):
            said = " ".join((output.stdout + output.stderr).split())
            assert "can be reached on inside through host0" in said
            assert "Move host0 to another interface" in said
        assert crosses_macvlan(network) == ({MACVLAN, BROADCAST}, {MACVLAN})
        assert not exposure(network) & (RAW | {"management service", "forwarding", "ARP"})
        carries(chain)

        ip(network, "link delete host0")
        until(lambda: not chain.port().unguarded)
        add_macvlan(network, "passthru")  # no address tells its frames from others
        until(lambda: not chain.port().guard)
        assert "through host0" in chain.port().unguarded.cause
        assert len(crosses_macvlan(network)[1]) == 2

        ip(network, "link delete host0")
        until(lambda: chain.port().guard)
        ip(network, "-6 address flush dev inside", "-6 route flush dev inside")
        assert exposure(network) == set()
    finally:
        chain.run("down", "test")


@pytest.mark.parametrize("guard", ["bpf", "nftables"])
def test_a_guard_is_not_reported_before_it_is_in_place(network, tmp_path, monkeypatch, guard):
    add_macvlan(network, "passthru")
    chain, reported, attach = Chain(network, "test"), [], guard_tc.attach

    def attach_in_view(*arguments):
        reported.append(chain.port())
        if guard == "nftables":
            raise TandemError("no BPF")
        attach(*arguments)

    monkeypatch.setattr(guard_tc, "attach", attach_in_view)
    with live(network, chain_file(tmp_path)):
        chain.kill("supervisor")
        ip(network, "link delete host0")
        folder = chain.instance.folder
        within(network.middle, lambda: kernel_ports.tend(folder, kernel_ports.News()))
        assert [each.guard for each in (*reported, chain.port())] == [None, guard]
        assert "not in place yet" in reported[0].unguarded.cause


@pytest.mark.parametrize("has_nftables", [True, False])
def test_libvirt_can_limit_a_taps_bandwidth_if_the_host_has_nftables(
    network, tmp_path, has_nftables
):
    ip(network, "tuntap add vm0 mode tap")
    chain = Chain(network, "test")
    path = chain_file(tmp_path, ports=PORTS | {"inside": "vm0"})
    chain.run("up", path) if has_nftables else up_without("nftables", network, path)
    try:
        assert chain.port("vm0").guard == ("nftables" if has_nftables else "bpf")
        if has_nftables:
            on_host(network, "tc qdisc add dev vm0 ingress")  # or libvirt does not start the VM
    finally:
        chain.run("down", "test")


@pytest.mark.parametrize("guard", ["bpf", "nftables"])
def test_only_the_hosts_own_vlans_get_past_the_guard(network, tmp_path, guard):
    devices = [stacked.Device("inside.100", "inside", vlan=100)]
    if guard == "bpf":
        attach_programs(network, devices)
    else:
        tables = guard_nftables.Tables("test", ("netdev",), tmp_path / "note")
        chains = guard_nftables.on_devices({"inside": devices})
        assert within(network.middle, lambda: tables.load(chains, verify=False)) == ""
    ethernet = Ether(src=NEIGHBOUR, dst="ff:ff:ff:ff:ff:ff")
    with raw_socket(network, "inside") as host:
        Wire(network.client).send(
            ethernet / Dot1Q(vlan=vlan, prio=3, type=EXPERIMENTAL) / bytes([vlan] * 50)
            for vlan in (0, 10, 100, 101)
        )
        assert [each[-1] for each in waiting(host)] == [100]
