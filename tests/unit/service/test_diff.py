"""What a change needs, told from two deployments alone."""

import random

import pytest
import yaml

from appliance.chain import layout
from appliance.chain.deployment import Deployment
from appliance.service.change.diff import Change, Effect, diff

FIREWALL, MARK = {"firewall": {}}, {"mark": {"name": "m"}}
NAT, LIST = {"nat": {"to": "192.0.2.1"}}, {"blocklist": {"files": "list"}}
CLICK = {"click": {"elements": "input -> output"}}


def inspect(**settings):
    return {"inspect": {"rules": ["mine", "a.rules"]} | settings}


def deployment(*steps, sets=None, files=None, **settings):
    return Deployment(
        text=yaml.safe_dump({"name": "edge", "steps": list(steps)} | settings),
        sets=sets or {"mine": 1},
        files={"a.rules": "1", "list": "1"} | (files or {}),
    )


def numbers(change):
    parts = {name: getattr(change, name) for name in ("added", "changed", "removed", "reloaded")}
    return {name: found for name, found in parts.items() if found}


@pytest.mark.parametrize(
    ("before", "after", "more", "effect"),
    [
        ("a", ["a"], {}, Effect.NONE),
        ("a", ["a", "b"], {}, Effect.LIVE),
        (["a", "b"], "b", {}, Effect.LIVE),
        (
            ["a", "b"],
            ["a", "b"],
            {"macs": [{"mac": "02:00:00:00:00:01", "port": "a"}]},
            Effect.LIVE,
        ),
        ("a", "b", {}, Effect.RESTART),
        (["a", "b"], "3b:00.0", {}, Effect.RESTART),
        ("a", ["a", "b"], {"vlans": 5}, Effect.RESTART),
    ],
)
def test_vms_come_and_go_without_a_restart(before, after, more, effect):
    old = deployment(MARK, ports={"inside": before, "outside": "up"})
    new = deployment(MARK, ports={"inside": after, "outside": "up"} | more)
    assert diff(old, new).effect == effect


def test_a_chain_that_is_not_up_starts():
    assert diff(None, deployment(FIREWALL, MARK)) == Change(Effect.START, added=[0, 1])


def test_comments_defaults_and_the_files_place_are_no_change(tmp_path):
    before = deployment(FIREWALL, inspect())
    after = deployment({"firewall": {"default": "allow"}}, inspect(workers=1), front="builtin")
    after = after.model_copy(update={"text": "# note\n" + after.text, "source": tmp_path / "a"})
    assert diff(before, after) == Change(Effect.NONE, kept={0: 0, 1: 1})


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (deployment(LIST, NAT, inspect(), sets={"mine": 2}), {"reloaded": [2]}),
        (deployment(LIST, NAT, inspect(), files={"a.rules": "2"}), {"reloaded": [2]}),
        (deployment(LIST, NAT, inspect(rules=["mine"])), {"reloaded": [2]}),
        (deployment(LIST, NAT, inspect(), files={"list": "2"}), {"added": [0], "removed": [0]}),
        (deployment(LIST, NAT, inspect(workers=2)), {"changed": [2]}),
        (deployment(LIST, NAT, inspect(strictness="lax")), {"added": [2], "removed": [2]}),
        (deployment(MARK, LIST, NAT, inspect()), {"added": [0]}),
        (deployment(NAT, LIST, inspect()), {}),
        (deployment(LIST, inspect(), NAT), {"added": [1], "removed": [2]}),
        (deployment(NAT, inspect(), sets={"mine": 2}), {"removed": [0], "reloaded": [1]}),
    ],
)
def test_a_live_change(after, expected):
    change = diff(deployment(LIST, NAT, inspect()), after)
    assert (change.effect, numbers(change)) == (Effect.LIVE, expected)


def test_only_the_steps_that_use_a_set_reload():
    steps = (inspect(rules=["other"]), inspect(rules=["mine"]))
    before = deployment(*steps, sets={"mine": 1, "other": 1})
    assert numbers(diff(before, before.with_set("mine", 2))) == {"reloaded": [1]}


def test_of_two_steps_that_differ_in_their_rules_the_right_one_stays():
    first, second = inspect(rules=["other"]), inspect(rules=["mine"])
    change = diff(deployment(first, second), deployment(second))
    assert (change.kept, numbers(change)) == ({0: 1}, {"removed": [0]})


def clicking(*steps):
    return deployment(*steps, front="fastclick")


@pytest.mark.parametrize(
    ("before", "after", "where"),
    [
        (deployment(MARK), deployment(MARK, max_flows=2048), "max_flows"),
        (deployment(MARK), deployment(MARK, latency="low"), "latency"),
        (deployment(MARK), deployment(MARK, home_net="10.0.0.0/8"), "home_net"),
        (deployment(MARK), deployment(MARK, ports={"span": "eth1"}), "ports"),
        (deployment(*[MARK] * 8), deployment(inspect()), "steps"),
        (deployment(MARK), deployment(MARK, inspect(link="ring")), "steps"),
        (deployment(inspect(link="ring")), deployment(inspect(link="ring", workers=2)), "steps"),
        (clicking(CLICK), clicking(CLICK, MARK), "steps"),
        (clicking(CLICK), clicking({"click": {"elements": "input -> Null -> output"}}), "steps"),
        (deployment(MARK), deployment(MARK, cpus=[1, 2]), "cpus"),
        (deployment(inspect(), cpus=[1, 2, 3]), deployment(inspect(), cpus=[1, 2, 4]), "cpus"),
    ],
)
def test_what_needs_a_restart(before, after, where):
    change = diff(before, after)
    assert (change.effect, [each.where for each in change.obstacles]) == ("restart", [(where,)])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (deployment(*[MARK] * 8), deployment(*[FIREWALL] * 8)),
        (deployment(inspect(link="ring")), deployment(MARK, inspect(link="ring"))),
        (clicking(FIREWALL, CLICK), clicking({"firewall": {"default": "deny"}}, CLICK)),
        (deployment(inspect(), cpus=[1, 2, 3]), deployment(inspect(workers=2), cpus=[1, 2, 3, 4])),
    ],
)
def test_what_comes_close_and_needs_none(before, after):
    assert diff(before, after).effect == Effect.LIVE


def test_through_any_live_changes_each_step_has_a_slot_of_its_own():
    chance, live = random.Random(13), 0
    kinds = [FIREWALL, MARK, LIST, inspect(), inspect(mode="ids"), {"record": {}}]
    running = deployment(MARK)
    places = layout.arrange(running.chain)
    for _ in range(300):
        wanted = deployment(*chance.choices(kinds, k=chance.randint(1, 8)))
        if (change := diff(running, wanted)).effect != Effect.LIVE:
            continue
        after = layout.arrange(wanted.chain, places, change.kept)
        assert len({each.slot for each in after}) == len(after)
        assert all(after[index] == places[was] for index, was in change.kept.items())
        for index in change.added:
            assert after[index].serial > max(each.serial for each in places)
            if layout.is_wired(wanted.chain.steps[index]):
                assert after[index].slot not in {each.slot for each in places}
        running, places, live = wanted, after, live + 1
    assert live > 100
