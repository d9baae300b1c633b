"""Stored and typed rules, in the real engines."""

import json
import subprocess
import sys
from resource import RLIMIT_AS

import pytest

import harness
from appliance import supported
from appliance.rules import importing, sets
from appliance.rules.filters import Threshold
from appliance.rules.recipe import Choice
from appliance.service import rule_sets
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from feed_server import serving_feeds
from harness import inspect_step, tandem, write_chain
from packets import CLIENT, Flow, write_pcap
from sample_rules import TYPED, UDP, import_feed

pytestmark = pytest.mark.usefixtures("own_state")
RULE = b'alert tcp any any -> any any (content:"a"; sid:1;)'


@pytest.fixture
def feed(tmp_path):
    return import_feed(tmp_path)


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_the_engines_obey_filters_and_keep_needed_rules_silent(feed, replay, engine):
    harness.require(engine)
    told = sets.override("set", ["4"], "off")
    assert "run silently because other rules need their flowbits: 1:4" in told.notes[0]
    sets.import_lists("set", {"threshold.conf": b"suppress gen_id 1, sig_id 1, ip [10.0.0.7]"})
    sets.add_filter("set", Threshold(sid=6, count=2, seconds=60))
    packets = [Flow().udp(CLIENT, each) for each in (b"FIRST", b"SET", b"TWO", *[b"SIX"] * 5)]
    for host in ("10.0.0.7", "10.0.0.8"):
        packets.append(Flow(hosts=(host, "203.0.113.1")).udp(CLIENT, b"ONE:x"))
    found = replay(packets, {"inspect": {"engine": engine, "rules": ["set"]}})
    assert (found.sids, found.summary["dropped"]) == ([2, 6, 6, 1], {})
    assert "run silently" in found.stderr


