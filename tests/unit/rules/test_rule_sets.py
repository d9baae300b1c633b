"""Stored sets: importing, tuning, searching and comparing."""

import sqlite3

import pytest

from appliance.cli.rules import rules
from appliance.core.errors import BadInputError, ConflictError, TandemError
from appliance.daemon.rpc import rule_operations
from appliance.rules import browsing, selection, sets, store
from appliance.rules.filters import Suppression
from appliance.rules.recipe import Choice
from appliance.service import rule_sets, usage
from appliance.sets import versions
from sample_rules import UDP, import_feed

SHIPPED = {1: "alert", 2: "alert", 3: "off", 4: "drop", 5: "alert", 6: "alert"}


@pytest.fixture
def feed(tmp_path):
    return import_feed(tmp_path)


def changes():
    found = {each.sid: each.state for each in browsing.search("set", "").rules}
    return {sid: state for sid, state in found.items() if SHIPPED.get(sid) != state}


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ([{"action": "drop", "category": ["WEB"]}], {1: "drop", 2: "drop"}),
        ([{"action": "drop", "classtype": ["trojan-activity"]}], {1: "drop"}),
        ([{"action": "drop", "severity": [1], "among": "all"}], {1: "drop", 3: "drop"}),
        ([{"action": "drop", "severity": [2], "category": ["w*"]}], {2: "drop"}),
        ([{"action": "off", "metadata": ["deployment perimeter"]}], {1: "off"}),
        ([{"action": "off", "reference": ["cve,CVE-2021-44228"]}], {1: "off"}),
        ([{"action": "on", "sid": ["2-3"]}], {3: "alert"}),
        ([{"action": "drop", "category": ["bits"]}], {6: "drop"}),
        (
            [{"action": "off"}, {"action": "alert", "category": ["web"], "among": "shipped"}],
            {4: "silent", 5: "silent", 6: "off"},
        ),
    ],
)
def test_a_policy(feed, choices, expected):
    for each in choices:
        sets.choose("set", Choice(**each))
    assert changes() == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"disable.conf": "1:1 # why\r\n# 2\n6"}, {1: "off", 6: "off"}),
        (
            {"enable.conf": "group:emerging*", "disable.conf": "re:SHELL|six"},
            {3: "alert", 6: "off"},
        ),
        ({"drop.conf": "emerging-web.rules"}, {1: "drop", 2: "drop"}),
        ({"disable.conf": "metadata: deployment perimeter"}, {1: "off"}),
        ({"disablesid.conf": "cve:2021-44228,MS09-008,1:6"}, {1: "off", 2: "off", 6: "off"}),
        ({"disablesid.conf": "1:1-1:2", "dropsid.conf": "ET-web"}, {1: "off", 2: "off", 3: "drop"}),
        ({"enablesid.conf": "pcre:thr(ee|i{1,2})"}, {3: "alert"}),
        ({"modify.conf": 're:Shell "^(alert)(.*)" "drop\\\\2"'}, {1: "drop"}),
        ({"modify.conf": 'modifysid 2 "^alert(.*)" | "drop${1}"'}, {2: "drop"}),
        ({"modifysid.conf": '1,6 "^\\s*alert" "reject";'}, {1: "reject", 6: "reject"}),
        ({"modifysid.conf": '"^drop" "alert" # why'}, {4: "alert"}),
        ({"modify.conf": "re:. ^alert drop"}, {1: "drop", 2: "drop", 6: "drop"}),
        ({"modify.conf": '6 "^alert(.*threshold: type)" "drop\\1"'}, {6: "drop"}),
        ({"disable.conf": "re:threshold: type"}, {6: "off"}),
        ({"disable-a.conf": "1 2", "disable-b.conf": "6"}, {1: "off", 2: "off", 6: "off"}),
        ({"disablesid.conf": "pcre:shell,pcre:six"}, {1: "off", 6: "off"}),
        ({"threshold.conf": "event_filter sig_id 6, count -1, seconds 1\t# why"}, {}),
    ],
)
def test_other_tools_lists(feed, files, expected):
    contents = {name: text.encode("utf-16") for name, text in files.items()}
    sets.import_lists("set", contents)
    assert changes() == expected
    assert not sets.import_lists("set", contents).changed


