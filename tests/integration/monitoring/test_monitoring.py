"""/metrics, and the dashboard and the alerting rules that read it."""

import json
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import event_records
import sample_cluster
from appliance.alerts import store
from appliance.chain import drop_reasons
from appliance.chain.steps.firewall import FIREWALL_RULES_MAX
from appliance.core import database
from appliance.forwarding import targets
from appliance.forwarding.model import Target
from harness import REPOSITORY
from sample_status import FIRST_RELEASE
from webui.api import metrics

RULES = REPOSITORY / "packaging/monitoring/prometheus-rules.yml"
DASHBOARD = json.loads(RULES.with_name("grafana-dashboard.json").read_text())
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
RULE_TESTS = Path(__file__).with_name("rule_tests.yml")
OF_THE_SCRAPE = {"instance", "job"}

CARRIED = {"packets": 1, "bytes": 60}
ENGINE = {"memory": {"flows": {"used": 1, "limit": 2}}, "skipped": {"gaps": 5}}
STATUS = FIRST_RELEASE | {
    "name": "edge",
    "state": "degraded",
    "problems": ["died"],
    "causes": [
        {"reason": "died", "subject": "front", "problem": "died", "cure": "", "traffic": "stopped"}
    ],
    "unapplied": [],
    "runtime": "vm",
    "accelerator": "kvm",
    "hugepages": False,
    "cpus": {},
    "ports": {},
    "processes": [{"name": "front", "pid": 2, "alive": True, "restarts": 1}],
    "guests": [{"name": "front", "pid": 3, "console": "", "alerts_refused": 0, "events_lost": 6}],
    "lost": {"alerts": 4},
    "dropped": dict.fromkeys(drop_reasons.REASONS, 0),
    "paths": dict.fromkeys(("engine", "front", "switch", "kernel"), CARRIED),
    "offload": {"flows": 1, "max": 2},
    "steps": [
        {"kind": "firewall", "rule_hits": [3] * FIREWALL_RULES_MAX, "default_hits": 7},
        {"kind": "inspect", "inspected": 7, "bypassed": 1, "replaced": 0}
        | {"workers": [{"up": True, "name": "step2-worker1", "queued": 11, "engine": ENGINE}]},
        {"kind": "limit", "passed": 5, "delayed": 2, "dropped": 0, "queued": 12},
        {"kind": "record", "sent": 1, "missed": 0}
        | {"workers": [{"up": True, "name": "step4-recorder", "queued": 13}]},
        {"kind": "nat", "outbound": 2, "inbound": 1, "hairpinned": 0}
        | {"bindings": 8, "ports_exhausted": 9},
    ],
}


@pytest.fixture
def scrape(own_state, monkeypatch):
    """Returns the samples of /metrics by name, for a controller that gives that status."""
    answers = {"status": [STATUS], "feed_problems": {"bad": {"a.txt": "status 500", "b.txt": ""}}}
    monkeypatch.setattr(metrics, "ask", answers.get)
    monkeypatch.setattr(metrics, "get_cluster", lambda: sample_cluster.STATUS)
    targets.save("siem", Target(protocol="tcp", host="127.0.0.1"))

    def run():
        found = defaultdict(list)
        for family in text_string_to_metric_families(metrics.exposition().get_data(as_text=True)):
            for sample in family.samples:
                found[sample.name].append(sample)
        return dict(found)

    return run


def by(samples, *labels):
    return {" ".join(each.labels[label] for label in labels): each.value for each in samples}


def test_the_steps_have_their_series_and_the_largest_firewall_has_few(scrape):
    found = scrape()
    hits = by(found["tandem_firewall_hits_total"], "rule")
    assert (hits["1"], hits["500"], hits["501-600"], hits["default"]) == (3, 3, 300, 7)
    assert (len(hits), sum(hits.values())) == (546, 3 * FIREWALL_RULES_MAX + 7)
    assert by(found["tandem_nat_bindings"], "chain", "step") == {"edge 5": 8}
    assert by(found["tandem_queue_packets"], "step", "queue") == {
        "2 step2-worker1": 11,
        "3 limit": 12,
        "4 step4-recorder": 13,
    }
    lost = by(found["tandem_lost_total"], "kind", "where")
    assert lost == {"alerts log": 4, "records log": 0, "alerts guest": 0, "records guest": 6}


