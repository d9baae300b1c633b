"""Rule sets and lists, written to files and loaded from them."""

import json
import random
from pathlib import Path

import pytest

from appliance.core.errors import BadInputError, ConflictError, TandemError
from appliance.lists import changes, list_file
from appliance.lists import importing as list_importing
from appliance.lists import store as list_store
from appliance.lists.kinds import Kind
from appliance.lists.recipe import Choices
from appliance.rules import importing, set_file, sets, store
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import RateFilter, Suppression, Threshold
from appliance.rules.recipe import Choice, Edit, Recipe
from appliance.sets import public_feeds, schedule, versions
from appliance.sets.feeds import Feed
from appliance.sets.files import Request
from appliance.sets.schedule import Schedule
from feed_server import PATH, SECRET, rules, serving_feeds
from harness import tandem

RULE = 'alert tcp any any -> any any (msg:"%s"; content:"a"; sid:%d;)'
AWKWARD = (
    *("no", "null", "~", "1:2", "007", "1e3", "a: b", "a #b", "- a", "[a]", "{a}", "'a'", '"a"'),
    *("a\\\\b", "*a", "&a", "!a", "%a", "@a", "|", ">", "<<", "---", "...", "caf\xe9", "a,b", "?"),
    *(
        "a\N{NO-BREAK SPACE}b",
        "a\N{LINE SEPARATOR}b",
        "a\x85b",
        "a\tb",
        " a ",
        "\U0001f469\u200d\U0001f4bb",
        "=",
    ),
)
EXAMPLE = """\
version: 1

sources:
  - built_in: starter
  - path: rules/a.rules

policy:
  - action: drop
    category: [a]
    sid: [1-5]

overrides:
  2: off
  10: drop

filters:
  - kind: threshold
    sid: 1
    count: -1
    seconds: 60

exceptions:
  - sid: 1
    ip: [10.0.0.7]
    comment: the scanner

local: |
  # Ours
  alert ip any any -> any any (sid:99;)
"""


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "git/rules").mkdir(parents=True)
    (made / "a.rules").write_text("".join(f"{RULE % ('m', n)}\n" for n in range(1, 31)))
    return made.parent


@pytest.fixture
def server(monkeypatch):
    with serving_feeds(monkeypatch) as made:
        yield made


