"""Programs that are supplied as .deb files."""

import os
import shutil
from pathlib import Path

import pytest

import harness
from appliance.core.errors import TandemError
from appliance.host import commands, supplied
from harness import inspect_step, tandem, write_chain


def pack(tree, deb):
    (tree / "DEBIAN").mkdir(mode=0o755)
    (tree / "DEBIAN/control").write_text(
        f"Package: {deb.stem}\nVersion: 1\nArchitecture: amd64\nMaintainer: -\nDescription: -\n"
    )
    commands.run("dpkg-deb", "-Znone", "--build", str(tree), str(deb))


def test_a_program_finds_the_library_in_its_other_package(tmp_path, monkeypatch):
    library, program = tmp_path / "a/usr/lib/libsay.so.1", tmp_path / "b/usr/sbin/snort"
    (tmp_path / "a.c").write_text('const char *say(void) { return "found"; }')
    (tmp_path / "b.c").write_text(
        "#include <stdio.h>\nconst char *say(void); int main(void) { puts(say()); }"
    )
    for each in (library, program):
        each.parent.mkdir(parents=True)
    commands.run(
        "gcc", "-shared", "-Wl,-soname,libsay.so.1", str(tmp_path / "a.c"), "-o", str(library)
    )
    commands.run("gcc", str(tmp_path / "b.c"), str(library), "-o", str(program))
    for name in "ab":
        pack(tmp_path / name, tmp_path / f"{name}{name}.deb")
    monkeypatch.setenv("TANDEM_SNORT", str(tmp_path))
    prefix = supplied.prefix("snort", ["bin/snort"])
    assert commands.run(str(prefix / "bin/snort")) == "found\n"
    (tmp_path / "aa.deb").write_text("<html>")
    with pytest.raises(TandemError, match=r"aa\.deb cannot be unpacked"):
        supplied.prefix("snort", ["bin/snort"])


def test_the_real_programs_work_from_packages(tmp_path, monkeypatch):
    harness.require("snort", "fastclick")
    for name in ("snort", "fastclick"):
        variable = f"TANDEM_{name.upper()}"
        shutil.copytree(Path(os.environ[variable]), tmp_path / name / "usr", symlinks=True)
        pack(tmp_path / name, tmp_path / f"{name}.deb")
        monkeypatch.setenv(variable, str(tmp_path / f"{name}.deb"))
    step = inspect_step(tmp_path, "alert udp any any -> any any (sid:1;)", engine="snort")
    assert (
        "1 IDS rules load" in tandem("check", write_chain(tmp_path, step, front="fastclick")).stdout
    )
