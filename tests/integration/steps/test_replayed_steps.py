"""Workers, engines in series, reactions and monitors, on captures."""

import json
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from appliance.host import commands
from harness import inspect_step, require, tandem, write_chain
from packets import CLIENT, SERVER, Flow, read_pcap, write_pcap

STATELESS = """
alert tcp any any -> any any (msg:"syn"; flags:S,12; sid:1;)
alert http any any -> any any (msg:"request"; http.method; content:"GET"; sid:2;)
alert tls any any -> any any (msg:"name"; tls.sni; content:"."; sid:3;)
alert dns any any -> any any (msg:"query"; dns.query; content:"."; sid:4;)
alert tcp any any -> any any (msg:"stream"; flow:established,to_client; content:"|fe|SMB"; sid:5;)
alert udp any any -> any any (msg:"large"; dsize:>1200; flow:to_server; sid:6;)
"""


def test_any_number_of_workers_gives_the_same_alerts_and_has_even_shares(replay, tmp_path, corpus):
    # Not the time: an alert on a stream that is unfinished at the end has its worker's last.
    fields = ("src_ip", "src_port", "dest_ip", "dest_port")
    found = {}
    for workers in (1, 2, 4):
        result = replay(corpus / "mix.pcap", inspect_step(tmp_path, STATELESS, workers=workers))
        alerts = Counter((a["alert"]["signature_id"], *map(a.get, fields)) for a in result.alerts)
        found[workers] = alerts, result.summary["dropped"]
        shares = [worker["flows"] for worker in result.summary["steps"][0]["workers"]]
        print(workers, alerts.total(), shares)
        assert max(shares) < 1.1 * sum(shares) / workers
    assert {key[0] for key in found[1][0]} == {1, 2, 3, 4, 5, 6}
    for workers in (2, 4):
        assert list(found[1][0] - found[workers][0]) == list(found[workers][0] - found[1][0]) == []
        assert found[1][1] == found[workers][1]


def test_both_engines_alert_on_one_request_although_one_bypasses(replay, tmp_path, front):
    require("snort")
    rule = 'alert tcp any any -> any any (msg:"m"; flow:established; content:"%s"; %s sid:%d;)\n'
    first = inspect_step(tmp_path, rule % ("GET", "bypass;", 1) + rule % ("later", "", 2))
    second = inspect_step(tmp_path, rule % ("GET", "", 3) + rule % ("later", "", 4), engine="snort")
    flow = Flow(port=7000)
    packets = [*flow.open(), *flow.say(CLIENT, b"GET /"), *flow.say(SERVER, b"well")]
    packets += [*flow.say(CLIENT, b"later"), *flow.close()]
    result = replay(packets, first, second, front=front)
    assert set(result.sids) == {1, 3, 4}
    assert result.summary["steps"][0]["bypassed"] > 0


@pytest.mark.parametrize(("engine", "mode"), [("snort", "ips"), ("suricata", "ids")])
def test_a_rule_marks_its_own_flow(replay, tmp_path, engine, mode):
    require(engine)
    rules = 'alert udp any any -> any any (msg:"m"; content:"%s"; sid:%d;)\n'
    reactions = [{"sids": ["5-9"], "mark": "seen"}]
    inspect = inspect_step(
        tmp_path,
        rules % ("one", 7) + rules % ("two", 10),
        engine=engine,
        mode=mode,
        on_match=reactions,
    )
    flows = [Flow(1), Flow(2, version=6), Flow(3)]
    packets = [flow.udp(CLIENT, b"two" if flow is flows[2] else b"one") for flow in flows]
    result = replay(packets, inspect, {"record": {"mark": "seen"}})
    assert result.sids == [7, 7, 10]
    assert result.summary["steps"][0]["flows_marked"] == 2
    assert mode == "ids" or result.summary["steps"][1]["sent"] == 2


