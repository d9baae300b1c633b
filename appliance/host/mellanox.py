"""Facts about Mellanox NICs, whose DPDK drivers work through the kernel's own."""

from pathlib import Path

from appliance.core.errors import Diagnosis
from appliance.host import facts

FAMILIES = {"mlx4_core": "mlx4", "mlx5_core": "mlx5"}
"""By the kernel's driver."""

RDMA_IS_SHARED = Path("/sys/module/ib_core/parameters/netns_mode")
VERBS = Path("/sys/class/infiniband_verbs")
DPDK_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu/dpdk")


def family(address: str) -> str | None:
    """Of the device at this PCI address. None for any other maker's."""
    return FAMILIES.get(facts.pci_driver(address) or "")


def interfaces(address: str) -> list[str]:
    """Those of a Mellanox NIC that are in this network namespace. A ConnectX-3 has two."""
    found = (facts.PCI_DEVICES / address).glob("net/*") if family(address) else ()
    return sorted(each.name for each in found)


def problem(address: str) -> Diagnosis | None:
    """What the host lacks for DPDK to drive it, if it is a Mellanox NIC."""
    if not (name := family(address)):
        return None
    device = facts.PCI_DEVICES / address
    if not any(DPDK_LIBRARIES.glob(f"pmds-*/librte_net_{name}.so*")):
        return Diagnosis(
            f"DPDK's driver for {address} is missing",
            f"Run `apt-get install '^librte-net-{name}-[0-9]+$'`",
        )
    if not (device / "net").exists():
        cure = "Set its link type to Ethernet" + (", and load mlx4_en" if name == "mlx4" else "")
        return Diagnosis(f"{address} has no Ethernet interface", cure)
    if not (device / "infiniband").exists() or not VERBS.exists():
        return Diagnosis(
            f"{address} has no RDMA device, through which DPDK drives it",
            f"Run `modprobe -a ib_uverbs {name}_ib`",
        )
    if RDMA_IS_SHARED.read_text().strip() != "Y":
        return Diagnosis(
            f"RDMA devices are exclusive to one network namespace, so the switch cannot see "
            f"{address}",
            "Put `options ib_core netns_mode=1` in /etc/modprobe.d, and reboot",
        )
    return None
