"""What `tandem doctor` makes of a host's facts."""

import pytest

from appliance.runtime import dpdk
from appliance.service import doctor

SSE = {"ssse3", "sse4_2"}


@pytest.mark.parametrize(
    ("finding", "status", "cure"),
    [
        (doctor.cpu({"sse2"}, 8, 3), "failed", "-cpu host"),
        (doctor.cpu(SSE, 2, 3), "warning", "3 cores"),
        (doctor.cpu(SSE, 3, 3), "ok", ""),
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
    assert dpdk.choose_memory([100, 50], {2: 202, 1024: 2}).page_mb == 0
    assert dpdk.choose_memory([100, 50], {2: 203, 1024: 3}).page_mb == 2
    assert dpdk.choose_memory([100, 50], {2: 0, 1024: 3}).page_mb == 1024
