"""Tells, from any network namespace, how each kernel port of a live chain is doing."""

import json
from dataclasses import dataclass
from typing import Literal

from appliance.chain.ports import is_interface
from appliance.core.errors import Diagnosis
from appliance.host import commands, facts, veth
from appliance.runtime import edge_assignment, port_checks, port_holds
from appliance.runtime.instance import Instance
from appliance.runtime.port_holds import Hold


@dataclass(frozen=True)
class PortState:
    name: str
    """On the switch."""
    port: str
    """The interface's name."""
    present: bool = False
    up: bool = False
    link: bool = False
    mtu: int = 0
    taken: bool = False
    """The switch reads and writes it."""
    unfit: Diagnosis | None = None
    """One that the host begins to use long after it was taken stays taken, and guarded."""
    guard: Literal["bpf", "nftables"] | None = None
    unguarded: Diagnosis | None = None
    """Why the host's stack is live on a port that is taken."""
    too_long: int = 0
    """Frames that were not sent, since they exceeded its MTU."""
    too_long_bytes: int = 0
    """The length of the last of those, with its Ethernet header."""
    refused_long: int = 0
    """Frames that the kernel threw away, as it does with those over the receiver's MTU."""
    far_mtu: int | None = None
    """Of a veth's other end."""

    @property
    def problem(self) -> Diagnosis | None:
        """Why no frame can cross it now."""
        if not self.present:
            return Diagnosis(
                f"there is no interface {self.port}", "The chain takes it once it appears"
            )
        if self.unfit and not self.taken:
            return self.unfit
        if not self.up:
            return Diagnosis(f"{self.port} is set down", f"Run `ip link set {self.port} up`")
        if not self.link:
            return Diagnosis(f"{self.port} has no link")
        if not self.taken:
            return Diagnosis(f"the switch has not taken {self.port} yet")
        return None


def guard_of(hold: Hold) -> Literal["bpf", "nftables"] | None:
    if hold.has_programs:
        return "bpf"
    return "nftables" if hold.has_hooks else None


def unguarded(port: str, hold: Hold | None) -> Diagnosis | None:
    """For a port that is taken."""
    exposed = f"the host's own stack can be reached on {port}"
    if not hold or not hold.loader:
        return Diagnosis(
            f"{exposed}, since an earlier release started a chain on it",
            "Restart each chain on that port",
        )
    if guard_of(hold) or not hold.is_guarded_by_frame:
        return port_checks.host_use(port, hold.devices, hold.vlans)
    if not (hold.bpf_failure and hold.nftables_failure):
        return Diagnosis(f"{exposed}, since its guard is not in place yet", "Wait a moment")
    return Diagnosis(
        f"{exposed}, since neither BPF ({hold.bpf_failure}) nor nftables "
        f"({hold.nftables_failure}) works",
        "Use a kernel that has one of them",
    )


@dataclass(frozen=True)
class _Survey:
    interfaces: dict[str, facts.Interface]
    refused: dict[str, int]
    far_mtus: dict[str, int | None]


def _survey(ports: set[str]) -> _Survey:
    listing = commands.run("ip", "-json", "-details", "-stats", "-stats", "address")
    survey = _Survey(facts.interfaces(), {}, {})
    for entry in (each for each in json.loads(listing) if each["ifname"] in ports):
        port, counts = entry["ifname"], entry.get("stats64", {})
        arrived, sent = counts.get("rx", {}), counts.get("tx", {})
        if entry.get("linkinfo", {}).get("info_kind") != "veth":
            survey.refused[port] = arrived.get("length_errors", 0) + arrived.get("over_errors", 0)
            continue
        if "link_netnsid" in entry:
            far_mtu = veth.far_mtu(entry["link_index"], entry["link_netnsid"])
        else:
            far_mtu = far.mtu if (far := survey.interfaces.get(entry.get("link"))) else None
        survey.far_mtus[port] = far_mtu
        survey.refused[port] = arrived.get("dropped", 0) + sent.get("dropped", 0)
    return survey


def _state(name: str, port: str, hold: Hold | None, survey: _Survey) -> PortState:
    """A chain that the first release started has no holds."""
    edge = edge_assignment.read(hold.assignment) if hold else None
    too_long, last_bytes = (edge.oversize, edge.last_oversize_bytes) if edge else (0, 0)
    if not (interface := survey.interfaces.get(port)):
        return PortState(name, port, too_long=too_long, too_long_bytes=last_bytes)
    taken = not (hold and edge) or hold.index == edge.bound_index == interface.index
    return PortState(
        name,
        port,
        present=True,
        up=interface.up,
        link=interface.link,
        mtu=interface.mtu,
        taken=taken,
        unfit=port_checks.unfit(interface),
        guard=guard_of(hold) if hold and taken else None,
        unguarded=unguarded(port, hold) if taken else None,
        too_long=too_long,
        too_long_bytes=last_bytes,
        refused_long=survey.refused.get(port, 0),
        far_mtu=survey.far_mtus.get(port),
    )


def of(instance: Instance) -> list[PortState]:
    """Its edges, then the ports of its steps. If their namespace is gone, none is present."""
    record = instance.record
    ports = {name: e for name, e in (record.ports | record.taps).items() if is_interface(e)}
    if not ports:
        return []
    survey = instance.among_ports(lambda: _survey({*ports.values()})) or _Survey({}, {}, {})
    holds = {each.name: each for each in port_holds.of(instance.folder)}
    return [
        _state(name, port, holds.get(name), survey)
        for name, port in ports.items()
        if name in holds or not record.follows_ports  # or an edit is just giving it up
    ]
