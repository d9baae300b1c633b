"""How a member takes sets and chains from another. Two state folders stand for the two hosts."""

import os
import zlib
from contextlib import contextmanager
from unittest import mock

import pytest

from appliance.chain import chainfile
from appliance.cluster import draining, identity, members, reports
from appliance.cluster.identity import Identity
from appliance.cluster.members import Member
from appliance.core import paths
from appliance.core.errors import BadInputError, NotFoundError, TandemError
from appliance.lists import changes, importing
from appliance.lists import store as list_store
from appliance.lists.kinds import Kind
from appliance.lists.recipe import Choices
from appliance.rules import sets as rule_sets
from appliance.rules import store as rule_store
from appliance.service import applied, deployments
from appliance.service.cluster_changes import (
    answering,
    content,
    here,
    ledger,
    own_chains,
    own_sets,
    standing,
)
from appliance.service.cluster_changes.calls import Call
from appliance.service.cluster_changes.records import ChainRecord
from appliance.service.cluster_changes.standing import Finding
from appliance.sets import replicas, versions

CHAIN = "name: edge\nsteps: [{blocklist: {lists: [bad], files: [own.txt]}}]\n"


@pytest.fixture
def on_a(tmp_path, own_state, monkeypatch):
    """The test is on b. Within what this returns, it is on a, from which b fetches."""

    @contextmanager
    def there():
        with mock.patch.dict(os.environ, TANDEM_STATE_DIR=str(tmp_path / "a")):
            yield

    def download(_holder, request):
        with there():
            return content._parts(request)

    identity.folder().mkdir(parents=True)
    identity.save(Identity(name="b", address="127.0.0.2", cluster="test"))
    holder = Member(name="a", address="127.0.0.1", fingerprint="", serial=1)
    monkeypatch.setattr(members, "others", lambda: [holder])
    monkeypatch.setattr(reports, "heard", dict)
    monkeypatch.setattr(content, "_download", download)
    return there


def add(entry, name="bad"):
    if name in list_store.latest():
        return changes.add(name, "local", [entry])
    return changes.create(name, Kind.ADDRESSES, "alert", [entry])


def record_of(on_a, *entries):
    with on_a():
        for entry in entries:
            add(entry)
        return own_sets.describe("bad").following(None, "a")


def entries(name="bad", number=None):
    return list_store.load(name, number).entries()


def test_a_set_arrives_with_its_files_and_its_history(on_a, tmp_path):
    (tmp_path / "feed.txt").write_text("198.51.100.0/24\n")
    with on_a():
        importing.add_file("bad", tmp_path / "feed.txt", Choices())
    own_sets.take(record := record_of(on_a, "192.0.2.1"))
    assert (entries(), entries(number=1)) == (["192.0.2.1", "198.51.100.0/24"], ["198.51.100.0/24"])
    assert own_sets.fits(record)
    assert not own_sets.fits(record_of(on_a, "192.0.2.2"))


def test_a_new_member_gets_the_last_versions_under_their_numbers(on_a):
    own_sets.take(record_of(on_a, *(f"192.0.2.{n}" for n in range(1, 14))))
    assert list(replicas.keys("bad")) == [*range(4, 14)]


def test_a_namesake_that_the_host_has_brought_goes_on_under_another_name(on_a):
    add("203.0.113.1")
    add("203.0.113.9", "bad-b")
    own_sets.take(record_of(on_a, "192.0.2.1"))
    assert [entries(each) for each in ("bad", "bad-b", "bad-b-2")] == [
        ["192.0.2.1"],
        ["203.0.113.9"],
        ["203.0.113.1"],
    ]


def test_and_so_does_one_of_the_other_sort(on_a):
    rule_sets.write_local("bad", b"alert ip any any -> any any (sid:1;)")
    own_sets.take(record_of(on_a, "192.0.2.1"))
    assert (entries(), list(rule_store.latest())) == (["192.0.2.1"], ["bad-b"])


def test_an_equal_one_needs_no_other_name(on_a):
    add("192.0.2.1")
    own_sets.take(record_of(on_a, "192.0.2.1"))
    assert list(versions.latest()) == ["bad"]


def test_a_deletion_spares_a_set_that_was_never_the_clusters(on_a):
    record = record_of(on_a, "192.0.2.1")
    deleted = record.model_copy(update={"versions": []})
    add("203.0.113.1")
    own_sets.take(deleted)
    assert entries() == ["203.0.113.1"]
    own_sets.take(record)
    own_sets.take(deleted)
    assert "bad" not in versions.latest()


def test_a_change_that_is_taken_back_leaves_no_version(on_a):
    own_sets.take(before := record_of(on_a, "192.0.2.1"))
    own_sets.take(after := record_of(on_a, "192.0.2.2"))
    own_sets.take_back("bad", before, after.versions[-1:])
    assert (versions.latest(), entries()) == ({"bad": 1}, ["192.0.2.1"])


def test_one_that_never_got_on_record_is_superseded(on_a):
    own_sets.take(before := record_of(on_a, "192.0.2.1"))
    own_sets.take(record_of(on_a, "192.0.2.2"))
    own_sets.take(before)
    assert entries() == ["192.0.2.1"]


def test_fetching_an_old_version_for_a_chain_leaves_the_newest(on_a):
    old = record_of(on_a, "192.0.2.1").versions[0]
    newest = record_of(on_a, "192.0.2.2")
    own_sets.take(newest := newest.model_copy(update={"versions": newest.versions[1:]}))
    assert entries(number=own_sets.number_of("bad", old, "a")) == ["192.0.2.1"]
    assert own_sets.fits(newest)


