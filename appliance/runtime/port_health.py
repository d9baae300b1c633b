"""The state of each port of a live chain: its edges, and those of its mirrors and diversions."""

import errno
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, cast

from appliance.chain.ports import is_pci_address, side_of, vhost_socket
from appliance.core.errors import Diagnosis
from appliance.runtime import lost_link, port_history, program_health
from appliance.runtime.instance import Instance
from appliance.runtime.port_history import MTU_MAX, Histories, History, Reading
from appliance.runtime.port_states import PortState
from appliance.runtime.status import Cause, PortFault, PortStatus, Reason, Traffic
from appliance.runtime.survey import Survey
from tandem_ovs.port_reports import PortReport
from tandem_ovs.ports import FRAME_MAX
from tandem_ovs.shared_uplink import Counted

ETHERNET_HEADER = 14

Role = Literal["inside", "outside", "span", "mirror", "divert"]
Fault = tuple[PortFault, Diagnosis]

_EDGES: tuple[Role, ...] = ("inside", "outside", "span")
_MAC_FAULTS: dict[Counted, tuple[Reason, Diagnosis]] = {
    Counted.MAC_REFUSED: (
        "mac_refused",
        Diagnosis(
            "an inside port sends from a MAC address that belongs elsewhere, and those frames "
            "are dropped",
            "Give each VM its own address, or list it in `ports.macs`",
        ),
    ),
    Counted.MAC_LIMIT: (
        "mac_limit",
        Diagnosis(
            "an inside port has too many MAC addresses, and frames from new ones are dropped",
            "Give that VM a chain of its own",
        ),
    ),
}


@dataclass(frozen=True)
class _Port:
    name: str
    port: str
    role: Role
    mtu: int | None
    kernel: PortState | None
    report: PortReport | None
    """The switch's, if that answers and has the port."""

    @property
    def kind(self) -> Literal["kernel", "vhost-user", "pci"]:
        if is_pci_address(self.port):
            return "pci"
        return "vhost-user" if vhost_socket(self.port) else "kernel"

    @property
    def far_mtu(self) -> int | None:
        return self.kernel.far_mtu if self.kernel else None

    @property
    def needed_mtu(self) -> int | None:
        """For the last frame that it did not send for its size, if that is known."""
        length = self.kernel.too_long_bytes if self.kernel else 0
        return length - ETHERNET_HEADER if length else None


def _roles(instance: Instance) -> Iterator[tuple[str, str, Role]]:
    record = instance.record
    for name, port in record.ports.items():
        yield name, port, cast(Role, side_of(name))
    steps = (step.settings for step in record.chain.steps)
    diversions = {step.tap() for step in steps if not step.is_passive()}
    for name, port in record.taps.items():
        yield name, port, "divert" if port in diversions else "mirror"


def _ports(instance: Instance, survey: Survey) -> Iterator[_Port]:
    settings = instance.record.chain.ports
    for name, port, role in _roles(instance):
        kernel = survey.kernel_ports.get(name)
        mtu = settings.mtu if settings and is_pci_address(port) else kernel.mtu if kernel else 0
        report = survey.switch.ports.get(name) if survey.switch else None
        yield _Port(name, port, role, mtu or None, kernel, report)


