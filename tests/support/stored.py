"""The samples of what each release has stored, and what each must hold once it is open."""

from pathlib import Path

from appliance import accounts
from appliance.alerts import queries
from appliance.alerts import store as alert_store
from appliance.alerts.filters import Filter
from appliance.chain import chainfile
from appliance.events import search
from appliance.events import store as event_store
from appliance.forwarding import store as forwarding_store
from appliance.rules import store as rule_store
from appliance.service import chain_store
from appliance.sets import versions as set_versions

FIXTURES = Path(__file__).parents[1] / "unit/formats/fixtures"
PLACES = {
    "accounts": accounts.path,
    "alerts": alert_store.path,
    "chains": chain_store.path,
    "events": event_store.path,
    "forwarding": forwarding_store.path,
    "rules": set_versions.path,
}


def versions(kind):
    return sorted((FIXTURES / kind).iterdir())


def check_accounts():
    assert accounts.verify("admin1", "correct horse battery")
    assert {each.name: each.role for each in accounts.users()}["admin1"] == "admin"
    assert any("/chains/edge" in each.action for each in accounts.audit(None, 100))


def check_alerts():
    with alert_store.connect() as db:
        assert alert_store.settings(db).keep_days == 3650
        query = queries.Query(db, Filter(flow_id=2098673029436030, address="10.99.0.1"))
        [alert] = query.records(query.latest(2))
    assert alert["alert"]["signature"] == "mine"


def check_chains():
    chain = chainfile.load(Path("edge"), chain_store.version("edge").yaml.encode()).chain
    assert chain.steps[0].inspect.rules == ["starter", "mine"]


def check_events():
    wanted = search.EventFilter(address="10.0.0.0/24", port=53, text="example.org")
    with event_store.connect() as db:
        assert event_store.settings(db).keep_days == 3650
        found = search.page(db, wanted, search.Paging(limit=500))["events"]
    assert [each["summary"] for each in found] == ["query A www.example.org"] * 70


def check_forwarding():
    with forwarding_store.connect() as db:
        target = forwarding_store.one(db, "siem")
    assert (target.settings.address, target.settings.kinds) == ("127.0.0.1:6514", ["alert", "dns"])
    assert (target.position.of("alert").id, target.position.of("dns").passed) == (2, 1)
    assert "refused" in target.outcome.last_error


def check_rules():
    [rule] = rule_store.tuned(rule_store.version("mine")).rules.values()
    assert (rule.action, rule.identity, rule.message) == ("drop", "1:7", "mine")


CHECKS = {kind: globals()[f"check_{kind}"] for kind in PLACES}
