"""A chain raises the alerts of stock Suricata reading the same file, and if strict its drops."""

import csv
import os
import random
import tarfile
from collections import Counter
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt
from scapy.layers.vxlan import VXLAN

from appliance.alerts import event_logs
from harness import inspect_step
from packets import CLIENT, SERVER, Flow, read_pcap, write_pcap
from stock_suricata import KINDS, assert_same_records, stock, stock_records

DEBIANS_HOME_NET = ["192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12"]


def essence(alerts):
    fields = ("timestamp", "proto", "src_ip", "src_port", "dest_ip", "dest_port")
    return Counter(
        (alert["alert"]["signature_id"], alert["alert"]["action"], *map(alert.get, fields))
        for alert in alerts
    )


@pytest.fixture(scope="module")
def stock_cache(tmp_path_factory):
    """Stock Suricata's own, so that it compiles the rules only for the first mode."""
    return tmp_path_factory.mktemp("compiled")


@pytest.fixture(scope="module", params=["ids", "ips"])
def stock_on_mix(request, corpus, tmp_path_factory, stock_cache):
    folder = tmp_path_factory.mktemp("et")
    with tarfile.open(corpus / "rules/et-suricata-2024-04.tar.gz") as archive:
        files = [archive.extractfile(each) for each in archive if each.name.endswith(".rules")]
        (folder / "all.rules").write_bytes(b"\n".join(file.read() for file in files))
    arguments = ["--simulate-ips"] if request.param == "ips" else []
    for setting in ("caching=yes", f"caching-path={stock_cache}"):
        arguments += ["--set", f"detect.sgh-mpm-{setting}"]
    alerts, drops = stock(folder, corpus / "mix.pcap", folder / "all.rules", *arguments)
    return request.param, alerts, drops, stock_records(folder)


@pytest.mark.parametrize(
    ("metadata", "strictness", "offload"), [(True, "normal", "auto"), (False, "strict", "off")]
)
def test_the_mix_with_et_open(
    corpus, replay, tmp_path, stock_on_mix, metadata, strictness, offload
):
    mode, alerts, drops, records = stock_on_mix
    rules = [str(corpus / "rules/et-suricata-2024-04.tar.gz")]
    settings = {"rules": rules, "mode": mode, "metadata": metadata, "strictness": strictness}
    log = KINDS if strictness == "strict" else []
    result = replay(corpus / "mix.pcap", {"inspect": settings | {"offload": offload, "log": log}})
    if log:
        assert_same_records(event_logs.read(tmp_path / "out/events.jsonl"), records, log)
    step = result.summary["steps"][0]
    print(f"{mode}: {len(alerts)} alerts, {drops} drops, {step['flows_let_go']} flows let go")
    assert len(alerts) > 40
    assert essence(result.alerts) == essence(alerts)
    if (mode, strictness) == ("ips", "normal"):  # one answer is far longer than it says
        assert result.summary["dropped"].keys() == {"ids_protocol_error"}
        assert result.summary["steps"][0]["flows_reset"] == 1
    else:
        assert sum(result.summary["dropped"].values()) == drops
    assert step["flows_let_go"] > 100 if offload == "auto" else step["flows_let_go"] == 0
    assert step["rules"]["loaded"] + len(step["rules"]["rejected"]) == 24_827
    assert (step["workers"][0]["engine"]["vouched"] > 50_000 - step["bypassed"]) == metadata
    if mode == "ids":
        assert result.records == read_pcap(corpus / "mix.pcap")


def verify_cases():
    if not os.environ.get("TANDEM_CORPUS"):
        return [None]
    with Path(os.environ["TANDEM_CORPUS"], "verify/cases.tsv").open() as file:
        return [pytest.param(row, id=row["case"]) for row in csv.DictReader(file, delimiter="\t")]


