"""A deployment stays what it was, whatever becomes of the files that it came from."""

import os

import pytest

from appliance.chain import chainfile
from appliance.core import paths
from appliance.service import applied, chain_store, deployments, file_copies
from chain_with_files import chain_with_files
from harness import write_chain

pytestmark = pytest.mark.usefixtures("own_state")


@pytest.fixture
def path(tmp_path):
    return chain_with_files(tmp_path)


def resolve(path, **more):
    return deployments.resolve(chainfile.load(path), **more)


def test_a_digest_follows_only_what_a_step_reads(path):
    folder, first = path.parent / "rules/deeper", resolve(path)
    (folder / "notes.txt").write_text("other notes")
    os.utime(folder / "a.rules", (0, 0))
    assert resolve(path) == first
    (folder / "a.rules").rename(folder / "b.rules")
    assert resolve(path) != first


def test_a_file_that_has_changed_meanwhile_is_not_kept_under_the_old_digest(path):
    deployment = resolve(path)
    (path.parent / "limits").write_text("later")
    deployments.copy_files(deployment)
    assert list(deployment.file.copies) == ["rules"]


def test_copies_that_cannot_be_made_get_a_warning(path, own_state):
    own_state.mkdir()
    paths.copies_dir().touch()
    [warning] = deployments.copy_files(resolve(path))
    assert "every later change will read them again" in warning


def test_only_old_copies_that_nothing_names_are_pruned(path):
    deployments.copy_files(deployment := resolve(path))
    file_copies.prune([])
    assert len(deployment.file.copies) == 2
    for copy in deployment.file.copies.values():
        os.utime(copy, (0, 0))
    file_copies.prune([deployment.files["limits"]])
    assert list(deployment.file.copies) == ["limits"]


def test_a_live_chain_keeps_its_programs_and_its_runtime(tmp_path, monkeypatch):
    path = write_chain(tmp_path, {"inspect": {"engine": "snort", "rules": []}})

    def prefix(**earlier):
        return str(resolve(path, **earlier).prefixes["snort"])

    monkeypatch.setenv("TANDEM_SNORT", "/first")
    first = resolve(path, runtime="vm")
    monkeypatch.setenv("TANDEM_SNORT", "/second")
    assert (prefix(live=first), prefix(last=first)) == ("/first", "/second")
    monkeypatch.delenv("TANDEM_SNORT")
    assert prefix(last=first) == "/first"
    assert (resolve(path, live=first).runtime, resolve(path, last=first).runtime) == ("vm", None)


def test_the_applied_record_gives_the_deployment_back(path):
    applied.remember(deployment := resolve(path), stopped=True)
    assert (applied.of("test").deployment(), applied.of("test").stopped) == (deployment, True)


def test_a_version_that_waits_outlasts_a_change_of_rules(path):
    chain_store.note_applied(deployment := resolve(path))
    chain_store.save("test", "name: test # waits", 1, "")
    chain_store.note_applied(deployment.with_set("starter", 1))
    versions = chain_store.history("test")
    assert [each.file for each in versions] == [None, str(path)]
    assert chain_store.last_applied(versions).version == 1