@pytest.fixture
def new_host(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("TANDEM_STATE_DIR", str(tmp_path / "other-state"))


def load(text, folder, name="set", module=set_file, **choices):
    return module.load(name, Request(Path("set.yaml"), text, folder, **choices))


def stored_feed(label, name="set"):
    with versions.connect() as db:
        return schedule.stored(db, name, label)


def random_tuning(chance):
    def some(make, most=4):
        return [make() for _ in range(chance.randint(0, most))]

    def sid():
        return chance.randint(1, 35)

    def word():
        return chance.choice(AWKWARD)

    def pattern():
        return "(?:)" + chance.choice(["a b ", "\\d+: #", "m\xa0?", "'\"", "\n", "sid:1"])

    def selector():
        fields = {
            "category": some(lambda: chance.choice(["a", "*", word()])),
            "metadata": some(word, 30),
            "severity": some(lambda: chance.randint(1, 3)),
            "sid": some(lambda: chance.choice([f"{sid()}", f"3:{sid()}", "1-20"])),
            "terms": some(lambda: chance.choice(["group:a.rules", "re:a, b"])),
            "pattern": pattern(),
            "origin": word(),
            "tool": chance.choice(["pulledpork", "suricata-update"]),
        }
        return dict(chance.sample(list(fields.items()), chance.randint(0, 2)))

    def action():
        return chance.choice(["alert", "drop", "off", "on"])

    def among():
        return chance.choice(["on", "shipped", "all", "usual"])

    def local_line():
        rule = RULE % (word().replace('"', ""), 100 + sid())
        return chance.choice([rule, rule, f"  {rule} ", f"\t{rule}", "", " ", "...", f"# {word()}"])

    rate = {"track": "by_src", "count": 3, "seconds": 0, "new_action": "drop", "timeout": 9}
    return {
        "engine": chance.choice([None, "snort", "suricata"]),
        "policy": some(lambda: Choice(action=action(), among=among(), **selector())),
        "overrides": dict(some(lambda: (f"{chance.choice([1, 3])}:{sid()}", action()))),
        "edits": some(
            lambda: Edit(find=pattern(), replace=chance.choice(["", word()]), **selector())
        ),
        "filters": [
            *some(lambda: Suppression(sid=sid(), ip=chance.choice([None, "![10.0.0.0/8,::1]"]))),
            *some(lambda: Threshold(sid=sid(), count=chance.choice([-1, 5]), seconds=9), 1),
            *some(lambda: RateFilter(sid=0, pattern=pattern(), **rate), 1),
        ],
        "exceptions": some(
            lambda: RuleException(sid=sid(), ip="::1, 10.0.0.0/8", track="by_dst", comment=word())
        ),
        "local": "\n".join(some(local_line, 6)),
        "state_order": chance.sample(["enable", "drop", "disable"], 3),
    }


def test_the_random_sets_have_every_part():
    assert {"sources", *random_tuning(random.Random(0))} == set(Recipe.model_fields)


def test_a_set_is_the_same_on_an_empty_host(folder, monkeypatch, tmp_path):
    importing.add_file("set", folder / "rules")
    importing.add_file("set", folder / "rules/a.rules", "null")
    for seed in range(25):
        monkeypatch.setenv("TANDEM_STATE_DIR", str(tmp_path / "state"))
        tuning = random_tuning(random.Random(seed))
        sets.change("set", "", lambda _, recipe, tuning=tuning: recipe.but(**tuning))
        first, text = store.version("set"), set_file.export("set", folder).yaml
        given = store.tuned(first)
        assert not load(text, folder)[1].changed, text
        monkeypatch.setenv("TANDEM_STATE_DIR", str(tmp_path / f"state{seed}"))
        (path := folder / "set.yaml").write_text(text)
        load(set_file.files.FORMAT.read(path), folder)
        second = store.version("set")
        assert (second.number, second.recipe) == (1, first.recipe), text
        assert (store.tuned(second).rules, store.tuned(second).filters) == (
            given.rules,
            given.filters,
        )
        assert set_file.export("set", folder).yaml == text


def test_the_commands_load_compare_and_write_the_same_file(folder):
    (path := folder / "set.yaml").write_text(EXAMPLE)
    assert "+  - path: rules/a.rules" in tandem("rules", "load", "set", path, "--dry-run").stdout
    assert store.latest() == {}
    assert "set is now version 1" in tandem("rules", "load", "set", path).stdout
    tandem("rules", "export", "set", folder / "again.yaml")
    assert (folder / "again.yaml").read_text() == EXAMPLE
    path.write_text(EXAMPLE.replace("2: off", "3: off"))
    tried = json.loads(tandem("rules", "load", "set", path, "--dry-run", "--json").stdout)
    assert [line for line in tried["difference"] if line[0] in "+-"] == ["-  2: off", "+  3: off"]
    assert (tried["added"], tried["removed"], tried["change"]) == (1, 1, None)
    shown = tandem("rules", "load", "set", folder / "again.yaml", "--apply").stdout
    assert "Nothing differs.\nset is still version 1" in shown


def test_a_built_in_set_is_left_as_it_came(folder):
    assert not load(set_file.export("starter", folder).yaml, folder, "starter")[1].changed


def test_shorthand_means_the_same(folder):
    load(EXAMPLE, folder)
    short = EXAMPLE.replace("[a]", "A").replace("action: drop", "action: Drop") + "edits:\n"
    assert not load(short.replace("version: 1", "").replace(" 10:", " 1:10:"), folder)[1].changed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2", "1: version: this release reads version 1"),
        ("category", "categroy", r"9: policy\[0\].categroy: unknown key. Did you mean category"),
        ("10: drop", "10: block", "14: overrides.10: it must be 'alert'"),
        ("10: drop", "ten: drop", "14: overrides.ten: 'ten' is not a SID"),
        ("10: drop", "1:2: drop", "14: overrides.1:2: this rule is given twice"),
        ("count: -1", "cuont: 1", r"19: filters\[0\].cuont: unknown key. Did you mean count"),
        ("kind: threshold", "kind: limit", r"17: filters\[0\].kind: use one of 'suppress'"),
        ("10.0.0.7", "10.0.0", r"24: exceptions\[0\].ip\[0\]: '10.0.0' is not an address"),
        ("a.rules", "b.rules", r"5: sources\[1\]: .*b.rules does not exist"),
        ("built_in: starter", "path: rules/a.rules", r"5: sources\[1\]: two sources are called"),
        ("built_in: starter", "upload: x.zip", r"4: sources\[0\].upload: .* write `path`"),
        (
            "starter",
            "starter\n    apply: true",
            r"5: sources\[0\].apply: this key is only for feeds",
        ),
        ("built_in: starter", "feed: ftp://a/b", r"4: sources\[0\]: a feed's address must be"),
    ],
)
def test_a_fault_names_its_line_and_stores_nothing(folder, old, new, message):
    with pytest.raises(BadInputError, match=f"set.yaml:{message}"):
        load(EXAMPLE.replace(old, new), folder)
    assert store.latest() == {}