@pytest.mark.parametrize("case", verify_cases())
def test_suricata_verify(corpus, replay, tmp_path, case):
    folder = corpus / "verify" / case["case"]
    arguments = [word.replace("${TEST_DIR}", str(folder)) for word in case["args"].split()]
    options = dict(word.split("=", 1) for word in arguments if "=" in word)
    in_path, unchecked = "--simulate-ips" in arguments, "-k" in arguments
    if unchecked:
        options["stream.checksum-validation"] = "false"
    expected, _ = stock(
        tmp_path,
        folder / "input.pcap",
        folder / "test.rules",
        *arguments,
        home_net=DEBIANS_HOME_NET,
    )

    step = {"rules": [str(folder / "test.rules")], "mode": "ips" if in_path else "ids"}
    for offload in ("auto", "off"):
        result = replay(
            folder / "input.pcap",
            {"inspect": step | {"options": options, "offload": offload}},
            flags=["--fix-checksums"] if in_path and unchecked else [],
            home_net=DEBIANS_HOME_NET,
        )
        assert essence(result.alerts) == essence(expected)
        print(f"{offload}: {(let_go := result.summary['steps'][0]['flows_let_go'])} flows let go")
        if not let_go:  # so `off` would do just the same
            break
    assert len(result.alerts) == int(case["alerts_seen"])
    blocked = [alert for alert in result.alerts if alert["alert"]["action"] == "blocked"]
    assert len(blocked) == int(case["of_them_blocked"])


def test_random_contents_match_where_they_do_in_stock_suricata(replay, tmp_path):
    """The plug-in has its own search for them. Distances show which occurrence it has found."""
    dice = random.Random(1)
    letters = b"aAbB@`[{\x00\xc1\xe1"  # pairs that differ as cases do, and are not all letters
    words = [bytes(dice.choices(letters, k=size)) for size in (1, 1, 2, 2, 3, 3, 5, 8, 17, 40)]

    def content(is_first):
        word = dice.choice(words)
        start, end = ("offset", "depth") if is_first else ("distance", "within")
        limits = [f"{start}:{dice.randrange(9)};", f"{end}:{len(word) + dice.randrange(70)};"]
        chosen = [each for each in (*limits, "nocase;") if dice.random() < 0.5]
        negation = "!" if not is_first and dice.random() < 0.2 else ""
        return f'content:{negation}"|{word.hex(" ")}|"; {" ".join(chosen)} '

    def payload():
        parts = dice.choices(words, k=dice.choice((1, 2, 4, 8, 30)))
        return b"".join(dice.choice((each, each, each.swapcase(), each[1:])) for each in parts)

    ports = range(2000, 2012)
    rules = "".join(
        f"alert udp any any -> any {port} ({content(True)}{content(False)}sid:{port}{n};)\n"
        for port in ports
        for n in range(12)  # fewer than one packet's queue of alerts holds
    )
    packets = [Flow(port).udp(CLIENT, payload()) for port in ports for _ in range(40)]
    capture, step = write_pcap(tmp_path / "random.pcap", packets), inspect_step(tmp_path, rules)
    alerts, _ = stock(tmp_path, capture, step["inspect"]["rules"][0])
    assert len({alert["alert"]["signature_id"] for alert in alerts}) > 100
    assert essence(replay(capture, step).alerts) == essence(alerts)


AWKWARD_RULES = """
alert tcp any any -> any any (msg:"stream"; flow:established; content:"needle"; sid:1;)
alert udp any any -> any any (msg:"datagram"; content:"needle"; sid:2;)
alert ip any any -> any any (msg:"bypass"; content:"skip-me"; bypass; sid:3;)
drop tcp any any -> any any (msg:"block"; flow:established; content:"block-me"; sid:4;)
alert tcp any any -> any any (msg:"right sum"; content:"sum"; tcpv4-csum:valid; sid:5;)
alert udp any any -> any any (msg:"right sum"; content:"sum"; udpv4-csum:valid; sid:6;)
alert udp any any -> any any (msg:"right sum"; content:"sum"; udpv6-csum:valid; sid:7;)
alert ip any any -> any any (msg:"right sum"; content:"sum"; ipv4-csum:valid; sid:8;)
alert pkthdr any any -> any any (msg:"decoder"; decode-event:tcp.opt_invalid_len; sid:9;)
"""


