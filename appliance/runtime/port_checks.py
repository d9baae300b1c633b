"""Decides whether the ports that a chain names may be used."""

from collections.abc import Sequence
from pathlib import Path

from appliance.chain.ports import is_interface, is_pci_address, socket_name, vhost_socket
from appliance.core.errors import Diagnosis
from appliance.host import facts, mellanox, stacked, vm_sockets

DPDK_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio", "mlx4_core", "mlx5_core")


def problem(port: str, interfaces: dict[str, facts.Interface]) -> Diagnosis | None:
    """Why a chain cannot have it. See also absence() and host_use()."""
    if socket := vhost_socket(port):  # the guest may start later
        if socket_name(port):
            return vm_sockets.prepare(Path(socket))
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
        lent = [interfaces[name] for name in mellanox.interfaces(port) if name in interfaces]
        return mellanox.problem(port) or next(filter(None, map(_unfit_to_lend, lent)), None)
    return unfit(interfaces[port]) if port in interfaces else None


def _unfit_to_lend(interface: facts.Interface) -> Diagnosis | None:
    """The switch takes all of it, so nothing on top of it would work."""
    for device in (each for each in stacked.devices() if each.lower == interface.name):
        return Diagnosis(
            f"the host uses {interface.name}, through {device.name}",
            f"Use another port, or delete {device.name}",
        )
    return unfit(interface)


def absence(port: str, interfaces: dict[str, facts.Interface]) -> Diagnosis | None:
    """A chain waits for an interface that is not there, but the name may be a slip."""
    if port in interfaces or not is_interface(port):
        return None
    others = ", ".join(name for name, each in interfaces.items() if each.ethernet) or "none"
    return Diagnosis(
        f"there is no interface {port}",
        f"This host has: {others}. The chain takes {port} once it appears",
    )


def unfit(interface: facts.Interface) -> Diagnosis | None:
    port = interface.name
    if not interface.ethernet:
        return Diagnosis(f"{port} is not an Ethernet interface", "Use an Ethernet interface")
    if interface.master:
        return Diagnosis(
            f"{port} belongs to {interface.master}", "Take it out of that, or use another interface"
        )
    if interface.addresses:
        return Diagnosis(
            f"the host uses {port}, as {interface.addresses[0]}",
            f"Use another interface, or run `ip address flush dev {port}`",
        )
    return None


def host_use(port: str, devices: list[stacked.Device], vlans: Sequence[int]) -> Diagnosis | None:
    """A way to the host that the guard leaves open, beside a chain with these VLANs, or all."""
    for device in (each for each in devices if each.lower == port):
        if device.vlan is None:
            return Diagnosis(
                f"the host can be reached on {port} through {device.name}, whatever the steps say",
                f"Move {device.name} to another interface, or delete it",
            )
        if not vlans or device.vlan in vlans:
            return Diagnosis(
                f"the host can be reached on VLAN {device.vlan} of {port} through {device.name}, "
                "whatever the steps say",
                f"Delete {device.name}, or keep the chain off that VLAN: list the others in "
                "`ports.vlans`",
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