def test_a_path_is_read_again_and_guarded(folder):
    load(EXAMPLE, folder)
    (folder / "rules/a.rules").write_text(RULE % ("m", 1))
    with pytest.raises(BadInputError, match=r"shrunk from 30 rules to 1. .*--force"):
        load(EXAMPLE, folder)
    loading, change = load(EXAMPLE, folder, force=True)
    assert (loading.notes, loading.removed, change.version) == (["a.rules has new content"], 28, 2)
    (folder / "rules/a.rules").unlink()
    assert not load(EXAMPLE, folder)[1].changed
    with pytest.raises(ConflictError):
        load(EXAMPLE, folder, based_on=1)


def test_credentials_stay_out_of_the_file(folder, server, new_host, monkeypatch):
    importing.add_feed("set", Feed(server.url, f"Bearer {SECRET}"), Schedule(24, True), None)
    written = set_file.export("set", folder)
    assert SECRET not in written.model_dump_json()
    asked = len(server.requests)
    loading, change = load(written.yaml.replace("every_hours: 24", "every_hours: 6"), folder)
    assert "+    every_hours: 6" in loading.difference
    assert (change.changed, len(server.requests)) == (False, asked)
    assert schedule.states("set")["a.rules.gz"].every_hours == 6
    with pytest.raises(BadInputError, match="has a login"):
        set_file.export("set", folder, ["a.rules.gz"])

    new_host()
    text = written.yaml.replace("$TANDEM_SET_A_RULES_GZ_TOKEN", "secrets/token")
    with pytest.raises(BadInputError, match=r"address_from: this host has no stored address"):
        load(text, folder)
    monkeypatch.setenv("TANDEM_SET_A_RULES_GZ_ADDRESS", server.url)
    (folder / "secrets").mkdir()
    (folder / "secrets/token").write_text(f"Bearer {SECRET}\n")
    loading, change = load(text, folder)
    assert (change.enabled, stored_feed("a.rules.gz").token) == (30, f"Bearer {SECRET}")
    assert SECRET not in loading.model_dump_json()
    assert set_file.export("set", folder).yaml == text


def test_a_stored_token_goes_to_no_other_host(folder, server, monkeypatch):
    importing.add_feed(
        "set", Feed(f"http://127.0.0.1:{server.port}{PATH}", SECRET), Schedule(), None
    )
    with serving_feeds(monkeypatch) as other:
        load(f"sources:\n- feed: http://127.0.0.1:{other.port}{PATH}", None)
    assert {headers["Authorization"] for _, headers in other.requests} == {None}
    assert SECRET not in set_file.export("set", folder).yaml


@pytest.mark.parametrize(("path", "public"), [("/open/rules/a.rules", []), ("/acme/x", ["mine"])])
def test_a_public_address_survives(folder, server, new_host, path, public):
    server.replies[path] = (200, {}, rules(3))
    url = f"http://127.0.0.1:{server.port}{path}"
    importing.add_feed("set", Feed(url, checksum="none"), Schedule(0.5), None, "mine")
    written = set_file.export("set", folder, public)
    new_host()
    assert load(written.yaml, folder)[1].enabled == 3
    assert (stored_feed("mine").url, set_file.export("set", folder)) == (url, written)


