"""Joins a live chain's switch to the host's ports: its edges, and those of its mirrors."""

from contextlib import suppress
from pathlib import Path

from appliance.chain import plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import Location
from appliance.chain.ports import Ports, is_interface, is_pci_address, vhost_socket
from appliance.core.errors import TandemError
from appliance.host import commands, facts
from appliance.runtime import instance as instances
from appliance.runtime import port_checks
from appliance.runtime.instance import Instance, Record
from tandem_ovs.ports import FRAME_MAX, KernelPort, PciPort, Port, VhostPort


def _users(name: str, port: str) -> list[Record]:
    """The other chains that have this port."""
    others = (Instance.open(folder).record for folder in instances.folders())
    return [
        other
        for other in others
        if other.name != name
        and port in (*other.ports.values(), *other.taps.values())
        and (not is_interface(port) or other.namespace == facts.network_namespace())
    ]


def _taken(file: ChainFile, where: Location, other: Record, port: str, cure: str = "") -> Exception:
    return file.error(where, f"{other.name} uses {port}. Run `tandem down {other.name}`{cure}")


def usable_edges(file: ChainFile) -> Ports:
    if (ports := file.chain.ports) is None:
        raise file.error(("ports",), "`up` needs it. Add `ports: {inside: eth1, outside: eth2}`")
    interfaces = facts.interfaces()
    for side, port in ports.by_side().items():
        if problem := port_checks.problem(port, interfaces):
            raise file.error(("ports", side), str(problem))
    return ports


def claim_edges(file: ChainFile) -> None:
    """Chains may share a kernel interface if they take different VLANs of it."""
    ports = usable_edges(file)
    for side, port in ports.by_side().items():
        for other in _users(file.chain.name, port):
            if port not in other.ports.values() and side == "span" and is_interface(port):
                continue  # it listens to the other's mirror
            if not is_interface(port) or port not in other.ports.values():
                raise _taken(file, ("ports", side), other, port)
            if not (ports.vlans and other.vlans):
                raise _taken(file, ("ports", side), other, port, ", or give each its own `vlans`")
            if both := set(ports.vlans) & set(other.vlans):
                raise _taken(file, ("ports", "vlans"), other, f"VLAN {min(both)} of {port}")


def claim_taps(file: ChainFile) -> None:
    interfaces = facts.interfaces()
    for index, step in enumerate(file.chain.steps):
        if (port := step.settings.tap()) is None:
            continue
        where = ("steps", index, step.kind, step.settings.TAP_SETTING)
        to_be_made = step.settings.CREATES_TAP and is_interface(port) and port not in interfaces
        if not to_be_made and (problem := port_checks.problem(port, interfaces)):
            raise file.error(where, str(problem))
        if not is_interface(port) and [e.settings.tap() for e in file.chain.steps].count(port) > 1:
            raise file.error(where, "another step uses this socket. Give each its own")
        for other in _users(file.chain.name, port):
            edge = port in other.ports.values() and other.ports.get("span") != port
            if edge or not is_interface(port):
                raise _taken(file, where, other, port)


def _make_interface(instance: Instance, name: str) -> None:
    """One that shows what is sent on it to listeners, and to nothing else."""
    instance.record.made.append(name)
    instance.save()
    add = ("ip", "link", "add", "name", name, "mtu", str(FRAME_MAX), "type")
    try:
        commands.run(*add, "dummy")
    except TandemError:
        commands.run(*add, "ifb")
    with suppress(TandemError):  # the kernel may have no IPv6
        commands.run("ip", "link", "set", "dev", name, "addrgenmode", "none")


def _switch_port(instance: Instance, name: str, port: str, mtu: int) -> Port:
    if is_pci_address(port):
        return PciPort(name, port, mtu)
    if socket := vhost_socket(port):
        return VhostPort(name, Path(socket))
    record = instance.record
    if port not in facts.interfaces():
        _make_interface(instance, port)
    interface = facts.interfaces()[port]
    # Whichever of the chains that share it goes last puts it back as it was.
    others = _users(record.name, port)
    if port not in record.made and any(port in other.made for other in others):
        record.made.append(port)
    if port not in record.raised and (not interface.up or any(port in o.raised for o in others)):
        record.raised.append(port)
    instance.save()
    if not interface.up:
        commands.run("ip", "link", "set", "dev", port, "up")
    return KernelPort(name, interface.index, instance.namespace)


def attach(instance: Instance, ports: dict[str, str], mtu: int = 1500) -> None:
    """Takes each port by its name on the switch. From the namespace of the chain's ports."""
    for name, port in ports.items():
        found = _switch_port(instance, name, port, mtu)
        instance.switch.add_port(found, instance.record.port_numbers[name])


def attach_all(instance: Instance, ports: Ports, chosen: plan.Plan) -> list[str]:
    """Returns warnings."""
    instance.record.taps = chosen.taps
    attach(instance, chosen.taps | ports.by_side(), ports.mtu)
    interfaces = facts.interfaces()
    both = [interfaces[port] for port in ports.by_side().values() if is_interface(port)]
    mismatch = port_checks.mtu_mismatch(*both) if len(both) == 2 else None
    return [str(mismatch)] if mismatch else []
