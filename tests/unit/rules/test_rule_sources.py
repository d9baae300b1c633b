import codecs
import gzip
import tarfile
import zipfile
from resource import RLIMIT_AS, RLIMIT_CPU

import pytest

from appliance.core import archives
from appliance.rules import sources
from appliance.rules.sources import RuleSet
from harness import tandem
from packing import pack

RULE = b'alert tcp any any -> any any (content:"a"; sid:1;)'
FILES = {
    "set/a.rules": RULE,
    "set/deep/b.rules": b"# b",
    "set/classification.config": b"config classification: ours,Ours,1",
    "set/README": b"\0",
    "set/._a.rules": b"\0",
}


def collect(tmp_path, *names):
    rules = RuleSet()
    for name in names:
        rules.add(name, tmp_path)
    return rules


@pytest.mark.parametrize("name", ["folder", "set.tar.gz", "set.zip"])
def test_folders_and_archives(tmp_path, name):
    pack(tmp_path / name, FILES)
    rules = collect(tmp_path, name, name)
    assert [file.content for file in rules.files] == [RULE + b"\n", b"# b\n"]
    assert rules.files[0].origin.endswith("set/a.rules")
    assert set(rules.tables["classification.config"]) == {FILES["set/classification.config"]}


@pytest.mark.parametrize(
    "saved",
    [
        b"# x\r\n" + RULE,
        b"# x\r" + RULE,
        b"# x\n \t" + RULE,
        codecs.BOM_UTF8 + b"# x\n" + codecs.BOM_UTF8 + RULE,
        (b"# x\r\n" + RULE).decode().encode("utf-16"),
        gzip.compress(b"# x\n" + RULE),
    ],
    ids=range(6),
)
def test_a_file_as_people_save_it_gives_the_same_rules(tmp_path, saved):
    (tmp_path / "local.txt").write_bytes(saved)
    [rule] = collect(tmp_path, "local.txt").statements()
    assert (rule.line, rule.text) == (2, RULE.decode())


def test_continued_lines_keep_their_spaces(tmp_path):
    (tmp_path / "a.rules").write_bytes(b' alert tcp any any -> any any (content:"a\\\n b";)')
    assert next(collect(tmp_path, "a.rules").statements()).option("content") == '"a b"'


@pytest.mark.parametrize("name", ["folder", "set.tar.gz", "set.zip"])
def test_limits(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sources, "SIZE_MAX", 1 << 20)
    monkeypatch.setattr(sources, "FILES_MAX", 20)
    for files in ({"a.rules": b"#" * (2 << 20)}, {f"{n}.rules": b"#" for n in range(21)}):
        pack(tmp_path / name, files)
        with pytest.raises(ValueError, match="1 MiB and 20 files"):
            collect(tmp_path, name)


@pytest.mark.parametrize("name", ["folder", "set.tar.gz", "set.zip"])
def test_ignored_files_count_only_against_the_wide_limits(tmp_path, monkeypatch, name):
    monkeypatch.setattr(sources, "SIZE_MAX", 1 << 20)
    monkeypatch.setattr(sources, "FILES_MAX", 20)
    docs = {f"doc/{n}.txt": b"text" for n in range(50)}
    pack(tmp_path / name, {"precompiled/a.so": bytes(3 << 20), **docs, "rules/a.rules": RULE})
    assert len(collect(tmp_path, name).enabled()) == 1
    monkeypatch.setattr(archives, "ENTRIES_MAX", 40)
    with pytest.raises(ValueError, match="or 40 files, with those that are not used"):
        collect(tmp_path, name)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_an_ignored_bomb_is_refused_by_its_header(tmp_path, kind):
    member = tarfile.TarInfo("a.so")
    member.size, member.type = 5 << 30, kind
    (tmp_path / "a.tgz").write_bytes(gzip.compress(member.tobuf()))
    with pytest.raises(ValueError, match="holds over 4 GiB"):
        collect(tmp_path, "a.tgz")


def test_an_archive_that_is_packed_too_well_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "RATIO_FROM", 2 << 20)
    pack(tmp_path / "a.tgz", {f"{n}.so": bytes(1 << 20) for n in range(3)} | {"a.rules": RULE})
    with pytest.raises(ValueError, match="over 50 times its size"):
        collect(tmp_path, "a.tgz")


@pytest.mark.parametrize("name", ["../a.rules", "/etc/a.rules", "a/../../README", "..\\a.rules"])
@pytest.mark.parametrize("archive", ["set.tar.gz", "set.zip"])
def test_a_path_that_escapes_is_refused(tmp_path, archive, name):
    pack(tmp_path / archive, {"good.rules": RULE, name: RULE})
    with pytest.raises(ValueError, match="lies outside its archive"):
        collect(tmp_path, archive)


def test_links_are_refused(tmp_path):
    for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE):
        with tarfile.open(tmp_path / f"{kind.decode()}.tar", "w") as archive:
            member = tarfile.TarInfo("anything")
            member.type, member.linkname = kind, "elsewhere"
            archive.addfile(member)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        member = zipfile.ZipInfo("a.rules")
        member.external_attr = 0o120777 << 16
        archive.writestr(member, "elsewhere")
    for path in list(tmp_path.iterdir()):
        with pytest.raises(ValueError, match="is a link or a device"):
            collect(tmp_path, path.name)


def test_a_bomb_is_refused_in_little_memory(tmp_path):
    (tmp_path / "bomb.tar.gz").write_bytes(gzip.compress(bytes(64 << 20)) * 160)  # 10 GiB
    capped = {RLIMIT_AS: 500 << 20, RLIMIT_CPU: 20}
    error = tandem("rules", "import", "bomb", tmp_path / "bomb.tar.gz", status=2, limits=capped)
    assert "256 MiB" in error.stderr


def test_unusable_sources(tmp_path):
    pack(tmp_path / "none.zip", {"README": b""})
    pack(tmp_path / "cut.tar.gz", {"a.rules": bytes(range(1, 256)) * 4000})
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "cut.tar.gz").read_bytes()[:-2000])
    for name, message in (
        ("absent", "does not exist.*starter"),
        ("none.zip", "holds no file"),
        ("cut.tar.gz", "cannot be unpacked"),
        ("/dev/zero", "not a regular file"),
    ):
        with pytest.raises(ValueError, match=message):
            collect(tmp_path, name)
