"""A step raises the same alerts whether or not its engine lets flows go."""

import json
import re
import subprocess
from datetime import UTC, datetime
from random import Random

import pytest

import encrypted_flows
import harness
import late_rules
import test_evasion
from appliance.functions.engines.suricata import install
from encrypted_flows import PROTOCOLS, SERVER_PORT, conversation, moved, record
from harness import inspect_step, tandem, write_chain
from packets import CLIENT, SECOND, SERVER, Flow, timed, write_pcap
from test_fidelity import essence

PAUSE = 10
MIXTURES = 150
EXAMPLES = late_rules.LATE | late_rules.EARLY | late_rules.OTHERS


def test_every_keyword_of_the_engine_has_an_example():
    """For a new one, add an example to late_rules.py, and see whether late_rules.c must know it."""
    command = [*install.find().command(), "--list-keywords"]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    keywords = set(re.findall(r"^- (\S+)", said, re.M))
    assert len(keywords) > 300
    left = keywords - EXAMPLES.keys() - late_rules.NO_TESTS - late_rules.NEED_FILES
    assert {each for each in left if not re.fullmatch(late_rules.OF_OTHER_PROTOCOLS, each)} == set()


def rule(number, options, action="alert", protocol="tcp", arrow="<>"):
    """It covers only the conversations with its number, which is also its sid."""
    port = SERVER_PORT + number
    ends = f"any {port} -> any any" if arrow == "<-" else f"any any {arrow} any {port}"
    return f'{action} {protocol} {ends} (msg:"{number}"; {options} sid:{number};)'


def mixtures(examples, first, count, protocols):
    dice = Random(15)
    for number in range(first, first + count):
        yield rule(
            number,
            " ".join(dice.sample(examples, 2)),
            dice.choice(("alert", "alert", "alert", "drop")),
            dice.choice(protocols),
            dice.choice(("<>", "->", "<-")),
        )


def capture_for(path, count):
    """The conversations of so many rules, side by side. Returns when their handshakes are over."""
    packets = []
    for parts in zip(*map(conversation, PROTOCOLS), strict=True):
        for number in range(1, count + 1):
            packets += [moved(frame, number) for part in parts for frame in part]
        packets.append(PAUSE)
    records = timed(packets)
    write_pcap(path, records)
    return datetime.fromtimestamp(records[packets.index(PAUSE)].time_ns / SECOND - 1, UTC)


def compare(replay, capture, step):
    """Returns the alerts, and the step's counters with offload on."""
    on, off = (
        replay(capture, {"inspect": step["inspect"] | {"offload": each}})
        for each in ("auto", "off")
    )
    assert essence(on.alerts) == essence(off.alerts)
    assert off.summary["steps"][0]["flows_let_go"] == 0
    counters = on.summary["steps"][0]
    print(
        f"{counters['rules']['loaded']} rules, {len(on.alerts)} alerts; {counters['flows_let_go']} "
        f"flows let go, and {counters['bypassed']} of {on.summary['packets_in']} packets bypassed"
    )
    return on.alerts, counters


def matched_late(alerts, handshakes_end):
    late = (each for each in alerts if datetime.fromisoformat(each["timestamp"]) > handshakes_end)
    return {each["alert"]["signature_id"] for each in late}


def holding(folder, step):
    [checked] = json.loads(tandem("check", write_chain(folder, step), "--json").stdout)["steps"]
    return {each["sid"]: each for each in checked["holding_rules"]["rules"]}


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("late")
    rules = [
        rule(number, options, protocol=late_rules.PROTOCOL_OF.get(name, "tcp"))
        for number, (name, options) in enumerate(EXAMPLES.items(), 1)
    ]
    usable = [each for name, each in EXAMPLES.items() if name not in ("bypass", "replace")]
    rules += mixtures(usable, len(rules) + 1, MIXTURES, ("tcp", "tcp", "tcp", "tls", "ssh"))
    step = inspect_step(folder, "\n".join(rules))
    handshakes_end = capture_for(folder / "late.pcap", len(rules))
    return step, folder / "late.pcap", handshakes_end, holding(folder, step)


