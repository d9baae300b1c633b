"""The .deb and the wheel in it, unpacked but not installed. tests/system/fresh installs them."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from appliance.core.errors import TandemError
from appliance.functions.engines.suricata.install import Install
from appliance.host import commands, system_packages
from harness import REPOSITORY, read_alerts, tandem
from installed import write_trial

HOME = "usr/lib/tandem"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    deb = commands.run(
        str(REPOSITORY / "scripts/build-deb"), str(REPOSITORY / "build"), str(folder)
    )
    commands.run("dpkg-deb", "--raw-extract", deb.strip(), str(folder / "root"))
    return folder / "root"


def command(home):
    return [home / "bin/python", "-I", home / "bin/tandem"]


def test_the_deb_replays_outside_the_checkout(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trial(tmp_path)
    tandem("replay", "trial.yaml", "trial.pcap", "--out", ".", prefix=command(unpacked / HOME))
    [alert] = read_alerts(tmp_path / "alerts.jsonl")
    assert (alert["alert"]["signature_id"], alert["alert"]["action"]) == (9000001, "blocked")


def test_the_wheel_has_the_python_packages_and_nothing_of_an_earlier_build(tmp_path):
    for stale in ("ovs/switch.py", "appliance/host.py"):
        (tmp_path / "lib" / stale).parent.mkdir(parents=True)
        (tmp_path / "lib" / stale).touch()
    config = tmp_path / "setup.cfg"
    config.write_text(f"[build]\nbuild_base={tmp_path}\n[egg_info]\negg_base={tmp_path}\n")
    pip = ("env", f"DIST_EXTRA_CONFIG={config}", sys.executable, "-m", "pip", "wheel")
    commands.run(*pip, "--no-build-isolation", "--no-deps", "-w", str(tmp_path), str(REPOSITORY))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {n for n in wheel.namelist() if not n.startswith(("appliance/source/", "tandem-"))}
    assert packed == {
        str(path.relative_to(package.parent))
        for package in (REPOSITORY / name for name in ("appliance", "ovs/tandem_ovs", "webui"))
        for path in package.rglob("*")
        if path.is_file() and not path.name.endswith((".pyc", ".d.ts"))
    }


def test_both_carry_whatever_meson_installs(unpacked):
    [source] = (unpacked / HOME).glob("lib/python3*/site-packages/appliance/source")
    installed = json.loads(
        (REPOSITORY / "build/native/meson-info/intro-installed.json").read_text()
    )
    for origin, place in installed.items():
        assert (unpacked / HOME / place.lstrip("/")).exists()
        relative = (REPOSITORY / "dataplane" / origin).resolve().relative_to(REPOSITORY.resolve())
        assert relative.parts[0] == "build" or (source / relative).exists(), "add it to setup.py"


def test_the_deb_is_stripped_and_holds_no_path_of_this_host(unpacked):
    assert ".symtab" not in commands.run(
        "readelf", "-S", f"{unpacked}/{HOME}/libexec/tandem/tandem-front"
    )
    # A short path, such as /src, would turn up by chance.
    places = [f"{REPOSITORY}/{name}" for name in ("appliance", "build", "dataplane")]
    pattern = re.compile("|".join([*map(re.escape, places), "/debian/tandem/usr"]).encode())
    files = (path for path in unpacked.rglob("*") if path.is_file() and not path.is_symlink())
    assert [path for path in files if pattern.search(path.read_bytes())] == []


def test_the_deb_carries_suricata_with_its_copyrights_and_needs_no_compiler(unpacked):
    depends = re.search("^Depends: (.*)", (unpacked / "DEBIAN/control").read_text(), re.M)[1]
    assert not re.search(r"\bgcc\b(?!-s)|g\+\+|meson|qemu|-dev\b|suricata|libhtp", depends)
    carried = Install(unpacked / HOME / "libexec/tandem/suricata")
    for package in carried.packages():
        assert (carried.root / "usr/share/doc" / package / "copyright").is_file()
    loader, program = carried.command()[:4], carried.root / "usr/bin/suricata"
    for binary in (program, carried.plugin):
        loaded = re.findall(r"=> (/\S+)", commands.run(*loader, "--list", str(binary)))
        assert loaded
        assert [each for each in loaded if not Path(each).is_relative_to(carried.root)] == []


def test_systemd_accepts_the_units(unpacked, tmp_path):
    for unit in (unpacked / "usr/lib/systemd/system").iterdir():
        text = unit.read_text().replace("/usr/bin/tandem", f"{unpacked}/{HOME}/bin/tandem")
        (tmp_path / unit.name).write_text(text)
    verify = ["systemd-analyze", "verify", "--man=no", *tmp_path.glob("tandem*.service")]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "tandem" not in result.stderr


@pytest.fixture
def without(tmp_path, monkeypatch):
    """Gives dpkg a copy of its database that lacks some packages."""

    def forget(*names):
        stanzas = Path("/var/lib/dpkg/status").read_text().split("\n\n")
        unwanted = tuple(f"Package: {name}\n" for name in names)
        (tmp_path / "dpkg").mkdir()
        kept = [each for each in stanzas if not each.startswith(unwanted)]
        (tmp_path / "dpkg/status").write_text("\n\n".join(kept))
        monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path / "dpkg"))

    return forget


def test_a_pip_install_names_the_missing_packages(unpacked, without, tmp_path):
    # This leaves what pip would have installed.
    home = tmp_path / "venv"
    skipped = shutil.ignore_patterns("libexec")
    shutil.copytree(unpacked / HOME, home, symlinks=True, ignore=skipped)
    write_trial(tmp_path)
    without("ethtool", "meson", "qemu-utils")
    apt = "sudo apt-get install --no-install-recommends ethtool meson"

    replay = ("replay", tmp_path / "trial.yaml", tmp_path / "trial.pcap", "--out", tmp_path)
    first, second, third = tandem(*replay, prefix=command(home), status=1).stderr.splitlines()
    assert first == "error: these Debian packages are missing: ethtool, meson."
    assert f"`sudo {home}/bin/tandem install-packages`" in second
    assert third == apt

    doctor = tandem("doctor", "--json", prefix=command(home), status=1)
    [finding] = json.loads(doctor.stdout)["checks"]
    assert finding["detail"] in first
    assert finding["cure"].endswith(apt)


def test_a_built_tandem_does_not_ask_for_a_compiler(without):
    without("gcc", "meson", "qemu-utils")
    tandem("doctor")
    with pytest.raises(TandemError, match=r"(?s)install-packages guests`.* qemu-utils$"):
        system_packages.require("guests")
