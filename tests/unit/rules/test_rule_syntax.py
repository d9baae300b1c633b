"""Rules as people type them."""

import json
import random

import pytest

import harness
from appliance.core import text
from appliance.rules import syntax
from appliance.service import rule_sets
from harness import inspect_step, tandem
from packets import CLIENT, Flow

CLEAN = (
    'alert udp [10.0.0.1,10.0.0.2] any -> any any (msg:"caf\xe9\\; (x) #1"; content:"A  b"; '
    "nocase; sid:7;)"
)
TYPED = {
    "case": CLEAN.replace("alert udp", "ALERT Udp").replace("any", "ANY").replace("sid", "SID"),
    "spaces": CLEAN.replace(":", " : ").replace("; n", " ;\tn").replace(",", " , ") + "  ",
    "tight": CLEAN.replace("; c", ";c").replace(" (msg", "(msg"),
    "no last semicolon": CLEAN.replace(";)", ")"),
    "more semicolons": CLEAN.replace("nocase;", "nocase;;") + ";",
    "remark": CLEAN + ' # why (see "x")',
    "continued": CLEAN.replace("nocase; ", "nocase; \\ \r\n# note\n    "),
    "word processor": CLEAN.replace('"A  b"', "\u201cA  b\u201d").replace("->", "\u2013>"),
    "web page": "\xa0\xa0" + CLEAN.replace("any ", "any\xa0").replace("; sid", ";\xa0sid"),
}


def read(data):
    return list(syntax.read(text.normalise(data), "f"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("how", TYPED)
def test_each_way_of_typing_gives_the_clean_rule(how, encoding):
    [rule] = read(f"# x\r\n{TYPED[how]}\r\n".encode(encoding))
    assert (rule.line, rule.text, rule.problem) == (2, CLEAN, "")
    assert (rule.identity, rule.message) == ("1:7", "caf\xe9; (x) #1")


def test_a_pattern_keeps_the_bytes_of_its_file():
    data = b'# \xe9\nalert ip any any -> any any (content:"\xe9"; \\\npcre:"/\xe9/"; sid:1;)\nx'
    for rule, _ in (read(data), read(syntax.as_unicode(data).encode())):
        assert (rule.option("content"), rule.option("pcre")) == ('"|E9|"', '"/\\xE9/"')


def test_comments():
    lines = ["#alert ip (sid:1;)", "## alert ip (msg:\\", '#  "a"; sid:2;)', "# alert the team"]
    lines += ["# alert ip ( \\", "alert ip (sid:3;)"]
    found = read("\n".join(lines).encode())
    assert [(each.line, each.enabled) for each in found] == [(1, False), (2, False), (6, True)]


def test_a_wrapped_rule_names_the_cure():
    assert all("backslash" in each.problem for each in read(b"alert ip (msg:a;\nsid:1;)"))


def test_reading_any_text_twice_changes_nothing():
    pieces = [*'();:"\\# \n\t[],\xa0\xe9', "alert ", "sid:1", "Msg", "suppress ", "; "]
    chance = random.Random(1)
    for _ in range(5000):
        noise = "".join(chance.choices(pieces, k=chance.randrange(12)))
        for rule in read(f"alert ip any ({noise})".encode(chance.choice(["utf-8", "cp1252"]))):
            assert "\n" not in rule.text
            if not rule.problem and not rule.is_filter and "\\" not in noise and "#" not in noise:
                assert syntax.parse(rule.text, "f", 1).text == rule.text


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
    assert rule_sets.check(str(tmp_path / "a.rules"), "suricata")["enabled"] == 0
    (tmp_path / "settings.yaml").write_text("allow_unsafe_rules: true")
    assert rule_sets.check(str(tmp_path / "a.rules"), "suricata")["enabled"] == 1


def test_without_snort_a_check_says_how_little_it_did(monkeypatch):
    monkeypatch.setenv("TANDEM_SNORT", "")
    found = rule_sets.check("starter", "snort")
    assert (found["enabled"], found["engine_checked"]) == (45, False)
