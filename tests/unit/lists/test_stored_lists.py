"""Stored lists: their sources, typed entries, versions and feeds."""

import gzip
import json
import random
import time
from ipaddress import ip_network

import pytest

from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.lists import browsing, changes, coverage, store
from appliance.lists.kinds import Kind
from appliance.lists.recipe import Choices
from appliance.service import doctor, lists, rollout, rule_sets
from appliance.sets import versions
from appliance.sets.feeds import Feed
from appliance.sets.schedule import Schedule
from feed_server import SECRET, serving_feeds
from harness import tandem

pytestmark = pytest.mark.usefixtures("own_state")

PATH = f"/{SECRET}/hosts.txt"


def hosts(count, comment=""):
    return f"#{comment}\n".encode() + b"".join(b"0.0.0.0 n%d.example\n" % n for n in range(count))


@pytest.fixture
def server(monkeypatch):
    """With the list `bad`, which has its feed of 30 domains."""
    with serving_feeds(monkeypatch) as made:
        made.replies[PATH] = (200, {}, hosts(30))
        made.url = f"http://127.0.0.1:{made.port}{PATH}"
        lists.add_feed("bad", Feed(made.url), Schedule(1, applies=True), Choices(action="drop"))
        yield made


def pass_hours(monkeypatch, hours):
    later = time.time() + hours * 3600
    monkeypatch.setattr(time, "time", lambda: later)


def test_sources_and_own_entries_are_joined_and_allowed_ones_left_out(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"bad.example\nwww.fine.example\n"))
    (tmp_path / "b.txt").write_text("BAD.example.\nworse.example\n")
    for name in ("a.gz", "b.txt"):
        tandem("lists", "import", "bad", tmp_path / name)
    tandem("lists", "add", "bad", "Bücher.example")
    tandem("lists", "allow", "bad", "fine.example", "docs.bad.example")
    found = store.load("bad")
    assert found.entries() == ["bad.example", "worse.example", "xn--bcher-kva.example"]
    assert (found.count, found.action, found.allowed) == (3, "alert", ["docs.bad.example"])
    lookup = browsing.search("bad", "WWW.bad.example").lookup
    assert (lookup.listed, [each.source for each in lookup.matches]) == (True, ["a.gz", "b.txt"])
    lookup = browsing.search("bad", "x.docs.bad.example").lookup
    assert (lookup.listed, lookup.allowed_by) == (False, ["docs.bad.example"])
    assert not browsing.search("bad", "notbad.example").lookup.listed
    assert "is allowed, so it is not listed" in tandem("lists", "add", "bad", "fine.example").stdout


@pytest.mark.parametrize(
    ("url", "is_listed"),
    [("x.exe", True), ("x.exe?id=1", True), ("x.exe?safe", False), ("y?a", True), ("y?b", False)],
)
def test_a_search_says_of_a_url_what_an_engine_does(url, is_listed):
    lists.create("urls", None, "drop", ["a.example/x.exe", "a.example/y?a"])
    lists.add("urls", "allowed", ["a.example/x.exe?safe"])
    assert browsing.search("urls", f"http://a.example/{url}").lookup.listed == is_listed


@pytest.mark.parametrize("seed", range(20))
def test_allowed_addresses_are_cut_out_of_networks(seed):
    chance = random.Random(seed)

    def some(count):
        bases = [("192.0.2.{}", 32), ("2001:db8::{:x}", 128)]
        drawn = (chance.choice(bases) for _ in range(count))
        texts = (f"{b.format(chance.randrange(256))}/{n - chance.randrange(7)}" for b, n in drawn)
        return sorted({str(ip_network(each, strict=False)) for each in texts})

    def addresses(entries):
        return {address for each in entries for address in ip_network(each)}

    listed, allowed = some(12), some(6)
    left = coverage.less(Kind.ADDRESSES, listed, allowed)
    assert addresses(left) == addresses(listed) - addresses(allowed)


def test_a_network_is_listed_only_if_all_of_it_is():
    lists.create("bad", None, "alert", ["192.0.2.0/25", "192.0.2.128/26"])
    found = [browsing.search("bad", f"192.0.2.0/{length}").lookup for length in (24, 25, 30)]
    assert [(each.listed, len(each.matches)) for each in found] == [
        (False, 2),
        (True, 1),
        (True, 1),
    ]


def test_allowed_ports_are_cut_out_of_ranges():
    left = coverage.less(Kind.PORTS, ["22", "80-90"], ["22", "81", "90"])
    assert left == ["80", "82-89"]


def test_a_difference_and_a_rollback():
    lists.create("bad", None, "alert", ["192.0.2.1", "198.51.100.0/24"])
    lists.take_out("bad", "local", ["192.0.2.1"])
    lists.add("bad", "local", ["2001:DB8::1"])
    lists.add("bad", "exempt", ["10.0.0.5"])
    assert not lists.add("bad", "exempt", ["10.0.0.5/32"]).changed
    lists.set_action("bad", "drop")
    found = json.loads(tandem("lists", "diff", "bad", "--from", 1, "--json").stdout)
    assert (found["to"], found["added"], found["removed"]) == (5, ["2001:db8::1"], ["192.0.2.1"])
    assert found["settings"] == ["the action was alert, and is drop", "10.0.0.5 is exempt"]
    tandem("lists", "rollback", "bad", 1)
    assert store.load("bad").recipe == store.load("bad", 1).recipe
    assert lists.history("bad")[0].note == "rolled back to version 1"


