"""Each way to install, on a Debian that has nothing else. It tests what is committed."""

import json
import re
import shutil
import subprocess
from contextlib import closing

import pytest

from harness import read_alerts
from installed import write_trial
from mirror import Mirror
from roots import REPOSITORY, fresh

pytestmark = pytest.mark.timeout(3600)

PIP_TANDEM = "/home/ann/venv/bin/tandem"
APT = "apt-get install --no-install-recommends"
COMPILING = "Compiling Tandem's data plane"


def replay(root, tandem):
    write_trial(root.path("/srv"))
    shutil.rmtree(root.path("/srv/out"), ignore_errors=True)
    said = root.run(f"{tandem} replay trial.yaml trial.pcap --out out")
    alerts = read_alerts(root.path("/srv/out/alerts.jsonl"))
    assert [(each["alert"]["signature_id"], each["alert"]["action"]) for each in alerts] == [
        (9000001, "blocked")
    ]
    return said


def offer_update(root):
    """Returns the version that a mirror in the root has, and a prefix for commands to use it."""
    with closing(Mirror(root.path("/srv/mirror"))) as mirror:
        version = mirror.rebuild("suricata", "+test1")
    return version, " ".join(map("=".join, mirror.environment("/srv/mirror").items()))


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def source(request):
    """A root with git, Python and a repository to install from. Its tests build on each other."""
    with fresh(request.param) as root:
        repository = root.path("/home/ann/tandem.git")
        root.run(f"{APT} git passwd python3-venv; useradd --create-home ann")
        subprocess.run(["git", "clone", "-q", "--bare", "--no-local", REPOSITORY, repository])
        root.run("chown -R ann: /home/ann")
        yield root


def test_pip_names_what_is_missing_and_then_works(source):
    source.run(
        "python3 -m venv ~/venv; ~/venv/bin/pip install git+file:///home/ann/tandem.git", user="ann"
    )
    write_trial(source.path("/srv"))
    said = source.run(f"{PIP_TANDEM} replay trial.yaml trial.pcap --out out", status=1)
    command = re.search(r"^sudo (apt-get .*)", said, re.MULTILINE)[1]
    assert {"gcc", "libdpdk-dev", "openvswitch-switch-dpdk"} < set(command.split())
    assert len(said.splitlines()) == 3
    assert command in source.run(f"{PIP_TANDEM} doctor", status=1, user="ann")

    # Each of the two cures that it gives, on one release.
    if source.release == "bookworm":
        assert COMPILING in source.run(re.search(r"`sudo (.*?)`", said)[1])
        assert COMPILING not in replay(source, PIP_TANDEM)
    else:
        source.run(command)
        assert COMPILING in replay(source, PIP_TANDEM)
    assert source.run("find /home/ann/venv ! -user ann") == ""
    source.run(f"{PIP_TANDEM} doctor", user="ann")


def test_pip_updates_suricata(source):
    version, mirrored = offer_update(source)
    assert version in source.run(f"{mirrored} {PIP_TANDEM} doctor", user="ann")
    assert "Updated: suricata" in source.run(f"{mirrored} {PIP_TANDEM} suricata update")
    assert f"Current: Suricata {version}" in source.run(f"{PIP_TANDEM} suricata show", user="ann")
    replay(source, PIP_TANDEM)


def test_pip_compiles_again_when_the_source_changes(source):
    main = next(source.path("/home/ann/venv").rglob("source/dataplane/front/main.c"))
    main.write_text("#error changed\n" + main.read_text())
    said = source.run(f"{PIP_TANDEM} check trial.yaml", status=1, user="ann")
    assert len(said.splitlines()) == 2
    assert "#error changed" in source.path(re.search(r"(\S+) says why", said)[1]).read_text()


@pytest.fixture(scope="module")
def deb(source):
    source.run(f"{APT} make; cp -R /home/ann/tandem.git .; git clone tandem.git checkout")
    source.run("make -C checkout deb")
    return next(source.path("/srv/checkout/build").glob("tandem_*_amd64.deb"))


def test_the_deb_from_install_to_purge(source, deb):
    with fresh(source.release) as root:
        shutil.copy(deb, root.path("/srv/tandem.deb"))
        root.run(f"{APT} ./tandem.deb")
        assert not root.path("/usr/bin/suricata").exists()
        assert not root.path("/usr/bin/gcc").exists()
        enabled = root.path("/etc/systemd/system/multi-user.target.wants/tandem.service")
        assert enabled.is_symlink()
        root.run("tandem doctor")
        replay(root, "tandem")

        root.run(f"{APT} curl")
        shutil.copytree(source.path("/srv/checkout/examples"), root.path("/srv/examples"))
        assert "Blocked:" in root.run("/usr/lib/tandem/bin/python examples/demo.py --minutes 0")

        shutil.copy(root.path("/srv/trial.yaml"), root.path("/etc/tandem/chains"))
        root.run("ip netns add edge")
        for side in ("inside", "outside"):
            root.run(f"ip -n edge link add {side} up type veth peer name {side}-peer")
        root.run("ip netns exec edge tandem up /etc/tandem/chains/trial.yaml")

        def processes():
            return json.loads(root.run("tandem status --json"))["chains"][0]["processes"]

        before = processes()
        root.run("dpkg --install tandem.deb")
        assert processes() == before
        assert all(each["alive"] for each in before)

        version, mirrored = offer_update(root)
        said = root.run(f"{mirrored} tandem suricata update", status=1)
        root.run(re.search(r"`sudo (\S+ install-packages build)`", said)[1])
        said = root.run(f"{mirrored} tandem suricata update")
        assert f"Current: Suricata {version}" in said
        assert "down and up again: trial" in said
        replay(root, "tandem")

        root.path("/var/lib/tandem/mine").touch()
        root.run("dpkg --remove tandem")
        assert not {str(each["pid"]) for each in before} & set(root.run("ls /proc").split())
        assert not root.path("/usr/lib/tandem").exists()
        root.run("dpkg --purge tandem")
        assert not enabled.is_symlink()
        assert not root.path("/var/lib/tandem-suricata").exists()
        assert root.path("/var/lib/tandem/mine").exists()
        assert root.path("/etc/tandem/chains/trial.yaml").exists()
