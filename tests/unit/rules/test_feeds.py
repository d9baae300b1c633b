"""Feeds, from a server on loopback."""

import hashlib
import time
from base64 import b64encode

import pytest

from appliance.core.errors import TandemError
from appliance.rules import importing, sets, store
from appliance.service import rollout, rule_sets
from appliance.sets import feeds, schedule, versions
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from feed_server import PATH, SECRET, rules, serving_feeds
from harness import tandem


@pytest.fixture
def server(monkeypatch):
    with serving_feeds(monkeypatch) as made:
        yield made


def test_updates_are_conditional_and_checked(server):
    importing.add_feed("a", Feed(server.url), Schedule(), None)
    login = b64encode(f"me:{SECRET}".encode()).decode()
    assert server.requests[0][1]["Authorization"] == f"Basic {login}"
    server.requests.clear()
    assert not rule_sets.update("a").changed
    assert [headers["If-None-Match"] for _, headers in server.requests] == ['"1"']
    server.replies[PATH] = (200, {"ETag": '"2"'}, rules(31))
    server.replies[PATH + ".md5"] = (200, {}, b"0" * 32)
    assert "does not match its checksum" in rule_sets.update("a").failed["a.rules.gz"]
    server.replies[PATH + ".md5"] = (200, {}, hashlib.md5(rules(31)).hexdigest().encode() + b"  a")
    found = rule_sets.update("a")
    assert (found.enabled, found.sources[0].feed.error) == (31, "")


def test_a_feed_under_a_new_name_replaces_the_old_one_and_its_schedule(server):
    importing.add_feed("a", Feed(server.url), Schedule(24), None)
    server.replies["/next.rules.gz"] = (200, {}, rules(31))
    later = Feed(f"http://127.0.0.1:{server.port}/next.rules.gz")
    result = importing.add_feed("a", later, Schedule(), None)
    assert (result.replaced, result.enabled, result.rejected) == ("a.rules.gz", 31, [])
    assert "a.rules.gz is no longer fetched every 24 h" in result.notes


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((500, {}, SECRET.encode()), "status 500"),
        ((403, {}, b""), "Check its credentials"),
        ((200, {}, b"\n<!DOCTYPE html><title>Log in</title>"), "is a web page"),
        ((200, {}, b'{"error": "s3cret has expired"}'), "holds no rule"),
        ((200, {}, b""), "holds no rule"),
        ((200, {"Content-Length": 9999}, rules(40)), "cut short"),
        ((200, {"Content-Length": None}, rules(40)[:-9]), "cannot be unpacked"),
        ((200, {"Content-Length": 1 << 30}, b""), "over 512 MiB"),
        ((200, {}, rules(5)), "shrunk from 30 rules to 5"),
        ((302, {"Location": PATH}, b""), "redirects over 5 times"),
        ((302, {"Location": "file:///no/such/file"}, b""), "less safe"),
        ((None, {}, b""), "sent nothing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_update_keeps_the_rules_and_the_secret(server, monkeypatch, reply, message):
    importing.add_feed("a", Feed(server.url), Schedule(), None)
    monkeypatch.setattr(feeds, "SILENCE_SECONDS", 30 if reply[0] else 0.1)
    server.replies[PATH] = reply
    found = rule_sets.update("a")
    assert message in found.failed["a.rules.gz"]
    assert (found.version, found.enabled) == (1, 30)
    assert SECRET not in repr([found, sets.history("a"), store.version("a")])


def test_a_malformed_reply_puts_no_credential_in_the_log(server, caplog):
    server.replies[PATH] = (200, {"Not a name": "x"}, rules(30))
    assert importing.add_feed("a", Feed(server.url), Schedule(), None).enabled == 30
    assert SECRET not in caplog.text


def test_a_token_follows_no_redirect_to_another_host(server):
    server.replies["/old"] = (301, {"Location": "/new"}, b"")
    server.replies["/new"] = (302, {"Location": f"http://localhost:{server.port}{PATH}"}, b"")
    feed = Feed(f"http://127.0.0.1:{server.port}/old", "Bearer x", "none")
    assert importing.add_feed("a", feed, Schedule(), None).enabled == 30
    assert [each["Authorization"] for _, each in server.requests] == ["Bearer x", "Bearer x", None]


def test_a_checksum_can_be_demanded(server):
    for checksum, message in (("required", "no .sha256 or .md5"), ("0" * 64, "does not match")):
        with pytest.raises(TandemError, match=message):
            importing.add_feed("a", Feed(server.url, checksum=checksum), Schedule(), None)
    assert store.latest() == {}


def test_a_schedule(server, monkeypatch):
    importing.add_feed("a", Feed(server.url), Schedule(every_hours=6), None)
    server.replies[PATH] = (200, {}, rules(32))
    assert list(rollout.update_due()) == []
    later = time.time() + 6 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert [each.enabled for each in rollout.update_due()] == [32]
    assert schedule.due(versions.Holds.RULES) == []


def test_the_commands_never_print_a_credential(server):
    said = [tandem("rules", "import", "a", server.url), tandem("rules", "show", "a", "--json")]
    server.shutdown()
    server.server_close()
    said.append(tandem("rules", "update", status=1))
    said.append(tandem("rules", "import", "b", f"ftp://me:{SECRET}@127.0.0.1/", status=2))
    assert "cannot be reached" in said[2].stderr
    assert SECRET not in "".join(each.stdout + each.stderr for each in said)
    assert versions.path().stat().st_mode & 0o077 == 0


def test_a_feed_does_not_replace_another_with_the_same_file_name(server):
    importing.add_feed("a", Feed(server.url), Schedule(), None)
    server.replies["/other/a.rules.gz"] = (200, {}, rules(3))
    with pytest.raises(TandemError, match="with another address"):
        importing.add_feed(
            "a", Feed(server.url.replace(f"/{SECRET}/", "/other/")), Schedule(), None
        )
