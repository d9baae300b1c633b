"""Takes a chain's kernel interfaces, guards them, and puts them back as they were.

Call all of this from their network namespace. Each thing is noted in a Hold before it is done.
"""

import json
import logging
import socket
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from appliance.core.errors import TandemError
from appliance.host import commands, facts, stacked
from appliance.runtime import edge_assignment, guard_nftables, guard_tc, port_checks, port_holds
from appliance.runtime.port_holds import Hold

RAISE_SECONDS = 0.25
"""Whoever has made an interface gets this long to set it up, so that `down` leaves it up."""

SETTLE_SECONDS = 5
"""An address within this time shows that a new interface was made for the host. A later one does
not stop the chain's traffic."""

_log = logging.getLogger(__name__)


@dataclass
class News:
    """What the kernel has announced, by the indexes of interfaces."""

    gone: set[int] = field(default_factory=set)
    """They have been deleted, or have left the namespace. They may be back."""
    filters_changed: set[int] = field(default_factory=set)
    tables_changed: bool = False
    incomplete: bool = False
    """Anything may have changed."""


def _detach_programs(hold: Hold, interface: str) -> None:
    guard_tc.detach(interface, hold.made_qdisc)
    hold.has_programs = hold.made_qdisc = False


def _attach_programs(hold: Hold, loader: Path) -> None:
    try:
        hold.made_qdisc |= guard_tc.qdisc(hold.port) is None
        hold.save()
        guard_tc.attach(loader, hold.port, hold.index, hold.devices)
        hold.has_programs = True
    except (TandemError, OSError) as error:
        hold.has_programs, hold.bpf_failure = False, str(error)
        if not any(other.has_programs for other in port_holds.sharing(hold)):
            _detach_programs(hold, hold.port)


def _guard(hold: Hold, devices: list[stacked.Device], verify: bool) -> None:
    if not hold.loader:
        return
    on_top = [each for each in devices if each.lower == hold.port]
    is_current = hold.has_programs and hold.devices == on_top
    hold.devices = on_top
    if not hold.is_guarded_by_frame:
        if hold.has_programs:
            _detach_programs(hold, hold.port)
        return
    if hold.is_tap and not hold.has_programs:
        return  # see _guard_taps_with_programs()
    if hold.bpf_failure or (is_current and (not verify or guard_tc.is_attached(hold.port))):
        return
    _attach_programs(hold, hold.loader)


def _guard_taps_with_programs(holds: list[Hold]) -> None:
    """Only if nftables has failed. For <bandwidth>, libvirt adds an ingress qdisc to a VM's tap,
    and does not start the VM if the programs' qdisc is in the way."""
    if not all(_exists(each.port) for each in holds if each.index):
        return  # that is why it has failed, and the news is on its way
    for hold in holds:
        is_open = hold.nftables_failure and not hold.has_programs and not hold.bpf_failure
        if hold.index and hold.is_tap and hold.loader and hold.is_guarded_by_frame and is_open:
            _attach_programs(hold, hold.loader)


def _tables(folder: Path) -> tuple[guard_nftables.Tables, guard_nftables.Tables]:
    """Those by name, and those on devices."""
    notes = port_holds.folder_of(folder)
    return (
        guard_nftables.Tables(folder.name, ("inet", "arp"), notes / "by-name.nft"),
        guard_nftables.Tables(folder.name, ("netdev",), notes / "on-devices.nft"),
    )


def _load_tables(
    folder: Path, holds: list[Hold], present: Collection[str], news: News, any_taken: bool = False
) -> None:
    """An interface that is present and not taken is the host's."""
    by_name, on_devices = _tables(folder)
    verify = news.tables_changed or news.incomplete
    ours = (each for each in holds if each.index or each.port not in present)
    guarded = [each for each in ours if each.is_guarded_by_name]
    names = [each.port for each in guarded if guard_nftables.can_name(each.port)]
    if failure := by_name.load(guard_nftables.by_name(names), verify=verify):
        _log.debug(
            "the host can be reached on a new interface until the chain attaches it: %s", failure
        )
    lacking = [e for e in guarded if e.index and e.is_guarded_by_frame and not e.has_programs]
    chains = guard_nftables.on_devices({e.port: e.devices for e in lacking if e.port in names})
    failure = on_devices.load(chains, verify=verify, force=any_taken)
    for hold in lacking:
        hold.nftables_failure = failure if hold.port in names else "it cannot name this interface"
    for hold in holds:
        hold.has_hooks = hold in lacking and not hold.nftables_failure


def _let_go(hold: Hold, interfaces: dict[str, facts.Interface], lower: bool) -> None:
    """Of the chains that share an interface, the last one puts it back as it was."""
    edge_assignment.assign(hold.assignment, hold.serial, 0)
    name = next((each.name for each in interfaces.values() if each.index == hold.index), None)
    heirs = port_holds.sharing(hold) if name else []
    for heir in heirs:
        heir.raised |= hold.raised
        heir.made_qdisc |= hold.made_qdisc
        heir.save()
    if name and not heirs:
        if lower and hold.raised:  # first, so that the host has no moment in which to speak
            commands.run("ip", "link", "set", "dev", name, "down")
        guard_tc.detach(name, hold.made_qdisc)
    hold.index, hold.devices = 0, []
    hold.to_raise = hold.raised = hold.made_qdisc = hold.has_programs = hold.has_hooks = False
    hold.save()


