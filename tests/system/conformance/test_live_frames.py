"""Raw frames through a live chain, on links where nothing else is sent.

The switch sorts each burst by Ethernet type and VLAN, so unlike frames may change places.
"""

import struct
from contextlib import contextmanager

import pytest
from scapy.contrib.bfd import BFD
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from appliance.bench import lab
from appliance.host import commands
from harness import frozen, inspect_step, write_chain
from packets import CLIENT, MACS, SERVER, Flow, chain_header, frames
from wires import PORTS, Wire, live, until

RULES = 'drop udp any any -> any any (msg:"forbidden"; content:"FORBIDDEN"; sid:1;)'
BYPASSING = {
    "suricata": {"rules": 'alert udp any any -> any any (content:"TRUSTED"; bypass; sid:2;)'},
    "snort": {"options": {"config.ignore_ports": "udp 5000"}},
}


@contextmanager
def wired(tmp_path, mtu=1500, rules=RULES, **settings):
    with lab.network(addressed=False) as network:
        for namespace, interface in (
            *((end, "wire") for end in (network.client, network.server)),
            *((network.middle, port) for port in PORTS),
        ):
            commands.run("ip", "-n", namespace, "link", "set", interface, "mtu", str(mtu))
        path = write_chain(tmp_path, inspect_step(tmp_path, rules, **settings), ports=PORTS)
        with live(network, path) as chain:
            yield chain, Wire(network.client), Wire(network.server)


def numbered(flow, count):
    """Without a UDP checksum, so that they are quick to make."""
    first = flow.udp(CLIENT, b"....")
    first[UDP].chksum = 0
    head = bytes(first)[:-4]
    return [head + struct.pack("!I", number) for number in range(count)]


def test_a_forged_chain_header_gains_nothing(tmp_path, pairing):
    forbidden = bytes(Flow(1).udp(CLIENT, b"FORBIDDEN"))
    bypass_verdicts = struct.pack("!BBH", 3, 0, 600) * 300
    # A wrapper is no part of a flow's key, so the bare packet's block would stop the same flow.
    carried = [
        chain_header(path, index, kind, 0x1E) + bytes(Flow(3).udp(CLIENT, b"FORBIDDEN"))
        for path in (1, 0x100)
        for index in (255, 254)
        for kind in (1, 5, 6)
    ]
    frameless = [chain_header(0x100, 254, 4) + bypass_verdicts, chain_header(1, 255, 8)]
    marker = Flow(2).udp(CLIENT, b"the end")
    # Suricata looks inside NSH. To Snort it is opaque, like any frame that is not IP.
    passing = [*frameless, *(carried if pairing.engine == "snort" else []), marker]
    with wired(tmp_path) as (chain, inside, outside):
        for near, far in ((inside, outside), (outside, inside)):
            near.send([*frameless, *carried, forbidden, marker])
            assert sorted(far.receive(len(passing))) == sorted(frames(passing))
        status = chain.status()
        assert sum(status["dropped"].values()) == 32 - 2 * len(passing)
        assert (status["packets_in"], status["packets_made"]) == (32, 0)
        step = status["steps"][0]
        assert (step["inspected"], step["bypassed"], status["bad_messages"]) == (32, 0, 0)
        assert step["workers"][0]["engine"]["vouched"] == 4  # the bare packets alone


def test_a_flow_stays_in_order_across_its_bypass(tmp_path, pairing):
    flow = Flow(5000)
    sent = [bytes(flow.udp(CLIENT, b"TRUSTED")), *numbered(flow, 20_000)]
    with wired(tmp_path, **BYPASSING[pairing.engine]) as (chain, inside, outside):
        # The verdict comes while hundreds of the flow's packets are still with the worker.
        with frozen(chain.pid("step1-worker1")):
            inside.send(sent[:500])
        received = []
        for start in range(500, len(sent), 400):
            inside.send(sent[start : start + 400])
            received += outside.receive(400)
        received += outside.receive(len(sent) - len(received))
        assert received == sent
        step = chain.status()["steps"][0]
        assert step["inspected"] == step["workers"][0]["engine"]["received"] <= 900
        assert step["bypassed"] == len(sent) - step["inspected"]


