"""Data files in stored sets, and in the stored copies of a chain's files."""

import shutil

import pytest

from appliance.core import paths
from appliance.rules import browsing, data_files, importing, store
from appliance.rules.sources import RuleSet
from appliance.service import file_copies
from appliance.sets import versions
from packing import pack

pytestmark = pytest.mark.usefixtures("own_state")
RULE = b"alert dns any any -> any any (dns.query; dataset:isset,a,type string,load d/a.lst; sid:1;)"


def from_set(name, number=None):
    store.add_to(rules := RuleSet(), name, "suricata", number)
    return data_files.content(rules.enabled()[0], "d/a.lst")


def test_each_version_keeps_its_data_files(tmp_path):
    pack(tmp_path / "rules", {"a.rules": RULE, "d/a.lst": b"YQ==\n" * 30, "d/unused": b"x"})
    importing.add_file("set", tmp_path / "rules")
    assert list(store.version("set").recipe.sources[0].data.digests) == ["d/a.lst"]
    (tmp_path / "rules/d/a.lst").write_bytes(b"Yg==\n")
    importing.update("set", False, None)
    assert store.version("set").number == 1, "most of it has gone, as after a failed download"
    importing.update("set", True, None)
    shutil.rmtree(tmp_path / "rules")
    versions.delete("another")  # which removes the files that no version has
    assert (from_set("set", 1), from_set("set")) == (b"YQ==\n" * 30, b"Yg==\n")
    assert browsing.difference("set", 1, 2).data_files == [
        "rules:d/a.lst has changed (lines: 1 added, 1 removed)"
    ]


def test_an_upload_cannot_name_the_files_around_it(tmp_path):
    pack(tmp_path / "uploads", {"a.rules": RULE, "d/a.lst": b"YQ=="})
    importing.add_file("set", tmp_path / "uploads/a.rules", uploaded=True)
    with pytest.raises(ValueError, match="is not found"):
        from_set("set")


@pytest.mark.parametrize("source", ["rules", "rules/a.rules"])
def test_a_stored_copy_has_the_data_files(tmp_path, monkeypatch, source):
    pack(tmp_path / "rules", {"a.rules": RULE, "d/a.lst": b"YQ=="})
    first = file_copies.digest(tmp_path / source)
    file_copies.keep(tmp_path / source, first)
    (tmp_path / "rules/d/unused").write_bytes(b"x")
    assert file_copies.digest(tmp_path / source) == first
    (tmp_path / "rules/d/a.lst").write_bytes(b"Yg==\n")
    assert file_copies.digest(tmp_path / source) not in (first, "")
    shutil.rmtree(tmp_path / "rules")
    monkeypatch.setattr(file_copies, "UNUSED_SECONDS", -10)
    file_copies.prune([first])
    (rules := RuleSet()).add_path(paths.copies_dir() / first, source)
    assert data_files.content(rules.enabled()[0], "d/a.lst") == b"YQ=="
    file_copies.prune([])
    assert not list(paths.copies_dir().iterdir())


def test_a_reputation_list_of_snort_is_reported_once(tmp_path):
    pack(
        tmp_path / "rules", {"black_list.rules": b"# bad\n192.0.2.1\n10.0.0.0/8 # x\n2001:db8::1\n"}
    )
    (rules := RuleSet()).add("rules", tmp_path)
    [only] = rules.enabled()
    assert (only.line, "tandem lists import" in only.problem) == (2, True)
