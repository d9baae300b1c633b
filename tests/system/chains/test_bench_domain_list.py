"""The suite `domain_list` runs, at a small size."""

from appliance.bench import domain_list, workloads
from appliance.bench.measure import Options, Report
from appliance.service import synthetic


def test_the_list_is_imported_and_matches(monkeypatch):
    monkeypatch.delenv("TANDEM_CORPUS", raising=False)
    monkeypatch.setattr(domain_list, "DOMAINS", 1000)
    monkeypatch.setattr(synthetic, "CONVERSATIONS", 20)
    monkeypatch.setattr(workloads, "rules", lambda *_: "starter")
    report = Report()
    domain_list.run(Options(rounds=1, packets=0, progress=lambda *_: None), report)
    assert report.results["domain_list"].alerts == 4 * domain_list.PROBES
    assert report.results["domain_list_import_mb"].value.median > 0
