"""Tuning does what it says: off stays off, and nothing is passed over without a word."""

import json
import tarfile

import pytest

from appliance.cli.rules import rules
from appliance.core.errors import BadInputError, NotFoundError
from appliance.rules import browsing, importing, sets, store
from appliance.rules.filters import Suppression, Threshold
from appliance.rules.importing import Placing
from appliance.rules.recipe import Choice
from appliance.sets import versions
from sample_rules import UDP, import_feed

DROP_WEB = Choice(action="drop", category=["web"])


@pytest.fixture
def feed(tmp_path):
    return import_feed(tmp_path)


def states(*sids):
    found = {each.sid: each.state for each in browsing.search("set", "").rules}
    return [found[each] for each in sids]


def command(capsys, *words):
    rules.main(list(words), standalone_mode=False)
    return " ".join(capsys.readouterr().out.split())


TURNING_OFF = {
    "line": lambda: sets.choose("set", Choice(action="off", pattern="shell")),
    "disable.conf": lambda: sets.import_lists("set", {"disable.conf": b"1"}),
    "disablesid.conf": lambda: sets.import_lists("set", {"disablesid.conf": b"1:1"}),
}


@pytest.mark.parametrize("way", TURNING_OFF)
@pytest.mark.parametrize(
    ("among", "expected", "stayed_off"),
    [
        ({}, ["off", "drop", "off"], 2),
        ({"among": "usual"}, ["off", "drop", "off"], 2),
        ({"among": "shipped"}, ["drop", "drop", "off"], 1),
        ({"among": "all"}, ["drop", "drop", "drop"], 0),
    ],
)
def test_off_stays_off_unless_a_line_says_otherwise(feed, way, among, expected, stayed_off):
    TURNING_OFF[way]()
    result = sets.choose("set", Choice(action="drop", category=["web"], **among))
    assert (states(1, 2, 3), result.stayed_off) == (expected, stayed_off)
    assert sum("stayed off" in each for each in result.notes) == stayed_off
    off, drop = sets.show("set", None, []).policy
    is_woken = expected[0] == "drop"
    assert (off.overruled, drop.woken, drop.stayed_off) == (is_woken, is_woken, stayed_off)


def test_a_disable_file_holds_against_an_earlier_line_but_not_an_override(feed):
    sets.choose("set", DROP_WEB)
    sets.import_lists("set", {"disable.conf": b"1"})
    assert states(1, 2) == ["off", "drop"]
    [note] = sets.override("set", ["1"], "drop").notes
    assert note.startswith("disable.conf turns these rules off, but") and states(1) == ["drop"]


def test_a_stored_line_keeps_its_effect_until_its_user_takes_the_new_one(feed, capsys):
    stored = json.loads(store.version("set").recipe.model_dump_json())
    stored["policy"] = [
        {"action": "off", "sid": ["1:1"], "among": "on", "origin": "disable.conf"},
        {"action": "drop", "category": ["web"], "among": "usual", "origin": ""},
    ]
    with versions.connect() as db:
        db.execute("UPDATE versions SET recipe = ?", (json.dumps(stored),))
    sets.override("set", ["6"], "off")
    assert states(1, 2, 3) == ["drop", "drop", "off"]
    shown = command(capsys, "show", "set")
    assert "(1 selected, 1 on anyway)" in shown
    assert "`tandem rules keep-off set` would leave these rules off: 1:1" in shown
    assert sets.keep_off("set").stayed_off == 2
    assert [each.sid for each in browsing.difference("set", 2, 3).removed] == [1]
    assert "keep-off" not in command(capsys, "show", "set") and not sets.keep_off("set").changed
    sets.roll_back("set", 1)
    assert states(1) == ["drop"]


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ({"category": ["bits", "webb"]}, "no rule has the category: webb (did you mean web?)"),
        ({"classtype": ["trojan"]}, "the class: trojan (did you mean trojan-activity?)"),
        ({"sid": ["1-2", "70-80", "3:6"]}, "the SID: 1:70-80, 3:6 (did you mean 1:6?)"),
        ({"metadata": ["deployment perimter"]}, "(did you mean deployment perimeter?)"),
        ({"reference": ["2021-44228"]}, "(did you mean cve,2021-44228?)"),
        ({"severity": [1, 9]}, "no rule has the severity: 9"),
        ({"pattern": "absent"}, "select no rule: `on: pattern absent`"),
        ({"category": ["bits"], "severity": [1]}, "select no rule: `on: category bits; sev"),
    ],
)
def test_a_value_that_matches_nothing_is_named_whenever_it_is_given(feed, values, note):
    for _ in range(2):
        [told] = sets.choose("set", Choice(action="on", **values)).notes
        assert note in told
    assert sets.override("set", ["6"], "drop").notes == []
    assert told in sets.show("set", None, []).notes


@pytest.mark.parametrize(
    ("name", "text", "note"),
    [
        ("disable.conf", "6\n77", "disable.conf: no rule has the SID: 1:77"),
        ("disablesid.conf", "1:6,1:77,1:80-1:90", "the SID: 1:77, 1:80-90"),
        ("enable.conf", "group:emerging-wbe.rules", "(did you mean emerging-web.rules?)"),
        ("drop.conf", "re:six\nre:absent", "no rule fits: re:absent"),
        ("modifysid.conf", '6,77 "SIX" "SEVEN"', "no rule has the SID: 1:77"),
        ("modify.conf", '6 "absent" "x"', "these edits change no rule: `absent`"),
        ("threshold.conf", "suppress gen_id 1, sig_id 77", "no rule of this set has: 1:77"),
        ("threshold.conf", 'suppress re:"absent"', "absent"),
    ],
)
def test_so_is_each_item_of_a_file(feed, name, text, note):
    assert note in "\n".join(sets.import_lists("set", {name: text.encode()}).notes)