def test_a_version_that_nobody_has_names_the_member_to_start(on_a):
    record = record_of(on_a, "192.0.2.1").model_copy(update={"versions": ["0" * 32]})
    with pytest.raises(NotFoundError, match=r"no member that answers has .* Start a"):
        own_sets.take(record)


def test_a_damaged_file_is_not_stored(on_a, tmp_path):
    (tmp_path / "feed.txt").write_text("198.51.100.0/24\n")
    with on_a(), versions.connect() as db:
        importing.add_file("bad", tmp_path / "feed.txt", Choices())
        db.execute("UPDATE files SET content = ?", (zlib.compress(b"0.0.0.0/1"),))
    with pytest.raises(TandemError, match="does not fit its digest"):
        own_sets.take(record_of(on_a))
    assert versions.latest() == {}


def test_a_recipe_of_a_later_release_is_refused(on_a):
    record_of(on_a, "192.0.2.1")
    with on_a(), versions.connect() as db:
        db.execute("UPDATE versions SET created = 1, recipe = json_set(recipe, '$.colour', 1)")
    with pytest.raises(TandemError, match="settings that this release of Tandem lacks"):
        own_sets.take(record_of(on_a))


@pytest.fixture
def edge(on_a, tmp_path):
    """The record of a chain that a has read from a file."""
    (tmp_path / "edge.yaml").write_text(CHAIN)
    (tmp_path / "own.txt").write_text("203.0.113.1\n")
    record_of(on_a, "192.0.2.1")
    with on_a():
        deployments.copy_files(made := deployments.resolve(chainfile.load(tmp_path / "edge.yaml")))
        return own_chains.describe(made).following(None, "a")


def test_a_chain_means_the_same_whatever_the_numbers_and_the_files_here(edge, tmp_path):
    add("203.0.113.7")
    (tmp_path / "own.txt").write_text("203.0.113.2\n")
    taken = own_chains.deployment_of(edge)
    assert own_chains.content_of(taken) == edge.content
    assert (taken.source, taken.sets) == (None, {"bad": 2})
    assert taken.file.stored_list("bad").entries() == ["192.0.2.1"]
    assert taken.file.readable("own.txt").read_text() == "203.0.113.1\n"


def test_a_file_that_is_the_same_here_stays_its_source(edge, tmp_path):
    assert own_chains.deployment_of(edge).source == tmp_path / "edge.yaml"


@pytest.mark.parametrize("name", ["{}", "../escaped", "{}/../../escaped"])
def test_a_copy_that_is_wrong_is_not_kept(edge, monkeypatch, name):
    digest = edge.files["own.txt"]
    monkeypatch.setattr(content, "_download", lambda *_: {name.format(digest): b"0.0.0.0/1\n"})
    with pytest.raises(TandemError, match="does not fit its digest"):
        own_chains.deployment_of(edge)
    assert list(paths.copies_dir().iterdir()) == []


def test_a_key_that_this_release_lacks_is_refused_beforehand(edge):
    later = edge.model_copy(update={"text": CHAIN + "colour: green\n"})
    with pytest.raises(BadInputError, match=r"(?s)colour: unknown key.*This member has Tandem"):
        answering.to(Call(action="prepare_chain", name="edge", chain=later))


def test_a_member_that_is_behind_holds_no_change_up(edge):
    call = Call(action="prepare_chain", name="edge", chain=edge, content_before="1" * 32)
    assert answering.to(call).left_out == own_chains.BEHIND


@pytest.mark.parametrize(
    ("runs", "is_known", "state", "expected"),
    [
        (True, True, "up", Finding("current")),
        (False, False, "up", Finding("behind", "catch_up")),
        (True, False, None, Finding("changing", "publish")),
        (True, False, "down", Finding("changing", "publish")),
        (True, True, "down", Finding("behind", "catch_up")),
        (False, True, None, Finding("behind", "catch_up")),
        (False, False, "forgotten", Finding(None)),
    ],
    ids=lambda value: "finding" if isinstance(value, Finding) else None,
)
def test_what_a_member_must_do(edge, monkeypatch, runs, is_known, state, expected):
    applied.remember(deployment := own_chains.deployment_of(edge))
    monkeypatch.setattr(own_chains, "live", lambda: {"edge": deployment} if runs else {})
    if is_known:
        ledger.note_chain("edge")
    record = edge if state == "up" else state and ChainRecord(name="edge", state=state)
    assert standing.against("edge", deployment if runs else None, record) == expected


def test_a_chain_that_was_stopped_here_is_not_started(edge):
    ledger.stop_here("edge")
    assert standing.against("edge", None, edge) == Finding("stopped_here")


def test_the_controller_applies_a_file_only_once_it_has_changed(edge, tmp_path):
    applied.remember(own_chains.deployment_of(edge))
    ledger.note_chain("edge")
    stale = chainfile.parse(tmp_path / "edge.yaml", CHAIN + "max_flows: 2000\n")
    edited = chainfile.parse(tmp_path / "edge.yaml", CHAIN + "max_flows: 3000\n")
    assert here.leaves_to_cluster("edge", stale, is_starting=True)
    assert here.leaves_to_cluster("edge", stale, is_starting=False)
    assert here.leaves_to_cluster("edge", edited, is_starting=True)
    assert not here.leaves_to_cluster("edge", edited, is_starting=False)


def test_a_restart_drains_one_chain_and_only_while_it_lasts(on_a):
    with draining.for_restart("edge"):
        assert [draining.is_draining(each) for each in ("edge", "other", None)] == [
            True,
            False,
            False,
        ]
    assert not draining.is_draining("edge")
    draining.begin()
    assert draining.is_draining("other")
