import json
import random
from ipaddress import ip_network
from itertools import product

import pytest

from appliance.chain import chainfile, entries, first_release, hidden_rules, plan
from appliance.chain.steps.firewall import FirewallStatus
from appliance.core import ranges

HOME = [ip_network("10.0.0.0/8"), ip_network("2001:db8:1::/48")]
ALL = (0, 65535)
ALL_IPV6 = "::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
NOT_TEN = "0.0.0.0-9.255.255.255,11.0.0.0-255.255.255.255"


def words(text):
    return entries.of_rules([text], HOME)[0].words()


def load(*steps):
    return chainfile.parse(chainfile.UNNAMED, json.dumps({"name": "a", "steps": steps}, indent=1))


def firewall(*rules, **settings):
    return load({"firewall": {"rules": rules, **settings}})


def config(file):
    return plan.live(file.chain).functions[0].config["steps"][0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("deny ip", "3 0-511 * * * * *"),
        (
            "Allow  OUTBOUND udp from home port 68 to 192.0.2.1 port 53, 8000 - 8080",
            "1 17 * 10.0.0.0-10.255.255.255 68 192.0.2.1 53,8000-8080",
        ),
        ("deny inbound icmp type 8", "2 1 * 0.0.0.0-255.255.255.255 * 0.0.0.0-255.255.255.255 8"),
        ("deny icmp6 to ::1 type not 128", f"3 314 * {ALL_IPV6} * ::1 0-127,129-255"),
        (
            "allow 89 from 10.1.2.3/255.255.255.0 to 1.1.1.1",
            "3 89 * 10.1.2.0-10.1.2.255 * 1.1.1.1 *",
        ),
        ("deny tcp from not 10.0.0.0/8", f"3 6,262 * {NOT_TEN},{ALL_IPV6} * * *"),
        ("deny tcp from !10.0.0.0/8 to 1.1.1.1", f"3 6 * {NOT_TEN} * 1.1.1.1 *"),
        ("deny tcp from external to 1.1.1.1", f"3 6 * {NOT_TEN} * 1.1.1.1 *"),
        ("deny udp from ::1 to ::/126 except ::1,::2", "3 273 * ::1 * ::,::3 *"),
        ("reject tcp,udp to any port not 80,443", "3 6,17,262,273 * * * * 0-79,81-442,444-65535"),
        ("deny tcp to any not port 0-1023", "3 6,262 * * * * 1024-65535"),
        ("deny tcp from any port 1-9 except 5", "3 6,262 * * 1-4,6-9 * *"),
        ("deny not tcp", "3 0-5,7-261,263-511 * * * * *"),
        ("deny inbound vlan 10,20-29 ip", "2 0-511 10,20-29 * * * *"),
        ("deny ip vlan not none", "3 0-511 1-4095 * * * *"),
        ("allow outbound vlan 7 pppoe", "1 512 7 * * * *"),
        ("deny other comment from any, to: all!", "3 513 * * * * *"),
    ],
)
def test_meaning(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the action is missing"),
        ("block tcp", "'block' is not an action"),
        ("deny http", "'http' is not a protocol"),
        ("deny 256", "'256' is not a protocol"),
        ("deny tcp from", "the address after 'from' is missing"),
        ("deny tcp to example.org", "'example.org' is not an address"),
        ("deny tcp to any port 90-80", "backwards"),
        ("deny tcp to any port 80,", "'' is not a port"),
        ("deny ip to any port 80", "only tcp and udp rules have ports"),
        ("deny tcp type 8", "only icmp and icmp6"),
        ("deny tcp to any from any", "'from' is out of place"),
        ("deny tcp from 10.0.0.0/33", "is not an address"),
        ("deny tcp from not any", "no address is left"),
        ("deny tcp from home except 10.0.0.0/7,2001::/16", "no address is left"),
        ("deny tcp to any port not 0-65535", "nothing is left of the port"),
        ("deny tcp from 10.0.0.0/8,!10.0.0.1", "write `A except B`"),
        ("deny not tcp to any port 80", "only tcp and udp"),
        ("deny vlan 4096 ip", "'4096' is not a VLAN"),
        ("deny vlan 1 ip vlan 2", "'vlan' is out of place"),
        ("allow pppoe from home", "no addresses"),
        ("deny ip comment " + "x" * 201, "200 characters"),
        ("deny ip # \x1b[2J", "printable"),
    ],
)
def test_errors(text, message):
    with pytest.raises(ValueError, match=message):
        words(text)


def test_a_pattern_has_the_same_language_but_only_for_ip():
    file = load({"mark": {"name": "a", "match": "vlan 5 udp to any port not 53 # all but DNS"}})
    assert config(file)["match"] == ["1 3 17,273 5 * * * 0-52,54-65535"]
    with pytest.raises(chainfile.ChainError, match=r"match\[0\]: a pattern can match only IP"):
        load({"mark": {"name": "a", "match": "pppoe"}})


