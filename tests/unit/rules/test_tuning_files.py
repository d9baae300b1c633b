"""Other tools' files: what each is taken for, and the forms that the seeded test does not cover."""

import tarfile

import pytest

from appliance.core.errors import BadInputError
from appliance.rules import browsing, filters, importing, sets, store
from appliance.rules.filters import Threshold
from appliance.rules.recipe import Choice, Edit, Tool
from appliance.rules.tuning_files import kinds
from appliance.rules.tuning_files.lines import TuningFile
from appliance.service import rule_sets

HEADER = "udp $EXTERNAL_NET any -> any any"
FILES = {
    "emerging-dns": [
        f'alert {HEADER} (msg:"ET DNS a,b"; content:"AA"; reference:cve,2003-1111; sid:1; rev:2;)',
        f'#alert {HEADER} (msg:"ET DNS MS04-011"; classtype: misc-activity; sid:2;)',
    ],
    "dns": [f'alert {HEADER} (msg:"Mine"; flowbits:isset,old; reference:cve,2003-11; sid:3;)'],
    "protocol-dns": [
        f'alert {HEADER} (msg:"PROTOCOL-DNS four"; content:"AA"; content:"AA"; sid:4;)',
        f'pass {HEADER} (msg:"PROTOCOL-DNS five"; sid:5;)',
        f'alert {HEADER} (msg:"PROTOCOL-DNS six"; content:"AA"; gid:2; sid:6;)',
    ],
    "emerging-deleted": [f'#alert {HEADER} (msg:"ET DELETED"; flowbits:set,old; sid:7;)'],
    "experimental": [f'# alert {HEADER} (msg:"EXPERIMENTAL"; sid:8;)'],
}
PLAIN = {1: "alert", 2: "off", 3: "alert", 4: "alert", 5: "pass", 6: "alert", 7: "off", 8: "off"}


@pytest.fixture(autouse=True)
def folder(empty_store, tmp_path):
    (found := tmp_path / "rules").mkdir()
    for name, lines in FILES.items():
        (found / f"{name}.rules").write_text("\n".join(lines))
    importing.add_file("set", found)
    return found


def take(files, name="set", **options):
    contents = {file: text.encode() for file, text in files.items()}
    return "\n".join(sets.import_lists(name, contents, **options).notes)


def changes(name="set"):
    found = {each.sid: each.state for each in browsing.search(name, "").rules}
    return {sid: state for sid, state in found.items() if PLAIN.get(sid) != state}


def tuned():
    return store.tuned(store.version("set"))


@pytest.mark.parametrize(
    ("file", "line", "sids"),
    [
        ("disable.conf", "group:dns.rules", [3]),
        ("disable.conf", "group:DNS", []),
        ("disable.conf", "filename:*/rules/*-dns.rules", [1, 4, 5, 6]),
        ("disable.conf", "1:1:2, 1:3:9", [1]),
        ("disable.conf", "re:a,b", [1]),
        ("disable.conf", "1 # C:\\\n3", [1, 3]),
        ("disable.conf", "1,\\\n3", [1, 3]),
        ("disablesid.conf", "dns", [1, 3, 4, 5, 6]),
        ("disablesid.conf", "ET-emerging-dns", [1]),
        ("disablesid.conf", "ET-dns", [1]),
        ("disablesid.conf", "VRT-dns", []),
        ("disablesid.conf", "VRT-protocol", [4, 5, 6]),
        ("disablesid.conf", "Custom-dns#why", [3]),
        ("disablesid.conf", "cve:2003-11", [1, 3]),
        ("disablesid.conf", r"CVE:2003-\d{4}", [1]),
        ("disablesid.conf", "cve:1999|four", [4]),
        ("disablesid.conf", "pcre:fourx?,pcre:fivex{0},pcre:sixy*", [4, 5, 6]),
        ("disablesid.conf", "pcre:four,cve:2003-1111,2:6", [1, 4, 6]),
        ("disablesid.conf", r"pcre:a\x{2c}b", [1]),
        ("disablesid.conf", "1:3-1:6", [3, 4, 5]),
    ],
)
def test_what_a_line_selects(file, line, sids):
    take({file: line})
    assert changes() == dict.fromkeys(sids, "off")


def test_an_archive_names_its_vendor(folder, tmp_path):
    with tarfile.open(archive := tmp_path / "snortrules-snapshot-29200.tar.gz", "w:gz") as tar:
        tar.add(folder, "rules")
    importing.add_file("packed", archive)
    take({"disablesid.conf": "VRT-dns,Custom-protocol-dns"}, "packed")
    assert changes("packed") == {3: "off"}


