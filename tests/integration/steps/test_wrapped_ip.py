"""IP inside PPPoE, MPLS and other link headers is judged as any other."""

import pytest

from harness import inspect_step, require
from packets import CLIENT, SERVER, Flow, frames
from tunnels import LINK_WRAPPERS

LISTED = "192.0.2.1"


def in_each(wrappers=LINK_WRAPPERS, question=b"hello", **flow):
    return [
        bytes(LINK_WRAPPERS[name](bytes(packet)))
        for port, name in enumerate(wrappers, 40000)
        for packet in Flow(client_port=port, **flow).whole(question)
    ]


def test_no_wrapper_passes_a_deny_or_a_block_list(replay, tmp_path, front):
    (tmp_path / "bad.txt").write_text(LISTED)
    innocent, denied, listed = in_each(), in_each(port=23), in_each(hosts=("10.0.0.1", LISTED))
    steps = {"blocklist": {"files": "bad.txt"}}, {"firewall": {"rules": "deny tcp to any port 23"}}
    result = replay(denied + innocent + listed, *steps, front=front)
    assert result.frames == frames(innocent)
    assert result.summary["dropped"] == {"firewall": len(denied), "blocklist": len(listed)}


def test_an_answer_may_come_without_the_label_of_its_question(replay):
    """As where the last router but one takes the label off."""
    flow, stranger = Flow(), Flow(client_port=40001)
    label = LINK_WRAPPERS["mpls"]
    asked = [label(bytes(flow.udp(CLIENT, b"?"))), flow.udp(SERVER, b"!")]
    unasked = [label(bytes(stranger.udp(SERVER, b"!")))]
    step = {"firewall": {"default": "deny", "rules": "allow outbound ip"}}
    assert replay(asked + unasked, step).frames == frames(asked)


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_workers_share_wrapped_flows_and_drop_only_what_a_rule_matches(replay, tmp_path, engine):
    require(engine)
    rule = 'drop tcp any any -> any any (msg:"x"; flow:established; content:"attack"; sid:1;)'
    step = inspect_step(tmp_path, rule, engine=engine, workers=2)
    innocent, attacks = in_each(), in_each(["pppoe", "mpls"], b"attack", port=81)
    result = replay(innocent + attacks, step)
    assert result.frames[: len(innocent)] == frames(innocent)
    assert not any(b"attack" in frame for frame in result.frames)
    assert result.sids == [1, 1]
    assert all(worker["packets"] for worker in result.summary["steps"][0]["workers"])


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_a_connection_in_pppoe_outlasts_the_engines_memory_of_it(replay, tmp_path, engine):
    require(engine)
    rule = 'alert tcp any any -> any any (msg:"x"; flow:established; content:"late"; sid:1;)'
    flow = Flow()
    before, after = (
        [bytes(LINK_WRAPPERS["pppoe"](bytes(packet))) for packet in packets]
        for packets in (flow.open() + flow.say(CLIENT, b"early"), flow.say(CLIENT, b"late"))
    )
    step = inspect_step(tmp_path, rule, engine=engine, strictness="strict")
    result = replay([*before, 7000, *after], step)
    assert (result.frames, result.sids) == (before + after, [1])
