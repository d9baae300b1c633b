"""What becomes of TCP connections that are idle, many, or on the ports of an older one."""

import json
import os
import struct

import pytest
from scapy.layers.inet import TCP

import harness
from harness import inspect_step
from packets import CLIENT, SECOND, SERVER, START, Flow, Record, frames, write_pcap

RULES = """
drop tcp any any -> any any (msg:"block"; flow:established,to_server; content:"block-me"; sid:1;)
alert tcp any any -> any any (msg:"seen"; flow:established,to_server; content:"needle"; sid:2;)
"""
OPEN_AT_ONCE = 500_000 if os.environ.get("TANDEM_CONNECTIONS") else 250_000


@pytest.fixture(params=["suricata", "snort"])
def step(request, tmp_path):
    harness.require(request.param)
    return lambda **settings: inspect_step(tmp_path, RULES, engine=request.param, **settings)


def again(flow, start=900_000):
    flow.next = [start, start - 200_000]
    return flow


def resets(result):
    return [frame for frame in result.frames if frame[47] & 4]


@pytest.mark.parametrize("mode", ["ips", "ids"])
def test_a_connection_idle_for_two_hours_goes_on_where_it_was(replay, step, mode):
    flow = Flow(1000)
    packets = [*flow.open(), *flow.say(CLIENT, b"a nee"), 3600, Flow(9).udp(CLIENT, b"tick"), 3600]
    packets += flow.say(CLIENT, b"dle") + flow.say(SERVER, b"thanks") + flow.close()
    result = replay(packets, step(mode=mode))
    assert (result.frames, result.sids) == (frames(packets), [2])
    assert not any(result.summary["steps"][0]["workers"][0]["engine"].get("skipped", {}).values())


@pytest.mark.parametrize(("metadata", "pause"), [(True, 0), (True, 120), (False, 1)])
def test_new_connections_on_blocked_ports_pass_and_are_inspected(replay, step, metadata, pause):
    flow = Flow(1000)
    before = flow.open()
    blocked = [flow.tcp(CLIENT, "PA", b"block-me")] * 2
    challenge, clearing = flow.tcp(SERVER, "A"), flow.tcp(CLIENT, "R")
    challenge[TCP].ack = clearing[TCP].seq = 1001
    after = [again(flow).tcp(CLIENT, "S"), challenge, clearing, 1, *again(flow).whole(b"needle")]
    after += [1, *again(flow, 5_000_000).open()]
    last = flow.tcp(CLIENT, "PA", b"block-me")
    result = replay([*before, *blocked, pause, *after, last], step(metadata=metadata))
    assert result.frames == frames(before + after)
    assert result.summary["dropped"] == {"ids_rule": 2, "flow_blocked": 1}
    assert sorted(set(result.sids)) == [1, 2]


def test_a_forged_syn_unblocks_nothing(replay, step):
    flow = Flow(1000)
    packets = [*flow.open(), flow.tcp(CLIENT, "PA", b"block-me")]
    packets += [again(Flow(1000)).tcp(CLIENT, "S"), 100, flow.tcp(CLIENT, "PA", b"the rest")]
    passed = replay(packets, step()).frames
    assert passed[:3] == frames(packets[:3])
    assert not [frame for frame in passed if b"the rest" in frame]


@pytest.mark.parametrize("mode", ["ips", "ids"])
def test_a_host_that_has_rebooted_may_use_its_ports_again(replay, step, mode):
    flow = Flow(1000)
    packets = flow.open() + flow.say(CLIENT, b"hello")
    packets += [30, *again(flow).whole(b"needle")]
    # The server still has this one: it sends a challenge, and the client resets it.
    stale, challenge = Flow(1001), Flow(1001).tcp(SERVER, "A")
    clearing = Flow(1001).tcp(CLIENT, "R")
    packets += [again(stale).tcp(CLIENT, "S"), challenge, clearing, 1]
    packets += again(stale).whole(b"needle")
    result = replay(packets, step(mode=mode))
    assert result.frames == frames(packets)
    assert {alert["dest_port"] for alert in result.alerts} == {1000, 1001}


def test_a_connection_whose_opening_was_missed_is_reset(replay, tmp_path):
    result = replay([Flow(1000).tcp(CLIENT, "PA", b"hello")], inspect_step(tmp_path, RULES))
    assert result.summary["dropped"] == {"ids_midstream": 1}
    assert len(resets(result)) == len(result.frames) == 2


