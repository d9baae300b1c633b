"""Decides whether the ports that a chain names may be used."""

from pathlib import Path

from appliance.chain.ports import is_pci_address, vhost_socket
from appliance.core.errors import Diagnosis
from appliance.host import facts

DPDK_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio", "mlx4_core", "mlx5_core")


def problem(port: str, interfaces: dict[str, facts.Interface]) -> Diagnosis | None:
    if socket := vhost_socket(port):  # the guest may start later
        folder = Path(socket).parent
        return None if folder.is_dir() else Diagnosis(f"there is no folder {folder}", "Create it")
    if is_pci_address(port):
        if not (facts.PCI_DEVICES / port).exists():
            return Diagnosis(
                f"there is no PCI device {port}", "`dpdk-devbind.py --status` lists them"
            )
        if facts.pci_driver(port) not in DPDK_DRIVERS:
            return Diagnosis(
                f"DPDK does not own {port}", f"Run `dpdk-devbind.py --bind=vfio-pci {port}`"
            )
        return None
    interface = interfaces.get(port)
    if interface is None:
        others = [name for name, each in interfaces.items() if each.ethernet]
        return Diagnosis(
            f"there is no interface {port}", f"This host has: {', '.join(others) or 'none'}"
        )
    if not interface.ethernet:
        return Diagnosis(f"{port} is not an Ethernet interface", "Use one that is")
    if interface.master:
        return Diagnosis(
            f"{port} belongs to {interface.master}", "Take it out of that, or use another"
        )
    if interface.addresses:
        return Diagnosis(
            f"the host uses {port}, as {interface.addresses[0]}",
            f"Use another interface, or run `ip address flush dev {port}`",
        )
    return None


def mtu_mismatch(first: facts.Interface, second: facts.Interface) -> Diagnosis | None:
    small, large = sorted((first, second), key=lambda interface: interface.mtu)
    if small.mtu == large.mtu:
        return None
    return Diagnosis(
        f"{large.name} has MTU {large.mtu} and {small.name} only {small.mtu}, so ping will work "
        "and TCP may hang",
        f"Run `ip link set {small.name} mtu {large.mtu}`",
    )
