"""What a Mellanox port needs of the host, on a mock sysfs."""

import shutil

import pytest

from appliance.host import facts, mellanox, stacked
from appliance.runtime import port_checks

ADDRESS = "0000:3b:00.0"
DEVICE = f"devices/{ADDRESS}"


@pytest.fixture
def root(tmp_path, monkeypatch):
    for folder in (f"{DEVICE}/net/ens1f0", f"{DEVICE}/infiniband/mlx5_0", "mlx5_core", "verbs"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / DEVICE / "driver").symlink_to(tmp_path / "mlx5_core")
    (tmp_path / "pmds-23.0").mkdir()
    (tmp_path / "pmds-23.0/librte_net_mlx5.so.23").touch()
    (tmp_path / "netns_mode").write_text("Y\n")
    monkeypatch.setattr(facts, "PCI_DEVICES", tmp_path / "devices")
    monkeypatch.setattr(mellanox, "DPDK_LIBRARIES", tmp_path)
    monkeypatch.setattr(mellanox, "VERBS", tmp_path / "verbs")
    monkeypatch.setattr(mellanox, "RDMA_IS_SHARED", tmp_path / "netns_mode")
    monkeypatch.setattr(stacked, "devices", list)
    return tmp_path


def problem(addresses=()):
    interface = facts.Interface("ens1f0", 4, 1500, True, True, True, None, list(addresses))
    return port_checks.problem(ADDRESS, {"ens1f0": interface})


def test_its_interface_must_be_one_that_the_host_does_not_use(root):
    assert mellanox.interfaces(ADDRESS) == ["ens1f0"]
    assert problem() is None
    assert "the host uses ens1f0" in problem(["192.0.2.1"]).cause


@pytest.mark.parametrize(
    ("missing", "cure"),
    [
        ("pmds-23.0", "librte-net-mlx5-"),
        (f"{DEVICE}/net", "link type to Ethernet"),
        (f"{DEVICE}/infiniband", "modprobe -a ib_uverbs mlx5_ib"),
        ("verbs", "modprobe -a ib_uverbs mlx5_ib"),
    ],
)
def test_each_part_that_its_driver_needs_has_a_cure(root, missing, cure):
    shutil.rmtree(root / missing)
    assert cure in problem().cure


def test_its_rdma_device_must_be_shared_between_namespaces(root):
    (root / "netns_mode").write_text("N\n")
    assert "netns_mode=1" in problem().cure