def has_listener(path: str) -> bool:
    """Whether a process holds this stream socket. The kernel refuses a datagram socket in another
    way if one does, so the guest sees no connection that it could take for the switch."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(path) == errno.EPROTOTYPE


def _kernel_fault(state: PortState) -> Fault | None:
    if (found := state.problem) is None:
        return None
    if not state.present:
        return "missing", found
    if state.unfit and not state.taken:
        return "unfit", found
    if not state.up:
        return "down", found
    return "unattached" if state.link else "no_link", found


def _link_fault(port: _Port) -> Fault:
    """The switch cannot tell a guest that is off from one whose driver has not started."""
    if (path := vhost_socket(port.port)) is None:
        return "no_link", Diagnosis(f"{port.port} has no link", "Check its cable and the far end")
    if not has_listener(path):
        cure = "Start the guest, with its NIC as the server of that socket"
        return "no_guest", Diagnosis(f"{port.port} has no guest", cure)
    cure = "The guest is booting or paused, or has not brought that NIC up"
    return "no_driver", Diagnosis(f"the guest on {port.port} has not started its driver", cure)


def _outage(
    instance: Instance, survey: Survey, port: _Port, history: History | None
) -> Fault | None:
    """Why no frame can cross it."""
    if (lost := lost_link.read(instance.folder)) and lost.lowered == port.port:
        problem = f"{port.port} is set down, because {lost.port} has no link"
        return "down", Diagnosis(problem, "It comes up again with that link")
    if port.kernel and (fault := _kernel_fault(port.kernel)):
        return fault
    if survey.switch is None:
        return None
    if port.report is None:
        error = survey.switch.errors.get(port.name)
        what = f"could not set up {port.port}: {error}" if error else f"has lost {port.port}"
        cure = program_health.restart_cure(instance)
        return "not_on_switch", Diagnosis(f"the switch {what}", cure)
    if not port.report.enabled:
        problem = f"{port.port} is turned off in the switch"
        return "down", Diagnosis(problem, program_health.switch_cure(instance))
    if not port.report.link and port.kernel is None:
        return _link_fault(port)
    if port.kind == "vhost-user" and history and history.is_stalled:
        problem = f"the guest on {port.port} is not reading its frames"
        return "stalled", Diagnosis(problem, "Check whether it hangs")
    return None


def _facing(port: _Port, ports: list[_Port]) -> _Port | None:
    """Of the edges whose frames leave by this port, the one with the largest known MTU."""
    others = [each for each in ports if each.role in _EDGES and each.role != port.role and each.mtu]
    return max(others, key=lambda each: each.mtu or 0, default=None)


def _reading(port: _Port, report: PortReport, facing: _Port | None) -> Reading:
    """A veth is as narrow as its narrower end, and its far end is one more sender."""
    senders = (facing.mtu if facing else None, port.far_mtu)
    return Reading(
        time=time.monotonic(),
        mtu=min(filter(None, (port.mtu, port.far_mtu)), default=None),
        facing_mtu=max(filter(None, senders), default=None),
        too_long=report.tx_too_long
        + report.rx_too_long
        + (port.kernel.too_long if port.kernel else 0),
        needed_mtu=port.needed_mtu,
        refused_long=port.kernel.refused_long if port.kernel else 0,
        unusable=report.rx_errors,
        frames=report.rx_packets + report.tx_packets,
        no_room=report.tx_no_room,
    )


def _mtu_fault(port: _Port, facing: _Port | None) -> Diagnosis:
    def set_to(mtu: object) -> str:
        if port.kind == "pci":
            return f"Set `mtu: {mtu}` under `ports`, and start the chain again"
        return f"Run `ip link set {port.port} mtu {mtu}`"

    effect = "so long frames are dropped: ping works, and TCP hangs"
    if port.mtu is None or port.mtu > MTU_MAX:
        return Diagnosis(
            f"{port.port} has frames of over {FRAME_MAX} bytes, which are dropped",
            f"Use an MTU of {MTU_MAX} or less on that network",
        )
    if facing and facing.mtu and facing.mtu > port.mtu:
        problem = f"{facing.port} has MTU {facing.mtu} and {port.port} only {port.mtu}, {effect}"
        return Diagnosis(problem, set_to(facing.mtu))
    if port.far_mtu and port.far_mtu != port.mtu:
        return Diagnosis(
            f"{port.port} has MTU {port.mtu} and its far end {port.far_mtu}, {effect}",
            "Give both ends of the veth the same MTU",
        )
    needed = port.needed_mtu
    raise_it = (
        set_to(needed) if needed and needed > port.mtu else f"{set_to('N')}, with its MTU as N"
    )
    return Diagnosis(
        f"a host or guest has a larger MTU than the {port.mtu} of {port.port}, {effect}",
        f"{raise_it}. Or lower the sender's MTU to {port.mtu}",
    )


def _impairments(port: _Port, facing: _Port | None, history: History | None) -> Iterator[Fault]:
    """What is wrong with a port that frames can cross."""
    if history and history.dropped_long_at is not None:
        yield "mtu", _mtu_fault(port, facing)
    if port.kernel and port.kernel.unfit:
        yield "unfit", port.kernel.unfit


def _without(port: _Port, working: list[_Port]) -> Traffic:
    if port.role == "mirror":
        return "passes"
    has_others = port.role == "divert" or any(each.role == port.role for each in working)
    return "partial" if has_others else "stopped"


def _status(port: _Port, faults: list[Fault]) -> PortStatus:
    return PortStatus(
        name=port.name,
        port=port.port,
        kind=port.kind,
        role=port.role,
        state=faults[0][0] if faults else "up" if port.report else "unknown",
        mtu=port.mtu,
        packets_in=port.report.rx_packets if port.report else None,
        packets_out=port.report.tx_packets if port.report else None,
        warnings=[str(port.kernel.unguarded)] if port.kernel and port.kernel.unguarded else [],
    )


def _advance(histories: Histories, ports: list[_Port]) -> None:
    earlier = histories.ports
    histories.ports = {
        port.name: port_history.advance(
            earlier.get(port.name), _reading(port, port.report, _facing(port, ports))
        )
        for port in ports
        if port.report
    }


def _mac_causes(histories: Histories, counted: dict[Counted, int]) -> Iterator[Cause]:
    for rules, (reason, found) in _MAC_FAULTS.items():
        if histories.has_risen_lately(reason, counted.get(rules, 0), time.monotonic()):
            yield Cause.of(reason, "", found, "partial")


def examine(instance: Instance, survey: Survey) -> tuple[list[PortStatus], list[Cause]]:
    ports = list(_ports(instance, survey))
    histories: dict[str, History] = {}
    causes: list[Cause] = []
    if survey.switch:
        with port_history.kept(instance.folder) as kept:
            _advance(kept, ports)
            histories, causes = kept.ports, list(_mac_causes(kept, survey.switch.counted))
    outages = {e.name: _outage(instance, survey, e, histories.get(e.name)) for e in ports}
    working = [port for port in ports if not outages[port.name]]
    statuses = []
    for port in ports:
        if outage := outages[port.name]:
            faults = [outage]
            causes.append(Cause.of(outage[0], port.name, outage[1], _without(port, working)))
        else:
            faults = list(_impairments(port, _facing(port, ports), histories.get(port.name)))
            for reason, found in faults:
                drops = reason == "mtu" and port.role != "mirror"
                causes.append(Cause.of(reason, port.name, found, "partial" if drops else "passes"))
        statuses.append(_status(port, faults))
    return statuses, causes
