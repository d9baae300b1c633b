"""The suite `drop_flood` runs, at a small size."""

from appliance.bench import drop_flood
from appliance.bench.measure import Options, Report


def test_established_flows_get_through_the_flood(monkeypatch):
    monkeypatch.setattr(drop_flood, "ADDRESSES", 20_000)
    monkeypatch.setattr(drop_flood, "RATE", 20_000)
    report = Report()
    drop_flood.run(Options(rounds=1, packets=0, progress=lambda *_: None), report)
    for name in ("drop_flood", "drop_flood_unlogged"):
        assert 0 < report.results[f"{name}_delivered"].value.median <= 100
    assert report.results["drop_flood"].ratio
