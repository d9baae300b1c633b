"""A replay's drops.jsonl and dropped.pcapng, and its `firewall` and `nat` records."""

import json
from collections import Counter

import communityid
import pytest

import drop_cases
from appliance.host import commands
from harness import inspect_step, require
from packets import CLIENT, SERVER, Flow, read_pcap, timed


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def comments(tmp_path):
    fields = ("-T", "fields", "-e", "frame.comment")
    return commands.run("tshark", "-nr", str(tmp_path / "out/dropped.pcapng"), *fields).splitlines()


def replay_cases(replay, tmp_path, cases, steps, **settings):
    """Checks that just the cases' last packets are listed, with the right step and reason."""
    cases = [each for each in cases if not each.live_only]
    packets = [packet for case in cases for packet in case.packets]
    replay(packets, *steps, **settings)
    sent, wanted = iter(timed(packets)), {}
    for case in cases:
        *_, last = (next(sent) for _ in case.packets)
        wanted[last] = case.named
    records = read(tmp_path / "out/drops.jsonl")
    dropped = read_pcap(tmp_path / "out/dropped.pcapng")
    assert dict(zip(dropped, map(drop_cases.named, records), strict=True)) == wanted


@pytest.mark.parametrize(("front", "engine"), [("builtin", "suricata"), ("fastclick", "snort")])
def test_each_drop_names_its_step_reason_and_rule(replay, tmp_path, front, engine):
    require(front, engine)
    steps = drop_cases.guarding_steps(tmp_path, engine=engine)
    replay_cases(replay, tmp_path, drop_cases.guarding_cases(engine), steps, front=front)
    assert "firewall; step 2 (firewall); rule 1; deny tcp to any port 23" in comments(tmp_path)


def test_each_drop_at_a_gateway_does(replay, tmp_path):
    replay_cases(replay, tmp_path, drop_cases.gateway_cases(), drop_cases.gateway_steps())


def test_frames_that_no_port_can_carry_are_listed_too(replay, tmp_path):
    packets = [b"", b"short", Flow(53).udp(CLIENT, bytes(10_000))]
    result = replay(packets, {"firewall": {}})
    assert result.summary["dropped"] == {"too_short": 2, "too_long": 1}
    assert comments(tmp_path) == ["too_short", "too_short", "too_long"]
    assert read_pcap(tmp_path / "out/dropped.pcapng") == timed(packets)
    assert read(tmp_path / "out/drops.jsonl")[2]["dest_port"] == 53


def test_the_drops_of_the_mix_add_up_and_have_its_community_ids(replay, tmp_path, corpus):
    rules = ["deny udp", "deny icmp", "reject tcp to any port 445", "deny other"]
    blocking = inspect_step(
        tmp_path, 'drop http any any -> any any (http.method; content:"GET"; sid:5;)'
    )
    result = replay(corpus / "mix.pcap", {"firewall": {"rules": rules}}, blocking)
    records, listed = read(tmp_path / "out/drops.jsonl"), Counter()
    for record in records:
        listed[record["drop"]["reason"]] += record["drop"]["packets"]
    assert listed == result.summary["dropped"]
    assert len(read_pcap(tmp_path / "out/dropped.pcapng")) == listed.total() > 1000
    named = set(map(drop_cases.named, records))
    assert {each for each in named if each[0] in ("ids_rule", "flow_blocked")} == {
        ("ids_rule", 2, 5, None),
        ("flow_blocked", 2, 5, None),
    }

    numbers = {"TCP": 6, "UDP": 17, "ICMP": 1, "IPv6-ICMP": 58}
    for record in (each for each in records if "community_id" in each):
        ports = ("src_port", "dest_port") if "src_port" in record else ("icmp_type", "icmp_code")
        ends = map(record.get, ("src_ip", "dest_ip", *ports))
        flow = communityid.FlowTuple(numbers[record["proto"]], *ends)
        assert record["community_id"] == communityid.CommunityID().calc(flow)


def test_allowed_and_translated_flows_have_one_record_each(replay, tmp_path):
    inside, outside = Flow(), Flow(hosts=("192.0.2.9", "203.0.113.1"))
    packets = [inside.udp(CLIENT, b"a"), outside.udp(SERVER, b"b"), inside.udp(CLIENT, b"c")]
    rule = "allow udp to any port 80 log"
    steps = {"firewall": {"rules": [rule]}}, {"nat": {"to": "192.0.2.9", "log": True}}
    replay([*packets, Flow(81).udp(CLIENT, b"d")], *steps)
    allowed, translated, other = read(tmp_path / "out/events.jsonl")
    assert (allowed["firewall"]["rule"], allowed["firewall"]["line"]) == (1, rule)
    assert allowed["flow_id"] == translated["flow_id"] != other["flow_id"]
    left = communityid.FlowTuple.make_udp("192.0.2.9", "203.0.113.1", 40000, 80)
    for record in (allowed, translated):
        assert (record["src_ip"], record["nat"]["src_ip"]) == ("10.0.0.1", "192.0.2.9")
        assert record["nat"]["community_id"] == communityid.CommunityID().calc(left)