def test_what_does_not_fit_a_list_is_refused(tmp_path):
    lists.create("bad", Kind.DOMAINS, "alert", [])
    (tmp_path / "addresses.txt").write_text("192.0.2.1\n")
    with pytest.raises(BadInputError, match="addresses"):
        lists.add_file("bad", tmp_path / "addresses.txt", Choices())
    with pytest.raises(BadInputError, match="holds domains"):
        lists.add_file("bad", tmp_path / "addresses.txt", Choices(kind=Kind.ADDRESSES))
    with pytest.raises(BadInputError, match=r"192\.0\.2\.1"):
        lists.add("bad", "local", ["good.example", "192.0.2.1"])
    with pytest.raises(NotFoundError, match="allowed entries"):
        lists.take_out("bad", "local", ["other.example"])
    with pytest.raises(BadInputError, match="Give its kind"):
        lists.create("digests", None, "alert", ["0123456789abcdef" * 2])
    assert store.latest() == {"bad": 1}


def test_a_list_and_a_rule_set_cannot_share_a_name():
    lists.create("bad", Kind.DOMAINS, "alert", [])
    rule_sets.create("main")
    with pytest.raises(ConflictError, match="bad is a list"):
        rule_sets.create("bad")
    for name in ("main", "starter"):
        with pytest.raises(ConflictError, match="is a rule set"):
            lists.create(name, Kind.DOMAINS, "alert", [])
    assert "bad is a list" in tandem("rules", "delete", "bad", "--yes", status=2).stderr
    assert "no list main" in tandem("lists", "apply", "main", status=2).stderr
    assert [each.name for each in rule_sets.listing()] == ["main", "starter"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((503, {}, b""), "status 503"),
        ((200, {}, b""), "download may have failed"),
        ((200, {}, hosts(0)), "download may have failed"),
        ((200, {}, b"<!DOCTYPE html><title>Log in</title>"), "web page"),
        ((200, {"Content-Length": 9999}, hosts(40)), "cut short"),
        ((200, {}, hosts(5)), "shrunk from 30 entries to 5"),
        ((200, {}, b"192.0.2.1\n192.0.2.2\n"), "addresses"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_update_keeps_the_entries_and_is_told(server, reply, message):
    server.replies[PATH] = reply
    found = lists.update("bad")
    assert message in found.failed["hosts.txt"]
    assert (found.version, found.entries, found.failing) == (1, 30, found.failed)
    [finding] = doctor.feeds()
    assert (finding.status, message in finding.detail) == ("warning", True)
    assert SECRET not in repr([found, finding, lists.show("bad"), lists.history("bad")])
    server.replies[PATH] = (200, {}, hosts(31))
    assert (lists.update("bad").failing, list(doctor.feeds())) == ({}, [])


def test_a_feed_that_has_really_shrunk_can_be_forced(server):
    server.replies[PATH] = (200, {}, hosts(5))
    tandem("lists", "update", status=1)
    assert "domains: 5" in tandem("lists", "update", "bad", "--force").stdout


def test_a_schedule_makes_a_version_only_for_other_entries(server, monkeypatch):
    server.replies[PATH] = (200, {}, hosts(30, "a new date"))
    assert list(rollout.update_due_lists()) == []
    pass_hours(monkeypatch, 1)
    assert list(rollout.update_due()) == []
    assert [each.changed for each in rollout.update_due_lists()] == [False]
    server.replies[PATH] = (200, {}, hosts(32))
    pass_hours(monkeypatch, 1)
    [found] = rollout.update_due_lists()
    assert (found.version, found.entries, found.action) == (2, 32, "drop")


def test_a_feed_that_nobody_fetches_is_told_until_it_is_removed(server, monkeypatch):
    pass_hours(monkeypatch, 4)
    assert "last checked 4 hours ago" in lists.show("bad").failing["hosts.txt"]
    assert lists.remove_source("bad", "hosts.txt").failing == {}
    assert list(rollout.update_due_lists()) == []


def test_only_a_change_by_a_person_waits_for_a_review(server, monkeypatch):
    """So a chain that has missed one update, as while it was starting, gets the next."""
    for count in (31, 32):
        server.replies[PATH] = (200, {}, hosts(count))
        pass_hours(monkeypatch, 1)
        list(rollout.update_due_lists())
    assert not versions.needs_review("bad", 1, 3)
    lists.set_action("bad", "alert")
    assert versions.needs_review("bad", 3, 4)


def test_old_versions_go_with_their_entries(server, monkeypatch):
    monkeypatch.setattr(changes, "KEPT_VERSIONS", 2)
    for count in (31, 32, 33):
        server.replies[PATH] = (200, {}, hosts(count))
        lists.update("bad")
    assert [each.counts.entries for each in lists.history("bad")] == [33, 32]
    with versions.connect() as db:
        assert db.execute("SELECT count(*) FROM files").fetchone()[0] == 2
        lists.delete("bad")
        for table in ("files", "feeds", "versions"):
            assert db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] == 0
