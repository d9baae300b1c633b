"""How long Snort keeps a connection, and what it does with a new one on the same ports."""

import os

import pytest
from scapy.layers.inet import IP, TCP, fragment

import harness
from appliance.functions.engines.snort import install
from harness import inspect_step
from packets import CLIENT, SERVER, Flow

RULES = """
alert tcp any any -> any any (content:"LOGIN"; flowbits:set,in; flowbits:noalert; sid:1;)
alert tcp any any -> any any (msg:"isset"; content:"DELETE"; flowbits:isset,in; sid:2;)
alert tcp any any -> any any (msg:"stream"; flow:established,only_stream; content:"needle"; sid:3;)
drop tcp any any -> any any (msg:"block"; flow:established; content:"block-me"; sid:4;)
"""


@pytest.fixture(params=["TANDEM_SNORT", "TANDEM_STOCK_SNORT"])
def any_snort(request, monkeypatch):
    if not os.environ.get(request.param):
        pytest.skip(f"{request.param} is not set")
    monkeypatch.setenv("TANDEM_SNORT", os.environ[request.param])


@pytest.fixture
def latest_hooks():
    harness.require("snort")
    if not install.find().ends_sessions:
        pytest.skip("the Snort in TANDEM_SNORT lacks hooks of version 3")


def step(folder, rules=RULES, **settings):
    return inspect_step(folder, rules, engine="snort", **settings)


def alerted(result):
    """Each rule that has matched, with its connection's server port."""
    return {
        (min(each["src_port"], each["dest_port"]), each["alert"]["signature_id"])
        for each in result.alerts
    }


def engine_of(result):
    return result.summary["steps"][0]["workers"][0]["engine"]


def again(flow):
    """Opens another connection on its ports, with a window that is no use unless it is scaled."""
    flow.next = [each + 50_000_000 for each in flow.next]
    handshake = flow.open()
    for packet in handshake[:2]:
        packet[TCP].options = [("WScale", 10)]
    handshake[2][TCP].window = 8
    return handshake


def split_needle(flow):
    parts = [flow.tcp(SERVER, "A", part) for part in (b"." * 500 + b"nee", b"dle")]
    return [*parts, flow.tcp(CLIENT, "A"), *flow.close()]


def block(flow):
    return [flow.tcp(CLIENT, "PA", b"block-me")]


def blocked(flow):
    return [*flow.open(), *flow.say(CLIENT, b"LOGIN"), *block(flow)]


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_a_connection_that_is_idle_for_two_hours_keeps_its_state(any_snort, replay, tmp_path, mode):
    idle = Flow(1000)
    packets = [*idle.open(), *idle.say(CLIENT, b"LOGIN"), *idle.say(CLIENT, b"nee"), 7430]
    packets += [*Flow(1001).whole(), *idle.say(CLIENT, b"dle DELETE"), *idle.close()]
    result = replay(packets, step(tmp_path, mode=mode))
    assert (alerted(result), result.summary["dropped"]) == ({(1000, 2), (1000, 3)}, {})


@pytest.mark.parametrize("metadata", [True, False])
def test_a_new_connection_on_blocked_ports_is_inspected_afresh(
    any_snort, replay, tmp_path, metadata
):
    packets, innocent = [], []
    for flow, pause in [
        (Flow(1000), 1),
        (Flow(1001, version=6, vlan=7), 1),
        (Flow(1002), 700),
        (Flow(1003), 7340),  # the front end has ended it, and Snort has not
    ]:
        packets += [*blocked(flow), pause, Flow(1).udp(CLIENT, b".")]
        innocent += (new := [*again(flow), *flow.say(CLIENT, b"DELETE"), *split_needle(flow)])
        packets += new

    twice, forged, in_order, reverse = (Flow(port) for port in range(1004, 1008))
    packets += [*blocked(twice), *again(twice), *block(twice)]
    innocent += (new := [*again(twice), *split_needle(twice)])
    packets += new
    packets += blocked(forged)
    rest = forged.tcp(CLIENT, "PA", b"the rest")
    packets += [again(forged)[0], rest]
    harmful = [[rest]]
    for flow, order in ((in_order, 1), (reverse, -1)):
        packets += [*blocked(flow), *again(flow)]
        segment = flow.tcp(CLIENT, "PA", b"." * 40 + b"block-me")
        segment[IP].id = flow.ports[SERVER]
        harmful.append(fragment(segment, 32)[::order])
        packets += harmful[-1]

    result = replay(packets, step(tmp_path, metadata=metadata))
    assert [each.summary() for each in innocent if bytes(each) not in result.frames] == []
    assert not any({*map(bytes, parts)} <= {*result.frames} for parts in harmful)
    assert alerted(result) == {
        *((port, 3) for port in range(1000, 1005)),
        *((port, 4) for port in range(1000, 1008)),
    }
    blocks = [each["dest_port"] for each in result.alerts if each["alert"]["signature_id"] == 4]
    assert (blocks.count(1004), blocks.count(1006)) == (2, 2)


