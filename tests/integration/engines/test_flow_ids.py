"""A connection has one flow_id, whichever step or engine speaks of it."""

import json

import pytest
from scapy.layers.inet import ICMP, IP, UDP, fragment
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, ICMPv6ND_RA
from scapy.layers.l2 import GRE
from scapy.packet import Raw

from community_ids import reference
from harness import inspect_step, require
from packets import CLIENT, SERVER, Flow

FLOW_LOG = {"monitor": {"module": "flow-log"}}
NEEDLE = 'alert %s any any -> any any (msg:"m"; content:"needle"; sid:%d;)\n'
RULES = NEEDLE % ("tcp", 1) + NEEDLE % ("udp", 2) + NEEDLE % ("icmp", 3)
RULES += 'alert ip any any -> any any (msg:"m"; ip_proto:253; sid:4;)\n'


@pytest.fixture(params=["suricata", "snort"])
def engine(request):
    require(request.param)
    return request.param


def monitored(tmp_path):
    logs = sorted((tmp_path / "out/records").iterdir())
    return [json.loads(line) for log in logs for line in log.read_text().splitlines()]


def ids(records):
    return [record["flow_id"] for record in records]


@pytest.mark.parametrize("metadata", [True, False])
def test_alerts_have_the_ids_of_a_monitors_flows(replay, tmp_path, engine, metadata):
    four, six = Flow(port=7000), Flow(port=7000, version=6, vlan=7)
    split, unfinished = Flow(port=7001), Flow(port=7002)
    conversations = [
        four.whole(b"needle"),
        Flow(port=7000).whole(answer=b"needle"),  # on the same ports
        six.whole(b"needle"),
        [*split.open(), *split.say(CLIENT, b"nee"), *split.say(CLIENT, b"dle"), *split.close()],
        [four.udp(CLIENT, b"hay"), four.udp(SERVER, b"needle")],
        fragment(Flow(port=7003).udp(CLIENT, b"hay" * 40 + b"needle"), 64),
        [four.ip(CLIENT) / ICMP(id=5) / b"hay", four.ip(SERVER) / ICMP(type=0, id=5) / b"needle"],
        [four.ip(SERVER) / ICMP(type=13) / b"needle"],
        [six.ip(CLIENT) / ICMPv6EchoRequest(), six.ip(SERVER) / ICMPv6EchoReply(data=b"needle")],
        [four.ip(SERVER) / Raw(b"other")],
        [*unfinished.open(), *unfinished.say(CLIENT, b"nee"), *unfinished.say(CLIENT, b"dle")],
    ]
    conversations[-2][0][IP].proto = 253
    step = inspect_step(tmp_path, RULES, engine=engine, mode="ids", metadata=metadata)
    result = replay([packet for each in conversations for packet in each], step, FLOW_LOG)
    flows = {record["flow_id"]: record["community_id"] for record in monitored(tmp_path)}
    assert len(flows) == len(conversations)
    assert {alert["flow_id"]: alert["community_id"] for alert in result.alerts} == flows
    assert all(alert["community_id"] == reference(alert) for alert in result.alerts)
    assert max(flows) < 1 << 53


def test_what_a_tunnel_carries_has_the_tunnels_flow_id(replay, tmp_path, engine):
    inner = IP(src="10.9.9.9", dst="192.0.2.77") / UDP(sport=5, dport=6) / b"needle"
    step = inspect_step(tmp_path, RULES, engine=engine)
    result = replay([Flow().ip(CLIENT) / GRE() / inner], step, FLOW_LOG)
    assert ids(result.alerts) == ids(monitored(tmp_path))
    assert result.alerts[0]["src_ip"] == "10.9.9.9"
    assert result.alerts[0]["community_id"] == reference(result.alerts[0])


def test_both_sides_of_a_nat_share_a_flow_id(replay, tmp_path, engine):
    inside, outside = Flow(), Flow(hosts=("192.0.2.9", "203.0.113.1"))
    pairs = zip(inside.whole(b"needle"), outside.whole(b"needle"), strict=True)
    arriving = [a if a.sport == 40000 else b for a, b in pairs]
    steps = inspect_step(tmp_path, RULES), inspect_step(tmp_path, RULES, engine=engine)
    result = replay(arriving, steps[0], {"nat": {"to": "192.0.2.9"}}, steps[1], FLOW_LOG)
    assert {alert["src_ip"] for alert in result.alerts} == {inside.hosts[0], "192.0.2.9"}
    assert set(ids(result.alerts)) == set(ids(monitored(tmp_path)))
    assert all(alert["community_id"] == reference(alert) for alert in result.alerts)


def test_an_ftp_transfer_names_its_control_connection(replay, tmp_path):
    control, data = Flow(port=21), Flow(port=4 * 256 + 1, client_port=40001)
    passive = f"227 Entering Passive Mode ({control.hosts[1].replace('.', ',')},4,1)"
    dialogue = ["220 Hello", "USER me", "230 Come in", "PASV", passive, "RETR needle", "150 Here"]
    packets = control.open()
    for number, line in enumerate(dialogue):
        packets += control.say(CLIENT if number % 2 else SERVER, f"{line}\r\n".encode())
    packets += [*data.open(), *data.say(SERVER, b"a needle"), *data.close(), *control.close()]
    result = replay(packets, inspect_step(tmp_path, RULES))
    asked, sent = result.alerts[0], result.alerts[-1]
    assert sent["parent_id"] == asked["flow_id"] != sent["flow_id"]


def test_icmp_that_goes_one_way_has_the_standards_community_id(replay, tmp_path, engine):
    four, six = Flow(), Flow(version=6)
    packets = [four.ip(end) / ICMP(type=42, code=1) / b"12345678" for end in (CLIENT, SERVER)]
    packets += [six.ip(end) / ICMPv6ND_RA() for end in (CLIENT, SERVER)]
    rule = 'alert ip any any -> any any (msg:"m"; ttl:>0; sid:1;)'
    result = replay(packets, inspect_step(tmp_path, rule, engine=engine, mode="ids"))
    assert [each["icmp_type"] for each in result.alerts] == [42, 42, 134, 134]
    assert [each["community_id"] for each in result.alerts] == list(map(reference, result.alerts))


def test_every_alert_on_the_mix_names_a_flow_that_a_monitor_saw(replay, tmp_path, corpus, engine):
    rules = 'alert tcp any any -> any any (msg:"m"; flow:established; content:"HTTP/1."; sid:1;)\n'
    rules += 'alert udp any any -> any 53 (msg:"m"; sid:2;)\n'
    rules += 'alert icmp any any -> any any (msg:"m"; sid:3;)\n'
    step = inspect_step(tmp_path, rules, engine=engine, mode="ids", workers=2)
    result = replay(corpus / "mix.pcap", step, FLOW_LOG)
    flows = {record["flow_id"]: record for record in monitored(tmp_path)}
    with_ports = [record for record in flows.values() if "src_port" in record]
    assert [each["community_id"] for each in with_ports] == list(map(reference, with_ports))
    assert len(result.alerts) > 400
    assert [each for each in result.alerts if each["community_id"] != reference(each)] == []
    assert [each for each in result.alerts if each.get("flow_id") not in flows] == []
    named = [flows[each["flow_id"]]["community_id"] for each in result.alerts]
    assert named == [each["community_id"] for each in result.alerts]
