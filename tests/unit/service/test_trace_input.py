"""What a trace takes from its user, and from a front end that may be lying."""

import json

import pytest
from scapy.layers.inet import ICMP, IP, TCP
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import Dot1Q, Ether

from appliance.chain.model import Chain
from appliance.chain.trace_replies import PacketReport
from appliance.core.errors import BadInputError, TandemError
from appliance.guests import untrusted
from appliance.service.trace import explaining, frames
from appliance.service.trace.results import Description

CHAIN = Chain.model_validate({"name": "test", "steps": [{"firewall": {"rules": ["deny tcp"]}}]})
WEB = "tcp from 10.0.0.5 to 192.0.2.1 port 80"
HEADERS = {"ether_type": 2048, "vlan": [], "proto": 6, "src_ip": "10.0.0.5", "dest_ip": "10.0.0.6"}
HOP = {"step": 1, "at_us": 1, "notes": {}, "rule": 1}
REPORT = {
    "time_ns": 1,
    "side": "inside",
    "length": 60,
    "bad_checksum": False,
    "headers": HEADERS | {"community_id": "1:LQU9qZlK+B5F3KDmev6m5PMibrg="},
    "flow": None,
    "hops": [HOP],
    "end": {"at_us": 2, "reason": "of_a_new_step", "step": 1},
}


def read(packet, **more):
    return frames.read(Description(packet=packet, **more), CHAIN)


def test_a_description_becomes_the_frame_that_it_names():
    packet = read(f"vlan 7 {WEB}", ttl=3, payload=r"a\r\n\x00\\")
    frame = Ether(packet.frame())
    assert (packet.side, frame[Dot1Q].vlan, frame[IP].ttl) == ("inside", 7, 3)
    assert (frame[TCP].sport, frame[TCP].dport, frame[TCP].flags) == (49152, 80, "PA")
    assert bytes(frame[TCP].payload) == b"a\r\n\0\\"
    assert read(f"inbound {WEB}").side == read("gre from 192.0.2.1 to 10.0.0.5").side == "outside"
    assert Ether(read("icmp from 10.0.0.5 to 192.0.2.1 type 0").frame())[ICMP].type == 0
    ping = Ether(read("icmp from 2001:db8::1 to 2001:db8::2").frame())
    assert (ping[IPv6].plen, ICMPv6EchoRequest in ping) == (8, True)


@pytest.mark.parametrize(
    ("text", "flags"), [(None, 2), ("SA", 18), ("s.", 18), ("syn, ack", 18), ("none", 0)]
)
def test_flags_are_letters_or_names(text, flags):
    assert read(WEB, flags=text).flags == flags


@pytest.mark.parametrize(
    ("packet", "more", "complaint"),
    [
        ("tcp from 10.0.0.0/8 to 192.0.2.1 port 80", {}, "one source address"),
        ("tcp from 10.0.0.5 to 192.0.2.1", {}, "one destination port"),
        ("ip from 10.0.0.5 to 192.0.2.1", {}, "one protocol"),
        ("udp from 10.0.0.5 to ::1 port 1", {}, "mixes IPv4 and IPv6"),
        ("udp from 10.0.0.5 to 10.0.0.6 port 1", {"flags": "S"}, "only TCP has flags"),
        (WEB, {"flags": "SX"}, "not a set of TCP flags"),
        (WEB, {"payload": r"\q"}, "a backslash starts"),
        (WEB, {"payload": "a" * 9001}, "9,000 bytes"),
    ],
    ids=range(8),
)
def test_a_bad_description_is_refused_with_its_cause(packet, more, complaint):
    with pytest.raises(BadInputError, match=complaint):
        read(packet, **more)


def from_guest(*reports):
    page = {"state": "running", "packets": reports, "more": True, "flows_taken_back": 0}
    return untrusted.reply(json.dumps(page), "trace_read", is_front=True)


def test_a_guests_report_is_taken_without_the_keys_that_are_not_known():
    [report] = from_guest(REPORT | {"extra": "\x1b[2J"})["packets"]
    assert "extra" not in report
    packet = explaining.packet(CHAIN, PacketReport.model_validate(report))
    assert packet.end.text == "dropped by step 1 (firewall): of_a_new_step"
    assert packet.steps[0].line == "deny tcp"


@pytest.mark.parametrize(
    "change",
    [
        {"headers": HEADERS | {"src_ip": "<b>"}},
        {"headers": HEADERS | {"community_id": "1:\x1b"}},
        {"hops": [HOP | {"notes": {"handling": "\x1b[2J"}}]},
        {"hops": [HOP | {"notes": {"a": {"b": 1}}}]},
        {"hops": [HOP] * 33},
        {"end": {"at_us": 1, "reason": "a\n"}},
        {"time_ns": 1 << 63},
    ],
    ids=range(7),
)
def test_a_guests_report_holds_only_numbers_and_plain_words(change):
    assert from_guest(REPORT | change) is None


def test_a_guest_cannot_name_a_step_or_a_rule_that_is_not_there():
    def explain(**hop):
        return explaining.packet(CHAIN, PacketReport.model_validate(REPORT | {"hops": [HOP | hop]}))

    assert explain(rule=2).steps[0].line is None
    with pytest.raises(TandemError, match="a step that the chain does not have"):
        explain(step=2)
