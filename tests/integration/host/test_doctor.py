import json

import pytest

from appliance.bench import lab
from appliance.host import commands
from appliance.runtime import dpdk
from appliance.service import doctor
from harness import tandem, write_chain
from wires import PORTS

SSE = {"ssse3", "sse4_2"}


def test_this_host_can_run_a_chain_and_every_fault_has_a_cure():
    checks = json.loads(tandem("doctor", "--json").stdout)["checks"]
    names = ["cpu", "hugepages", "kvm", "iommu", "switch", *["engine"] * 2, *["front"] * 2]
    names += ["mtu", "offloads", "runtime", "updates"]
    assert [each["check"] for each in checks] == names
    assert all(each["cure"] for each in checks if each["status"] != "ok")
    assert "with Hyperscan" in checks[5]["detail"]


def test_a_chains_ports_are_examined(tmp_path):
    with lab.network(addressed=False) as network:
        commands.run("ip", "-n", network.middle, "link", "set", "inside", "mtu", "9000")
        commands.run(*network.within(network.middle, "ethtool", "-K", "outside", "gro", "on"))
        path = write_chain(tmp_path, {"firewall": {}}, ports=PORTS)
        found = tandem("doctor", path, "--json", network=network).stdout
        cures = [each["cure"] for each in json.loads(found)["checks"]]
        assert "Run `ip link set outside mtu 9000`" in cures
        assert "Run `ethtool -K outside gro off`" in cures
        commands.run("ip", "-n", network.middle, "link", "delete", "inside")
        assert "no interface inside" in tandem("doctor", path, status=1, network=network).stdout


@pytest.mark.parametrize(
    ("finding", "status", "cure"),
    [
        (doctor.cpu({"sse2"}, 8, 3), "failed", "-cpu host"),
        (doctor.cpu(SSE, 2, 3), "warning", "3 cores"),
        (doctor.cpu(SSE, 3, 3), "ok", ""),
        (doctor.hugepages({2: 79}, [100], False), "warning", "vm.nr_hugepages by 100"),
        (doctor.hugepages({2: 0}, [100], True), "failed", "vm.nr_hugepages by 179"),
        (doctor.hugepages({2: 179}, [100], True), "ok", ""),
        (doctor.kvm(SSE, True), "note", "VT-x"),
        (doctor.kvm({"svm"}, False), "note", "modprobe kvm_amd"),
        (doctor.kvm({"vmx"}, True), "ok", ""),
        (doctor.iommu(0, True), "warning", "intel_iommu=on"),
        (doctor.offloads("e", {"large-receive-offload"}), "warning", "ethtool -K e lro off"),
    ],
)
def test_findings(finding, status, cure):
    assert finding.status == status
    assert cure in finding.cure


def test_hugepages_are_used_only_when_every_process_can_have_them():
    assert dpdk.choose_memory([100, 50], {2: 203, 1024: 3}).page_mb == 0
    assert dpdk.choose_memory([100, 50], {2: 204, 1024: 4}).page_mb == 2
    assert dpdk.choose_memory([100, 50], {2: 0, 1024: 4}).page_mb == 1024
