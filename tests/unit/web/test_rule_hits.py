"""The number of stored alerts that the API gives for each rule."""

from appliance import accounts
from appliance.alerts import queries
from appliance.rules import sets
from appliance.service import rule_sets
from sample_rules import UDP
from webui.api import rules
from webui.app import create_app


def test_the_alerts_of_a_copy_count_for_its_rule(own_state, monkeypatch):
    """The second rule has a GID of its own that looks like a copy's."""
    sets.write_local("set", f"{UDP}(sid:1;)\n{UDP}(gid:1001; sid:2;)".encode())
    monkeypatch.setattr(rules, "ask", lambda *_, **__: rule_sets.search("set", "").model_dump())
    monkeypatch.setattr(queries, "hits", lambda _: {"1:1": 2, "1001:1": 3, "1001:2": 7, "2:1": 1})
    client = create_app().test_client()
    accounts.add("viewer", "viewer")
    token = {"Authorization": f"Bearer {accounts.issue('token', 'viewer', None, None)}"}
    found = client.get("/api/v1/rule-sets/set/rules", headers=token).json["rules"]
    assert {each["sid"]: each["hits"] for each in found} == {1: 5, 2: 7}
