"""Two members with wires of their own, so that a test chooses the member for each packet."""

import itertools
import json
import ssl
import time
from contextlib import ExitStack

import pytest
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6
from scapy.layers.l2 import Ether

import clusters
from appliance.bench import lab
from appliance.cluster import identity, peers
from appliance.daemon.member import copying
from appliance.guests import untrusted
from appliance.host import commands
from appliance.runtime import blocking, instance
from harness import inspect_step, require, write_chain
from packets import CLIENT, HOSTS, MACS, SERVER, Flow
from wires import PORTS, Wire, until, within

FIREWALL = {"firewall": {"default": "deny", "rules": ["allow outbound tcp", "allow outbound udp"]}}
RULES = """
drop tcp any any -> any 80 (msg:"request"; flow:established,to_server; \
content:"/secret"; http_uri; sid:1;)
drop udp any any -> any any (msg:"datagram"; content:"secret"; sid:2;)
"""
PLAIN = b"GET /page HTTP/1.1\r\nHost: lab\r\n\r\n"
MARKED = b"GET /%73ecret HTTP/1.1\r\nHost: lab\r\n\r\n"
"""Only an engine that parses the connection as HTTP finds it."""
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

_ports = itertools.count(40000)


class Member:
    def __init__(self, host, network):
        self.host = host
        self.wires = Wire(network.client), Wire(network.server)

    def front(self):
        with self.host.here():
            [live] = instance.running()
        return live

    def counts(self):
        return self.front().ask("front", "status")

    def status(self):
        return self.host.json("status")["chains"][0]

    def causes(self):
        return {each["reason"]: each for each in self.status()["causes"]}

    def send(self, packet):
        """Returns the wire on which it would come out."""
        end = MACS.index(packet.src)
        self.wires[end].send([packet])
        return self.wires[1 - end]

    def passes(self, *packets):
        for packet in packets:
            assert self.send(packet).receive(1) == [bytes(packet)]

    def drops(self, packet, reason):
        before = self.counts()
        self.send(packet)
        after = until(
            lambda: (
                (now := self.counts())["packets_in"] > before["packets_in"]
                and not now["in_flight"]
                and now
            )
        )
        assert after["packets_out"] == before["packets_out"]
        assert after["dropped"][reason] == before["dropped"].get(reason, 0) + 1

    def tell(self, other):
        """Waits until the other has this one's news, since a packet would wait for only so long.
        A block is sent no sooner than what came before it."""
        before = other.counts()["addresses_blocked"]
        blocking.set_on(self.front(), f"2001:db8:9::{next(_ports):x}", 3600)
        until(lambda: other.counts()["addresses_blocked"] > before)


@pytest.fixture(scope="module")
def members():
    with ExitStack() as stack:
        networks = [stack.enter_context(lab.network(addressed=False)) for _ in range(2)]
        first, second = middles = [each.middle for each in networks]
        addresses = ["10.98.0.1", "10.98.0.2"]
        commands.run(
            *("ip", "-n", first, "link", "add", "manage", "type", "veth"),
            *("peer", "name", "manage", "netns", second),
        )
        for namespace, address in zip(middles, addresses, strict=True):
            commands.run("ip", "-n", namespace, "address", "add", f"{address}/24", "dev", "manage")
            commands.run("ip", "-n", namespace, "link", "set", "manage", "up")
        hosts = stack.enter_context(clusters.cluster(2, middles, addresses))
        yield [Member(*each) for each in zip(hosts, networks, strict=True)]


@pytest.fixture(
    scope="module", params=[("builtin", "suricata"), ("fastclick", "snort")], ids="+".join
)
def pair(request, members, tmp_path_factory):
    front, engine = request.param
    require(front, engine)
    folder = tmp_path_factory.mktemp("copied")
    step = inspect_step(folder, RULES, engine=engine)
    sizes = {"front_cores": 2, "max_flows": 4096, "hugepages": False}
    path = write_chain(folder, FIREWALL, step, ports=PORTS, front=front, **sizes)
    if members[0].host.json("status")["chains"]:
        members[0].host.run("down", "test")
    members[0].host.run("up", path)
    for each in members:
        until(lambda each=each: each.host.json("status")["chains"], 180)
        until(lambda each=each: links(each) == ["linked"] and each.status()["state"] != "starting")
    return members


def links(member):
    return [each["state"] for each in member.status().get("copy_links") or []]


def exchange(flow):
    return flow.say(CLIENT, PLAIN) + flow.say(SERVER, ANSWER)


def opened(member, other, version=4):
    flow = Flow(client_port=next(_ports), version=version)
    member.passes(*flow.open(), *exchange(flow))
    member.tell(other)
    return flow


def split(flow, asking, answering):
    """One exchange, whose two directions cross different members."""
    request, heard, answer, thanks = exchange(flow)
    asking.passes(request)
    asking.tell(answering)
    answering.passes(heard, answer)
    answering.tell(asking)
    asking.passes(thanks)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("moves", [1, 2, 3])
def test_a_connection_that_moves_is_inspected_and_then_stays_blocked(pair, version, moves):
    here, there = pair
    flow = opened(here, there, version)
    for _ in range(moves - 1):
        here, there = there, here
        here.passes(*exchange(flow), *exchange(flow))
        here.tell(there)
    there.drops(flow.tcp(CLIENT, "PA", MARKED), "ids_rule")
    there.tell(here)
    flow.next[CLIENT] -= len(MARKED)
    here.drops(flow.tcp(CLIENT, "PA", PLAIN), "flow_blocked")


