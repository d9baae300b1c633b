"""What the images hold before their first boot."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from appliance.host import commands
from appliance.images import appliance, box, cache
from hypervisor import BUILT

FOLDERS = ("etc", "home", "root", "tmp", "var/lib/cloud", "var/lib/dbus", "var/lib/apt", "var/log")
FOLDERS += ("usr/lib/modules", "usr/lib/firmware/intel/ice")


@pytest.fixture(scope="module", params=[appliance.IMAGE, box.BOX])
def built(request):
    return BUILT / request.param


@pytest.fixture(scope="module")
def files(built):
    """The content of each file in FOLDERS, read without mounting the disk."""
    with tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp") as scratch:
        image, raw, tree = built, f"{scratch}/raw", Path(scratch, "tree")
        if built.name == box.BOX:
            commands.run("tar", "-xf", str(built), "-C", scratch)
            image = Path(scratch, "box.img")
        commands.run("qemu-img", "convert", "-O", "raw", str(image), raw)
        disk = f"{raw}?offset={appliance.PARTITION_START_MB << 20}"
        assert subprocess.run(["e2fsck", "-fn", disk], capture_output=True).returncode == 0
        for folder in FOLDERS:
            (tree / folder).parent.mkdir(parents=True, exist_ok=True)
            commands.run("debugfs", "-R", f"rdump /{folder} {(tree / folder).parent}", disk)
        return {
            str(path.relative_to(tree)): path.read_bytes()
            for path in tree.rglob("*")
            if not path.is_symlink() and path.is_file()
        }


def test_the_manifest_describes_it(built):
    manifest = json.loads(built.with_name(f"{built.name}.json").read_text())
    assert (manifest["sha256"], manifest["bytes"]) == (cache.sha256(built), built.stat().st_size)
    assert {"suricata", "openvswitch-switch-dpdk", "qemu-system-x86"} <= manifest["packages"].keys()
    assert "packer" in manifest["tools"]


def test_it_has_the_drivers_of_intels_and_mellanoxs_nics(built, files):
    modules = {Path(name).stem for name in files if name.endswith(".ko")}
    assert {"e1000e", "igb", "igc", "ixgbe", "i40e", "ice", "igbvf", "ixgbevf", "iavf"} <= modules
    assert {"mlx4_en", "mlx4_ib", "mlx5_core", "mlx5_ib", "ib_uverbs"} <= modules
    assert {"vfio-pci", "uio_pci_generic", "virtio_net", "kvm-intel", "kvm-amd"} <= modules
    assert "snd" not in modules
    assert any(name.startswith("usr/lib/firmware/intel/ice/ddp/ice") for name in files)
    packages = json.loads(built.with_name(f"{built.name}.json").read_text())["packages"]
    drivers = {re.sub(r"^librte-net-|-?23$", "", name) for name in packages}
    assert {"e1000", "igc", "ixgbe", "i40e", "iavf", "ice", "mlx4", "mlx5"} <= drivers


def test_it_has_no_password_private_key_or_machine_id(files):
    accounts = dict(line.split(":")[:2] for line in files["etc/shadow"].decode().splitlines())
    assert {"root", "admin"} <= accounts.keys()
    assert set(accounts.values()) <= {"*", "!", "!*"}
    texts = {name: content for name, content in files.items() if not name.startswith("usr/")}
    assert [name for name, content in texts.items() if b"PRIVATE KEY-----" in content] == []
    assert files["etc/machine-id"] == b""
    assert [name for name in files if name.startswith(("var/lib/dbus", "var/lib/cloud"))] == []


def test_only_the_box_trusts_a_key_and_that_is_vagrants(built, files):
    trusted = {name: content for name, content in files.items() if "authorized_keys" in name}
    vagrants = {"home/vagrant/.ssh/authorized_keys": box.insecure_key().read_bytes()}
    assert trusted == (vagrants if built.name == box.BOX else {})


def test_it_names_no_mirror_or_proxy(files):
    apt = {name: content for name, content in files.items() if re.match("(etc|var/lib)/apt", name)}
    assert apt
    address = re.compile(rb"^(?!\s*(//|#)).*(://|Proxy)", re.M)
    assert [name for name, content in apt.items() if address.search(content)] == []
    assert [name for name in files if name.startswith(("var/lib/apt/lists", "tmp/"))] == []