def test_a_bad_list_changes_nothing_and_names_its_lines(feed):
    files = {"drop.conf": b"1", "threshold.conf": b"suppress sig_id 1, ip 1.2.3\n\nthreshold x"}
    with pytest.raises(BadInputError, match=r"conf:1: ip: '1.2.3' is not an address.*\n.*conf:3: "):
        sets.import_lists("set", files)
    assert store.version("set").number == 1


def test_a_pattern_cannot_hang_a_command(feed, monkeypatch):
    monkeypatch.setattr(selection, "RULE_SECONDS", 0.05)
    with pytest.raises(BadInputError, match="takes too long"):
        sets.choose("set", Choice(action="off", pattern=r"^(?:(.)|(..))*(?!\1|\2)\d{9}"))


def test_tuning_survives_an_update_and_can_be_rolled_back(feed):
    sets.override("set", ["1", "1:3"], "drop")
    sets.choose("set", Choice(action="off", category=["web"]))
    sets.add_filter("set", Suppression(sid=1, ip="10.0.0.0/8"))
    sets.write_local("set", (UDP + '(msg:"mine"; sid:6;)').encode())
    web = feed / "emerging-web.rules"
    web.write_text(web.read_text().replace("ONE", "UNO") + f"\n{UDP}(sid:9;)")
    (feed / "new.rules").write_text(UDP + "(sid:10;)")
    result = rule_sets.update("set")
    assert changes() == {1: "drop", 2: "off", 3: "drop", 9: "off", 10: "alert"}
    assert "suppressed but still drop" in result.notes[0]
    assert result.rejected[0].reason == "local:1 has the same SID"
    found = browsing.difference("set", 5, 6)
    assert [[each.sid for each in way] for way in (found.added, found.removed, found.changed)] == [
        *([10], [], [1])
    ]
    assert not rule_sets.update("set").changed
    with pytest.raises(ConflictError):
        sets.write_local("set", b"", based_on=5)
    assert sets.roll_back("set", 1).version == 7
    assert changes() == {}


def test_old_versions_go_with_their_files(feed, monkeypatch):
    monkeypatch.setattr(store, "KEPT_VERSIONS", 2)
    monkeypatch.setattr(store, "KEPT_SECONDS", 0)
    for sid in (20, 21, 22):
        (feed / "bits.rules").write_text(f"{UDP}(sid:{sid};)")
        rule_sets.update("set")
    assert [each.version for each in sets.history("set")] == [4, 3]
    with versions.connect() as db:
        assert db.execute("SELECT count(*) FROM files").fetchone()[0] == 3


@pytest.mark.parametrize(
    "change",
    [
        lambda sid: rule_sets.override("set", [sid], "off"),
        lambda sid: rule_operations.override("set", sid, "off"),
        lambda sid: rules.main(["set", "set", "off", "--sid", sid], standalone_mode=False),
    ],
    ids=["service", "API", "command"],
)
def test_a_version_that_a_chain_needs_outlasts_the_others(feed, monkeypatch, change):
    monkeypatch.setattr(store, "KEPT_VERSIONS", 1)
    monkeypatch.setattr(store, "KEPT_SECONDS", 0)
    monkeypatch.setattr(usage, "needed", lambda name: {2})
    for sid in "126":
        change(sid)
    assert [each.version for each in sets.history("set")] == [4, 2]


@pytest.mark.parametrize(
    ("query", "sids"),
    [
        *((each, [1]) for each in ("1", "1:1", "CVE-2021-44228", "msg:shell", "content:one:x")),
        *(('"shell one"', [1]), ("cve-2021-4422", []), ("trojan THREE", [3]), ("%", [])),
    ],
)
def test_search(feed, query, sids):
    assert [each.sid for each in browsing.search("set", query).rules] == sids


def test_a_store_from_a_later_release_is_left_alone(feed):
    sqlite3.connect(versions.path()).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(TandemError, match="a later release"):
        rule_sets.listing()


@pytest.mark.parametrize("rest", ["track by_src", "ip 10.0.0.1, ip 10.0.0.2"])
def test_a_suppression_that_would_mean_something_else_is_refused(feed, rest):
    with pytest.raises(BadInputError, match=r"conf:1: "):
        sets.import_lists("set", {"threshold.conf": f"suppress sig_id 1, {rest}".encode()})
