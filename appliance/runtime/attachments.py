"""Joins a live chain's switch to its functions, and to the host's ports: its edges and mirrors."""

import math
import os
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from appliance.chain import plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import Location
from appliance.chain.model import Chain
from appliance.chain.ports import Ports, is_interface, is_pci_address, side_of, vhost_socket
from appliance.core.errors import Diagnosis, TandemError
from appliance.host import commands, facts, mellanox, native, stacked
from appliance.runtime import guard_nftables, kernel_ports, port_checks, port_holds, port_states
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance, Record
from appliance.runtime.port_holds import Hold
from tandem_ovs.ports import FRAME_MAX, VM_QUEUES, KernelPort, PciPort, Port, VhostPort
from tandem_ovs.switch import SwitchError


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
        raise file.error(
            ("ports",),
            "`tandem up` needs the chain's ports. Add `ports: {inside: eth1, outside: eth2}`",
        )
    interfaces = facts.interfaces()
    for side, port in ports.by_side().items():
        if problem := port_checks.problem(port, interfaces):
            raise file.error(ports.location(side), str(problem))
    return ports


def claim_edges(file: ChainFile) -> None:
    """Chains may share a kernel interface if they take different VLANs of it."""
    ports = usable_edges(file)
    for side, port in ports.by_side().items():
        for name in mellanox.interfaces(port) if is_pci_address(port) else ():
            for other in _users(file.chain.name, name):
                raise _taken(file, ports.location(side), other, name)
        for other in _users(file.chain.name, port):
            if port not in other.ports.values() and side == "span" and is_interface(port):
                continue  # it listens to the other's mirror
            if not is_interface(port) or port not in other.ports.values():
                raise _taken(file, ports.location(side), other, port)
            if not (ports.vlans and other.vlans):
                raise _taken(
                    file, ports.location(side), other, port, ", or give each its own `vlans`"
                )
            if both := set(ports.vlans) & set(other.vlans):
                raise _taken(file, ("ports", "vlans"), other, f"VLAN {min(both)} of {port}")


def claim_taps(file: ChainFile, added: Collection[str] = ()) -> None:
    """Those that are `added` to a live chain must be there, since traffic goes to them at once."""
    interfaces = facts.interfaces()
    for index, step in enumerate(file.chain.steps):
        if (port := step.settings.tap()) is None:
            continue
        where = ("steps", index, step.kind, step.settings.TAP_SETTING)
        if problem := port_checks.problem(port, interfaces):
            raise file.error(where, str(problem))
        must_exist = port in added and not step.settings.CREATES_TAP
        if must_exist and (absence := port_checks.absence(port, interfaces)):
            raise file.error(where, f"{absence.cause}. Create it first")
        if not is_interface(port) and [e.settings.tap() for e in file.chain.steps].count(port) > 1:
            raise file.error(where, "another step uses this socket. Give each its own")
        for other in _users(file.chain.name, port):
            edge = port in other.ports.values() and other.ports.get("span") != port
            if edge or not is_interface(port):
                raise _taken(file, where, other, port)


def refuse_slips(file: ChainFile, record: Record) -> None:
    """A live chain does not give up a port that it has for one that is not there."""
    edges, interfaces = usable_edges(file), facts.interfaces()
    ports = edges.by_side()
    given_up = [
        port
        for port in record.ports.values()
        if port not in ports.values() and not port_checks.absence(port, interfaces)
    ]
    for side, port in ports.items() if given_up else ():
        if port not in record.ports.values() and (absence := port_checks.absence(port, interfaces)):
            cure = f"Correct the name, or stop the chain first if {port} is to come later"
            raise file.error(
                edges.location(side), f"{absence.cause} to replace {given_up[0]}. {cure}"
            )


def _awaited_taps(chain: Chain) -> list[str]:
    """Tandem makes the others if they are not there."""
    settings = (step.settings for step in chain.steps)
    return [port for each in settings if (port := each.tap()) and not each.CREATES_TAP]


def port_warnings(chain: Chain) -> list[str]:
    """Of each interface that the chain would have to wait for, or to share with the host."""
    edges = list(chain.ports.by_side().values()) if chain.ports else []
    taps = [port for step in chain.steps if (port := step.settings.tap())]
    if not edges and not taps:
        return []
    interfaces, devices = facts.interfaces(), stacked.devices()
    vlans = chain.ports.vlans if chain.ports else []
    found = [port_checks.absence(port, interfaces) for port in (*edges, *_awaited_taps(chain))]
    found += [port_checks.host_use(port, devices, vlans) for port in edges]
    found += [port_checks.host_use(port, devices, ()) for port in taps]
    return [str(each) for each in found if each]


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


def _make_taps(instance: Instance, ports: set[str]) -> None:
    """Whichever of the chains that share one goes last deletes it."""
    record = instance.record
    for port in sorted(ports - {*record.ports.values(), *_awaited_taps(record.chain)}):
        if port not in facts.interfaces():
            _make_interface(instance, port)
        elif port not in record.made and any(port in e.made for e in _users(record.name, port)):
            record.made.append(port)


def _new_hold(instance: Instance, name: str, port: str) -> Hold:
    record = instance.record
    # A guard would drop the frames of a switch of the first release, which does not mark them.
    earlier = [each for each in _users(record.name, port) if each.ready and not each.follows_ports]
    return Hold(
        path=port_holds.folder_of(instance.folder) / f"{name}.json",
        port=port,
        network=record.network,
        vlans=record.vlans if name in record.ports else [],
        loader=None if earlier else native.path("tandem-guard"),
        raised=any(port in each.raised for each in earlier),
    )