@pytest.mark.parametrize("default", ["allow", "deny"])
@pytest.mark.parametrize("firewall_first", [True, False])
@pytest.mark.parametrize("sender", [CLIENT, SERVER])
def test_only_what_the_firewall_allows_is_reset(replay, tmp_path, sender, firewall_first, default):
    steps = [{"firewall": {"default": default}}, inspect_step(tmp_path, RULES)]
    packets = [Flow(1000).tcp(sender, "PA", b"hello")]
    result = replay(packets, *steps[:: 1 if firewall_first else -1])
    assert len(resets(result)) == len(result.frames) == (2 if default == "allow" else 0)


def many(packets, count, per_second=10_000):
    """The packets of one flow for so many client addresses. Their checksums need repair."""
    for number in range(count):
        address = struct.pack("!I", 0x0A100000 + number)
        for frame in packets:
            frame = frame.replace(bytes([10, 0, 0, 1]), address, 1)
            yield Record(START * SECOND + number * SECOND // per_second, frame, len(frame))


def ending_with(records, packets):
    records = list(records)
    return records + [Record(records[-1].time_ns, each, len(each)) for each in frames(packets)]


@pytest.mark.parametrize("mode", ["ips", "ids"])
def test_a_request_alerts_among_very_many_open_connections(tmp_path, step, mode):
    first, last = Flow(1001), Flow(1002)
    records = [Record(START * SECOND, each, len(each)) for each in frames(first.open())]
    records += many(frames(Flow(1000).open()), OPEN_AT_ONCE)
    asked = last.whole(b"needle") + first.say(CLIENT, b"needle") + first.close()
    capture = write_pcap(tmp_path / "many.pcap", ending_with(records, asked))
    chain, out = harness.write_chain(tmp_path, step(mode=mode)), tmp_path / "out"
    harness.tandem("replay", chain, capture, "--out", out, "--fix-checksums")
    summary = json.loads((out / "summary.json").read_text())
    alerts = harness.read_alerts(out / "alerts.jsonl")
    assert {alert["dest_port"] for alert in alerts} == {1001, 1002}
    assert (summary["dropped"], summary["steps"][0]["uninspected"]) == ({}, 0)
    assert not any(summary["steps"][0]["workers"][0]["engine"].get("skipped", {}).values())


def replay_in_little_memory(replay, tmp_path, packets, then=(), **settings):
    step = inspect_step(tmp_path, RULES, options={"stream.reassembly.memcap": "4mb"}, **settings)
    records = ending_with(many(frames(packets), 3000, per_second=100), then)
    result = replay(write_pcap(tmp_path / "many.pcap", records), step, flags=["--fix-checksums"])
    return result, result.summary["steps"][0]["workers"][0]["engine"]["skipped"]


@pytest.mark.parametrize("reset", [False, True])
def test_closed_connections_leave_their_buffers_to_others(replay, tmp_path, reset):
    flow = Flow(1000)
    packets = flow.open() + flow.say(CLIENT, b"x" * 1400) + flow.say(SERVER, b"y" * 1400)
    packets += [flow.tcp(CLIENT, "R")] if reset else flow.close()
    result, skipped = replay_in_little_memory(replay, tmp_path, packets)
    assert (result.summary["dropped"], any(skipped.values())) == ({}, False)


@pytest.mark.parametrize("mode", ["ips", "ids"])
def test_idle_connections_give_way_and_are_picked_up_again(replay, tmp_path, mode):
    flow = Flow(1000)
    packets = flow.open() + flow.say(CLIENT, b"x" * 1400) + flow.say(SERVER, b"y" * 1400)
    flow.hosts = ("10.16.0.0", flow.hosts[1])
    result, skipped = replay_in_little_memory(
        replay, tmp_path, packets, flow.say(CLIENT, b"needle") + flow.close(), mode=mode
    )
    assert (result.summary["dropped"], result.sids) == ({}, [2])
    assert (skipped["memory"], skipped["flows_evicted"] > 1000) == (0, True)


@pytest.mark.parametrize("mode", ["ips", "ids"])
def test_what_finds_no_memory_is_counted_as_that(replay, tmp_path, mode):
    flow = Flow(1000)
    packets = [*flow.open(), flow.tcp(CLIENT, "PA", b"x" * 1400)]
    result, skipped = replay_in_little_memory(replay, tmp_path, packets, mode=mode, resume=False)
    dropped, uninspected = result.summary["dropped"], result.summary["steps"][0]["uninspected"]
    assert dropped.keys() == ({"ids_memory"} if mode == "ips" else set())
    assert skipped["memory"] >= sum(dropped.values()) + uninspected > 1000