def test_ranges_behave_as_sets():
    dice = random.Random(1)

    def members(found):
        return {n for first, last in found for n in range(first, last + 1)}

    for _ in range(500):
        a, b = (
            [(n, n + dice.randrange(6)) for n in dice.sample(range(30), dice.randrange(6))]
            for _ in range(2)
        )
        whole, parts = ranges.merged(a), ranges.merged(b)
        assert members(whole) == members(a)
        assert ranges.without(whole, parts) == ranges.merged(
            (n, n) for n in members(a) - members(b)
        )
        assert ranges.covers(whole, parts) == (members(a) >= members(b))


def test_a_comment_is_shown_and_never_reaches_the_front_end():
    plain = firewall("deny tcp", "deny udp", "deny gre")
    noted = firewall("deny tcp", 'deny udp COMMENT "Ask Zoë, <b>"', "deny gre # a \\")
    assert config(noted) == config(plain)
    step = noted.chain.steps[0].settings
    assert step.outline() == plain.chain.steps[0].settings.outline()
    status = FirewallStatus(rule_hits=[1, 2000, 0], default_hits=0, **step.shown())
    assert status.rule_comments == {"2": "Ask Zoë, <b>", "3": "a \\"}
    assert list(status.details()) == [("rule 2", "2,000 decided: Ask Zoë, <b>")]


def test_the_status_of_many_rules_is_short():
    status = FirewallStatus(kind="firewall", rule_hits=[1] * 4999 + [7], default_hits=0)
    assert status.line().endswith("1 by rule 9, 7 by rule 5000, 4,990 by other rules")


def test_a_rule_keeps_its_id_until_its_meaning_changes():
    _, tcp, udp, again = config(firewall("deny tcp", "deny udp", "deny tcp"))["ids"]
    _, allowed, moved = config(firewall("allow udp", "DENY 6 from any"))["ids"]
    assert moved == tcp and len({tcp, udp, again, allowed}) == 4


def test_a_hidden_rule_is_named_with_its_line():
    file = firewall("deny tcp to any port 1-99", "deny udp", "allow tcp from home to any port 80")
    assert file.warnings() == [
        "<chain>:9: steps[0].firewall.rules[2]: rule 3 never decides, because rule 1 comes first "
        "and matches all that it does. Put it before rule 1, or remove it"
    ]
    many = firewall(*["deny ip"] * 5000).warnings()
    assert len(many) == 11 and many[-1].endswith("earlier rules shadow 4,989 more")


def test_hidden_rules_are_those_that_a_comparison_of_all_pairs_finds():
    parts = [
        ("", "inbound"),
        ("", "vlan 1-3", "vlan 1,3"),
        ("tcp", "tcp,udp"),
        ("", "from home", "from 10.1.0.0/16", "from not 10.1.2.0/24", "from ::/0"),
        ("", "to any port 1-9", "to any port 1,9", "to any port not 5"),
    ]
    every = [" ".join(("deny", *each)) for each in product(*parts)]
    dice, total = random.Random(2), 0
    for _ in range(30):
        rules = [entry.traffic for entry in entries.of_rules(dice.sample(every, 25), HOME)]
        pairs = [(j, i) for j in range(25) for i in range(j) if rules[i].covers(rules[j])]
        assert dict(hidden_rules.find(rules)) == dict(reversed(pairs))
        total += len(dict(pairs))
    assert 100 < total < 600


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ({"default": "deny", "match": "tcp"}, ["match"]),
        ({"default": "reject", "mark": "m"}, ["mark"]),
        ({"rules": ["allow tcp", "deny ip"], "match": "tcp", "mark": "m"}, ["match", "mark"]),
        ({"rules": ["deny tcp"], "match": "tcp"}, []),
        ({"default": "deny"}, []),
    ],
)
def test_ways_round_a_closed_firewall(settings, warned):
    found = load({"mark": {"name": "m"}}, {"firewall": settings}).located_warnings()
    assert [place[-1] for place, _ in found] == warned
    assert all("bypasses this firewall" in text for _, text in found)


def for_first_release(file):
    return first_release.plan_for(file.chain, plan.live(file.chain)).functions[0].config["steps"][0]


def test_the_first_release_gets_each_combination():
    found = for_first_release(firewall("allow outbound udp from 10.0.0.0/8 to any port 53,80-81"))
    box = {"rule": 1, "sides": 1, "proto": 17, "src": "10.0.0.0/8", "dst": "0.0.0.0/0"}
    assert found["entries"] == [box | {"sport": ALL, "dport": to} for to in ((53, 53), (80, 81))]
    assert found.keys() == {"kind", "slot", "serial", "allow", "entries"}
    negated = for_first_release(firewall(match="ip from not 128.0.0.0/1"))["match"]
    assert [(each["proto"], each["src"]) for each in negated] == [(-1, "0.0.0.0/1"), (-1, "::/0")]


@pytest.mark.parametrize("rule", ["reject tcp", "deny vlan 5 ip", "allow pppoe"])
def test_the_first_release_is_not_given_what_it_would_ignore(rule):
    with pytest.raises(first_release.TooNewError):
        for_first_release(firewall(rule))
