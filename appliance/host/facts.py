"""Facts about this host's interfaces, PCI devices and memory."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from appliance.host.commands import run

PCI_DEVICES = Path("/sys/bus/pci/devices")
KVM = Path("/dev/kvm")
HUGEPAGES = Path("/sys/kernel/mm/hugepages")


def network_namespace() -> int:
    """A number that tells this process's network namespace from any other."""
    return Path("/proc/self/ns/net").stat().st_ino


@dataclass(frozen=True)
class Interface:
    name: str
    index: int
    mtu: int
    ethernet: bool
    up: bool
    link: bool
    master: str | None
    addresses: list[str]
    """Without the link-local ones."""


def interfaces() -> dict[str, Interface]:
    return {
        entry["ifname"]: Interface(
            name=entry["ifname"],
            index=entry["ifindex"],
            mtu=entry["mtu"],
            ethernet=entry["link_type"] == "ether",
            up="UP" in entry["flags"],
            link="LOWER_UP" in entry["flags"],
            master=entry.get("master"),
            addresses=[each["local"] for each in entry["addr_info"] if each["scope"] != "link"],
        )
        for entry in json.loads(run("ip", "-json", "address"))
    }


def offloads(interface: str) -> set[str]:
    """The features that are on, by ethtool's long names."""
    lines = (line.strip().partition(": ") for line in run("ethtool", "-k", interface).splitlines())
    return {name for name, _, state in lines if state.startswith("on")}


def pci_driver(address: str) -> str | None:
    link = PCI_DEVICES / address / "driver"
    return link.resolve().name if link.exists() else None


def free_hugepages() -> dict[int, int]:
    """How many pages are free, by their size in MB."""
    return {
        int(folder.name.removeprefix("hugepages-").removesuffix("kB")) >> 10: int(
            (folder / "free_hugepages").read_text()
        )
        for folder in HUGEPAGES.glob("hugepages-*kB")
    }


def has_kvm() -> bool:
    """A container may have the device, and not be allowed to open it. Without VT-x or AMD-V the
    device is PVM's, under which a stock kernel hangs."""
    if not {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()):
        return False
    try:
        os.close(os.open(KVM, os.O_RDWR))
    except PermissionError:
        return os.geteuid() != 0  # chains are started by root
    except OSError:
        return False
    return True