@pytest.mark.parametrize("mode", ["ips", "ids"])
def test_rules_from_every_keyword(replay, seeded, mode):
    step, capture, handshakes_end, held = seeded
    alerts, counters = compare(replay, capture, {"inspect": step["inspect"] | {"mode": mode}})
    names = dict(enumerate(EXAMPLES, 1))
    rejected = {each["line"] for each in counters["rules"]["rejected"]}
    assert {names[line] for line in rejected & names.keys()} == set()
    assert len(rejected) < MIXTURES * 2 / 3

    late = {names.get(sid) for sid in matched_late(alerts, handshakes_end)}
    only_inline = {"content, after a buffer"} if mode == "ids" else set()
    assert late_rules.LATE.keys() - late == only_inline
    assert late_rules.EARLY.keys() & {names.get(sid) for sid in held} == set()
    unheld = len(EXAMPLES) + MIXTURES - len(held)
    assert counters["flows_let_go"] > 0.9 * unheld * len(PROTOCOLS)
    assert counters["bypassed"] > 10 * counters["flows_let_go"]


SNORT_EXAMPLES = [
    *("", "flow:established;", 'content:"needle";', 'content:!"nowhere";', 'pcre:"/needle/";'),
    *("dsize:>900;", "ttl:7;", "tos:32;", "id:777;", "ipopts:nop;", "fragbits:D;", "seq:777;"),
    *("ack:777;", "window:7777;", "flags:E+;", "flags:F+;", "flags:R+;", "flags:!S;", "flags:*AS;"),
    *("stream_size:server,>,5000;", "byte_test:1,=,23,0;", "byte_jump:1,1;", "isdataat:900;"),
    *("flowbits:isnotset,never;", "flags:FPU,CE;"),
]
SNORT_FREE = ["flags:S;", "flags:S+;", "flags:SF+;", "flags:0;", "flags:S,12; ttl:64;"]


def test_snort_lets_go_only_what_no_rule_covers(replay, tmp_path):
    harness.require("snort", hooks=True)
    examples = SNORT_EXAMPLES + SNORT_FREE
    rules = [rule(number, options) for number, options in enumerate(examples, 1)]
    rules += mixtures(examples, len(rules) + 1, 40, ("tcp",))
    step = inspect_step(tmp_path, "\n".join(rules), engine="snort")
    handshakes_end = capture_for(tmp_path / "late.pcap", len(rules))
    alerts, counters = compare(replay, tmp_path / "late.pcap", step)

    late = set(range(1, len(SNORT_EXAMPLES) + 1))
    held = {each["sid"] for each in counters["workers"][0]["engine"]["holding_rules"]["rules"]}
    assert late <= matched_late(alerts, handshakes_end)
    assert held & set(range(1, len(examples) + 1)) == late
    assert counters["flows_let_go"] == (len(rules) - len(held)) * len(PROTOCOLS)
    assert counters["bypassed"] > 10 * counters["flows_let_go"]


def tricked():
    """The tricks of test_evasion.py after a handshake, and after ones that only look like it."""
    dice, packets, tricks = Random(1), [], []
    hello, answer = (data for _, data in encrypted_flows.handshake("tls1.3")[:2])
    early = record(b"\1", 20) + record(bytes(40))
    false_starts = [
        [(CLIENT, hello + early)],
        [(CLIENT, hello + early), (SERVER, b"HTTP/1.1 400 Bad Request\r\n\r\n")],
        [(CLIENT, b"SSH-2.0-client\r\n"), (SERVER, b"SSH-2.0-server\r\n")],
        [(CLIENT, b"GET / HTTP/1.1\r\n\r\n"), (SERVER, answer)],
    ]
    for number, trick in enumerate(test_evasion.TRICKS):
        for attempt, start in enumerate([*PROTOCOLS, *false_starts]):
            flow = Flow(7000 + number, 20_000 + attempt, (4, 6)[(number + attempt) % 2])
            if start in PROTOCOLS:
                packets += encrypted_flows.opening(flow, start)
            else:
                packets += flow.open() + [each for said in start for each in flow.say(*said)]
            tricks += [*trick(flow, dice), flow.tcp(SERVER, "A"), *flow.close()]
    return [*packets, PAUSE, *tricks]