@pytest.mark.parametrize(
    ("file", "line", "woken"),
    [
        ("enable.conf", "*", {2: "alert", 8: "alert"}),
        ("enable.conf", "7", {}),
        ("modify.conf", '* "^# " ""', {2: "alert", 8: "alert"}),
        ("enablesid.conf", "pcre:^#", {2: "alert"}),
        ("dropsid.conf", r"1:7,MS04-\d+", {2: "drop"}),
    ],
)
def test_what_a_tool_ignores_is_not_woken_even_for_a_flowbit(file, line, woken):
    take({file: line})
    assert changes() == woken
    sets.override("set", ["7"], "on")
    assert changes()[7] == "alert"


@pytest.mark.parametrize(
    ("name", "content", "kind", "tool"),
    [
        ("drop-inside.conf", "1:2", "drop", "suricata-update"),
        ("drop-disabled-hosts.conf", "re:x", "drop", "suricata-update"),
        ("disabled-sids.txt", "2013028", "disable", "suricata-update"),
        ("disable-dropbox.conf", "1:1-1:5\nET-policy", "disable", "pulledpork"),
        ("wan_dropsid.conf", "1:2", "drop", "pulledpork"),
        ("EnableSID.conf", "", "enable", "pulledpork"),
        ("drop.conf", "pcre:x", "drop", "suricata-update"),
        ("myDropList.txt", "cve:2020-1", "drop", "pulledpork"),
        ("modify-web.conf", '1 "^alert" "drop";', "modify", "pulledpork"),
        ("modify-web.conf", "re:. ^alert drop", "modify", "suricata-update"),
        ("a.conf", "# example dropsid.conf V3.1\n1:2", "drop", "pulledpork"),
        ("disable-noise.conf", "suppress gen_id 1, sig_id 2", "threshold", "suricata-update"),
    ],
)
def test_what_a_file_is_taken_for(name, content, kind, tool):
    file = TuningFile(name, content)
    assert (kinds.kind_of(file), kinds.tool_of(file, kind, None)) == (kind, tool)


@pytest.mark.parametrize(
    ("name", "cause"), [("dropbox.conf", "does not say"), ("disable-drop.conf", "says both")]
)
def test_an_unclear_name_is_refused(name, cause):
    with pytest.raises(BadInputError, match=f"{cause}.*--kind"):
        take({name: "1"})


def test_a_guessed_tool_is_told_and_a_given_one_is_remembered():
    assert "again with --tool pulledpork" in take({"drop-inside.conf": "1:2"})
    assert changes() == {}
    take({"drop-inside.conf": "1:2"}, tool=Tool.PULLEDPORK)
    assert "--tool" not in take({"drop-inside.conf": "1:2,1:4"})
    assert changes() == {2: "drop", 4: "drop"}


def test_pulledporks_state_order_is_kept_for_later_files():
    take({"disablesid.conf": "dns", "enablesid.conf": "1:1"})
    assert changes()[1] == "off"
    take({"disablesid.conf": "dns"}, state_order="disable, drop,enable")
    take({"dropsid.conf": "1:4"})
    assert changes() == {3: "off", 4: "drop", 5: "off", 6: "off"}
    with pytest.raises(BadInputError, match="state_order: it must name enable, drop and disable"):
        take({"dropsid.conf": "1:4"}, state_order="drop,drop,enable")


@pytest.mark.parametrize(
    ("line", "identity", "result"),
    [
        ('4 "AA" "B"', "1:4", 'content:"B"; content:"AA"'),
        ('* "AA" "B"', "2:6", 'content:"AA"'),
        (r'1,4 "\$EXTERNAL_NET" "$HOME_NET"', "1:4", "alert udp $HOME_NET any"),
        (r'4 "AA" "A\;B" # why', "1:4", r'content:"A\;B"'),
        (r'4 "\(msg:"" "\(msg:"SAM ";', "1:4", '(msg:"SAM PROTOCOL-DNS'),
        ('regex:\'four\' "four" "4"', "1:4", 'DNS 4"'),
        ('regex:\'FOUR\' "four" "4"', "1:4", 'DNS four"'),
        ('2 "classtype: misc" "classtype: bad"', "1:2", "classtype:bad-activity"),
    ],
)
def test_pulledporks_edits(line, identity, result):
    take({"modifysid.conf": line})
    assert result in tuned().rules[identity].text


def test_pulledpork_edits_first_and_suricata_update_last_and_the_user_after_both():
    take({"modifysid.conf": '1 "a,b" "noisy"', "disablesid.conf": "pcre:noisy"})
    take({"modify.conf": "re:^drop ^drop reject", "drop.conf": "3,4,5"})
    assert changes() == {1: "off", 3: "reject", 4: "reject"}
    sets.choose("set", Choice(action="alert", sid=["1-3"]))
    assert changes() == {1: "off", 4: "reject"}


