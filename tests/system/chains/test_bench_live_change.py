"""The suite `live_change` runs and cleans up, at a small size."""

from appliance.bench import live_change
from appliance.bench.measure import Options, Report
from wires import leftovers


def test_each_change_is_reported_beside_a_run_without_one(private_folders, monkeypatch):
    for name, amount in (("RULES", 300), ("ADDRESSES", 1000), ("FLOWS", 1000), ("RATE", 200)):
        monkeypatch.setattr(live_change, name, amount)
    report = Report()
    live_change.run(Options(rounds=1, packets=0, progress=lambda *_: None), report)
    assert leftovers(private_folders) == []
    for name in ("live_change_rules", "live_change_list"):
        pause = report.results[name].value.median
        assert 0 < report.results[f"{name}_while_sending"].value.median <= pause
        assert report.results[f"{name}_unchanged"].value.median > 0
        assert report.results[f"{name}_lost"].value.median == 0
