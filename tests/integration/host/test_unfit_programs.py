"""What the commands say when a program or an image that a chain needs is absent or unfit."""

import pytest

from appliance.core.errors import TandemError
from appliance.functions import programs
from appliance.functions.fronts import click_package
from harness import inspect_step, tandem, write_chain

# A chain remembers the programs that it last ran with.
pytestmark = pytest.mark.usefixtures("own_state", "no_mirror")


def program(folder, script):
    (folder / "bin").mkdir()
    (folder / "bin/snort").write_text(script)
    (folder / "bin/snort").chmod(0o755)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (None, "none is named"),
        ("", "has no program bin/snort"),
        ("\0", "does not run"),
        ("#!/bin/sh\necho Version 3.1.0", "is version 3.1.0"),
        ("#!/bin/sh\necho Version 2.9.20", "does not load Tandem's DAQ module"),
        ("#!/bin/sh\necho Version 2.9.20; echo 'tandem(v1)'", "holds no preprocessors"),
    ],
)
def test_an_absent_or_unfit_snort_gets_one_message(tmp_path, monkeypatch, script, problem):
    monkeypatch.setenv("TANDEM_SNORT", "" if script is None else str(tmp_path))
    if script:
        program(tmp_path, script)
    chain = write_chain(tmp_path, inspect_step(tmp_path, engine="snort"))
    for command in (["check", chain], ["up", chain], ["replay", chain, "x", "--out", tmp_path]):
        [line] = [
            each for each in tandem(*command, status=1).stderr.splitlines() if "error" in each
        ]
        assert problem in line
        assert "name its prefix or .deb in TANDEM_SNORT" in line
    assert problem in tandem("doctor", chain, "--json", status=1).stdout


@pytest.mark.parametrize(("hooks", "older"), [("4", True), ("5", False)])
def test_a_snort_with_older_hooks_is_described_with_their_cure(tmp_path, monkeypatch, hooks, older):
    monkeypatch.setenv("TANDEM_SNORT", str(tmp_path))
    banner = f"Version 2.9.20\nUsing Tandem hooks version: {hooks}\ntandem(v1)"
    program(tmp_path, f"#!/bin/sh\necho '{banner}'")
    (tmp_path / "lib/snort_dynamicpreprocessor").mkdir(parents=True)
    (tmp_path / "lib/snort_dynamicpreprocessor/one.so").touch()
    said = programs.engine("snort").describe()
    assert "with metadata and Hyperscan" in said
    assert ("`tandem snort-hooks add`" in said) == older


FIT = {"HAVE_DPDK": 1, "HAVE_BATCH": 1, "HAVE_DYNAMIC_LINKING": 1}


def mock_install(prefix, defines):
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/click").touch(mode=0o755)
    if defines is not None:
        (prefix / "include/click").mkdir(parents=True)
        (prefix / "include/click/config.h").touch()
        lines = (f"#define {name} {value}\n" for name, value in defines.items())
        (prefix / "include/click/config-userlevel.h").write_text("".join(lines))


@pytest.mark.parametrize(
    ("install", "problem"),
    [
        ("unnamed", "none is named"),
        ("absent", "has no program bin/click"),
        (None, "has no header include/click/config.h"),
        (FIT | {"HAVE_DPDK": 0}, "configured without DPDK."),
        ({"HAVE_DPDK": 1}, "configured without batching and dynamic linking."),
        (FIT | {"CLICK_PACKET_USE_DPDK": 1}, "keeps its packets in DPDK's buffers"),
        (FIT, "does not load this host's shared DPDK"),
    ],
)
def test_an_absent_or_unfit_fastclick_gives_one_message(tmp_path, monkeypatch, install, problem):
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "settings.yaml"))
    monkeypatch.delenv("TANDEM_FASTCLICK", raising=False)
    if install != "unnamed":
        (tmp_path / "settings.yaml").write_text("fastclick: opt")
    if not isinstance(install, str):
        mock_install(tmp_path / "opt", install)
    chain = write_chain(tmp_path, {"firewall": {}}, front="fastclick")
    for command in (["check"], ["up"], ["replay", chain, "--out", tmp_path / "out"]):
        said = tandem(command[0], chain, *command[1:], status=1).stderr
        [message] = said[said.index("error: ") :].splitlines()
        assert problem in message
        assert "TANDEM_FASTCLICK" in message
        assert str(tmp_path / "settings.yaml") in message


def test_no_package_is_kept_where_another_user_could_replace_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_STATE_DIR", str(tmp_path / "shared/state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "shared/cache"))
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    with pytest.raises(TandemError, match=r"another user can change .*/shared,"):
        click_package.build(click_package.Install(tmp_path, {}))


def test_guests_without_images_name_the_cure(tmp_path):
    chain = write_chain(tmp_path, inspect_step(tmp_path), runtime="vm")
    assert "tandem images build" in tandem("up", chain, status=1).stderr
    assert "tandem images build" in tandem("doctor", chain, "--json", status=1).stdout