def test_the_commands_show_a_change_and_its_effect_on_a_capture(feed, tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", [Flow(n).udp(CLIENT, b"THREE SIX") for n in (1, 2)])
    tandem("rules", "set", "set", "drop", "--sid", "3")
    tandem("rules", "set", "set", "off", "--pattern", "six")
    shown = tandem("rules", "diff", "set", "--from", 1, "--capture", capture).stdout
    for line in (
        *("1 added, 1 removed, 0 changed", "ids_rule: 0 before, 2 after"),
        *("appear:\n       2 blocked  1:3  three", "vanish:\n       2 allowed  1:6"),
    ):
        assert line in shown
    (tmp_path / "mine").write_text(UDP + "(colour:red; sid:30;)")
    assert "local:1: unknown rule" in tandem("rules", "local", "set", tmp_path / "mine").stdout
    assert "1. off: pattern six" in tandem("rules", "show", "set").stdout
    assert "no rule 1:99" in tandem("rules", "set", "set", "off", "--sid", 99, status=2).stderr


@pytest.mark.parametrize(("place", "enabled"), [("keep_file", 5), ("save", 5), ("prune", 3)])
def test_a_kill_in_mid_import_loses_nothing(feed, place, enabled):
    """The set has all of its old rules, or all of its new ones."""
    (feed / "bits.rules").write_text(UDP + "(sid:20;)")
    script = (
        "import os; from appliance.sets import versions as store;"
        "from appliance.service import rule_sets;"
        f"real = store.{place}; "
        f"store.{place} = lambda *a, **k: (real(*a, **k), os.kill(os.getpid(), 9));"
        "rule_sets.update('set')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert json.loads(tandem("rules", "check", "set", "--json").stdout)["enabled"] == enabled
    assert rule_sets.update("set").version == 2


@pytest.mark.parametrize(
    ("archive", "enabled"),
    [("et-snort-2020-03", 19_475), ("et-suricata-2024-04", 24_827), ("snort-community", 561)],
)
def test_the_public_sets_import_whole(corpus, archive, enabled):
    capped = {RLIMIT_AS: 500 << 20}
    path = corpus / f"rules/{archive}.tar.gz"
    found = json.loads(tandem("rules", "import", "a", path, "--json", limits=capped).stdout)
    assert (found["enabled"], found["rejected"]) == (enabled, [])
    assert archive != "snort-community" or found["disabled"] == 3452


def test_a_set_serves_the_flowbits_of_a_file_beside_it(feed, replay, tmp_path):
    sets.choose("set", Choice(action="off"))
    (tmp_path / "own.rules").write_text(UDP + '(content:"NEXT"; flowbits:isset,b; sid:50;)')
    packets = [Flow().udp(CLIENT, each) for each in (b"NEXT", b"FIRST", b"NEXT")]
    found = replay(packets, {"inspect": {"rules": ["set", "own.rules"]}})
    assert found.sids == [50]
    assert "another source's rules need their flowbits: 1:5" in found.stderr


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_the_engines_alert_on_each(replay, tmp_path, engine):
    harness.require(engine)
    rules = [each.replace("7", str(n)) for n, each in enumerate(TYPED.values(), 1)]
    step = inspect_step(tmp_path, "\n".join(rules), engine=engine)
    found = replay([Flow().udp(CLIENT, b"a  B")], step)
    assert sorted(found.sids) == list(range(1, len(rules) + 1))
    assert {each["alert"]["signature"] for each in found.alerts} == {"caf\xe9; (x) #1"}


@pytest.mark.parametrize(
    ("engine", "foreign", "dialect"),
    [("suricata", "sip_method:invite;", "Snort 2.9"), ("snort", "http.uri;", "Suricata")],
)
def test_each_bad_rule_is_reported_with_its_line_and_cause(tmp_path, engine, foreign, dialect):
    harness.require(engine)
    options = {
        "sid:1; rev:2;": None,
        "sid:1; rev:1;": "a.rules:1 has the same SID",
        "colour:red; sid:2;": "colour",
        f"{foreign} sid:3;": f"written for {dialect}",
        'content:"a",nocase; sid:4;': "written for Snort 3",
        "LUA : x.lua; sid:5;": "run code or use files",
        'logto:"x"; sid:6;': "run code or use files",
        "dataset:set,a,type string,save x; sid:7;": "run code or use files",
        'content:"\\; lua:"; sid:8;': None,
    }
    lines = {f"alert tcp any any -> any any ({each})": why for each, why in options.items()}
    lines["alert tcp $NOWHERE any -> any any (sid:9;)"] = "$NOWHERE is not defined"
    lines["# alert tcp any any -> any any (sid:10;)"] = None
    (tmp_path / "a.rules").write_text("\n".join(lines))
    found = json.loads(
        tandem("rules", "check", tmp_path / "a.rules", "--engine", engine, "--json").stdout
    )
    assert (found["enabled"], found["disabled"]) == (2, 1)
    expected = {line: why for line, why in enumerate(lines.values(), 1) if why}
    assert [each["line"] for each in found["rejected"]] == list(expected)
    assert all(expected[each["line"]] in each["reason"] for each in found["rejected"])


def test_an_administrator_can_allow_scripts(tmp_path, monkeypatch):
    script = "function init() return {payload='true'} end\nfunction match() return 1 end\n"
    (tmp_path / "a.lua").write_text(script)
    (tmp_path / "a.rules").write_text(f"alert ip any any -> any any (lua:{tmp_path}/a.lua; sid:1;)")
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "settings.yaml"))
    assert rule_sets.check(str(tmp_path / "a.rules"), "suricata").enabled == 0
    (tmp_path / "settings.yaml").write_text("allow_unsafe_rules: true")
    assert rule_sets.check(str(tmp_path / "a.rules"), "suricata").enabled == 1


def test_a_bad_rule_costs_only_itself_and_is_named(tmp_path, replay):
    text = f"{RULE.decode()}\n\nalert tcp any any -> any any (nonsense; sid:2;)\n"
    step = inspect_step(tmp_path, text + "alert tcp $NOWHERE any -> any any (sid:3;)")
    checked = tandem("check", write_chain(tmp_path, step), "--json")
    rules = json.loads(checked.stdout)["steps"][0]["rules"]
    assert rules["loaded"] == 1
    assert [each["line"] for each in rules["rejected"]] == [3, 4]
    assert "0.rules:3: rule left out: unknown rule keyword 'nonsense'" in checked.stderr
    assert "NOWHERE" in rules["rejected"][1]["reason"]
    assert replay([], step).summary["steps"][0]["rules"] == rules


@pytest.fixture
def server(monkeypatch):
    with serving_feeds(monkeypatch) as made:
        yield made


def test_a_preset_has_its_engines_dialect(server, monkeypatch):
    assert "snort-2.9" in supported.RULE_FEEDS["et-open"]["snort"]
    assert "suricata-7" in supported.RULE_FEEDS["et-open"]["suricata"]
    monkeypatch.setitem(supported.RULE_FEEDS, "et-open", {"snort": server.url})
    importing.add_feed("a", Feed("et-open"), Schedule(), "snort")
    assert "fetched for snort" in rule_sets.check("a", "suricata").warnings[0]