@pytest.mark.parametrize(
    ("rest", "is_plain"),
    [
        ("a.example/open/suricata-7.0.3/emerging.rules.tar.gz", True),
        ("a.example/downloads/hostfile/?format=csv", True),
        ("raw.githubusercontent.com/some/one/master/level1.netset", True),
        ("raw.githubusercontent.com/some/one/master/level1.netset?token=abc", False),
        ("a.example/hunter/a.rules", False),
        ("a.example/rules/1234", False),
        ("a.example/a.rules?oinkcode=open", False),
        ("a.example/a.rules#hunter", False),
        ("open@a.example/a.rules", False),
    ],
)
def test_only_ordinary_words_make_an_address_plain(rest, is_plain):
    assert public_feeds.is_plain(f"https://{rest}") == is_plain


def test_a_failed_download_leaves_all_as_it_was(folder, server):
    good, bad = (f"http://127.0.0.1:{server.port}{path}" for path in (PATH, "/b.rules"))
    load(EXAMPLE, folder)
    with pytest.raises(TandemError, match=r"set.yaml:3: sources\[1\]: .* status 404"):
        load(f"sources:\n- feed: {good}\n- feed: {bad}", folder)
    assert (store.latest(), schedule.states("set")) == ({"set": 1}, {})


def test_a_file_from_the_web_ui_names_nothing_of_the_host(folder, server, monkeypatch):
    with pytest.raises(BadInputError, match="may only keep a path that the set has"):
        load(f"sources:\n- path: {folder}/rules/a.rules", None)
    monkeypatch.setenv("MINE", "a token")
    (folder / "token").write_text("a token")
    for reference in ("$MINE", folder / "token"):
        feed = f"sources:\n- feed: http://127.0.0.1:{server.port}{PATH}\n  token_from: {reference}"
        with pytest.raises(BadInputError, match="has no stored token"):
            load(feed, None)
    assert server.requests == []
    load(EXAMPLE, folder)
    importing.add_file("set", folder / "rules/a.rules", "b.rules", True, importing.Placing(True))
    (folder / "rules/a.rules").write_text(RULE % ("m", 1))
    for seen_from in (folder, None):
        written = set_file.export("set", seen_from)
        assert not load(written.yaml, None)[1].changed
        assert "b.rules was uploaded" in written.warnings[0]


def test_a_list_is_the_same_on_an_empty_host(folder, server, new_host):
    (folder / "bad.csv").write_text("seen,name\nb.example,a.example\n")
    server.replies["/hosts.txt"] = (200, {}, b"0.0.0.0 c.example\n")
    list_importing.add_file("bad", folder / "bad.csv", Choices(column="name", action="drop"))
    feed = Feed(f"http://127.0.0.1:{server.port}/hosts.txt")
    list_importing.add_feed("bad", feed, Schedule(1), Choices())
    for part, entry in (
        ("local", "B\xfccher.example"),
        ("allowed", "x.a.example"),
        ("exempt", "::1"),
    ):
        changes.add("bad", part, [entry])
    first = list_store.load("bad")
    tandem("lists", "export", "bad", path := folder / "bad.yaml")
    assert "Nothing differs" in tandem("lists", "load", "bad", path).stdout
    new_host()
    assert load(path.read_text(), folder, "bad", list_file, dry_run=True)[0].added == 3
    _, change = load(path.read_text(), folder, "bad", list_file)
    assert (change.stored.version, change.stored.recipe) == (1, first.recipe)
    assert change.stored.entries() == ["a.example", "c.example", "xn--bcher-kva.example"]
    for text, message in (
        (f"kind: {Kind.PORTS}", "1: kind: bad holds domains"),
        ("kind: domains\nlocal:\n- a.example\n- a b", r"4: local\[1\]"),
    ):
        with pytest.raises(BadInputError, match=message):
            load(text, folder, "bad", list_file)
