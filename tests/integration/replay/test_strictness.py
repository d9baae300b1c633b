"""Which irregular packets Suricata's step drops, though no rule matches them."""

import pytest
from scapy.layers.inet import TCP
from scapy.layers.vxlan import VXLAN

from harness import inspect_step
from packets import CLIENT, SERVER, Flow, frames

ON_BYTES = 'alert tcp any any -> any any (msg:"x"; flow:established; content:"needle"; sid:1;)'
ON_HTTP = 'alert http any any -> any any (msg:"x"; http.uri; content:"needle"; sid:1;)'


def request(path, header=b""):
    return b"GET /%b HTTP/1.1\r\nHost: lab\r\nCookie: %b\r\n\r\n" % (path, header)


def in_segments(flow, data, sender=CLIENT):
    parts = (data[at : at + 1400] for at in range(0, len(data), 1400))
    return [packet for part in parts for packet in flow.say(sender, part)]


def stray_reset(flow):
    reset = flow.tcp(CLIENT, "R")
    reset[TCP].seq += 2**31
    return reset


def harmless():
    flow, carried, tunnel = Flow(1000), Flow(1001), Flow(4789)
    opening = flow.open()
    yield from [*opening, stray_reset(flow), *flow.say(CLIENT, b"hi"), flow.tcp(CLIENT, "FA")]
    yield opening[1]
    yield from [Flow(1002).tcp(CLIENT, "R"), Flow(1003).tcp(CLIENT, "FA"), Flow(1004).tcp(0, "A")]
    for packet in (*carried.open(), stray_reset(carried)):
        yield tunnel.udp(CLIENT, VXLAN(flags=8, vni=1) / packet)


@pytest.mark.parametrize(("strictness", "drops"), [("strict", 6), ("normal", 0), ("lax", 0)])
def test_empty_segments_hide_nothing(replay, tmp_path, strictness, drops):
    result = replay(list(harmless()), inspect_step(tmp_path, ON_BYTES, strictness=strictness))
    assert sum(result.summary["dropped"].values()) == drops


def test_a_rule_still_drops_them(replay, tmp_path):
    rule = 'drop tcp any any -> any any (msg:"x"; flags:R; sid:1;)'
    flow = Flow(1000)
    packets = [*flow.open(), stray_reset(flow), Flow(1001).tcp(CLIENT, "R")]
    assert replay(packets, inspect_step(tmp_path, rule)).summary["dropped"] == {"ids_rule": 2}


@pytest.mark.parametrize(
    ("strictness", "drops"), [("normal", {"ids_stream_error": 1}), ("lax", {})]
)
def test_data_that_does_not_fit_the_handshake(replay, tmp_path, strictness, drops):
    flow = Flow(1000)
    packets = [*flow.open()[:2], flow.tcp(CLIENT, "PA", b"hello")]
    packets[-1][TCP].seq += 2**30
    step = inspect_step(tmp_path, ON_BYTES, strictness=strictness)
    assert replay(packets, step).summary["dropped"] == drops


def test_lax_picks_up_a_connection_whose_opening_was_missed(replay, tmp_path):
    packets = Flow(1000).whole(b"needle")[2:]
    result = replay(packets, inspect_step(tmp_path, ON_BYTES, strictness="lax"))
    assert (result.frames, result.sids) == (frames(packets), [1])


@pytest.mark.parametrize(
    ("rule", "strictness", "cut"),
    [
        (ON_HTTP, "normal", True),
        (ON_BYTES, "normal", False),
        (ON_BYTES, "strict", True),
        (ON_HTTP, "lax", False),
    ],
)
def test_a_broken_parser_cuts_if_a_rule_needs_it(replay, tmp_path, rule, strictness, cut):
    flow = Flow(80)
    packets = flow.open() + in_segments(flow, request(b"", b"x" * 80_000))
    packets += flow.say(CLIENT, request(b"needle"))
    result = replay(packets, inspect_step(tmp_path, rule, strictness=strictness))
    [step] = result.summary["steps"]
    assert any(b"needle" in frame for frame in result.frames) != cut
    assert result.summary["dropped"].keys() == ({"ids_protocol_error"} if cut else set())
    assert (step["flows_reset"], step["workers"][0]["engine"]["skipped"]["parser_errors"]) == (
        cut,
        1,
    )


def test_a_header_as_long_as_a_kerberos_ticket_is_parsed(replay, tmp_path):
    flow = Flow(80)
    packets = flow.open() + in_segments(flow, request(b"", b"x" * 64_000))
    packets += flow.say(SERVER, b"HTTP/1.1 204 OK\r\n\r\n") + flow.say(CLIENT, request(b"needle"))
    result = replay(packets, inspect_step(tmp_path, ON_HTTP))
    assert (result.frames, result.sids) == (frames(packets), [1])


def test_without_rules_nothing_of_the_mix_is_dropped(corpus, replay, tmp_path):
    assert replay(corpus / "mix.pcap", inspect_step(tmp_path)).summary["dropped"] == {}


HTTP = "app-layer.protocols.http.libhtp.default-config"
RAISED = {"stream.reassembly.depth": "8mb", f"{HTTP}.response-body-limit": "8mb"}


@pytest.mark.parametrize(("options", "found"), [({}, [1]), (RAISED, [1, 2, 3])])
def test_the_stated_limits_hold_and_can_be_raised(replay, tmp_path, options, found):
    marks = {1: 90_000, 2: 150_000, 3: 1_200_000}
    rule = 'alert http any any -> any any (msg:"x"; file.data; content:"mark{0}"; sid:{0};)\n'
    body = bytearray(b"." * 1_300_000)
    for sid, place in marks.items():
        body[place : place + 5] = b"mark%d" % sid
    flow = Flow(80)
    packets = flow.open() + in_segments(flow, request(b""))
    head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body)
    packets += in_segments(flow, head + body, SERVER) + flow.close()
    step = inspect_step(tmp_path, "".join(map(rule.format, marks)), options=options)
    result = replay(packets, step)
    skipped = result.summary["steps"][0]["workers"][0]["engine"]["skipped"]
    assert (sorted(set(result.sids)), result.summary["dropped"]) == (found, {})
    assert skipped["depth"] == (0 if options else 1)
