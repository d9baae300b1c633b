"""What a lower retention is said to delete is what it deletes, and stale settings are refused."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from appliance import accounts
from appliance.alerts import store as alert_store
from appliance.capture import folders
from appliance.events import retention
from appliance.events import store as event_store
from appliance.service import capture_loss
from collectors import store_alerts, store_events
from webui.app import create_app


@pytest.fixture
def api(own_state):
    client = create_app().test_client()
    accounts.add("ana", "admin")
    headers = {"Authorization": f"Bearer {accounts.issue('token', 'ana', None)}"}

    def ask(method, path, body=None, status=200):
        reply = client.open(f"/api/v1/settings{path}", method=method, json=body, headers=headers)
        assert reply.status_code == status, reply.text
        return reply.json

    return ask


def lower(api, store, **limits):
    """What it is said to delete, and how many it then deletes."""
    said = api("GET", f"/{store}/loss?keep_days={limits['keep_days']}&keep_mb={limits['keep_mb']}")
    assert not api("GET", f"/{store}")["totals"].get("expired")
    api("PUT", f"/{store}/retention", limits)
    with alert_store.connect() as alerts, event_store.connect() as events:
        alert_store.expire(alerts)
        while retention.expire(events):
            pass
    return said, api("GET", f"/{store}")["totals"]["expired"]


def test_alerts_and_comments_by_age(api):
    store_alerts(3, timestamp=(datetime.now(UTC) - timedelta(days=5)).isoformat())
    store_alerts(4)
    with alert_store.connect() as db:
        for number in (1, 1, 7):
            alert_store.comment(db, number, "ana", "seen")
    said, gone = lower(api, "alerts", keep_days=2, keep_mb=2048)
    assert (said, gone) == ({"alerts": 3, "comments": 2, "stored": 7, "is_estimate": False}, 3)


def test_alerts_by_size(api):
    store_alerts(12_000)
    said, gone = lower(api, "alerts", keep_days=30, keep_mb=16)
    assert said["is_estimate"]
    assert said["alerts"] == pytest.approx(gone, rel=0.1)


def test_records_by_age(api, monkeypatch):
    with monkeypatch.context() as patch:
        earlier = event_store.now() - 3 * 86400 * alert_store.SECOND
        patch.setattr(event_store, "now", lambda: earlier)
        store_events(["dns"] * 5 + ["drop"] * 2)
    store_events(["dns"] * 4)
    said, gone = lower(api, "events", keep_days=2, keep_mb=4096)
    assert (said, gone) == ({"records": 7, "stored": 11, "is_estimate": False}, 7)


def test_records_by_size(api):
    for _ in range(12):
        store_events(["dns"] * 8200)
    said, gone = lower(api, "events", keep_days=7, keep_mb=16)
    assert said["is_estimate"]
    assert abs(said["records"] - gone) <= 8200 <= gone


def test_a_smaller_capture(own_state):
    def chain(size_mb):
        return SimpleNamespace(name="edge", capture=SimpleNamespace(size_mb=size_mb))

    with (folders.make("edge") / "000000000001.segment").open("wb") as file:
        file.truncate(100 << 20)
    for running in (chain(200), None):
        assert "about 84 MB of the oldest packets" in capture_loss.warnings(running, chain(16))[0]
    assert capture_loss.warnings(chain(200), chain(150)) == []


@pytest.mark.parametrize("store", ["alerts", "events"])
def test_a_stale_retention_is_refused(api, store):
    first = {key: api("GET", f"/{store}")["settings"][key] for key in ("keep_days", "keep_mb")}
    api("PUT", f"/{store}/retention", first | {"keep_days": 90, "based_on": first})
    stale = api("PUT", f"/{store}/retention", first | {"keep_mb": 9000, "based_on": first}, 409)
    assert "to 90 days" in stale["error"]
    assert api("GET", f"/{store}")["settings"]["keep_days"] == 90


def test_a_stale_target_is_refused(api):
    first = api("PUT", "/forwarding/a", {"protocol": "file", "based_on": ""})["revision"]
    assert api("PUT", "/forwarding/a", {"protocol": "file", "based_on": ""}, 409)["field"] == "name"
    api("PUT", "/forwarding/a", {"protocol": "file", "file_mb": 5, "based_on": first})
    api("PUT", "/forwarding/a", {"protocol": "file", "based_on": first}, 409)
    assert api("GET", "/forwarding")["targets"][0]["settings"]["file_mb"] == 5