def test_evasions_after_real_and_false_handshakes(replay, tmp_path):
    step = inspect_step(tmp_path, test_evasion.RULES)
    alerts, counters = compare(replay, write_pcap(tmp_path / "tricks.pcap", tricked()), step)
    found = {each["dest_port"] - 7000 for each in alerts}
    assert found == set(range(len(test_evasion.TRICKS)))
    assert counters["flows_let_go"] == len(test_evasion.TRICKS) * len(PROTOCOLS)


SCOPED = """
alert tcp any any -> any 8443 (msg:"a port"; ttl:7; sid:1;)
alert tcp 203.0.113.9 any -> any any (msg:"a server"; flow:to_client; ttl:7; sid:2;)
alert tcp 203.0.113.1 any -> any any (msg:"a client"; flow:to_server; ttl:7; sid:3;)
alert ssh any any -> any any (msg:"a protocol"; flow.age:>5; sid:4;)
alert udp any any -> any any (msg:"no TCP"; ttl:7; sid:5;)
alert tcp any any -> any 9443 (msg:"sets"; flags:S; flowbits:set,seen; noalert; sid:6;)
alert tcp any any -> any any (msg:"a bit"; flowbits:isset,seen; ttl:7; sid:7;)
alert tcp [2001:db8:2::/48] any -> any any (msg:"IPv6"; ttl:7; sid:8;)
alert tls any any -> any 7443 (msg:"adds"; tls.sni; dataset:set,names,type string; sid:9;)
"""


def test_a_rule_holds_only_the_flows_that_it_covers_and_is_named(replay, tmp_path):
    flows = {
        (Flow(443), "tls1.3"): True,
        (Flow(443, 40001), "tls1.2"): True,
        (Flow(8443), "tls1.3"): False,
        (Flow(443, hosts=("10.0.0.1", "203.0.113.9")), "tls1.3"): False,
        (Flow(22), "ssh"): False,
        (Flow(9443), "tls1.3"): False,
        (Flow(443, version=6), "tls1.3"): False,
    }
    packets = [each for flow, protocol in flows for each in encrypted_flows.opening(flow, protocol)]
    packets.append(PAUSE)
    for place, (flow, _) in enumerate(flows):  # so that the sum tells which were bypassed
        packets += [flow.tcp(CLIENT, "A")] * 20 * 2**place
    step = inspect_step(tmp_path, SCOPED)
    result = replay(packets, step)
    went = result.summary["steps"][0]["bypassed"] // 20
    assert [bool(went >> place & 1) for place in range(len(flows))] == list(flows.values())

    named = holding(tmp_path, step)
    assert {sid: (each["keyword"], each["protocols"]) for sid, each in named.items()} == {
        **dict.fromkeys((1, 2, 3, 8), ("ttl", ["tls", "ssh"])),
        4: ("flow.age", ["ssh"]),
        7: ("flowbits", ["tls", "ssh"]),
        9: ("dataset", ["tls"]),
    }
    reported = result.summary["steps"][0]["workers"][0]["engine"]["holding_rules"]
    assert reported == {"count": 7, "rules": list(named.values())}
    for said in (result.stdout, tandem("check", write_chain(tmp_path, step)).stdout):
        words = " ".join(said.split())
        assert "rule 4 holds the SSH flows that it covers (flow.age): a protocol" in words
        assert "2 more of the rules hold flows" in words


def test_scripts_hold_flows(tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "settings.yaml"))
    (tmp_path / "settings.yaml").write_text("allow_unsafe_rules: true")
    script = tmp_path / "a.lua"
    script.write_text(
        "function init(args) return {} end\nfunction match(args) return 1 end\n"
        "function transform(length, input) return input, length end\n"
    )
    rules = [rule(1, f"lua:{script};"), rule(2, f"tls.sni; luaxform:{script}; bsize:1;")]
    named = holding(tmp_path, inspect_step(tmp_path, "\n".join(rules)))
    assert {sid: each["keyword"] for sid, each in named.items()} == {1: "lua", 2: "luaxform"}
