"""The samples of what each release has stored, and what each must hold once it is open."""

from pathlib import Path

from appliance import accounts
from appliance.alerts import store as alert_store
from appliance.chain import chainfile
from appliance.rules import store as rule_store
from appliance.service import chain_store

FIXTURES = Path(__file__).parents[1] / "unit/formats/fixtures"
PLACES = {
    "accounts": accounts.path,
    "alerts": alert_store.path,
    "chains": chain_store.path,
    "rules": rule_store.path,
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
        [(eve,)] = db.execute("SELECT eve FROM records")
    assert alert_store.unpacked(eve)["alert"]["signature"] == "mine"


def check_chains():
    chain = chainfile.load(Path("edge"), chain_store.version("edge").yaml.encode()).chain
    assert chain.steps[0].inspect.rules == ["starter", "mine"]


def check_rules():
    [rule] = rule_store.tuned(rule_store.version("mine")).rules.values()
    assert (rule.action, rule.identity, rule.message) == ("drop", "1:7", "mine")


CHECKS = {kind: globals()[f"check_{kind}"] for kind in PLACES}