def test_a_capture_of_both_sides_of_a_nat_replays(replay, tmp_path):
    inside, outside = Flow(), Flow(hosts=("192.0.2.9", "203.0.113.1"))
    pairs = list(zip(inside.whole(), outside.whole(), strict=True))
    arriving = [a if a.sport == 40000 else b for a, b in pairs]
    result = replay(arriving, inspect_step(tmp_path), {"nat": {"to": "192.0.2.9"}})
    expected = [bytes(b if a.sport == 40000 else a) for a, b in pairs]
    assert [frame[14:] for frame in result.frames] == [frame[14:] for frame in expected]


def tshark(capture, *arguments):
    quick = ["-n", "-o", "tcp.desegment_tcp_streams:FALSE", "-r", str(capture)]
    return commands.run("tshark", *quick, *arguments)


def tshark_streams(capture):
    """Each direction's bytes, of the connections that were captured from start to end."""
    last = defaultdict(int)
    fields = ["-T", "fields", "-e", "tcp.stream", "-e", "tcp.completeness"]
    for line in tshark(capture, "-Y", "tcp and not icmp and not icmpv6", *fields).splitlines():
        number, completeness = map(int, line.split())
        last[number] |= completeness
    whole = [number for number, bits in last.items() if bits & 15 == 15 and bits & 48]
    text = tshark(capture, "-q", *(f"-zfollow,tcp,raw,{number}" for number in whole))
    streams = defaultdict(list)
    for block in re.findall(r"^Node 0: (\S+)\nNode 1: (\S+)\n([^=]*)", text, re.M):
        ends = [re.sub(r"[][]", "", end) for end in block[:2]]
        lines = block[2].splitlines()
        for back in (False, True):
            data = "".join(line.strip() for line in lines if line.startswith("\t") == back)
            streams[ends[back], ends[not back]].append(bytes.fromhex(data))
    return streams


def in_parts(capture, folder, count=6):
    """By pair of hosts, since tshark tries every packet on every stream that it follows."""
    parts = defaultdict(list)
    for record in read_pcap(capture):
        ip = record.data[14:]
        addresses = ip[12:20] if record.data[12:14] == b"\x08\0" else ip[8:40]
        parts[sum(addresses) % count].append(record)
    return [write_pcap(folder / f"{number}.pcap", part) for number, part in parts.items()]


def test_streams_are_those_that_tshark_follows(replay, tmp_path, corpus):
    flags = tandem("monitor-flags").stdout.split()
    source = Path(__file__).with_name("streams.c")
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "-o", tmp_path / "s.so", source], check=True)
    result = replay(corpus / "mix.pcap", {"monitor": {"module": "s.so", "stream_kb": 4096}})
    assert result.summary["steps"][0]["lines_lost"] == 0
    ours = defaultdict(lambda: defaultdict(bytearray))
    for path in (tmp_path / "out/records").iterdir():
        for r in map(json.loads, path.read_text().splitlines()):
            ends = f"{r['src_ip']}:{r['src_port']}", f"{r['dest_ip']}:{r['dest_port']}"
            ours[ends][r["flow_id"]] += bytes.fromhex(r["hex"])

    theirs = [
        (ends, re.sub(rb"\[\d+ bytes missing in capture file\]\0", b"", data))
        for part in in_parts(corpus / "mix.pcap", tmp_path)
        for ends, streams in tshark_streams(part).items()
        for data in streams
        if data
    ]
    print(len(theirs), sum(len(data) for _, data in theirs))
    assert len(theirs) > 400
    assert [ends for ends, data in theirs if data not in ours[ends].values()] == []


def test_a_module_that_is_unfit_is_refused_before_anything_starts(tmp_path):
    def refusal(module):
        return tandem(
            "check", write_chain(tmp_path, {"monitor": {"module": module}}), status=2
        ).stderr

    (tmp_path / "empty.c").write_text("int nothing;\n")
    commands.run("cc", "-shared", "-o", str(tmp_path / "empty.so"), str(tmp_path / "empty.c"))
    assert "or use one of changed-retransmissions, flow-log" in refusal("flowlog")
    assert "not a shared object. Compile it" in refusal("empty.c")
    assert "monitor.module: the monitor defines no tdm_module" in refusal("empty.so")
