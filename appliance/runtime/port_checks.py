"""Decides whether the ports that a chain names may be used."""

from collections.abc import Sequence
from pathlib import Path

from appliance.chain.ports import is_interface, is_pci_address, socket_name, vhost_socket
from appliance.core.errors import Diagnosis
from appliance.host import facts, mellanox, stacked, vm_sockets

DPDK_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio", "mlx4_core", "mlx5_core")


def problem(
    port: str, interfaces: dict[str, facts.Interface], vlans: Sequence[int] = ()
) -> Diagnosis | None:
    """Why a chain that carries these VLANs, or all, cannot have it. See also absence()."""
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
        in_use = (unfit(each, stacked.devices(), ()) for each in lent)  # the switch takes all of it
        return mellanox.problem(port) or next(filter(None, in_use), None)
    return unfit(interfaces[port], stacked.devices(), vlans) if port in interfaces else None


def absence(port: str, interfaces: dict[str, facts.Interface]) -> Diagnosis | None:
    """A chain waits for an interface that is not there, but the name may be a slip."""
    if port in interfaces or not is_interface(port):
        return None
    others = ", ".join(name for name, each in interfaces.items() if each.ethernet) or "none"
    return Diagnosis(
        f"there is no interface {port}",
        f"This host has: {others}. The chain takes {port} once it appears",
    )


def unfit(
    interface: facts.Interface, devices: list[stacked.Device], vlans: Sequence[int]
) -> Diagnosis | None:
    port = interface.name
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
    for device in (each for each in devices if each.lower == port and each.in_use):
        if not device.vlan:
            return Diagnosis(
                f"the host uses {port}, through {device.name}",
                f"Use another interface, or delete {device.name}",
            )
        if not vlans or device.vlan in vlans:
            return Diagnosis(
                f"the host uses VLAN {device.vlan} of {port}, through {device.name}",
                f"List the chain's own VLANs in `ports.vlans`, without {device.vlan}",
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
