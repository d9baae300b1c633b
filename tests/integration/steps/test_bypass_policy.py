"""Flows that an inspect step's policy gives up, with the real engines."""

from random import Random

import pytest
from scapy.layers.inet import fragment

from appliance.service import synthetic
from harness import inspect_step, require
from packets import CLIENT, SERVER, Flow, frames

RULES = """
alert tcp any any -> any any (msg:"stream"; flow:established; content:"needle"; sid:1;)
alert udp any any -> any any (msg:"datagram"; content:"needle"; sid:2;)
"""


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_only_what_the_policy_names_is_lost_and_all_is_forwarded(replay, tmp_path, engine):
    require(engine)

    def talk(flow, greeting):
        start = flow.open() + flow.say(CLIENT, greeting) + flow.say(SERVER, greeting)
        filler = [each for _ in range(10) for each in flow.say(SERVER, bytes(1000))]
        return start + filler + flow.say(CLIENT, b"needle") + flow.close()

    reused, quic = Flow(2222), Flow(4433)
    packets = talk(reused, b"SSH-2.0-x\r\n") + talk(Flow(1000), b"plain\r\n")
    reused.next = [900_000, 700_000]
    packets += reused.whole(b"needle")
    packets += [quic.udp(end, b"\xc0\0\0\0\1" + bytes(1200)) for end in (CLIENT, SERVER) * 4]
    packets += [quic.udp(CLIENT, b"needle"), *synthetic.tls(Random(1), 1, 100_000)]

    options = {"app-layer.protocols.quic.enabled": False, "app-layer.protocols.ssh.enabled": False}
    step = {"engine": engine, "options": options if engine == "suricata" else {}}
    result = replay(packets, inspect_step(tmp_path, RULES, bypass_encrypted_kb=8, **step))
    assert sorted(result.frames) == sorted(frames(packets))
    assert {alert["dest_port"] for alert in result.alerts} == {1000, 2222}
    assert sum(alert["dest_port"] == 2222 for alert in result.alerts) == sum(
        alert["dest_port"] == 1000 for alert in result.alerts
    )
    report = result.summary["steps"][0]
    assert report["flows_given_up"] == 3
    assert report["given_up"] == len(packets) - report["inspected"]
    assert 95_000 < report["given_up_bytes"] < 110_000


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_a_fragment_does_not_cut_a_flow_that_was_given_up(replay, tmp_path, engine):
    require(engine)
    flow = Flow(1000)
    packets = flow.open() + [each for _ in range(10) for each in flow.say(SERVER, bytes(1000))]
    for sender, order in ((SERVER, 1), (SERVER, -1), (CLIENT, 1)):
        segment, acknowledgement = flow.say(sender, bytes(1000))
        packets += [*fragment(segment, 600)[::order], acknowledgement, *flow.say(sender, b"whole")]
    packets += flow.close()
    result = replay(packets, inspect_step(tmp_path, RULES, engine=engine, bypass_any_kb=8))
    assert sorted(result.frames) == sorted(frames(packets))
    assert (result.summary["dropped"], result.summary["steps"][0]["flows_given_up"]) == ({}, 1)
