"""What `status` says of a live chain."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import suppress

from appliance.chain.ports import is_interface
from appliance.chain.replies import Account
from appliance.core import paths
from appliance.guests.sinks import Position
from appliance.host import facts
from appliance.runtime import counters, engine_health, loaded_rules
from appliance.runtime.instance import Instance
from appliance.runtime.status import ChainHealth, ChainStatus, GuestStatus, ProcessStatus
from appliance.service import unapplied
from tandem_ovs.switch import SwitchError

LOW_MB = 16

_log = logging.getLogger(__name__)


def alerts_refused(instance: Instance, function: str) -> int:
    """How many that its guest sent were not well formed."""
    path = instance.folder / f"{function}.position"
    try:
        return Position.model_validate_json(path.read_bytes()).refused
    except FileNotFoundError:  # it has no guest, or that has not booted yet
        return 0
    except (OSError, ValueError) as error:
        _log.warning("%s cannot be read: %s", path, error)
        return 0


def _guests(instance: Instance) -> Iterator[GuestStatus]:
    names = [program.name for program in instance.record.programs if program.role == "guest"]
    for process in instance.processes(*names) if names else []:
        name = process.name.removesuffix("-guest")
        known = {
            "name": name,
            "pid": process.pid,
            "console": str(instance.console(name)),
            "alerts_refused": alerts_refused(instance, name),
        }
        yield GuestStatus.model_validate((instance.ask(name, "guest") or {}) | known)


def _guest_problems(guest: GuestStatus) -> Iterator[str]:
    name = guest.name
    if guest.uptime is None:
        yield f"the guest of {name} does not answer. See {guest.console}"
        return
    if guest.alerts_refused:
        yield f"{guest.alerts_refused:,} alerts from {name} were not well formed, and are lost"
    if guest.spool_free_mb < LOW_MB:
        yield f"the guest of {name} has no room left for alerts, so some may be lost"
    if guest.memory_free_mb < LOW_MB:
        yield f"the guest of {name} is short of memory. Raise its step's guest_memory_mb"


def _account(instance: Instance, problems: list[str]) -> Account:
    account = counters.front(instance)
    if account is None:
        problems.append("the front end does not answer")
        return Account()
    problems += [f"{worker.name} does not answer" for worker in account.workers() if not worker.up]
    problems += engine_health.add_problems(instance, account)
    try:
        counters.add_edges(instance, account)
    except (SwitchError, KeyError):  # one that is starting again may not have its ports yet
        problems.append("the switch does not answer, so its drops are not counted here")
    return account


def _link_problems(instance: Instance) -> list[str]:
    if instance.record.namespace != facts.network_namespace():
        return []
    interfaces = facts.interfaces()
    return [
        f"{port} has no link"
        for port in instance.record.ports.values()
        if is_interface(port) and not (port in interfaces and interfaces[port].link)
    ]


def _disk_problems() -> list[str]:
    with suppress(FileNotFoundError):  # no alert has been kept yet
        if shutil.disk_usage(paths.alerts_dir()).free < LOW_MB << 20:
            return [f"the disk of {paths.alerts_dir()} is full, so alerts may be lost"]
    return []


def of(instance: Instance) -> ChainStatus:
    record = instance.record
    processes = [
        ProcessStatus(name=each.name, pid=each.pid, alive=each.alive(), restarts=each.restarts)
        for each in instance.processes()
    ]
    problems = [
        f"{each.name} has died. See {instance.log(each.name)}"
        for each in processes
        if not each.alive
    ]
    account, guests = Account(), []
    pending: list[str] = []
    if record.ready:
        account, guests = _account(instance, problems), list(_guests(instance))
        problems += [problem for guest in guests for problem in _guest_problems(guest)]
        rules, stuck = loaded_rules.report(instance)
        pending = unapplied.of(instance).lines()
        problems += unapplied.problems(instance)
        problems += _link_problems(instance) + _disk_problems() + stuck
        for worker in account.workers():
            worker.rules = rules.get(worker.name)
    known = ChainHealth(
        name=record.name,
        state="degraded" if problems else "up" if record.ready else "starting",
        problems=problems,
        unapplied=pending,
        runtime=record.runtime,
        accelerator=record.accelerator,
        hugepages=record.hugepages,
        cpus=record.cpus,
        ports=record.ports,
        processes=processes,
        guests=guests,
    )
    return ChainStatus.around(account, known.given())
