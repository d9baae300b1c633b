"""What each release has stored opens whole. A fixture never changes: a new version adds its own."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from appliance.chain import chainfile
from appliance.core import database
from appliance.core.errors import TandemError
from appliance.lists import list_file
from appliance.lists import store as list_store
from appliance.rules import data_files, set_file
from appliance.rules import store as rule_store
from appliance.rules.sources import RuleSet
from appliance.service import applied, backup, lists
from appliance.sets import files
from packets import chain_header
from stored import CHECKS, FIXTURES, PLACES, versions


def test_the_newest_version_of_each_has_a_fixture():
    newest = {kind: len(list((database.MIGRATIONS / kind).glob("*.sql"))) for kind in PLACES}
    newest |= {
        "chain": chainfile.VERSION,
        "set": files.FORMAT.version,
        "list": files.FORMAT.version,
        "backup": backup.FORMAT,
        "applied": applied.Applied(text="").format,
    }
    for kind, number in newest.items():
        assert [int(each.name.split(".")[0]) for each in versions(kind)] == [*range(1, number + 1)]


def restore(kind, dump):
    PLACES[kind]().parent.mkdir(parents=True)
    with closing(sqlite3.connect(PLACES[kind]())) as db:
        db.executescript(dump.read_text())


@pytest.mark.parametrize(("kind", "dump"), [(k, each) for k in PLACES for each in versions(k)])
def test_a_database(own_state, kind, dump):
    restore(kind, dump)
    CHECKS[kind]()


@pytest.mark.parametrize("dump", versions("rules")[1:])
def test_lists_and_what_a_rule_set_has_besides_rules(own_state, dump):
    restore("rules", dump)
    found = lists.show("bad")
    assert (found.action, found.allowed, found.exempt) == (
        "drop",
        ["ok.bad.example"],
        ["10.0.0.53"],
    )
    assert (found.sources[0].feed.every_hours, found.sources[0].feed.applies) == (1, 1)
    assert list_store.load("bad").entries() == ["bad.example", "worse.example"]
    vendor = rule_store.version("vendor")
    tuned = rule_store.tuned(vendor)
    assert [tuned.state(each) for each in ("1:1", "1:2")] == ["drop", "off"]
    assert [each.ip for each in vendor.recipe.exceptions] == [["10.0.0.7"]]
    rule_store.add_to(rules := RuleSet(), "vendor", "suricata")
    assert data_files.content(rules.enabled()[0], "names.lst") == b"YmFkLmV4YW1wbGU=\n"


@pytest.mark.parametrize("kind", PLACES)
def test_a_database_from_a_later_release_is_left_alone(own_state, kind):
    own_state.mkdir()
    with closing(sqlite3.connect(own_state / "later.db")) as db:
        db.execute("PRAGMA user_version = 999")
    before = (own_state / "later.db").read_bytes()
    with (
        pytest.raises(TandemError, match="later release"),
        database.connect(own_state / "later.db", kind),
    ):
        pass
    assert (own_state / "later.db").read_bytes() == before


@pytest.mark.parametrize("path", versions("applied"))
def test_what_a_chain_last_ran(own_state, path):
    (own_state / "applied").mkdir(parents=True)
    (own_state / "applied/edge.json").write_bytes(path.read_bytes())
    found = applied.from_file(Path("/var/lib/tandem/chains/edge.yaml")).deployment()
    assert (found.sets, "name: edge" in found.text) == ({"starter": 0, "mine": 0}, True)


def holds(loaded, written):
    if isinstance(written, dict):
        return all(holds(loaded[key], value) for key, value in written.items())
    if isinstance(written, list):
        return all(holds(*pair) for pair in zip(loaded, written, strict=True))
    return loaded == written


@pytest.mark.parametrize("path", versions("chain"))
def test_a_chain_file_means_what_it_meant(path):
    """A fixture has a step of each kind that fits, with every key."""
    written = json.loads(path.read_text())
    chain = chainfile.load(path).chain
    del written["version"]
    assert holds(chain.model_dump(mode="json"), written)


@pytest.mark.parametrize(
    ("module", "path"),
    [(set_file, each) for each in versions("set")]
    + [(list_file, each) for each in versions("list")],
)
def test_a_set_file_means_what_it_meant(own_state, module, path):
    module.load("mine", files.Request(path, path.read_text(), path.parent))
    assert module.export("mine", path.parent).yaml == path.read_text()


def test_the_chain_header():
    """The tests that speak to the real front end and workers build it in this way."""
    assert (
        chain_header(0x100, 255, 1, 0x1E).hex() == (FIXTURES / "header/1.hex").read_text().strip()
    )
