"""The reasons for a drop, and the settings of the front end's log."""

import re
from collections import Counter

import pytest
from pydantic import ValidationError

from appliance.chain import matching, plan
from appliance.chain.drop_reasons import REASONS
from appliance.chain.model import Chain
from appliance.runtime import edge_drops
from appliance.service import replay_drops
from harness import REPOSITORY


def test_the_front_end_has_the_reasons_of_the_catalogue():
    sources = "".join(path.read_text() for path in (REPOSITORY / "dataplane/lib").rglob("*.[ch]"))
    shared = (REPOSITORY / "dataplane/lib/chain/drop.h").read_text()
    names = re.findall(r'X\(\w+, "(\w+)"\)', shared)
    names += re.findall(r'^TDM_REGISTER_DROP\(\w+, "(\w+)"\)', sources, re.M)
    assert set(names) == {name for name, each in REASONS.items() if each.has_packets}


def test_the_switch_has_the_others():
    source = (REPOSITORY / "appliance/runtime/counters.py").read_text()
    names = re.findall(r'"((?:edge|switch)_\w+)"', source)
    assert set(names) == {name for name, each in REASONS.items() if not each.has_packets}


def test_the_docs_have_the_catalogue():
    section = (
        (REPOSITORY / "docs/reference/counters.md")
        .read_text()
        .split("\n## Drops\n")[1]
        .split("\n## ")[0]
    )
    unlinked = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", section)
    rows = re.findall(r"^\| `(\w+)` \| (.*) \| (.*) \|$", unlinked, re.M)
    assert rows == [(each.reason, each.meaning, each.cure) for each in REASONS.values()]


def front_config(*steps, **settings):
    chain = Chain.model_validate({"name": "a", "steps": steps} | settings)
    return plan.live(chain).functions[0].config


@pytest.mark.parametrize(
    "rule", ["allow tcp to any port 22 log", "ALLOW LOG outbound tcp", "deny udp log comment a"]
)
def test_a_rule_may_log(rule):
    [step] = front_config({"firewall": {"rules": ["allow gre comment log", rule]}})["steps"]
    assert step["logged"] == [2]


def test_only_a_rule_for_flows_may_log():
    with pytest.raises(ValueError, match="`log` works only for IP"):
        matching.parse_rule("allow pppoe log")
    with pytest.raises(ValueError, match="a pattern cannot `log`"):
        matching.parse_pattern("tcp log")


def test_a_long_rule_is_quoted_in_part():
    rule = "deny tcp to any port " + ",".join(map(str, range(1, 400, 2)))
    [step] = front_config({"firewall": {"rules": [rule]}})["steps"]
    assert step["lines"] == ["default: allow", rule[:297] + "..."]


@pytest.mark.parametrize(
    "step",
    [
        {"nat": {"to": "192.0.2.9"}},
        {"balance": {"address": "192.0.2.9", "port": 80, "backends": ["10.0.0.1"]}},
    ],
)
def test_translations_are_logged_where_there_is_something_to_join(step):
    def logs(*others, log="auto", **settings):
        own = {kind: each | {"log": log} for kind, each in step.items()}
        return "log" in front_config(own, *others, **settings)["steps"][0]

    with_records = {"inspect": {"rules": [], "log": ["dns"]}}
    assert [logs(), logs({"inspect": {"rules": []}}), logs(with_records, log="off")] == [False] * 3
    assert [logs(with_records), logs(capture={"size_mb": 100}), logs(log="true")] == [True] * 3


def test_the_drop_log_is_on_unless_it_is_turned_off():
    firewall = {"firewall": {}}
    assert front_config(firewall)["drop_log_rate"] == 100
    assert "drop_log_rate" not in front_config(firewall, drop_log="off")
    with pytest.raises(ValidationError, match="5000"):
        front_config(firewall, drop_log_rate=5001)


def test_the_switchs_counts_are_logged_once_through_a_restart_or_a_lost_port():
    before, now = {"kept": 5, "reset": 9, "same": 1}, {"kept": 7, "reset": 2, "same": 1}
    assert edge_drops.growth(before, now, restarted=True) == {"kept": 2, "reset": 2}
    assert edge_drops.growth(before, now, restarted=False) == {"kept": 2}


def test_a_replay_says_so_if_a_guests_records_are_not_its_drops(tmp_path):
    head = '{"timestamp":"2024-01-01T00:00:00.000000+0000","event_type":"drop",'
    lines = [
        '"drop":{"reason":"firewall","packets":1,"bytes":3},"packet":"YWJj"}',
        '"drop":{"reason":"firewall","packets":1,"bytes":-1},"packet":"YWJj"}',
        '"drop":{"reason":"firewall","packets":1,"bytes":3},"packet":"Y"}',
        '"drop":{"reason":["firewall"]}}',
    ]
    (tmp_path / "events").mkdir()
    (tmp_path / "events/front.jsonl").write_text("".join(f"{head}{each}\n" for each in lines))
    listed = replay_drops.write(tmp_path / "events", {"firewall": 4}, tmp_path)
    assert listed == Counter(firewall=1)
    [warning] = replay_drops.warnings(listed, {"firewall": 4}, in_guests=True)
    assert "list 1 of 4 drops" in warning
