"""A step's `log` gives the records of stock Suricata reading the same file."""

import pytest
from scapy.layers.dns import DNS, DNSQR

from appliance.alerts import event_logs
from harness import inspect_step
from packets import CLIENT, SERVER, Flow, write_pcap
from stock_suricata import KINDS, assert_same_records, stock, stock_records

STOCK_ARGUMENTS = {
    ("ids", "normal"): [],
    ("ips", "normal"): [
        *("--simulate-ips", "--set", "app-layer.error-policy=ignore"),
        *("--set", "app-layer.protocols.http.libhtp.default-config.meta-field-limit=66kb"),
    ],
    ("ips", "strict"): ["--simulate-ips"],
}
SHORTCUT_RULES = """
drop http any any -> any any (msg:"block"; http.uri; content:".js"; sid:1;)
drop tls any any -> any any (msg:"block"; tls.sni; content:"google"; sid:2;)
drop dns any any -> any any (msg:"block"; dns.query; content:"goo"; sid:3;)
alert ssh any any -> any any (msg:"bypass"; ssh.proto; content:"2"; bypass; sid:4;)
"""


def with_exceptions(records):
    ends = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")
    flows = (each for each in records if each["event_type"] == "flow")
    return {tuple(map(each.get, ends)) for each in flows if "exception_policy" in each["flow"]}


def compared(replay, folder, capture, rules, log, mode="ips", strictness="normal"):
    """The replay's summary and records, once those are found to be stock Suricata's."""
    step = inspect_step(folder, rules, log=log, mode=mode, strictness=strictness)
    arguments = ["--no-random", *STOCK_ARGUMENTS[mode, strictness]]
    stock(folder, capture, step["inspect"]["rules"][0], *arguments)
    summary = replay(capture, step).summary
    records = list(event_logs.read(folder / "out/events.jsonl"))
    assert summary["events"] == len(records)
    assert_same_records(records, stock_records(folder), log)
    return summary, records


@pytest.mark.parametrize(
    ("rules", "strictness"), [("", "normal"), (SHORTCUT_RULES, "strict")], ids=["none", "drops"]
)
def test_every_kind_on_the_mix(corpus, replay, tmp_path, rules, strictness):
    """test_fidelity.py does the same with ET Open."""
    _, records = compared(replay, tmp_path, corpus / "mix.pcap", rules, KINDS, "ips", strictness)
    assert set() < with_exceptions(records) <= with_exceptions(stock_records(tmp_path))


def test_flows_are_let_go_unless_they_are_logged(corpus, replay, tmp_path):
    log = [kind for kind in KINDS if kind != "flow"]
    summary, _ = compared(replay, tmp_path, corpus / "mix.pcap", "", log, "ids")
    assert summary["steps"][0]["flows_let_go"] > 100


def small_traffic():
    lookup = Flow(53)
    yield lookup.udp(CLIENT, DNS(qd=DNSQR(qname="example.test")))
    for port, path in ((80, b"/page"), (81, b"/blocked.js")):
        web = Flow(port)
        yield from web.open()
        yield from web.say(CLIENT, b"GET %s HTTP/1.1\r\nHost: example.test\r\n\r\n" % path)
        yield 1
        yield from web.say(SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
    shell = Flow(22)
    yield from shell.open()
    yield from shell.say(CLIENT, b"SSH-2.0-client\r\n") + shell.say(SERVER, b"SSH-2.0-server\r\n")
    yield 1
    for _ in range(100):
        yield from shell.say(CLIENT, b"x" * 20)


def test_a_flow_record_counts_what_follows_a_block_or_a_bypass(replay, tmp_path):
    capture = write_pcap(tmp_path / "small.pcap", list(small_traffic()))
    summary, records = compared(replay, tmp_path, capture, SHORTCUT_RULES, KINDS)
    assert {each["event_type"] for each in records} >= {"dns", "http", "fileinfo", "flow"}
    flows = {each["dest_port"]: each["flow"] for each in records if each["event_type"] == "flow"}
    assert (flows[81]["action"], flows[22]["state"]) == ("drop", "bypassed")
    assert summary["dropped"].keys() == {"ids_rule", "flow_blocked"}
