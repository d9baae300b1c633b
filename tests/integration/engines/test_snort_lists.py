"""The index of address lists changes no alert, drop, threshold or flowbit of stock Snort."""

import pytest
from scapy.layers.inet import GRE, ICMP, IP, UDP, fragment

import harness
from appliance.functions.engines.snort import install
from harness import inspect_step
from packets import CLIENT, SERVER, Flow, write_pcap
from test_snort_fidelity import essence, replay_across_a_reload, stock

LIMIT = "threshold:type limit, track by_src, seconds 60, count 2;"
RULES = f"""
alert tcp [192.0.2.1,192.0.2.2] any -> $HOME_NET any (msg:"syn"; flags:S; {LIMIT} \
    flowbits:set,listed; sid:1;)
alert tcp [192.0.2.3] any -> $HOME_NET any (msg:"sibling"; flags:S; flowbits:set,listed; sid:2;)
alert tcp any any -> any any (msg:"bit"; flowbits:isset,listed; content:"hello"; sid:3;)
alert udp $HOME_NET any -> [192.0.2.0/24,!192.0.2.2] any (msg:"hole"; sid:4;)
alert udp $HOME_NET any -> [192.0.0.0/16,2001:db8:2::/64] any (msg:"nested"; {LIMIT} sid:5;)
alert udp any any -> ![192.0.2.1,10.0.0.0/8] any (msg:"negated"; sid:6;)
alert udp [192.0.2.3,2001:db8:2::1] any <> any any (msg:"both ways"; sid:7;)
alert ip [192.0.2.2] any -> any any (msg:"any protocol"; sid:8;)
drop udp any any -> [198.51.100.9] any (msg:"drop"; sid:9;)
pass udp any any -> [198.51.100.8] any (sid:10;)
alert udp any any -> [192.0.2.1] any (msg:"rate"; \
    detection_filter:track by_dst, count 2, seconds 60; sid:11;)
alert udp any any -> [192.0.2.3] any (msg:"impure"; byte_test:1,>,0,0; sid:12;)
alert icmp any any -> [192.0.2.1] any (msg:"ping"; itype:8; sid:13;)
alert tcp any any -> any any (msg:"unlisted"; flags:S; sid:14;)
alert udp any any -> [0.0.0.0/1] any (msg:"Snort takes this for any"; sid:15;)
"""
FAR = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.3.1", "198.51.100.8", "198.51.100.9"]


def traffic():
    pairs = [("10.0.0.1", far) for far in (*FAR, "203.0.113.1")]
    pairs += [("2001:db8:1::1", far) for far in ("2001:db8:2::1", "2001:db8:3::1")]
    for port in range(1000, 1004):
        for hosts in pairs:
            yield from Flow(port, hosts=hosts[::-1]).whole()
            flow = Flow(port, hosts=hosts)
            # More of a blocked flow would reach Snort only if it came before the verdict.
            ends = [CLIENT] if "198.51.100.9" in hosts else [CLIENT, SERVER, CLIENT]
            yield from (flow.udp(end, b"x") for end in ends)
        yield 25
    for far in FAR:
        flow = Flow(2000, hosts=("10.0.0.1", far))
        yield flow.ip(CLIENT) / ICMP()
        yield from fragment(flow.ip(SERVER) / GRE() / bytes(200), 80)
        for inner in FAR:
            yield flow.ip(SERVER) / GRE() / IP(src=inner, dst="10.0.0.2") / UDP(dport=7) / b"x"


@pytest.fixture(autouse=True)
def indexed():
    harness.require("snort", hooks=True)
    if not install.find().indexes_lists:
        pytest.skip("the Snort in TANDEM_SNORT has hooks of version 1")


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_lists_of_every_shape(replay, tmp_path, mode):
    capture = write_pcap(tmp_path / "in.pcap", list(traffic()))
    step = inspect_step(tmp_path, RULES, engine="snort", mode=mode)
    alerts, passed = stock(tmp_path / "stock", capture, step)
    assert {alert[3] for alert in alerts} == set(range(1, 16)) - {10}
    result = replay(capture, step)
    assert (essence(result.alerts), result.frames) == (alerts, passed)
    assert result.summary["steps"][0]["workers"][0]["engine"]["list_lookups"] > 200


def test_a_flow_between_unlisted_hosts_is_looked_up_once(replay, tmp_path):
    if not install.find().joins_searches:
        pytest.skip("the Snort in TANDEM_SNORT has older hooks")
    flow = Flow(7)
    packets = [bytes(flow.udp(end, b"x")) for end in (CLIENT, SERVER)] * 100
    result = replay(packets, inspect_step(tmp_path, RULES, engine="snort"))
    assert result.summary["steps"][0]["workers"][0]["engine"]["list_lookups"] == 2


def test_the_index_is_built_again_at_a_reload(tmp_path):
    filler = [bytes(Flow(3).tcp(CLIENT, "A"))] * 300_000
    capture = write_pcap(tmp_path / "in.pcap", [*filler, *traffic()])
    step = inspect_step(tmp_path, RULES, engine="snort")
    alerts, _ = stock(tmp_path / "stock", capture, {"inspect": step["inspect"] | {"mode": "ips"}})
    assert essence(replay_across_a_reload(tmp_path, capture, step, 100)) == alerts