def test_a_mistyped_sid(feed):
    sets.write_local("set", f"{UDP}(sid:2013028;)".encode())
    [note] = sets.add_filter("set", Suppression(sid=2013082)).notes
    assert note.endswith("1:2013082 (did you mean 1:2013028?)")
    with pytest.raises(NotFoundError, match="Did you mean 1:2013028"):
        sets.override("set", ["201328"], "off")
    assert sets.override("set", ["6"], None).notes == ["these rules have no override: 1:6"]


def test_a_threshold_says_which_it_replaces(feed):
    [note] = sets.add_filter("set", Threshold(sid=6, count=1, seconds=5)).notes
    assert "the rule's own: 1:6 (`type limit, track by_src, count 9, seconds 60`)" in note
    line = "threshold gen_id 1, sig_id 6, type limit, track by_src, count %d, seconds 5\n"
    told = sets.import_lists("set", {"threshold.conf": (line % 2 + line % 3).encode()}).notes
    pair = "count %d, seconds 5` replaces `type limit, track by_src, count %d,"
    assert pair % (3, 2) in told[0] and pair % (3, 1) in told[1]
    by_pattern = Threshold(sid=0, pattern="shell|six", count=4, seconds=5)
    note = sets.add_filter("set", by_pattern).notes[0]
    assert "1:6 (`type limit, track by_src, count 3, seconds 5` is unused)" in note


def test_a_standing_note_is_told_once_and_then_only_shown(feed):
    [note] = sets.override("set", ["4"], "off").notes
    assert note.endswith("need their flowbits: 1:4")
    assert sets.override("set", ["6"], "off").notes == browsing.difference("set", 2, 3).notes == []
    assert sets.override("set", ["5"], "off").notes == [note.replace("1:4", "1:5")]
    assert sets.show("set", None, []).notes == [f"{note}, 1:5"]


def add(folder, name, sids, **choices):
    (folder / name).write_text("\n".join(f"{UDP}(sid:{sid};)" for sid in sids))
    if name.endswith(".tar.gz"):
        rules = (folder / name).rename(folder / "packed.rules")
        with tarfile.open(folder / name, "w:gz") as tar:
            tar.add(rules, rules.name)
    return importing.add_file("set", folder / name, **choices)


def source_names():
    return [each.name for each in store.version("set").recipe.sources]


@pytest.mark.parametrize(
    ("old", "new", "sids", "replaces"),
    [
        ("et-2026-01.rules", "et-2026-02.rules", range(10, 20), True),
        ("et.rules", "et_20260201.rules", range(10, 20), True),
        ("Vendor Dec 2025.rules", "vendor january 2026.rules", range(10, 20), True),
        ("pack-v1.9.rules", "pack-v2.rules", range(10, 20), True),
        ("snapshot-29190.rules", "snapshot-29200.rules", range(1, 40), True),
        ("one.rules", "other.rules", range(3, 13), True),
        ("et-2026-01.tar.gz", "et-2026-02.tar.gz", range(50, 60), True),
        ("cve-2019-0708.rules", "cve-2020-0601.rules", range(50, 60), False),
        ("smb-v1.rules", "smb-v2.rules", range(50, 60), False),
        ("part-1.rules", "part-2.rules", range(50, 60), False),
        ("web-2026-01.rules", "dns-2026-01.rules", range(50, 60), False),
        ("market.rules", "marker.rules", range(50, 60), False),
        ("all.rules", "my-fixes.rules", range(1, 4), False),
    ],
)
def test_a_later_edition_replaces_its_source(tmp_path, old, new, sids, replaces):
    add(tmp_path, old, range(1, 11))
    result = add(tmp_path, new, sids)
    assert source_names() == ([new] if replaces else [old, new])
    assert result.replaced == (old if replaces else None)
    assert any(f"replaces the source {old}" in each for each in result.notes) == replaces


@pytest.mark.parametrize(
    ("choices", "count"),
    [
        ({"placing": Placing(keeps_both=True)}, 2),
        ({"label": "b"}, 2),
        ({"label": "a-2026-02.rules", "uploaded": True}, 1),
    ],
)
def test_both_editions_can_be_kept(tmp_path, choices, count):
    add(tmp_path, "a-2026-01.rules", range(1, 11))
    assert "a-2026-01.rules" in add(tmp_path, "a-2026-02.rules", range(1, 11), **choices).notes[0]
    assert len(source_names()) == count


def test_a_dated_file_with_other_sids_is_added_and_that_is_told(tmp_path):
    add(tmp_path, "seen 2026-01.rules", range(1, 11))
    result = add(tmp_path, "seen 2026-02.rules", range(11, 21))
    assert result.enabled == 20
    assert "`tandem rules remove set source 'seen 2026-01.rules'`" in result.notes[0]


def test_a_later_edition_may_not_shrink_unasked(tmp_path):
    add(tmp_path, "a-2026-01.rules", range(1, 41))
    with pytest.raises(BadInputError, match="shrunk from 40 rules to 5"):
        add(tmp_path, "a-2026-02.rules", range(1, 6))
    assert add(tmp_path, "a-2026-02.rules", range(1, 6), placing=Placing(force=True)).enabled == 5
    assert "already been removed" in importing.remove("set", "a-2026-01.rules").notes[0]
