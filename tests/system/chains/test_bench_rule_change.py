"""The suite `rule_change` runs and cleans up, at a small size."""

import itertools

import pytest

from appliance.bench import rule_change, workloads
from appliance.bench.measure import Options, Report
from appliance.rules import syntax
from appliance.rules.sources import BUILT_IN
from wires import leftovers


def test_each_edition_differs_from_the_last_by_ten_rules():
    editions = rule_change._editions(workloads.rule_set(BUILT_IN["starter"]))
    rules = [{each.text for each in syntax.read(next(editions), "")} for _ in range(20)]
    assert {len(old ^ new) for old, new in itertools.pairwise(rules)} == {10}


def test_a_change_is_reported_beside_a_cold_start(private_folders, monkeypatch):
    monkeypatch.setattr(workloads, "rules", lambda *_: BUILT_IN["starter"])
    monkeypatch.setenv("TANDEM_SNORT", "")
    report = Report()
    rule_change.run(Options(rounds=1, packets=0, progress=lambda *_: None), report)
    assert leftovers(private_folders) == []
    assert list(report.skipped) == ["rule_change_snort"]
    seconds = {name: each.value.median for name, each in report.results.items()}
    for name in ("rule_change", "rule_change_stored"):
        assert 0 < seconds[f"{name}_command"] < seconds[name]
        expected = seconds["rule_change_peer"] / seconds[name]
        assert report.results[name].ratio.median == pytest.approx(expected, abs=0.01)
