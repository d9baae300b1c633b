"""Rules and patterns that name stored lists."""

import json
from types import SimpleNamespace

import pytest

from appliance.chain import chainfile, groups, plan, step_files
from appliance.core.errors import BadInputError
from appliance.service import deployments
from appliance.service.change import steps as step_changes
from appliance.service.change.apply import NeedsRestartError
from appliance.service.change.diff import Effect, diff
from typed_lists import keep_list

CLICK = {"click": {"elements": "input -> output"}}


@pytest.fixture(autouse=True)
def stored(own_state):
    keep_list("Bad-1", "addresses", ["192.0.2.0/24", "2001:db8:bad::/48"])
    keep_list("bogons", "addresses", ["10.0.0.0/8", "198.51.100.0/24"])
    keep_list("web", "ports", ["80", "8000-8080"])


def load(*steps, **settings):
    chain = {"name": "a", "home_net": "10.1.0.0/16", "steps": steps} | settings
    return chainfile.parse(chainfile.UNNAMED, json.dumps(chain))


def firewall(*rules):
    return load({"firewall": {"rules": rules}})


def warnings(*rules):
    return [text for _, text in firewall(*rules).located_warnings()]


def test_a_name_keeps_its_case_and_its_dash_where_other_words_do_not():
    file = firewall("DENY TCP FROM !@Bad-1 TO HOME , @bogons PORT 1 - 9, @web EXCEPT 8001")
    assert step_files.lists(file) == {"Bad-1": 1, "bogons": 1, "web": 1}


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("deny ip to @", "'@' is not a group"),
        ("deny ip to @a/b", "'@a/b' is not a group"),
        ("deny ip to @nothing", "rules.0.: there is no list nothing"),
        ("deny ip to @web", "web holds ports. Use a list of addresses"),
        ("deny tcp to any port @bogons", "bogons holds addresses. Use a list of ports"),
        ("deny @web", "the protocol cannot be a group"),
        ("deny vlan @web ip", "the VLAN cannot be a group"),
        ("deny icmp type @web", "the type cannot be a group"),
        ("deny ip to any port @web", "only tcp and udp rules have ports"),
        ("deny ip to @bogons except any", "no address is left"),
        ("deny tcp to any port @web except any", "nothing is left of the port"),
    ],
)
def test_a_fault_is_named(rule, said):
    with pytest.raises(BadInputError, match=said):
        step_files.check(firewall(rule))


def test_groups_that_are_too_long_are_refused_and_each_way_of_using_one_counts_once(monkeypatch):
    monkeypatch.setattr(groups, "ENTRIES_MAX", 3)
    step_files.check(firewall("deny ip to @Bad-1", "deny ip from @Bad-1"))
    with pytest.raises(BadInputError, match=r"rules\[1\].*over 3.*blocklist: {lists: \[bogons\]}"):
        step_files.check(firewall("deny ip to @Bad-1", "deny inbound ip from @bogons"))


@pytest.mark.parametrize(
    ("first", "second", "is_hidden"),
    [
        ("deny ip to @Bad-1", "allow tcp to @Bad-1 port 80", True),
        ("deny tcp", "allow tcp to @Bad-1 port @web", True),
        ("deny ip to 10.0.0.0/8", "allow ip to 10.2.0.0/16 except @Bad-1", True),
        ("deny ip to @Bad-1", "allow ip to 192.0.2.1", False),  # the next version may differ
        ("deny ip to @Bad-1", "allow ip to not @Bad-1", False),
        ("deny ip to @Bad-1", "allow ip from @Bad-1", False),
        ("deny tcp to any port @web", "allow tcp", False),
    ],
)
def test_a_rule_is_hidden_only_if_it_is_whatever_the_groups_hold(first, second, is_hidden):
    assert any("rule 2 never decides" in each for each in warnings(first, second)) == is_hidden


@pytest.mark.parametrize(
    ("rule", "cuts_off"),
    [
        ("deny ip from @bogons", True),
        ("reject outbound tcp from @bogons to external", True),
        ("deny ip to @bogons", True),
        ("deny inbound ip from @bogons", False),
        ("deny outbound ip to @bogons", False),
        ("deny ip from @bogons except home", False),
        ("deny tcp from @bogons to any port 25", False),
        ("deny ip from @bogons to @Bad-1", False),
        ("allow ip from @bogons", False),
        ("deny ip from @Bad-1", False),
    ],
)
def test_a_denied_group_that_holds_home_is_warned_of_where_it_cuts_the_lan_off(rule, cuts_off):
    found = [each.partition(",")[0] for each in warnings(rule)]
    assert found == ["@bogons holds 10.0.0.0/8 (home_net)"] * cuts_off


def test_an_empty_group_and_exempt_hosts_are_warned_of():
    keep_list("none", "addresses", [], exempt=["10.1.0.1"])
    empty, exempt = warnings("deny ip to not @none")
    assert "nothing is in @none" in empty
    assert "the exempt hosts of none are not exempt" in exempt


@pytest.mark.parametrize(
    "step",
    [
        {"firewall": {"rules": "deny ip to @Bad-1"}},
        {"blocklist": {"lists": "Bad-1"}},
        {"inspect": {"rules": "a.rules", "match": "ip to @Bad-1"}},
        {"mark": {"name": "m", "match": "ip to @Bad-1"}},
    ],
)
def test_a_new_version_edits_the_step_and_keeps_it(step):
    before = deployments.resolve(load(step, CLICK, front="fastclick"))
    change = diff(before, before.with_set("Bad-1", keep_list("Bad-1", "addresses", ["192.0.2.1"])))
    assert (change.effect, change.changed, change.reloaded) == (Effect.LIVE, [0], [])
    assert change.keeps_outline


def test_a_new_version_edits_the_capture():
    file = load({"firewall": {}}, capture={"size_mb": 16, "match": "tcp to any port @web"})
    before = deployments.resolve(file)
    assert diff(before, before.with_set("web", keep_list("web", "ports", ["81"]))).edits_capture


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"firewall": {"rules": "deny ip to @Bad-1"}}, "a named group"),
        ({"mark": {"name": "m", "match": "tcp to any port @web"}}, "a named group"),
        ({"blocklist": {"lists": "partial"}}, "the exempt hosts of partial"),
    ],
)
def test_a_front_end_of_the_first_release_is_not_given_what_it_cannot_do(step, said):
    keep_list("partial", "addresses", ["192.0.2.1"], exempt=["10.1.0.1"])
    wanted = deployments.resolve(load(step))
    checked = SimpleNamespace(wanted=wanted, file=wanted.file, plan=plan.live(wanted.chain))
    old = SimpleNamespace(ask=lambda *_: {"packets_in": 0})
    with pytest.raises(NeedsRestartError, match=f"earlier release.*cannot have {said}"):
        step_changes.launcher_for(old, checked)
