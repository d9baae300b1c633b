"""The audit log's sentences and filters."""

import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from flask import jsonify

from appliance import accounts
from appliance.core import yaml_files
from appliance.sets.declared import Entry
from collectors import store_alerts
from served import PASSWORD
from stored import FIXTURES
from webui import security
from webui.app import create_app
from webui.audit import phrases, recording
from webui.audit.sentences import Narrator


class Admin:
    def __init__(self, name="ana"):
        self.app = create_app()
        security.limiter.reset()
        accounts.add(name, "admin")
        self.headers = {"Authorization": f"Bearer {accounts.issue('token', name, None)}"}

    def send(self, method, path, body=None):
        client = self.app.test_client()
        return client.open(f"/api/v1{path}", method=method, json=body, headers=self.headers)

    def entries(self, query=""):
        return self.send("GET", f"/audit?{query}").json["entries"]

    def sentences(self, query=""):
        return [each["sentence"] for each in reversed(self.entries(query))]


@pytest.fixture
def admin(own_state):
    return Admin()


def test_every_audited_route_has_words_and_every_phrase_a_route(admin):
    rules = list(admin.app.url_map.iter_rules())
    for rule in rules:
        path = re.sub("<.*?>", "1", rule.rule).removeprefix("/api/v1")
        for method in rule.methods - {"GET", "HEAD", "OPTIONS"}:
            if admin.app.view_functions[rule.endpoint].audited:
                accounts.record("bo", "", f"{method} {path}", 200)
    entries = admin.entries("limit=1000")
    assert len(entries) > 60
    for each in entries:
        assert each["kind"] != "other", each
        assert re.fullmatch(r"bo (?!sent the request)[\w ,()-]+", each["sentence"]), each
    known = {f"api.{operation}" for each in phrases.BY_KIND.values() for operation in each}
    assert known - {rule.endpoint for rule in rules} == set()


def test_requests_read_as_sentences(admin):
    store_alerts(400)
    admin.send("POST", "/alerts/acknowledge", {"ids": [*range(1, 13)]})
    admin.send("POST", "/alerts/acknowledge", {"ids": [*range(1, 1000)], "acknowledged": False})
    admin.send("POST", "/users", {"name": "bo", "role": "viewer", "password": PASSWORD})
    admin.send("PATCH", "/users/bo", {"role": "operator", "old_role": "viewer"})
    admin.send("DELETE", "/users/ana")
    assert admin.sentences() == [
        "ana acknowledged 12 alerts",
        "ana marked 12 alerts as new",
        "ana added a user named bo with the role viewer",
        "ana changed the role of bo from viewer to operator",
        "ana failed to remove user ana",
    ]
    last = admin.entries()[0]
    assert (last["outcome"], last["action"], last["status"]) == ("failed", "DELETE /users/ana", 409)
    assert "only admin" in last["reason"]


def test_the_entries_of_the_first_release_read_as_sentences(own_state):
    accounts.path().parent.mkdir(parents=True)
    with closing(sqlite3.connect(accounts.path())) as db:
        db.executescript((FIXTURES / "accounts/1.sql").read_text())
    assert Admin().sentences() == [
        "root added a user named admin1 with the role admin",
        "root created an API token for user admin1",
        "admin1 began to upload rules to rule set mine",
        "admin1 set the retention of alerts to 3650 days",
        "admin1 saved chain edge",
        "admin1 began to apply version 1 of chain edge",
    ]


@pytest.mark.parametrize(
    ("action", "status", "detail", "facts", "told"),
    [
        ("POST /chains/edge/apply", 202, {"version": 3}, {"job": "done"}, "applied version 3 of"),
        ("POST /chains/edge/apply", 202, {"version": 3}, {"job": "failed"}, "failed to apply"),
        ("POST /chains/edge/stop", 403, {}, {}, "was not allowed to stop chain edge"),
        ("POST /alerts/acknowledge", 200, {"ids": [*range(900)]}, {}, "changed the state"),
        ("POST /lists/a/file", 202, {}, {"job": "done", "applies": "true"}, "loaded and applied"),
        ("POST /lists/{name}/try", 202, {}, {"job": "done"}, "tried list {name} on a capture"),
        (
            "POST /rule-sets/a/categories",
            200,
            {"switches": {"dns": "off"}},
            {},
            "switched categories of rule set a: dns to off",
        ),
        ("POST /gone", 200, {}, {}, "sent the request POST /gone"),
    ],
)
def test_a_sentence_says_only_what_is_known(admin, action, status, detail, facts, told):
    accounts.record("bo", "", action, status, json.dumps(detail), facts)
    assert admin.sentences()[0].startswith(f"bo {told}")


def test_a_route_without_a_phrase_is_told_by_its_docstring(admin):
    def polish(name):
        """Polish a chain. It then shines."""

    admin.app.add_url_rule("/api/v1/chains/<name>/polish", "api.polish", polish, methods=["POST"])
    accounts.record("bo", "", "POST /chains/edge/polish", 200)
    told = Narrator(admin.app).tell(accounts.audit(None, 1)[0])
    assert (told.kind, told.sentence) == ("chains", "bo polished a chain (edge)")


def test_filters_and_pages(admin):
    accounts.record("bo", "10.0.0.7", "POST /session", 401)
    accounts.record("bo", "10.0.0.7", "PUT /chains/edge", 200)
    between = time.time()
    accounts.record("cy", "10.0.0.8", "DELETE /chains/edge", 409)
    accounts.record("cy", "10.0.0.8", "DELETE /lists/edge", 200)
    for query, wanted in {
        "user=BO": [2, 1],
        "kind=chains": [3, 2],
        "outcome=refused": [1],
        "q=EDGE+delete": [4, 3],
        "q=10.0.0.7&outcome=done": [2],
        f"since={between}": [4, 3],
        f"until={between}&kind=sessions": [1],
    }.items():
        assert [each["id"] for each in admin.entries(query)] == wanted, query
    pages = [admin.send("GET", f"/audit?q=edge&limit=2{more}").json for more in ("", "&before=3")]
    assert [(len(each["entries"]), each["next"]) for each in pages] == [(2, 3), (1, None)]
    assert admin.send("GET", "/audit?since=2&until=1").json["field"] == "until"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/alerts/acknowledge?ids_count=many", {}),
        ("/alerts/acknowledge/undo?result_changed=many", {}),
        ("/alerts/acknowledge", {"\ud800": 1}),
        ("/users", {"name": "bo", "role": "\ud800"}),
    ],
)
def test_a_malformed_request_does_not_make_the_log_unreadable(admin, path, body):
    assert admin.send("POST", path, body).status_code == 422
    assert [each["outcome"] for each in admin.entries()] == ["failed"]


def test_a_value_that_a_files_error_quotes_is_not_kept(admin):
    written = {"feed": "https://feeds.example/a.txt", "checksum": "Bearer s3cret"}
    with pytest.raises(yaml_files.PlacedError, match="s3cret") as refused:
        yaml_files.validated(Entry, written, Path("a.yaml"), {(): 1})
    with admin.app.test_request_context("/api/v1/lists/a/file", method="POST"):
        reply = jsonify(error=str(refused.value))
        reply.status_code = 422
        recording.record("ana", reply)
    assert admin.entries()[0]["reason"].endswith("digest in lower case")