@pytest.mark.parametrize(("mode", "metadata"), [("ids", True), ("ips", False)])
def test_only_a_real_handshake_replaces_a_session(any_snort, replay, tmp_path, mode, metadata):
    packets = []
    stale, half_closed, reset, unanswered, forged = (Flow(port) for port in range(1000, 1005))
    for flow in (stale, half_closed, reset, forged):
        packets += [*flow.open(), *flow.say(CLIENT, b"LOGIN")]
    packets += [*half_closed.close()[:2], again(unanswered)[0]]
    for flow in (reset, forged):  # near enough for the front end, and not for Snort
        packets.append(flow.tcp(CLIENT, "R"))
        packets[-1][TCP].seq += 100
    for flow in (stale, half_closed, reset, unanswered):
        packets += [*again(flow), *flow.say(CLIENT, b"DELETE"), *split_needle(flow)]
    packets += [again(Flow(1004))[0], *forged.say(CLIENT, b"DELETE")]
    result = replay(packets, step(tmp_path, mode=mode, metadata=metadata))
    assert alerted(result) == {*((port, 3) for port in range(1000, 1004)), (1004, 2)}
    assert result.summary["dropped"] == {}


def test_ordinary_reuse_of_ports_adds_no_alert(any_snort, replay, tmp_path):
    flow = Flow(1000)
    rules = RULES + 'alert tcp any any -> any any (msg:"SYN"; flags:S; sid:5;)'
    result = replay([*flow.whole(), *again(flow), *split_needle(flow)], step(tmp_path, rules))
    assert result.sids == [5, 5, 3]


@pytest.mark.parametrize(("mode", "metadata"), [("ids", False), ("ips", True)])
def test_closed_connections_make_room_before_idle_ones(
    latest_hooks, replay, tmp_path, mode, metadata
):
    idle = Flow(1000)
    packets = [*idle.open(), *idle.say(CLIENT, b"LOGIN")]
    for port in range(2000, 2100):
        flow = Flow(port)
        packets += [*flow.open(), *flow.say(CLIENT, b"nee"), *flow.say(CLIENT, b"dle")]
        packets += [flow.tcp(CLIENT, "R"), 1] if port % 2 else [*flow.close()[:2], 1]
    packets += [*idle.say(CLIENT, b"DELETE"), 700, *idle.say(CLIENT, b".") * 5]
    options = {"preprocessor.stream5_global": "max_tcp 20"}
    result = replay(packets, step(tmp_path, mode=mode, metadata=metadata, options=options))
    assert alerted(result) == {(1000, 2), *((port, 3) for port in range(2000, 2100))}
    engine = engine_of(result)
    sessions = engine["memory"]["tcp_sessions"]
    assert (sessions["used"] * 20, engine["skipped"]["flows_evicted"]) == (sessions["limit"], 0)


def test_what_snort_skips_is_counted(latest_hooks, replay, tmp_path):
    packets = [packet for port in range(2000, 2030) for packet in Flow(port).open()]
    full, gap = Flow(1000), Flow(1001)
    packets += [*full.open(), *(full.tcp(CLIENT, "A", bytes(1000)) for _ in range(5))]
    packets += [*gap.open(), *gap.say(CLIENT, b"a"), gap.say(CLIENT, b"lost")[1]]
    packets += [*gap.say(CLIENT, b"b"), *gap.close(), Flow(1002).udp(CLIENT, b"many")]
    rules = "".join(
        f'alert udp any any -> any any (content:"many"; sid:{n};)\n' for n in range(1, 111)
    )
    options = {
        "preprocessor.stream5_global": "max_tcp 20",
        "preprocessor.stream5_tcp": "ports both all, max_queued_bytes 2500",
    }
    skipped = engine_of(replay(packets, step(tmp_path, rules, mode="ids", options=options)))[
        "skipped"
    ]
    assert skipped["memory"] == 2
    assert all(skipped[cause] for cause in ("flows_evicted", "gaps", "alerts_lost"))


@pytest.mark.parametrize(
    ("strictness", "dropped"),
    [
        ("lax", {}),
        ("normal", {}),
        ("strict", {"ids_midstream": 1, "ids_stream_error": 1, "ids_decode_error": 1}),
    ],
)
def test_strictness(replay, tmp_path, strictness, dropped):
    harness.require("snort")
    flow, broken = Flow(1000), Flow(1002).tcp(CLIENT, "S")
    broken[TCP].dataofs = 2
    packets = [*flow.open(), flow.tcp(CLIENT, "R"), flow.tcp(CLIENT, "PA", b"after the reset")]
    packets += [Flow(1001).tcp(CLIENT, "PA", b"midstream"), broken, *Flow(1003).whole()]
    assert replay(packets, step(tmp_path, strictness=strictness)).summary["dropped"] == dropped