def awkward_traffic():
    """Each part is a way in which a shortcut could lose an alert."""
    split = Flow(1001)
    yield from split.open() + split.say(CLIENT, b"a nee") + split.say(CLIENT, b"dle")
    fragmented = Flow(1002)
    yield from fragmented.open()
    yield from reversed(fragment(fragmented.tcp(CLIENT, "PA", b"x" * 100 + b"needle"), 48))
    yield fragmented.tcp(SERVER, "A")
    for version in (4, 6):
        flow = Flow(1003, version=version)
        yield from flow.whole(b"sum needle")
        yield flow.udp(CLIENT, b"sum needle")
        yield from Flow(1003, version=version, vlan=7).whole(b"sum needle")
    yield Flow().ip(CLIENT) / UDP(sport=1, dport=1004, chksum=0) / b"sum"
    options = Flow(1005).udp(CLIENT, b"needle")
    options[IP].options = [IPOption_NOP()] * 4
    yield options
    yield Flow(version=6).ip(CLIENT) / IPv6ExtHdrDestOpt() / UDP(sport=1, dport=1006) / b"needle"
    yield Flow().ip(CLIENT) / TCP(sport=1, dport=1007, dataofs=6) / b"\x02\x03\x00\x00"

    # A bypass covers its own flow: not the same ports in a VLAN, nor what a tunnel carries.
    bypassed = Flow(1008)
    yield from [bypassed.udp(CLIENT, b"skip-me"), 20, bypassed.udp(CLIENT, b"needle")]
    yield Flow(1008, vlan=9).udp(CLIENT, b"needle")
    tunnel = Flow(4789)
    yield from [tunnel.udp(CLIENT, b"skip-me"), 20]
    yield tunnel.udp(CLIENT, VXLAN(flags=8, vni=1) / Flow(1009).udp(CLIENT, b"needle"))
    # It ends when the engine's own would, here after 100 s of silence.
    yield from [bypassed.udp(SERVER, b"needle"), 150, bypassed.udp(CLIENT, b"needle")]

    blocked = Flow(1010)
    yield from [*blocked.open(), *blocked.say(CLIENT, b"block-me"), 20]
    yield from blocked.say(CLIENT, b"needle")
    reused = Flow(1011)
    yield from reused.whole()
    reused.next = [900_000, 700_000]
    yield from reused.whole(b"needle")
    # A forged reset lets the front end time the flow out while the engine still follows it.
    forged = Flow(1012)
    yield from forged.open()
    reset = forged.tcp(CLIENT, "R")
    reset[TCP].seq += 2**31
    yield from [reset, 90, Flow(1013).udp(CLIENT, b"tick"), *forged.say(CLIENT, b"needle")]


@pytest.mark.parametrize("metadata", [True, False])
@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_awkward_traffic(replay, tmp_path, mode, metadata):
    capture = write_pcap(tmp_path / "awkward.pcap", list(awkward_traffic()))
    step = inspect_step(tmp_path, AWKWARD_RULES, mode=mode, metadata=metadata)
    arguments = ["--simulate-ips"] if mode == "ips" else []
    alerts, drops = stock(tmp_path, capture, step["inspect"]["rules"][0], *arguments)
    assert {alert["alert"]["signature_id"] for alert in alerts} == set(range(1, 10))

    result = replay(capture, step)
    assert essence(result.alerts) == essence(alerts)
    # All but the forged reset, which hides nothing.
    assert sum(result.summary["dropped"].values()) == drops - (mode == "ips")
    if mode == "ips":  # an ids step does not wait for a verdict, so its count varies
        assert result.summary["steps"][0]["bypassed"] == 2
