"""What a change of a rule set would do, and refusing one that is based on an old version."""

import pytest

from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.daemon.rpc import list_operations, rule_operations
from appliance.rules import browsing, importing, merging, set_file, sets, store
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import Suppression
from appliance.rules.recipe import Choice
from appliance.rules.results import Effect
from appliance.service import lists, rule_previews, rule_sets, set_reviews, usage
from appliance.service.rule_previews import Page
from appliance.sets import versions
from appliance.sets.files import Request
from appliance.sets.standing import UsingChain
from sample_rules import UDP, import_feed


@pytest.fixture
def feed(tmp_path):
    return import_feed(tmp_path)


def states():
    return {each.sid: each.state for each in browsing.search("set", "").rules}


def categories():
    return {each.category: each for each in rule_sets.overview("set").categories}


def sids(found):
    return [(e.effect, [(c.now or c.was).sid for c in e.rules]) for e in found.groups]


def test_changes_that_concern_blocking_come_first(feed):
    sets.override("set", ["6"], "drop")
    sets.override("set", ["1", "6"], "off")
    sets.override("set", ["2"], "drop")
    sets.override("set", ["3"], "on")
    sets.write_local("set", b'pass udp any any -> any any (content:"x"; sid:9;)')
    assert sids(rule_previews.between("set", 2, 6, Page())) == [
        ("stops_blocking", [6]),
        ("starts_blocking", [2]),
        ("alters_blocking", [9]),
        ("stops_alerting", [1]),
        ("starts_alerting", [3]),
    ]
    assert [each.sid for each in browsing.difference("set", 2, 6).removed] == [6, 1]


def test_pages_reach_every_changed_rule():
    sets.create("set")
    rules = "\n".join(f'{UDP}(content:"x"; sid:{sid};)' for sid in range(1, 621))
    sets.write_local("set", rules.encode())
    pages = (Page(Effect.STARTS_ALERTING, offset, 500) for offset in (0, 500))
    found = [sids(rule_previews.between("set", 1, 2, page))[0][1] for page in pages]
    assert found[0] + found[1] == list(range(1, 621))


def test_a_tuned_rule_has_its_source_text(feed):
    sets.override("set", ["1"], "drop")
    sets.override("set", ["6"], "off")
    rules = {each.sid: each for each in browsing.search("set", "").rules}
    assert (rules[1].source_state, rules[1].text.split()[0]) == ("alert", "drop")
    assert rules[1].source_text == rules[1].text.replace("drop", "alert", 1)
    assert (rules[6].source_state, rules[6].source_text) == ("alert", None)
    assert (rules[2].source_state, rules[2].source_text) == (None, None)


def test_a_preview_saves_nothing(feed):
    found = rule_previews.of_line("set", Choice(action="drop", category=["web"]), Page())
    assert [(e.sid, e.state) for e in found.matched.rules] == [(1, "drop"), (2, "drop"), (3, "off")]
    assert sids(found) == [("starts_blocking", [1, 2])]
    assert rule_previews.of_switches("set", {"web": "drop"}, Page()).groups == found.groups
    assert store.latest() == {"set": 1}


def test_a_category_has_one_switch_which_is_a_line_of_the_policy(feed):
    came = states()
    assert (categories()["bits"].enabled, categories()["bits"].alerting) == (3, 1)
    sets.switch("set", {"web": "off"})
    sets.switch("set", {"web": "drop"})
    assert store.version("set").recipe.policy == [Choice(action="drop", category=["web"])]
    web = categories()["web"]
    assert (web.switch, web.rules, web.enabled, web.alerting, web.dropping) == ("drop", 3, 2, 0, 2)
    sets.switch("set", {"web": None})
    assert (states(), store.version("set").recipe.policy) == (came, [])
    with pytest.raises(NotFoundError, match="category wbe"):
        sets.switch("set", {"wbe": "off"})


def test_a_switch_wakes_rules_only_if_the_whole_category_was_turned_off(feed):
    sets.choose("set", Choice(action="off", sid=["1"]))
    sets.switch("set", {"web": "drop"})
    assert [states()[sid] for sid in (1, 2, 3)] == ["off", "drop", "off"]
    sets.choose("set", Choice(action="off"))
    sets.switch("set", {"web": "alert"})
    assert [states()[sid] for sid in (1, 2, 3)] == ["alert", "alert", "off"]


def test_a_switch_leaves_the_other_categories_of_a_line(feed):
    sets.choose("set", Choice(action="off", category=["web", "bits"]))
    sets.switch("set", {"web": None})
    assert {name: each.switch for name, each in categories().items()} == {
        "bits": "off",
        "web": None,
    }


@pytest.mark.parametrize("category", ["custom-web", "w[e]b", "w*"])
def test_a_switch_selects_only_its_own_category(feed, tmp_path, category):
    (path := tmp_path / f"{category}.rules").write_text(f'{UDP}(content:"x"; sid:9;)')
    importing.add_file("set", path)
    before = states()
    sets.switch("set", {category: "drop"})
    assert (states(), categories()[category].switch) == (before | {9: "drop"}, "drop")