def test_each_feed_has_a_series(scrape):
    assert by(scrape()["tandem_feed_stale"], "set", "source") == {"bad a.txt": 1, "bad b.txt": 0}


def test_each_member_has_its_series(scrape):
    found = scrape()
    assert by(found["tandem_cluster_member_answers"], "member") == {"a": 1, "b": 0}
    assert by(found["tandem_cluster_chain_in_path"], "member", "chain") == {"a edge": 0}
    assert by(found["tandem_cluster_chain_behind"], "member", "chain") == {"a edge": 1}
    assert by(found["tandem_cluster_quorum"]) == {"": 0}


def add_alerts(chain, *severities):
    old = event_records.alert(1, age=365 * 86400) | {"chain": chain}
    with store.connect() as db:
        with database.transaction(db):
            store.add(db, [old | {"alert": old["alert"] | {"severity": n}} for n in severities])
        store.expire(db)


def test_alerts_by_severity_start_at_0_outlast_retention_and_are_bounded(scrape):
    def counted():
        return by(scrape()["tandem_alerts_by_severity_total"], "chain", "severity")

    assert counted() == {"edge 1": 0, "edge 2": 0, "edge 3": 0, "edge 4": 0}
    add_alerts("edge", 1, 3, 255)
    add_alerts("edge", 1)
    assert counted() == {"edge 1": 2, "edge 2": 0, "edge 3": 1, "edge 4": 1}
    alerts = [event_records.alert(1) | {"chain": f"c{number}"} for number in range(300)]
    with store.connect() as db, database.transaction(db):
        store.add(db, alerts)
    assert len(counted()) == 4 * (store.CHAINS_COUNTED + 1)


def queries():
    """Each with the text in which its labels are shown."""
    for rule in ALERTS:
        yield rule["expr"], " ".join(rule["annotations"].values())
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            yield target["expr"], target.get("legendFormat", "")
    for variable in DASHBOARD["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield found[1], "{{" + found[2] + "}}"


def unknown_in(query, shown, samples):
    """The metrics, labels and labels' values that /metrics does not have."""
    labels = set(OF_THE_SCRAPE)
    selectors = re.findall(r"\b(tandem_\w+)(?:\{(.*?)\})?", query, re.S)
    if not selectors and not query.startswith("up{"):
        yield query
    for name, matchers in selectors:
        if name not in samples:
            yield name
            continue
        labels |= samples[name][0].labels.keys()
        for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
            known = {each.labels.get(label) for each in samples[name]} - {None}
            if not known and label not in OF_THE_SCRAPE:
                yield label
            elif not values.startswith("$"):
                yield from set(values.split("|")) - known
    grouped = set(re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", query))))
    yield from grouped - labels
    kept = grouped if " by (" in query else labels
    yield from set(re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", shown)) - kept


def test_every_query_names_only_what_metrics_has(scrape):
    samples = scrape()
    assert len(list(queries())) > 40
    assert [name for each in queries() for name in unknown_in(*each, samples)] == []
    wrong = 'sum by (port) (tandem_flows{step="$s"} + tandem_lost_total{kind="x"} + tandem_no)'
    assert [*unknown_in(wrong, "{{chain}}", samples)] == ["step", "x", "tandem_no", "port", "chain"]


def promtool(*arguments):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_prometheus_takes_the_rules_and_the_dashboards_queries(tmp_path):
    timed = (re.sub(r"\$__\w+", "5m", query) for query, _ in queries())
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(timed)]
    (tmp_path / "all.yml").write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", RULES, tmp_path / "all.yml")


def test_each_rule_fires_for_its_fault_and_none_without():
    promtool("test", "rules", RULE_TESTS)
    expected = re.findall(r'alertname="(\w+)"', RULE_TESTS.read_text())
    assert set(expected) == {rule["alert"] for rule in ALERTS}
