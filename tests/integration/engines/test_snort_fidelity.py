"""A chain raises the alerts, and forwards the frames, of stock Snort reading the same file.

Stock Snort is the one in TANDEM_STOCK_SNORT, or else the one in TANDEM_SNORT without our module.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import ICMPv6EchoRequest, IPv6, IPv6ExtHdrFragment, fragment6

import harness
from appliance.chain import chainfile
from appliance.core import paths
from appliance.functions import inspection
from appliance.runtime.instance import Instance
from harness import inspect_step, read_alerts, write_chain
from packets import CLIENT, SERVER, Flow, read_pcap, write_pcap
from wires import until

FAST = re.compile(
    r"(\S+) +(\[Drop\] )?\[\*\*\] \[(\d+):(\d+):\d+\] (.*) \[\*\*\].*\{(.*)\} (\S+) -> (\S+)"
)
SHORTCUTS = [(True, "hyperscan"), (False, "hyperscan"), (True, "ac-split"), (False, "ac-split")]


@pytest.fixture(scope="module", autouse=True)
def hooked():
    harness.require("snort", hooks=True)


def stock(folder, capture, step):
    """Returns its alerts, from its own text output, and the frames that it passed."""
    folder.mkdir()
    step = {"inspect": step["inspect"] | {"options": {"detection.search-method": "ac-split"}}}
    engine = inspection.prepare(chainfile.load(write_chain(folder, step)))[0]
    engine.write_config(folder / "conf")
    prefix = Path(os.environ.get("TANDEM_STOCK_SNORT") or os.environ["TANDEM_SNORT"])
    command = [prefix / "bin/snort", *engine.command(folder / "conf", folder)[1:]]
    command += ["--daq-dir", "/usr/lib/x86_64-linux-gnu/daq", "-H", "-r", capture]
    if step["inspect"]["mode"] == "ips":
        command += ["--daq", "dump", "--daq-var", "load-mode=read-file"]
    subprocess.run(
        [*command, "-A", "fast", "-y", "-U"], cwd=folder, check=True, capture_output=True
    )
    alerts = Counter()
    for line in (folder / "alert").read_text().splitlines():
        when, dropped, gid, sid, message, proto, *ends = FAST.fullmatch(line).groups()
        ends = [end.rsplit(":", 1) if proto in ("TCP", "UDP") else (end, 0) for end in ends]
        ends = [(ip_address(address), int(port)) for address, port in ends]
        moment = datetime.strptime(when, "%m/%d/%y-%H:%M:%S.%f").replace(tzinfo=UTC)
        message = message if gid == "1" else ""  # the decoder has its own words
        alerts[moment, bool(dropped), int(gid), int(sid), message, *ends] += 1
    passed = folder / "inline-out.pcap"
    return alerts, [record.data for record in read_pcap(passed if passed.exists() else capture)]


def essence(alerts):
    return Counter(
        (
            datetime.fromisoformat(each["timestamp"]),
            each["alert"]["action"] == "blocked",
            *(each["alert"][key] for key in ("gid", "signature_id")),
            each["alert"]["signature"] if each["alert"]["gid"] == 1 else "",
            *(
                (ip_address(each[f"{end}_ip"]), each.get(f"{end}_port", 0))
                for end in ("src", "dest")
            ),
        )
        for each in alerts
    )


def with_shortcuts(step, metadata, method):
    more = {"metadata": metadata, "options": {"detection.search-method": method}}
    return {"inspect": step["inspect"] | more}


@pytest.fixture(scope="module", params=["ids", "ips"])
def stock_on_mix(request, corpus, tmp_path_factory):
    """These sets fire only a dozen times on the mix. So the community rules that are commented out
    are added, and each longer content of theirs as a rule by itself, which fires thousands."""
    folder = tmp_path_factory.mktemp("mix")
    archives = [corpus / f"rules/{name}.tar.gz" for name in ("et-snort-2020-03", "snort-community")]
    shutil.unpack_archive(archives[1], folder / "community")
    text = "".join(each.read_text() for each in (folder / "community").rglob("*.rules"))
    rules = re.findall(r"^# (alert .*)", text, re.M)
    contents = sorted(set(re.findall(r'content:"[\w ./-]{5,}";(?: nocase;)?', text)))
    for sid, content in enumerate(contents, 10**7):
        rules.append(f'alert tcp any any -> any any (msg:"bare"; {content} sid:{sid};)')
    step = inspect_step(folder, "\n".join(rules))
    step["inspect"]["rules"] += map(str, archives)
    step["inspect"] |= {"engine": "snort", "mode": request.param}
    return step, *stock(folder / "stock", corpus / "mix.pcap", step)


@pytest.mark.parametrize(("metadata", "method"), SHORTCUTS)
def test_the_mix_with_et_and_community_rules(corpus, replay, stock_on_mix, metadata, method):
    step, alerts, passed = stock_on_mix
    result = replay(corpus / "mix.pcap", with_shortcuts(step, metadata, method))
    print(f"{alerts.total()} alerts of {len(set(result.sids))} rules")
    assert alerts.total() > 1000
    assert essence(result.alerts) == alerts
    assert result.frames == passed
    report = result.summary["steps"][0]
    assert (report["rules"]["loaded"] > 19_475 + 561 + 3_452, report["rules"]["rejected"]) == (
        True,
        [],
    )
    engine = report["workers"][0]["engine"]
    assert (engine["sessions_by_id"] > 50_000) == metadata
    assert (engine["databases_cached"] > 100) == (method == "hyperscan")


def replay_across_a_reload(folder, capture, step, after):
    """Reloads once the worker has had `after` packets, and lets only a trickle by meanwhile."""
    command = [*harness.TANDEM, "replay", write_chain(folder, step), capture, "--out", folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        where = paths.run_dir() / f"replay.{child.pid}"
        until(lambda: child.poll() is not None or (where / "step1-worker1.ctl").exists(), 300)
        instance = Instance.open(where)
        processes = {each.name: each for each in instance.processes()}
        while (instance.ask("step1-worker1", "status") or {"received": 0})["received"] < after:
            assert child.poll() is None
        feeder, worker = processes["feeder"], processes["step1-worker1"]
        feeder.send(signal.SIGSTOP)
        try:
            worker.send(signal.SIGHUP)
            log = instance.log(worker.name)
            # Compiling may take so long that even a trickle would end the replay.
            until(lambda: log.read_text().count("Pattern Matching Memory") == 2, 300)
            while "Reload Complete" not in log.read_text():
                time.sleep(1)
                feeder.send(signal.SIGCONT)  # Snort changes over at its next packet
                time.sleep(0.002)
                feeder.send(signal.SIGSTOP)
            midway = instance.ask(worker.name, "status")["received"]
        finally:
            feeder.send(signal.SIGCONT)
    assert child.returncode == 0
    assert midway < json.loads((folder / "summary.json").read_text())["packets_in"] - 1000
    return read_alerts(folder / "alerts.jsonl")


@pytest.mark.parametrize("method", ["hyperscan", "ac-split"])
def test_the_mix_across_a_reload(corpus, tmp_path, stock_on_mix, method):
    step, alerts, _ = stock_on_mix
    step = with_shortcuts(step, True, method)
    assert essence(replay_across_a_reload(tmp_path, corpus / "mix.pcap", step, 10_000)) == alerts


RULES = r"""
alert tcp any any -> any 80 (msg:"uri"; content:"/secret.php"; http_uri; sid:1;)
alert tcp any any -> any 80 (msg:"header"; content:"X-Evil|3a|"; http_header; nocase; sid:2;)
alert tcp any any -> any 80 (msg:"body"; content:"password="; http_client_body; sid:3;)
alert tcp any any -> any 80 (msg:"cookie"; content:"admin=1"; http_cookie; sid:4;)
alert tcp any 80 -> any any (msg:"file"; file_data; content:"<evil>"; sid:5;)
alert tcp any any -> any any (content:"LOGIN"; flowbits:set,in; flowbits:noalert; sid:6;)
alert tcp any any -> any any (msg:"isset"; content:"DELETE"; flowbits:isset,in; sid:7;)
alert tcp any any -> any any (msg:"stream"; flow:established; content:"needle"; sid:8;)
alert udp any any -> any any (msg:"datagram"; content:"needle"; sid:9;)
alert udp any any -> any any (msg:"only"; content:"MiXeD-case"; fast_pattern:only; sid:10;)
alert udp any any -> any any (msg:"exact"; content:"MiXeD-case"; sid:11;)
alert udp any any -> any any (msg:"suffix"; content:"case"; sid:12;)
alert udp any any -> any 1020 (msg:"negated"; content:!"password"; fast_pattern; sid:13;)
alert udp any any -> any 1021 (msg:"pcre"; pcre:"/x\d{3}y/i"; sid:14;)
alert udp any any -> any 1021 (msg:"no pcre"; dsize:999; pcre:!"/x\d{3}y/i"; sid:15;)
alert udp any any -> any any (content:"LOGIN"; flowbits:set,in; flowbits:noalert; sid:16;)
alert udp any any -> any any (msg:"isset"; content:"DELETE"; flowbits:isset,in; sid:17;)
drop tcp any any -> any any (msg:"block"; flow:established; content:"block-me"; sid:18;)
alert icmp any any -> any any (msg:"ping"; content:"needle"; sid:19;)
alert udp any any -> any any (msg:"long"; content:"a pattern of well over twenty bytes"; sid:20;)
alert (msg:"port zero"; sid:447; gid:116; rev:1; metadata:rule-type decode;)
alert (msg:"same address"; sid:151; gid:116; rev:1; metadata:rule-type decode;)
alert (msg:"SYN with FIN"; sid:420; gid:116; rev:1; metadata:rule-type decode;)
alert (msg:"zero checksum"; sid:406; gid:116; rev:1; metadata:rule-type decode;)
"""
SIDS = {*range(1, 21), 447, 151, 420, 406} - {6, 16}


def awkward_traffic():
    """Each part is a way in which a shortcut could lose an alert."""
    request = (
        b"POST /a/../%73ecret.php HTTP/1.1\r\nHost: a\r\nx-evil: 1\r\nCookie: admin=1\r\n"
        b"Content-Length: 10\r\n\r\npassword=1"
    )
    answer = (
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n<ev\r\n3\r\nil>\r\n0\r\n\r\n"
    )
    for version in (4, 6):
        web = Flow(version=version)
        yield from web.open()
        for at in range(0, len(request), 7):
            yield from web.say(CLIENT, request[at : at + 7])
        yield from web.say(SERVER, answer) + web.close()
        yield from Flow(1001, version=version).whole(b"DELETE")
        for vlan in (None, 7):
            yield from Flow(1002, version=version, vlan=vlan).whole(b"LOGIN", b"DELETE")
    split = Flow(1003)
    yield from (
        split.open() + split.say(CLIENT, b"a nee") + split.say(CLIENT, b"dle") + split.close()
    )
    fragmented = Flow(1004)
    yield from fragmented.open() + fragmented.say(CLIENT, b"LOGIN")
    yield from reversed(fragment(fragmented.tcp(CLIENT, "PA", b"x" * 96 + b"DELETE needle"), 40))
    yield from [fragmented.tcp(SERVER, "A"), *fragmented.close()]
    whole = Flow(version=6).ip(CLIENT) / IPv6ExtHdrFragment(id=1) / UDP(sport=1, dport=1005)
    yield from fragment6(whole / (bytes(1220) + b"needle" + bytes(200)), 1280)
    options = Flow(1006).udp(CLIENT, b"needle")
    options[IP].options = [IPOption_NOP()] * 4
    yield options
    yield Flow().ip(CLIENT) / ICMP() / b"needle"
    yield Flow(version=6).ip(CLIENT) / ICMPv6EchoRequest(data=b"needle")
    for text in (b"mixed-CASE", b"MiXeD-case", b"a pattern of well over twenty bytes"):
        yield Flow(1007).udp(CLIENT, text)
    yield from (Flow(1020).udp(CLIENT, text) for text in (b"password", b"nothing", b"PASSWORD"))
    filler = [bytes(Flow(1021).udp(CLIENT, b"x12y" * 250))] * 200
    yield from [
        *filler,
        Flow(1021).udp(CLIENT, b"." * 994 + b"X123Y"),
        Flow(1021).udp(CLIENT, b"." * 999),
    ]

    # What the front end vouches for must still be judged by the decoder.
    yield Flow(0).udp(CLIENT, b"x")
    yield Flow(1008, hosts=("10.0.0.1", "10.0.0.1")).udp(CLIENT, b"x")
    yield Flow(1009).tcp(CLIENT, "SF")
    yield Flow(version=6).ip(CLIENT) / UDP(sport=1, dport=1010, chksum=0) / b"x"
    # A tunnel's flow ID and checksums say nothing about what it carries.
    inner = IPv6(src="2001::1", dst="2001::2") / UDP(sport=1, dport=2)
    tunnel = Flow(3544)
    yield from (tunnel.udp(CLIENT, text) for text in (b"LOGIN", b"LOGIN", bytes(inner / b"DELETE")))
    yield from (tunnel.udp(CLIENT, bytes(inner / text)) for text in (b"LOGIN", b"DELETE"))

    # The front end ends this flow after 30 s, and Snort keeps its flowbit for ten minutes.
    slow = Flow(1011)
    yield from [slow.udp(CLIENT, b"LOGIN"), slow.udp(CLIENT, b"."), 60, slow.udp(CLIENT, b"DELETE")]
    yield from [slow.udp(CLIENT, b"."), 700, Flow(1).udp(CLIENT, b"."), slow.udp(CLIENT, b"DELETE")]
    blocked = Flow(1012)
    yield from [*blocked.open(), *blocked.say(CLIENT, b"block-me"), 20, *blocked.say(CLIENT, b"x")]
    reused = Flow(1013)
    yield from reused.whole(b"LOGIN")
    reused.next = [900_000, 700_000]
    yield from reused.whole(b"DELETE needle")
    forged = Flow(1014)
    yield from forged.open() + forged.say(CLIENT, b"LOGIN")
    reset = forged.tcp(CLIENT, "R")
    reset[TCP].seq += 2**31
    yield from [reset, 90, Flow(2).udp(CLIENT, b"."), *forged.say(CLIENT, b"DELETE")]
    unfinished = Flow(1015)
    yield from unfinished.open() + unfinished.say(CLIENT, b"nee") + unfinished.say(CLIENT, b"dle")


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_awkward_traffic(replay, tmp_path, mode):
    capture = write_pcap(tmp_path / "awkward.pcap", list(awkward_traffic()))
    step = inspect_step(tmp_path, RULES, engine="snort", mode=mode)
    alerts, passed = stock(tmp_path / "stock", capture, step)
    assert {alert[3] for alert in alerts} == SIDS
    for metadata, method in SHORTCUTS:
        result = replay(capture, with_shortcuts(step, metadata, method))
        assert essence(result.alerts) == alerts
        assert result.frames == passed


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_sessions_outlast_a_reload(tmp_path, mode):
    held = Flow(2000)
    packets = [*held.open(), *held.say(CLIENT, b"LOGIN"), *held.say(CLIENT, b"nee")]
    packets += [bytes(Flow(3).udp(CLIENT, b"."))] * 300_000
    packets += [*held.say(CLIENT, b"dle"), *held.say(CLIENT, b"DELETE"), *held.close()]
    capture = write_pcap(tmp_path / "in.pcap", packets + list(awkward_traffic()))
    step = inspect_step(tmp_path, RULES, engine="snort", mode=mode)
    alerts, _ = stock(tmp_path / "stock", capture, step)
    assert {7, 8} <= {alert[3] for alert in alerts if alert[-1][1] == 2000}
    assert essence(replay_across_a_reload(tmp_path, capture, step, 100)) == alerts


def test_the_prefilter_spares_pcre(replay, tmp_path):
    packets = [bytes(Flow(1021).udp(CLIENT, b"x12y" * 250))] * 30_000
    result = replay(
        [*packets, Flow(1021).udp(CLIENT, b"." * 500 + b"X123Y")],
        inspect_step(tmp_path, RULES, engine="snort"),
    )
    assert result.sids == [14]
    assert result.summary["steps"][0]["workers"][0]["engine"]["pcre_skipped"] > 0


def test_a_stock_snort_runs_without_the_shortcuts(replay, tmp_path, monkeypatch):
    if not os.environ.get("TANDEM_STOCK_SNORT"):
        pytest.skip("TANDEM_STOCK_SNORT is not set")
    monkeypatch.setenv("TANDEM_SNORT", os.environ["TANDEM_STOCK_SNORT"])
    capture = write_pcap(tmp_path / "awkward.pcap", list(awkward_traffic()))
    step = inspect_step(tmp_path, RULES, engine="snort", mode="ips")
    alerts, passed = stock(tmp_path / "stock", capture, step)
    result = replay(capture, step)
    assert (essence(result.alerts), result.frames) == (alerts, passed)
    report = result.summary["steps"][0]
    assert (report["features"], report["workers"][0]["engine"]["sessions_by_id"]) == ([], 0)