def _taps() -> list[str]:
    listing = json.loads(commands.run("ip", "-json", "link", "show", "type", "tun"))
    return [each["ifname"] for each in listing if each]


def _take(hold: Hold, interface: facts.Interface, appeared: float | None) -> None:
    hold.index, hold.serial, hold.appeared = interface.index, hold.serial + 1, appeared
    hold.to_raise, hold.has_programs, hold.bpf_failure = not interface.up, False, ""
    hold.has_hooks, hold.is_tap = False, interface.name in _taps()
    hold.save()


def _may_keep(hold: Hold, interface: facts.Interface | None, is_fit: bool) -> bool:
    if not interface or interface.index != hold.index or interface.master:
        return False
    return is_fit or hold.appeared is None or time.monotonic() - hold.appeared > SETTLE_SECONDS


def _raise_if_due(hold: Hold, is_up: bool) -> None:
    is_due = hold.appeared is None or time.monotonic() - hold.appeared >= RAISE_SECONDS
    if not is_up and is_due:
        hold.raised = True
        hold.save()
        commands.run("ip", "link", "set", "dev", hold.port, "up")
    hold.to_raise = not is_up and not is_due


def _exists(interface: str) -> bool:
    try:
        return bool(socket.if_nametoindex(interface))
    except OSError:
        return False


def _follow(hold: Hold, interfaces: dict[str, facts.Interface], news: News, is_new: bool) -> bool:
    """Have the hold on the interface that now has its name. True if that is newly taken."""
    interface = interfaces.get(hold.port)
    if not interface and hold.index and _exists(hold.port):
        return False  # a listing may miss one while others come and go, and those are news too
    unfit = interface and port_checks.unfit(interface)
    has_left = hold.index in news.gone or edge_assignment.read(hold.assignment).is_lost
    if hold.index and (not _may_keep(hold, interface, not unfit) or (has_left and unfit)):
        _log.warning(
            "%s",
            f"{unfit.cause}, so the chain has detached it" if unfit else f"{hold.port} has gone",
        )
        _let_go(hold, interfaces, lower=False)
    if not interface or unfit or (hold.index and not has_left):
        return False
    _take(hold, interface, None if is_new else time.monotonic())
    if not is_new:
        _log.info("%s has appeared, and the chain has attached it", hold.port)
    return True


def _tend(folder: Path, news: News, new: Collection[str] = ()) -> list[Hold]:
    """An interface is guarded before the switch gets it, and before it is set up."""
    interfaces, devices = facts.interfaces(), stacked.devices()
    any_taken, failures = False, []
    for name in [each.name for each in port_holds.of(folder)]:
        # Read afresh, since letting go of one may change another on the same interface.
        [hold] = [each for each in port_holds.of(folder) if each.name == name]
        before = hold.model_copy()
        try:
            any_taken |= _follow(hold, interfaces, news, name in new)
            if hold.index:
                _guard(hold, devices, news.incomplete or hold.index in news.filters_changed)
        except TandemError as error:  # it may have gone again, and the others must not wait
            failures.append(error)
        if hold != before:
            hold.save()
    holds = port_holds.of(folder)
    unchanged = [each.model_copy() for each in holds]
    _load_tables(folder, holds, interfaces, news, any_taken)
    try:
        _guard_taps_with_programs(holds)
    except TandemError as error:
        failures.append(error)
    for hold, before in zip(holds, unchanged, strict=True):
        edge_assignment.assign(hold.assignment, hold.serial, hold.index)
        try:
            if hold.to_raise and hold.port in interfaces and not new:
                _raise_if_due(hold, interfaces[hold.port].up)
        except TandemError as error:
            failures.append(error)
        if hold != before:
            hold.save()
    if failures:
        raise failures[0]
    return holds


def tend(folder: Path, news: News) -> list[Hold]:
    """Bring the chain's holds into line with the interfaces that there are now."""
    with port_holds.locked(folder):
        return _tend(folder, news)


def _set_aside(folder: Path, name: str) -> None:
    """An edit may give a port of the switch another interface. release() sees to the old one."""
    for earlier in (each for each in port_holds.of(folder) if each.name == name):
        aside = earlier.path.with_stem(f"{name}-{time.monotonic_ns()}")
        earlier.assignment.rename(aside.with_suffix(earlier.assignment.suffix))
        earlier.path.rename(aside)


def hold(folder: Path, new: list[Hold]) -> None:
    """Start to follow more interfaces. They are guarded, and the next tend() sets them up."""
    port_holds.folder_of(folder).mkdir(exist_ok=True)
    with port_holds.locked(folder):
        for each in new:
            _set_aside(folder, each.name)
            edge_assignment.create(each.assignment)
            each.save()
        _tend(folder, News(), [each.name for each in new])


def release(folder: Path, kept: Collection[str], left_up: Collection[str]) -> None:
    """Give up all but the `kept` ports of the switch. The `left_up` interfaces are not set down."""
    if not port_holds.folder_of(folder).exists():
        return
    with port_holds.locked(folder):
        interfaces = facts.interfaces()
        while going := next((e for e in port_holds.of(folder) if e.name not in kept), None):
            try:
                _let_go(going, interfaces, lower=going.port not in left_up)
            except (TandemError, OSError) as error:
                _log.warning("%s is not put back as it was: %s", going.port, error)
            going.path.unlink()
            going.assignment.unlink(missing_ok=True)
        _load_tables(folder, port_holds.of(folder), interfaces, News())