def test_tags_and_jumbo_frames_cross_kernel_ports_byte_for_byte(tmp_path):
    link = Ether(src=MACS[0], dst=MACS[1])
    datagram = IP(src="10.0.0.1", dst="203.0.113.1") / UDP(sport=1, dport=2)
    sent = frames(
        [
            link / Dot1Q(vlan=5, prio=3, dei=1) / datagram,
            link / Dot1Q(vlan=0) / datagram,
            link / Dot1AD(vlan=100) / Dot1Q(vlan=5) / datagram,
            link / Dot1AD(vlan=100) / Dot1Q(vlan=5) / datagram / bytes(9000),
            link / datagram / bytes(9216 - 42),
            Ether(src=MACS[0], dst="01:80:c2:00:00:02", type=0x8809) / bytes(110),  # LACP
            Ether(src=MACS[0], dst="01:80:c2:00:00:0e", type=0x88CC) / bytes(46),  # LLDP
            link / IP(src="10.0.0.1", dst="10.0.0.2", ttl=255) / UDP(dport=3784) / BFD(),
        ]
    )
    with wired(tmp_path, mtu=9400, mode="ids") as (chain, inside, outside):
        for near, far in ((inside, outside), (outside, inside)):
            near.send([link / datagram / bytes(9300), *sent])
            assert sorted(far.receive(len(sent))) == sorted(sent)
        assert chain.dropped() == {"edge_unusable": 2}


def test_a_frame_that_the_far_port_cannot_take_is_counted(tmp_path):
    flow = Flow()
    with wired(tmp_path, mtu=9000) as (chain, inside, outside):
        commands.run("ip", "-n", chain.network.middle, "link", "set", "outside", "mtu", "1500")
        inside.send([flow.udp(CLIENT, bytes(2000)), flow.udp(CLIENT, b"small")])
        assert outside.receive(1) == frames([flow.udp(CLIENT, b"small")])
        assert chain.dropped() == {"edge_send_failed": 1}


@pytest.mark.parametrize(
    ("process", "reason"),
    [("switch", "edge_overflow"), ("front", "switch_overflow"), ("step1-worker1", "ids_")],
)
def test_every_packet_of_an_overload_is_delivered_or_counted(tmp_path, process, reason):
    sent = numbered(Flow(), 12_000)
    with wired(tmp_path) as (chain, inside, outside):
        with frozen(chain.pid(process)):
            inside.send(sent)

        def settled():
            status = chain.status()
            total = status["packets_out"] + sum(status["dropped"].values())
            return status if status["packets_in"] == total == len(sent) else None

        status = until(settled)
        assert any(name.startswith(reason) for name in chain.dropped())
        received = outside.receive(status["packets_out"])
        assert received == sorted(set(received))


@pytest.mark.parametrize(
    ("settings", "passes"),
    [({"on_failure": "closed"}, False), ({"on_failure": "open"}, True), ({"mode": "ids"}, True)],
)
def test_a_silent_worker_is_noticed_and_its_return_too(tmp_path, settings, passes):
    packet = Flow().udp(SERVER, b"during the silence")
    with wired(tmp_path, **settings) as (chain, inside, outside):
        with frozen(chain.pid("step1-worker1")):
            until(lambda: chain.status()["problems"] == ["step1-worker1 does not answer"])
            outside.send([packet])
            status = until(lambda: (now := chain.status())["packets_in"] and now)
            assert status["state"] == "degraded"
            assert status["steps"][0]["uninspected"] == passes
            assert chain.dropped() == ({} if passes else {"ids_down": 1})
        until(lambda: chain.status()["state"] == "up")
        later = Flow().udp(SERVER, b"afterwards")
        outside.send([later])
        assert inside.receive(1 + passes) == frames([packet, later] if passes else [later])


def test_flows_end_on_a_silent_link(tmp_path):
    with wired(tmp_path) as (chain, inside, outside):
        inside.send([Flow().udp(CLIENT, b"unanswered")])
        outside.receive(1)
        assert [flow["state"] for flow in chain.json("flows")] == ["unanswered"]
        until(lambda: chain.status()["steps"][0]["workers"][0]["engine"]["flow_ends"] == 1, 90)
        assert chain.json("flows") == []