@pytest.mark.parametrize(
    ("file", "line", "note"),
    [
        (
            "disable.conf",
            "1-3",
            "conf:1: suricata-update would not read '1-3'. In Tandem it selects",
        ),
        ("disable.conf", "filename:dns.rules", "Write filename:*/dns.rules"),
        ("disable.conf", "group:dsn", "group:dsn"),
        ("disable.conf", "# 1", "has only comments"),
        ("enable.conf", "7", "the files of these rules, so they are unchanged: 1:7"),
        ("drop.conf", "5", "not made to drop: 1:5"),
        ("modify.conf", r'1 "\$EXTERNAL_NET" any', "Write [$]EXTERNAL_NET"),
        ("disablesid.conf", "1:1, 1:3", "would skip what follows a comma and a space"),
        ("disablesid.conf", "pcre:classtype: misc", "at its first colon"),
        ("threshold.conf", "config event_filter: memcap 1", "is skipped"),
        ("threshold.in", "suppress re:nothing", 'match no rule that is on: re:"nothing"'),
    ],
)
def test_what_may_surprise_is_told(file, line, note):
    assert note in take({file: line})


def test_lines_of_the_first_release_keep_their_effect_until_their_file_is_imported_again():
    policy = [
        Choice(category=["dns.rules"], action="off", among="on", origin="disable.conf"),
        Choice(sid=["7"], action="on", among="on", origin="enable.conf"),
    ]
    edits = [Edit(find="AA", replace="B", origin="modifysid.conf")]
    sets.change("set", "as it was", lambda _, recipe: recipe.but(policy=policy, edits=edits))
    take({"drop.conf": "4"})
    assert changes() == {1: "off", 3: "off", 4: "drop", 7: "alert"}
    assert "AA" not in tuned().rules["1:4"].text
    take({"disable.conf": "group:dns.rules", "enable.conf": "7", "modifysid.conf": '* "AA" "B"'})
    found = browsing.difference("set", 3, 4)
    ways = (found.added, found.removed, found.changed)
    assert [[each.sid for each in way] for way in ways] == [[1], [7], [4, 6]]


@pytest.mark.parametrize(
    ("line", "written"),
    [
        ("suppressgen_id0,sig_id0", "suppress gen_id 0, sig_id 0"),
        ("suppress gen_id 1,sig_id 1,trackby_src,ip$SID_HOSTS, ::1", "ip [$SID_HOSTS,::1]"),
        ("suppress sig_id 1, ip [10.0.0.1,[10.1.0.0/16,[ANY]],], track by_dst", "/16,any]"),
        ("suppress sig_id 1, track by_dst, ip [10.0.0.0/8,![10.0.0.1]]", "/8,![10.0.0.1]]"),
        ("threshold gen_id 1, sig_id 1, type both, track by_flow, count2, seconds 0", "seconds 0"),
        (
            "rate_filter gen_id 1, sig_id 1, track by_src, count 1, seconds 1, new_action sdrop, "
            "timeout 0, apply_to [10.0.0.1, 10.0.0.2]",
            "new_action sdrop, timeout 0, apply_to [10.0.0.1,10.0.0.2]",
        ),
    ],
)
def test_the_forms_of_a_filter(line, written):
    [found] = filters.parse(line).lines()
    assert found.endswith(written)
    assert filters.parse(found) == filters.parse(line)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("suppress gen_id 0, sig_id 1", "needs sig_id 0"),
        ("suppress sig_id 1, ip 10.0.0.1 2", "Put commas"),
        ("suppress sig_id 1, ip [[10.0.0.1]", "brackets"),
        ("suppress re:(", "not a valid regular expression"),
        ("threshold sig_id 1, type backoff, track by_flow, count 1, multiplier 2", "rule's own"),
    ],
)
def test_a_bad_filter_is_refused(line, cause):
    with pytest.raises(BadInputError, match=f"conf:1: .*{cause}"):
        take({"threshold.conf": line})


def test_a_filter_by_pattern_covers_later_rules_and_the_last_threshold_holds(folder):
    take({"threshold.in": 'threshold re:"four|a,b", type limit, track by_src, count 1, seconds 9'})
    sets.add_filter("set", Threshold(sid=1, count=2, seconds=9))
    (folder / "new.rules").write_text(f'alert {HEADER} (msg:"FOUR more"; sid:9;)')
    rule_sets.update("set")
    found = (filters.parse(each.text) for each in tuned().filters)
    assert {each.sid: each.count for each in found} == {1: 2, 4: 1, 9: 1}


@pytest.mark.parametrize(("gid", "named"), [(0, "1:4, 2:6"), (2, "2:6")])
def test_a_suppression_of_every_rule_warns_of_those_that_drop(gid, named):
    take({"drop.conf": "4,2:6"})
    note = take({"threshold.conf": f"suppress gen_id {gid}, sig_id 0"})
    assert "suppressed but still drop" in note
    assert note.endswith(f"off: {named}")
