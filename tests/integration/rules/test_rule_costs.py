"""`tandem rules cost`, in the real engines. Counts are exact, and times are never compared."""

import gzip
import json

import pytest

import harness
from appliance.core.errors import TandemError
from appliance.functions.engines.snort import profiling
from appliance.functions.engines.snort.install import Install
from appliance.rules import sets
from appliance.rules.exceptions import RuleException
from harness import inspect_step, tandem, write_chain
from packets import CLIENT, Flow, write_pcap

pytestmark = pytest.mark.usefixtures("own_state")

RULES = """
alert udp any any -> any any (content:"common|20 7C 00|"; fast_pattern; content:"rare"; sid:1;)
alert udp any any -> any any (msg:"never"; content:"absent"; sid:2;)
alert udp any any -> any any (msg:"no content"; pcre:"/r[a]re/"; sid:4000000000; rev:20240101;)
alert udp any any -> any any (msg:"off"; content:"common"; sid:4;)
alert udp any any -> any $SIP_PORTS (msg:"by variable"; content:"comm"; sid:5;)
alert tcp any any -> any any (msg:"uri"; flow:to_server; content:"/admin"; http_uri; sid:6;)
"""
REQUEST = b"GET /admin HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 204 OK\r\n\r\n"


@pytest.fixture
def capture(tmp_path):
    sets.write_local("set", RULES.encode())
    sets.override("set", ["4"], "off")
    payloads = [*[b"common |\0"] * 9, b"common |\0 rare", b"nothing"]
    packets = [Flow(7000, 40000 + n).udp(CLIENT, each) for n, each in enumerate(payloads)]
    path = write_pcap(tmp_path / "a.pcap", packets + Flow().whole(*REQUEST))
    path.write_bytes(gzip.compress(path.read_bytes()))
    return path


@pytest.mark.parametrize(("engine", "uri"), [("suricata", "http_uri"), ("snort", "http uri")])
def test_checks_and_alerts_are_counted_with_a_chains_tuning_and_variables(
    capture, tmp_path, engine, uri
):
    harness.require(engine)
    other = 'alert udp any any -> any any (msg:"other"; content:"nothing"; sid:7;)'
    ports = "vars.SIP_PORTS" if engine == "snort" else "vars.port-groups.SIP_PORTS"
    step = inspect_step(tmp_path, other, engine=engine, workers=2, options={ports: "7000"})
    step["inspect"]["rules"].append("set")
    chain = write_chain(tmp_path, {"firewall": {"default": "allow"}}, step)
    said = tandem("rules", "cost", "set", "--capture", capture, "--chain", chain, "--json")
    found = json.loads(said.stdout)
    assert found.items() >= {"engine": engine, "chain": "test", "step": 2, "packets": 21}.items()

    rules = {each["sid"]: each for each in found["rules"]}
    in_request = rules.pop(6)  # how often it is checked depends on the engine
    assert in_request["fast_pattern"] == {"content": "/admin", "buffer": uri, "negated": False}
    assert in_request["alerts"] == 1
    counts = {sid: (each["checks"], each["alerts"], each["state"]) for sid, each in rules.items()}
    assert counts == {
        1: (10, 1, "alert"),
        4000000000: (11, 1, "alert"),
        5: (10, 10, "alert"),
        7: (1, 1, None),
    }
    assert rules[1]["fast_pattern"]["content"] == "common |7C 00|"
    assert rules[4000000000]["fast_pattern"] is None
    times = [each["seconds"] for each in found["rules"]]
    assert times == sorted(times, reverse=True)
    assert 0 < times[0] <= found["checks_seconds"] <= found["engine_seconds"]
    assert found["rules"][0]["share"] == pytest.approx(times[0] / found["engine_seconds"], abs=1e-6)


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_the_copies_that_an_exception_makes_are_charged_to_their_rule(tmp_path, engine):
    harness.require(engine)
    rule = 'alert udp 10.0.0.0/8 any <> any 53 (msg:"m"; content:"bad"; flowbits:set,b; sid:1;)'
    sets.write_local("set", rule.encode())
    sets.add_exception("set", RuleException(sid=1, ip="10.0.0.7", track="by_src"))
    ends = [("10.0.0.7", "192.0.2.1"), ("10.0.0.8", "192.0.2.1"), ("10.0.0.9", "10.0.0.7")]
    packets = [Flow(53, hosts=hosts).udp(CLIENT, b"bad") for hosts in ends]
    flags = ("--capture", write_pcap(tmp_path / "a.pcap", packets), "--engine", engine, "--json")
    [found] = json.loads(tandem("rules", "cost", "set", *flags).stdout)["rules"]
    assert found.items() >= {"gid": 1, "state": "alert", "message": "m", "alerts": 2}.items()
    assert found["checks"] >= 3


def test_people_get_the_costliest_rules_and_what_to_do(capture):
    shown = tandem("rules", "cost", "set", "--capture", capture, "-n", 2).stdout
    assert "Suricata ran version 2 of set with its default settings" in shown
    assert shown.count("fast pattern") == 2
    assert "and 1 more" in shown
    assert "tandem rules set set off --sid SID" in shown


def test_a_capture_that_sets_off_no_rule_has_an_empty_list(tmp_path):
    harness.require("snort")
    capture = write_pcap(tmp_path / "empty.pcap", [])
    said = tandem("rules", "cost", "starter", "--capture", capture, "--engine", "snort", "--json")
    assert json.loads(said.stdout).items() >= {"engine": "snort", "rules_checked": 0}.items()


def test_bad_input_is_named(capture, tmp_path):
    def refusal(*words):
        return tandem("rules", "cost", *words, status=2).stderr

    assert "there is no rule set other" in refusal("other", "--capture", capture)
    chain = write_chain(tmp_path, {"inspect": {"rules": ["set"]}})
    wrong_engine = refusal("set", "--capture", capture, "--chain", chain, "--engine", "snort")
    assert "does not use set with snort" in wrong_engine
    assert f"{chain}: " in refusal("set", "--capture", chain)


def test_a_snort_without_its_profiler_is_refused(tmp_path):
    snort = Install(tmp_path, "2.9.20", hooked=False)
    snort.program.parent.mkdir()
    snort.program.write_bytes(b"a program without it")
    with pytest.raises(TandemError, match="built without its profiler"):
        profiling.settings(snort)
