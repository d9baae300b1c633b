"""Updates of the checkout's Suricata, under a live chain, from a mirror of real packages."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from appliance.bench import lab
from appliance.functions.engines.suricata import builds
from appliance.functions.engines.suricata.debian_root import LIBRARIES
from harness import inspect_step, tandem, write_chain
from mirror import Mirror
from wires import PORTS, live, until

pytestmark = pytest.mark.timeout(1800)

MAGIC_RULE = 'alert http any any -> any any (msg:"pdf"; filemagic:"PDF"; sid:1;)\n'
PROTOCOL_RULE = 'alert ip any any -> any any (msg:"gre"; ip_proto:gre; sid:2;)\n'


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    made = Mirror(tmp_path / "mirror")
    folders = {"TANDEM_SURICATA_DIR": tmp_path / "builds", "TANDEM_CACHE_DIR": tmp_path / "cache"}
    for name, value in (made.environment() | folders).items():
        monkeypatch.setenv(name, str(value))
    yield made
    made.close()


def suricata(command):
    return json.loads(tandem("suricata", command, "--json").stdout)


def advice():
    for remembered in Path(os.environ["TANDEM_CACHE_DIR"]).glob("suricata-offered-*"):
        remembered.unlink()
    return json.loads(tandem("doctor", "--json").stdout)["checks"][-1]


def kept():
    return {str(each) for each in builds.store().glob("*/")}


def libraries(chain):
    maps = Path(f"/proc/{chain.pid('step1-worker1')}/maps").read_text().splitlines()
    return {Path(line.split()[5]) for line in maps if ".so" in line}


def test_a_live_chain_keeps_its_build_through_updates_and_a_rollback(mirror, tmp_path):
    mirror.rebuild("libyaml-0-2", "+test1")
    assert "libyaml-0-2" in advice()["detail"]
    first = suricata("update")
    assert "libyaml-0-2" in [each["package"] for each in first["changes"]]
    assert first["previous"]["bundled"]
    assert advice()["status"] == "ok"
    assert suricata("update")["changes"] == []

    step = inspect_step(tmp_path, MAGIC_RULE)
    path = write_chain(tmp_path, step, ports=PORTS)
    with lab.network() as network, live(network, path) as chain:
        version = mirror.rebuild("suricata", "+test1")
        second = suricata("update")
        assert second["current"]["version"] == version
        assert second["previous"] == first["current"]
        assert second["chains_to_restart"] == ["test"]
        mirror.rebuild("libyaml-0-2", "+test2")
        third = suricata("update")
        folders = [each["current"]["folder"] for each in (first, second, third)]
        assert kept() == set(folders)

        Path(step["inspect"]["rules"][0]).write_text(MAGIC_RULE + PROTOCOL_RULE)
        reloaded = json.loads(chain.run("reload", path, "--json").stdout)
        assert reloaded["steps"][0]["loaded"] == 2
        assert all(each.is_relative_to(folders[0]) for each in libraries(chain))
        os.kill(killed := chain.pid("step1-worker1"), signal.SIGKILL)
        until(lambda: chain.pid("step1-worker1") != killed and chain.status()["state"] == "up")
        assert all(each.is_relative_to(folders[0]) for each in libraries(chain))

    assert suricata("rollback")["current"] == second["current"]
    assert advice()["status"] == "warning"
    with lab.network() as network, live(network, path) as chain:
        assert all(each.is_relative_to(folders[1]) for each in libraries(chain))
    assert suricata("rollback")["current"] == third["current"]


def test_a_bad_mirror_or_build_changes_nothing(mirror, monkeypatch, tmp_path):
    def refusal(**settings):
        with monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(name, value)
            said = tandem("suricata", "update", status=1).stderr
        assert (suricata("show"), kept()) == (before, set())
        return said

    def spoil(tree):
        library = next((tree / LIBRARIES).glob("libhs.so.*.*"))
        shutil.copy(next((tree / LIBRARIES).glob("libhs_runtime.so.*.*")), library)

    before = suricata("show")
    mirror.rebuild("libhyperscan5", "+test1", spoil)
    assert "is not used, and nothing has changed" in refusal()
    debians = "/usr/share/keyrings/debian-archive-keyring.gpg"
    assert "does not vouch for" in refusal(TANDEM_DEBIAN_KEYRING=debians)
    assert "Check the network" in refusal(TANDEM_DEBIAN_MIRROR=f"file:{tmp_path}/absent")
    with next((mirror.folder / "pool").glob("libyaml-0-2_*.deb")).open("ab") as deb:
        deb.write(b"altered")
    assert "did not give Suricata" in refusal()
    mirror.rebuild("libjansson4", "~earlier")
    assert "is older than" in refusal()