def test_a_moved_line_wins_in_its_new_place(feed):
    sets.choose("set", Choice(action="drop", sid=["1"]))
    sets.choose("set", Choice(action="alert", category=["web"]))
    assert states()[1] == "alert"
    sets.move("set", 1, 2)
    assert states()[1] == "drop"
    with pytest.raises(NotFoundError, match="none is 3"):
        sets.move("set", 2, 3)


@pytest.mark.parametrize(
    ("change", "arguments"),
    [
        (sets.choose, [Choice(action="off")]),
        (sets.switch, [{"web": "off"}]),
        (sets.move, [1, 1]),
        (sets.keep_off, []),
        (sets.override, [["1"], "off"]),
        (sets.add_filter, [Suppression(sid=1)]),
        (sets.add_exception, [RuleException(sid=1, ip=["192.0.2.1"])]),
        (sets.roll_back, [1]),
    ],
)
def test_a_change_based_on_an_old_version_is_refused(feed, change, arguments):
    sets.choose("set", Choice(action="drop"))
    with pytest.raises(ConflictError, match="since version 1"):
        change("set", *arguments, based_on=1)
    assert change("set", *arguments, based_on=2).version in (2, 3)


def test_a_rollback_is_refused_once_a_chain_has_another_version(feed, monkeypatch):
    chains = [UsingChain(chain="edge", running=[1])]
    monkeypatch.setattr(usage, "users", lambda _: {"set": chains})
    sets.override("set", ["1"], "drop")
    reviewed = set_reviews.standing("set").digest
    chains[0] = UsingChain(chain="edge", running=[2])
    with pytest.raises(ConflictError, match="since you reviewed it"):
        rule_operations.roll_back_set("set", 1, reviewed=reviewed)
    with pytest.raises(ConflictError, match="since you reviewed it"):
        rule_operations.apply_set("set", 2, reviewed)
    assert store.latest() == {"set": 2}


def test_a_lists_rollback_is_refused_after_a_save():
    lists.create("bad", None, "drop", ["192.0.2.1"])
    lists.add("bad", "local", ["192.0.2.2"])
    reviewed = list_operations.list_standing("bad").digest
    lists.add("bad", "local", ["192.0.2.3"])
    with pytest.raises(ConflictError, match="since you reviewed it"):
        list_operations.roll_back_list("bad", 1, reviewed=reviewed)
    reviewed = list_operations.list_standing("bad").digest
    done = list_operations.roll_back_list("bad", 1, reviewed=reviewed, applies=False)
    assert (done.version, done.applied, lists.show("bad").local) == (4, [], ["192.0.2.1"])


@pytest.mark.parametrize(
    ("theirs", "mine", "merged", "clashes"),
    [
        ("abcT", "abcM", "abcTM", []),
        ("aTc", "abM", "aTM", []),
        ("ac", "abcM", "acM", []),
        ("abcS", "abcS", "abcS", []),
        ("aTc", "aMc", "aTMc", [2]),
        ("ac", "aMc", "aMc", [2]),
        ("", "abMc", "M", [1]),
        ("aTc", "aMbc", "aMTc", []),
    ],
)
def test_two_edits_are_merged(theirs, mine, merged, clashes):
    """Each letter is a line."""
    found = merging.merged(*("\n".join(each) for each in ("abc", theirs, mine)))
    assert (found.text.split(), found.clashes) == (list(merged), clashes)


@pytest.mark.parametrize("name", ["starter", "null", "NULL"])
def test_a_new_set_has_no_name_that_a_chain_reads_otherwise(name, tmp_path):
    (path := tmp_path / "set.yaml").write_text("local: |\n  " + UDP + '(content:"x"; sid:9;)\n')
    for make in (
        lambda: sets.create(name),
        lambda: set_file.load(name, Request(path, path.read_bytes(), tmp_path)),
        lambda: lists.create(name, None, "drop", ["192.0.2.1"]),
    ):
        with pytest.raises(BadInputError, match="another name"):
            make()
    assert versions.latest() == {}


def test_a_stored_set_with_such_a_name_still_works(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(versions, "check_new_name", versions.check_name)
        sets.create("null")
    assert sets.choose("null", Choice(action="off")).version == 2
    assert "built-in" in sets.write_local("starter", b"# mine\n").notes[0]
    assert rule_sets.overview("starter").version == 1


def test_a_merge_splits_no_rule_at_a_character_in_its_text():
    mine = UDP + '(msg:"a\N{LINE SEPARATOR}b\x85c"; sid:9;)\n'
    assert merging.merged("", "# theirs\n", mine).text == "# theirs\n" + mine


def test_an_upload_from_a_stale_page_replaces_no_source(tmp_path):
    def upload(label, sid, based_on):
        (path := tmp_path / label).write_text(UDP + f'(content:"x"; sid:{sid};)\n')
        return importing.add_file("set", path, label, True, importing.Placing(based_on=based_on))

    seen = upload("web.rules", 1, None).version
    upload("web.rules", 2, seen)
    with pytest.raises(ConflictError, match=f"web.rules.*since version {seen}"):
        upload("web.rules", 3, seen)
    newest = upload("scan.rules", 4, seen).version
    assert sorted(states()) == [2, 4]
    upload("web.rules", 3, newest)
    assert sorted(states()) == [3, 4]
