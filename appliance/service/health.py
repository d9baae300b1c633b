"""What `status` says of a live chain. docs/reference/status.md describes it."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from appliance.chain.replies import Account
from appliance.core import paths
from appliance.core.errors import Diagnosis
from appliance.guests.sinks import Position
from appliance.runtime import (
    bottleneck,
    copy_links,
    counters,
    engine_health,
    gate,
    loaded_rules,
    port_health,
    program_health,
    rolling_capture,
    survey,
)
from appliance.runtime.instance import Instance
from appliance.runtime.status import (
    CaptureStatus,
    Cause,
    ChainHealth,
    ChainStatus,
    CopyLink,
    GuestStatus,
    PortStatus,
    ProcessStatus,
    Reason,
    worst,
)
from appliance.runtime.survey import Survey
from appliance.service import lost, unapplied

LOW_MB = 16

_log = logging.getLogger(__name__)


def taken_from_guest(instance: Instance, function: str) -> Position:
    """It has the counts of the alerts and events that were refused or lost."""
    path = instance.folder / f"{function}.position"
    try:
        return Position.model_validate_json(path.read_bytes())
    except FileNotFoundError:  # it has no guest, or that has not booted yet
        return Position()
    except (OSError, ValueError) as error:
        _log.warning("%s cannot be read: %s", path, error)
        return Position()


def missing_events(function: str, refused: int, lost: int) -> Iterator[str]:
    if refused:
        yield f"{refused:,} records from {function} were not well formed, and are lost"
    if lost:
        yield f"{lost:,} records from {function} are lost: the host could not store them in time"


def _guests(instance: Instance, found: Survey) -> Iterator[GuestStatus]:
    names = [program.name for program in instance.record.programs if program.role == "guest"]
    for process in instance.processes(*names) if names else []:
        name = process.name.removesuffix("-guest")
        taken = taken_from_guest(instance, name)
        known = {
            "name": name,
            "pid": process.pid,
            "console": str(instance.console(name)),
            "alerts_refused": taken.refused,
            "events_refused": taken.events_refused,
            "events_lost": taken.events_lost,
        }
        yield GuestStatus.model_validate((found.guests.get(name) or {}) | known)


def _guest_problems(guest: GuestStatus, found: Survey) -> Iterator[str]:
    name = guest.name
    if guest.uptime is None:
        if not found.is_halted(name, f"{name}-guest"):
            yield f"the guest of {name} does not answer. See {guest.console}"
        return
    if guest.alerts_refused:
        yield f"{guest.alerts_refused:,} alerts from {name} were not well formed, and are lost"
    if guest.spool_free_mb < LOW_MB:
        yield f"the guest of {name} has no room left for alerts, so some may be lost"
    if guest.memory_free_mb < LOW_MB:
        yield f"the guest of {name} is short of memory. Raise its step's guest_memory_mb"


def _disk_problems() -> list[str]:
    with suppress(FileNotFoundError):  # no alert has been kept yet
        if shutil.disk_usage(paths.alerts_dir()).free < LOW_MB << 20:
            return [f"the disk of {paths.alerts_dir()} is full, so alerts may be lost"]
    return []


@dataclass
class _Findings:
    account: Account = field(default_factory=Account)
    causes: list[Cause] = field(default_factory=list)
    ports: list[PortStatus] = field(default_factory=list)
    guests: list[GuestStatus] = field(default_factory=list)
    unapplied: list[str] = field(default_factory=list)
    copy_links: list[CopyLink] | None = None
    capture: CaptureStatus | None = None
    bytes_out: int | None = None
    warnings: list[str] = field(default_factory=list)

    def note(self, reason: Reason, subject: str, problems: Iterable[str]) -> None:
        """Problems that do not hold traffic up, and whose text has their cure."""
        self.causes += [Cause.of(reason, subject, Diagnosis(each), "passes") for each in problems]


def _examine(instance: Instance) -> _Findings:
    found, result = survey.take(instance), _Findings()
    account = counters.joined(instance, found.replies.get)
    result.ports, of_ports = port_health.examine(instance, found)
    result.causes = program_health.causes(instance, found, account) + of_ports
    if instance.record.deployment and instance.record.chain.capture:
        capture = rolling_capture.Examination(instance, found.replies)
        result.causes += list(capture.causes(result.causes))
        result.capture, result.warnings = capture.status(), list(capture.warnings())
    rules, stuck = loaded_rules.report(instance)
    if account:
        result.account = account
        of_path = gate.findings(instance, account.path)
        result.causes += of_path.causes
        result.warnings += of_path.warnings
        result.causes += copy_links.one_way_causes(instance, account)
        engine_health.add_problems(instance, account)
        for worker in account.workers():
            result.note("engine", worker.name, worker.problems)
            worker.rules = rules.get(worker.name)
        if found.switch:
            counters.add_edges(instance, account, found.switch)
            result.bytes_out = counters.bytes_out(instance, account, found.switch)
    result.copy_links, of_links = copy_links.examine(instance)
    result.causes += of_links
    result.guests = list(_guests(instance, found))
    for guest in result.guests:
        result.note("guest", guest.name, _guest_problems(guest, found))
    result.note("change", "", unapplied.problems(instance) + stuck)
    result.note("disk_full", "", _disk_problems())
    result.unapplied = unapplied.of(instance).lines()
    return result


def _status(instance: Instance, found: _Findings) -> ChainStatus:
    record, losses = instance.record, lost.Losses.of(instance.record.name)
    causes = found.causes + [Cause.of("alerts_lost", "", d, "passes") for d in losses.problems()]
    processes = [
        ProcessStatus(name=each.name, pid=each.pid, alive=each.alive(), restarts=each.restarts)
        for each in instance.processes()
    ]
    known = ChainHealth(
        name=record.name,
        state="degraded" if causes else "up" if record.ready else "starting",
        traffic=worst(each.traffic for each in causes) if record.ready else "stopped",
        problems=[each.problem for each in causes],
        causes=causes,
        unapplied=found.unapplied,
        runtime=record.runtime,
        accelerator=record.accelerator,
        hugepages=record.hugepages,
        cpus=record.cpus,
        latency=record.latency,
        ports=record.ports,
        port_states=found.ports,
        processes=processes,
        guests=found.guests,
        lost=losses.counts(),
    )
    warnings = {"warnings": found.account.offload_warnings() + losses.warnings()}
    if found.account.event_log:
        warnings["warnings"] += found.account.event_log.warnings()
    for guest in found.guests:
        warnings["warnings"] += missing_events(guest.name, guest.events_refused, guest.events_lost)
    warnings["warnings"] += found.warnings + record.list_warnings
    if found.copy_links is not None:
        known.copy_links = found.copy_links
    if found.capture:
        known.capture = found.capture
    pollers = list(bottleneck.loads(instance, found.account)) if record.ready else []
    slowest = bottleneck.find(record.chain, pollers) if pollers else None
    load = {"pollers": pollers, "bottleneck": slowest}
    sent = {} if found.bytes_out is None else {"bytes_out": found.bytes_out}
    return ChainStatus.around(found.account, known.given() | warnings | load | sent)


def of(instance: Instance) -> ChainStatus:
    if instance.record.ready:
        return _status(instance, _examine(instance))
    dead = (each.name for each in instance.processes() if not each.alive())
    causes = [program_health.death(instance, name, "stopped") for name in dead]
    return _status(instance, _Findings(causes=causes))


def unreadable(instance: Instance, error: Exception) -> ChainStatus:
    """For a chain that could not be examined, and so must not go on being shown as it last was."""
    found = Diagnosis(f"its state cannot be read: {error}", "Run `sudo tandem status`")
    return _status(instance, _Findings(causes=[Cause.of("unreadable", "", found, "unknown")]))