def _fixed_index(instance: Instance, port: str) -> int:
    """For a switch of the first release."""
    record, interface = instance.record, facts.interfaces().get(port)
    if not interface:
        raise TandemError(f"there is no interface {port}", "Create it, or restart the chain")
    others = _users(record.name, port)
    if port not in record.raised and (not interface.up or any(port in o.raised for o in others)):
        record.raised.append(port)
    instance.save()
    commands.run("ip", "link", "set", "dev", port, "up")
    return interface.index


def _receive_queues(record: Record, name: str, port: str) -> int:
    """One for each poller, which several inside ports divide among them. Nothing is taken from a
    mirror's port. A NIC would part the two directions on a span port, and so mix up their order."""
    if name not in record.ports or (name == "span" and is_pci_address(port)):
        return 1
    sharing = sum(side_of(each) == side_of(name) for each in record.ports)
    return math.ceil(record.pollers.count / sharing)


def _switch_port(instance: Instance, name: str, port: str, mtu: int, hold: Hold | None) -> Port:
    is_spread = instance.record.pollers.count > 1
    queues = _receive_queues(instance.record, name, port)
    if is_pci_address(port):
        return PciPort(name, port, mtu, queues=queues, has_short_rings=is_spread)
    if socket := vhost_socket(port):
        return VhostPort(name, Path(socket), VM_QUEUES, by_hash=is_spread)
    if not hold:
        return KernelPort(name, _fixed_index(instance, port), instance.namespace)
    assignment, namespace = (
        Path(os.path.relpath(path, instance.switch.folder))
        for path in (hold.assignment, instance.namespace)
    )
    # What listens to a mirror or a diversion expects the packets of the wire, with their checksums.
    joins = side_of(name) in ("inside", "outside")
    return KernelPort(name, assignment, namespace, joins, queues)


def _add_port(instance: Instance, port: Port) -> Diagnosis | None:
    """A NIC may refuse the larger MTU that leaves room for VLAN tags."""
    try:
        instance.add_port(port)
    except SwitchError:
        if not isinstance(port, PciPort):
            raise
        instance.switch.remove_port(port.name)
        instance.add_port(replace(port, room_for_tags=False))
        return Diagnosis(
            f"{port.address} takes no MTU over {port.mtu}, so it drops full-size frames with two "
            "VLAN tags",
            "If it is a virtual function, raise the MTU of its physical function",
        )
    return None


def _hold(instance: Instance, ports: dict[str, str]) -> None:
    interfaces = {name: port for name, port in ports.items() if is_interface(port)}
    _make_taps(instance, set(interfaces.values()))
    instance.save()
    if interfaces and instance.record.follows_ports:
        new = [_new_hold(instance, name, port) for name, port in interfaces.items()]
        kernel_ports.hold(instance.folder, new)


def _join(instance: Instance, ports: dict[str, str], mtu: int) -> list[str]:
    holds = {each.name: each for each in port_holds.of(instance.folder) if each.name in ports}
    warnings = [
        _add_port(instance, _switch_port(instance, name, port, mtu, holds.get(name)))
        for name, port in ports.items()
    ]
    for hold in kernel_ports.tend(instance.folder, kernel_ports.News()) if holds else ():
        if hold.name in holds and hold.index:
            warnings.append(port_states.unguarded(hold.port, hold))
        elif hold.name in holds:
            present = facts.interfaces()
            absence = port_checks.absence(hold.port, present)
            warnings.append(absence or port_checks.problem(hold.port, present))
    return [str(each) for each in warnings if each]


def attach(instance: Instance, ports: dict[str, str], mtu: int = 1500) -> list[str]:
    """Gives a live chain more ports, by their names on the switch. Returns warnings.

    From the namespace of the chain's ports, as is all that follows.
    """
    _hold(instance, ports)
    return _join(instance, ports, mtu)


def attach_function(instance: Instance, function: plan.Function, port: str) -> None:
    """The front end's queues go round the pollers together. With as many of each, a shard's three
    queues have one poller."""
    queues, socket = function.queues, instance.port_socket(port)
    first = function.ports.index(port) * queues if function.name == plan.FRONT else None
    instance.add_port(VhostPort(port, socket, queues, by_hash=queues > 1), first)


def guarded_meanwhile(instance: Instance) -> AbstractContextManager[None]:
    """For a restart, in which the chain gives its ports back and takes them again."""
    here = instance.record.namespace == facts.network_namespace()
    holds = port_holds.of(instance.folder) if here else []
    ports = [each.port for each in holds if each.index and each.is_guarded_by_name]
    return guard_nftables.meanwhile(instance.record.name, ports)


def hold_all(instance: Instance, ports: Ports, chosen: plan.Plan) -> None:
    """Before the engines start. In those minutes a router could give the host an address."""
    instance.record.taps, instance.record.follows_ports = chosen.taps, True
    _hold(instance, chosen.taps | ports.by_side())


def attach_all(instance: Instance, ports: Ports, chosen: plan.Plan) -> list[str]:
    """After hold_all(). Returns warnings."""
    warnings = _join(instance, chosen.taps | ports.by_side(), ports.mtu)
    interfaces = facts.interfaces()
    if outside := interfaces.get(ports.outside or ""):
        inside = (interfaces[port] for port in ports.inside if port in interfaces)
        mismatches = (port_checks.mtu_mismatch(each, outside) for each in inside)
        warnings += [str(each) for each in mismatches if each]
    return warnings
