"""Rules as people type them."""

import random

import pytest

from appliance.core import text
from appliance.rules import syntax
from appliance.service import rule_sets
from sample_rules import CLEAN, TYPED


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
    found = read(b"alert ip (msg:a;\nsid:1;)")
    assert ["backslash" in each.problem for each in found] == [True, True]


@pytest.mark.parametrize("options", [b"sid:1; msg:a\\", b"msg:a\\ ; sid:1;"])
def test_a_stray_backslash_does_not_join_two_options(options):
    [rule] = read(b"alert ip any any -> any any (%b)" % options)
    assert "ends in a backslash" in rule.problem


def test_reading_any_text_twice_changes_nothing():
    pieces = [*'();:"\\# \n\t[],\xa0\xe9', "alert ", "sid:1", "Msg", "suppress ", "; "]
    chance, compared = random.Random(1), 0
    for _ in range(5000):
        noise = "".join(chance.choices(pieces, k=chance.randrange(12)))
        for rule in read(f"alert ip any ({noise})".encode(chance.choice(["utf-8", "cp1252"]))):
            assert "\n" not in rule.text
            if not rule.problem and not rule.is_filter and "\\" not in noise and "#" not in noise:
                assert syntax.parse(rule.text, "f", 1).text == rule.text
                compared += 1
    assert compared > 1000


def test_without_snort_a_check_says_how_little_it_did(monkeypatch):
    monkeypatch.setenv("TANDEM_SNORT", "")
    found = rule_sets.check("starter", "snort")
    assert (found.enabled, found.engine_checked) == (45, False)


def test_the_quick_ways_to_keywords_values_and_sids_agree_with_the_options():
    pieces = ["sid:1", "sid:20", "sid:03", "gid:2", "xsid:4", 'msg:"a\\; sid:5\\; b"', "sid:x", "a"]
    chance = random.Random(2)
    for _ in range(3000):
        body = "; ".join(chance.choices(pieces, k=chance.randrange(1, 5)))
        rule = syntax.parse(f"alert ip any ({body};)", "f", 1)
        first = dict(reversed(rule.options))
        has_sid = first.get("sid", "").isdigit()
        assert rule.keywords == [name for name, _ in rule.options]
        assert all(rule.option(name) == first.get(name, "") for name in ("sid", "msg", "a", "id"))
        assert rule.identity == (f"{first.get('gid', 1)}:{int(first['sid'])}" if has_sid else None)