@pytest.mark.parametrize("cut", ["request", "answer"])
def test_it_may_move_in_the_middle_of_a_message(pair, cut):
    a, b = pair
    flow = opened(a, b)
    messages = [(CLIENT, PLAIN), (SERVER, ANSWER)]
    for name, (end, text) in zip(("request", "answer"), messages, strict=True):
        a.passes(*flow.say(end, text[:20]))
        if name == cut:
            a, b = b, a
        a.passes(*flow.say(end, text[20:]))
    a.passes(*flow.say(CLIENT, MARKED[:8]))
    a.drops(flow.tcp(CLIENT, "PA", MARKED[8:]), "ids_rule")


@pytest.mark.parametrize("version", [4, 6])
def test_answers_and_errors_pass_on_the_other_member(pair, version):
    a, b = pair
    flow, datagrams = opened(a, b, version), Flow(5000, next(_ports), version)
    b.drops(datagrams.udp(SERVER, b"not asked for"), "firewall")
    a.passes(datagrams.udp(CLIENT, b"question"))
    a.tell(b)
    b.passes(datagrams.udp(SERVER, b"answer"))

    client = HOSTS[version][CLIENT]
    if version == 4:
        error = IP(src="192.0.2.1", dst=client) / ICMP(type=3, code=4, nexthopmtu=1400)
    else:
        error = IPv6(src="2001:db8:3::1", dst=client) / ICMPv6PacketTooBig(mtu=1400)
    b.passes(Ether(src=MACS[SERVER], dst=MACS[CLIENT]) / error / flow.tcp(CLIENT, "A").payload)
    a.passes(*exchange(flow))


def test_a_timed_block_and_its_lifting_reach_the_other_member(pair):
    a, b = pair
    datagram = Flow(hosts=(HOSTS[4][CLIENT], "192.0.2.7")).udp(CLIENT, b"hello")

    def seconds(member):
        found = member.host.json("blocks")
        return next((each["seconds"] for each in found if each["address"] == "192.0.2.7"), 0)

    a.host.run("block", "192.0.2.7", "--seconds", 900)
    assert 800 < until(lambda: seconds(b)) <= 900
    b.drops(datagram, "address_blocked")
    b.host.run("unblock", "192.0.2.7")
    until(lambda: not seconds(a))
    a.passes(datagram)


def test_a_connection_that_is_split_from_its_start_is_inspected(pair):
    a, b = pair
    flow = Flow(client_port=next(_ports))
    for packet, (member, other) in zip(flow.open(), [(a, b), (b, a), (a, b)], strict=True):
        member.passes(packet)
        member.tell(other)
    for _ in range(3):
        split(flow, a, b)
    a.drops(flow.tcp(CLIENT, "PA", MARKED), "ids_rule")


def test_one_way_traffic_passes_and_is_inspected_and_reported(pair):
    a, b = pair
    assert "one_way" not in a.causes() | b.causes()
    flow = opened(a, b)

    def is_noticed():
        split(flow, b, a)
        time.sleep(0.2)
        return all(each.counts()["one_way"]["flows"] for each in pair)

    until(is_noticed)
    client, server = f"10.0.0.1 port {flow.ports[CLIENT]}", "203.0.113.1 port 80"
    assert f"{client} sends to {server} from inside" in b.causes()["one_way"]["problem"]
    assert f"{server} sends to {client} from outside" in a.causes()["one_way"]["problem"]
    said = a.counts()
    assert untrusted.reply(json.dumps(said), "status", is_front=True) == said  # as from a guest
    b.drops(flow.tcp(CLIENT, "PA", MARKED), "ids_rule")


def test_a_broken_link_is_reported_and_what_was_missed_is_made_up(pair):
    a, b = pair
    flow = opened(a, b)
    b.host.kill()
    assert "daemon is not running" in b.causes()["copies"]["problem"]
    assert until(lambda: a.causes().get("copies"))["subject"] == "b"
    a.drops(flow.tcp(CLIENT, "PA", MARKED), "ids_rule")
    b.host.run("cluster", "start")
    until(lambda: links(a) == links(b) == ["linked"])
    a.tell(b)
    b.drops(flow.tcp(CLIENT, "PA", PLAIN), "flow_blocked")


def test_only_a_members_certificate_gets_copies(members):
    a, b = (each.host for each in members)
    with b.here():
        own = identity.required()
        without = ssl.create_default_context(cafile=own.authority)
        without.check_hostname = False
        member = own.client_context()
    with clusters.hosts(1) as [stranger]:
        stranger.create()
        with stranger.here():
            foreign = identity.required().client_context()
    with b.here():
        foreign.load_verify_locations(own.authority)

    def dial(context):
        within(
            b.namespace, lambda: peers.dial(a.address, own.port, context, copying.SERVICE, 30)
        ).close()

    dial(member)
    with pytest.raises(peers.UnknownServiceError):
        dial(without)
    with pytest.raises((ssl.SSLError, ConnectionResetError, BrokenPipeError)):
        dial(foreign)
