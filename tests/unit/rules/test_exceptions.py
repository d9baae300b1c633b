"""Exceptions as a set keeps them, and the rules that an engine gets for them."""

import pytest
from pydantic import ValidationError

from appliance.core.errors import BadInputError, NotFoundError
from appliance.functions.engines import excepting
from appliance.functions.engines.snort.notation import SnortNotation
from appliance.functions.engines.suricata.notation import SuricataNotation
from appliance.rules import exceptions, sets, syntax
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import Suppression
from appliance.service import rule_sets
from harness import tandem

VARIABLES = {"HOME_NET": "[10.0.0.0/8]", "EXTERNAL_NET": "!$HOME_NET", "LOOP": "$LOOP"}
SURICATA, SNORT = SuricataNotation(VARIABLES, 8190), SnortNotation(VARIABLES, 32_000)
DROP = 'drop tcp any any -> any any (msg:"m"; content:"a"; sid:1;)'


def given(notation, header, ip, track="by_src", options='content:"a";'):
    rule = syntax.parse(f"drop tcp {header} ({options} sid:1;)", "f", 1)
    rules, notes = excepting.apply([rule], [RuleException(sid=1, ip=ip, track=track)], notation)
    return [each.header.split(" ", 2)[2] for each in rules], notes


@pytest.mark.parametrize(
    ("notation", "source", "ip", "left"),
    [
        (SURICATA, "any", "10.0.0.7", "[0.0.0.0/0,!10.0.0.7,::/0]"),
        (SURICATA, "$HOME_NET", "10.0.0.7,2001:db8::1", "[10.0.0.0/8,!10.0.0.7]"),
        (SURICATA, "$EXTERNAL_NET", "192.0.2.1", "[0.0.0.0/0,!10.0.0.0/8,!192.0.2.1]"),
        (SNORT, "$EXTERNAL_NET", "192.0.2.1", "[0.0.0.0/0,!10.0.0.0/8,!192.0.2.1,::/0]"),
        (SNORT, "[10.1.0.0/16,192.0.2.0/24]", "10.0.0.0/8", "[192.0.2.0/24]"),
        (SURICATA, "192.0.2.0-192.0.2.3", "192.0.2.1", "[192.0.2.0/30,!192.0.2.1]"),
    ],
)
def test_the_header_loses_the_addresses(notation, source, ip, left):
    assert given(notation, f"{source} any -> any 80", ip) == ([f"{left} any -> any 80"], [])


def test_an_end_that_loses_nothing_is_left_as_it_is_written():
    long = SnortNotation(
        {"LONG": ",".join(f"11.0.{n // 99}.{n % 99 * 2}" for n in range(5000))}, 999
    )
    [header], _ = given(long, "any any -> $LONG 80", "10.0.0.7", "by_either")
    assert header == "[0.0.0.0/0,!10.0.0.7,::/0] any -> $LONG 80"
    assert "over 999 bytes" in given(long, "any any -> $LONG 80", "11.0.0.2", "by_dst")[1][0]


def test_a_rule_with_no_address_left_is_not_loaded_and_says_so():
    assert given(SNORT, "$HOME_NET any -> any 80", "10.0.0.0/7") == (
        [],
        ["the exceptions to 1:1 leave it no address to act on"],
    )


@pytest.mark.parametrize(
    ("source", "options", "why"),
    [
        ("192.0.2.0/24", 'content:"a";', "matches none of their addresses"),
        ("$LOOP", 'content:"a";', "too large, or refer to each other"),
        ("!any", 'content:"a";', "holds no address"),
        ("any", f'content:"{"a" * 8135}";', "over 8,190 bytes"),
    ],
)
def test_a_rule_that_cannot_be_rewritten_stays_and_says_why(source, options, why):
    headers, [note] = given(SURICATA, f"{source} any -> any 80", "10.0.0.7", options=options)
    assert headers == [f"{source} any -> any 80"]
    assert why in note


@pytest.mark.parametrize(
    ("ip", "why"),
    [("10.0.0.7/24", "could be the host"), ("$HOME_NET", "not an address"), ("", "at least 1")],
)
def test_what_is_no_plain_network_is_refused(ip, why):
    with pytest.raises(ValidationError, match=why):
        RuleException(sid=1, ip=ip)


def test_a_set_shows_compares_and_forgets_them(tmp_path):
    (source := tmp_path / "a.rules").write_text(DROP)
    tandem("rules", "import", "set", source)
    for comment in ("first", "the  scanner"):
        tandem(
            "rules", "except", "set", 1, "--ip", "10.0.0.7/32, 2001:DB8::/64", "--comment", comment
        )
    line = "1:1 from or to 10.0.0.7, 2001:db8::/64 (the scanner)"
    assert f"Exceptions added:\n  {line}" in tandem("rules", "diff", "set", "--from", 1).stdout
    source.write_text(DROP.replace("sid:1", "sid:2"))
    assert "the set has no such rule: 1:1" in tandem("rules", "update", "set").stdout
    assert f"Exceptions:\n  1. {line}\n" in tandem("rules", "show", "set").stdout
    tandem("rules", "remove", "set", "exception", 1)
    assert f"Exceptions removed:\n  {line}" in tandem("rules", "diff", "set").stdout


def test_only_a_rule_that_can_have_one_gets_one():
    rules = [DROP, "pass ip any any -> any any (sid:2;)", "drop (gid:119; sid:3;)"]
    sets.write_local("set", "\n".join(rules).encode())
    for gid, sid, why in ((1, 2, "pass rule"), (119, 3, "no addresses"), (1, 4, "no rule 1:4")):
        with pytest.raises((BadInputError, NotFoundError), match=why):
            sets.add_exception("set", RuleException(gid=gid, sid=sid, ip="10.0.0.7"))
    sets.add_exception("set", RuleException(gid=1001, sid=1, ip=[f"10.0.0.{n}" for n in range(64)]))
    assert rule_sets.show("set").exceptions[0].identity == "1:1"
    with pytest.raises(BadInputError, match="64 addresses or networks"):
        sets.add_exception("set", RuleException(sid=1, ip="10.0.1.1"))


def test_the_warning_on_a_suppressed_drop_rule_names_the_command():
    sets.write_local("set", DROP.encode())
    notes = sets.add_filter("set", Suppression(sid=1, ip="10.0.0.7")).notes
    assert any("tandem rules except" in note for note in notes)


def test_an_exception_for_one_end_warns_if_replies_would_still_match():
    sets.write_local("set", b"drop ip any any -> any any (sid:1;)")
    told = sets.add_exception("set", RuleException(sid=1, ip="10.0.0.7", track="by_src")).notes
    assert "packets that go the other way" in told[0]
    assert sets.add_exception("set", RuleException(sid=1, ip="10.0.0.7")).notes == []


@pytest.mark.parametrize(
    ("gid", "owner"), [(1, 1), (2001, 1), (2, 2), (1_001_001, 1_000_001), (2_000_001, 2_000_001)]
)
def test_a_copy_is_traced_to_its_rule_whatever_that_rule_s_gid(gid, owner):
    assert exceptions.owner(gid, 5, {"1:5", "1000001:5"}) == (owner, 5)
