"""Joins the counters of the front end, the workers and the switch into one account."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from appliance.chain.plan import FRONT, recorder_name
from appliance.chain.replies import Account, FrontStatus
from appliance.chain.steps.status import EngineReport, Report
from appliance.core import files
from appliance.core.errors import TandemError
from appliance.runtime.instance import Instance

SIDES = ("inside", "outside")

_log = logging.getLogger(__name__)
_Reply = TypeVar("_Reply", bound=Report)


def _read(shape: type[_Reply], function: str, reply: object) -> _Reply | None:
    """A reply that has another shape is as good as none."""
    try:
        return None if reply is None else shape.model_validate(reply)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        _log.warning("the reply of %s is not well formed: %s: %s", function, where, first["msg"])
        return None


def ask_front(
    instance: Instance, shape: type[_Reply], command: str, **arguments: int | str
) -> _Reply:
    """Raises TandemError if it gives no such reply."""
    reply = _read(shape, FRONT, instance.ask(FRONT, command, **arguments))
    if reply is None:
        raise TandemError(
            f"the front end of {instance.record.name} does not answer. See `tandem status`"
        )
    return reply


def front_status(instance: Instance) -> FrontStatus | None:
    """The front end's own word, if it answers."""
    return _read(FrontStatus, FRONT, instance.ask(FRONT, "status"))


def has_planned_steps(instance: Instance, account: Account) -> bool:
    """A front end in a guest is not trusted to say what steps it has."""
    planned = (step.settings for step in instance.record.chain.steps)
    return [(step.kind, len(step.workers)) for step in account.steps] == [
        (step.front_kind(), step.worker_count()) for step in planned
    ]


def name_workers(instance: Instance, account: Account) -> None:
    """In an account that has the planned steps."""
    for index, step in enumerate(instance.record.chain.steps):
        for number, worker in enumerate(account.steps[index].workers):
            if step.settings.recorder():
                worker.name = recorder_name(instance.slot(index))
            else:
                worker.name = instance.worker_name(index, number)


def front(instance: Instance) -> Account | None:
    """The front end's counters, with each step's settings, rules and workers."""
    status, record = front_status(instance), instance.record
    if status is None or not has_planned_steps(instance, status):
        return None
    name_workers(instance, status)
    steps = [step.given() | shown for step, shown in zip(status.steps, record.steps, strict=True)]
    for index, step in enumerate(steps):
        if report := record.rules.get(index):
            step["rules"] = {"loaded": report.loaded, "rejected": asdict(report)["rejected"]}
    account = _read(Account, FRONT, status.given() | {"steps": steps})
    for worker in account.workers() if account else []:
        reply = instance.ask(worker.name, "status") if worker.up else None
        worker.engine = _read(EngineReport, worker.name, reply)
    return account


def _arrivals(instance: Instance) -> int:
    """At its kernel interfaces, by the kernel's own count. From their network namespace."""
    lines = Path("/proc/thread-self/net/dev").read_text().splitlines()[2:]
    rows = (line.replace(":", " ").split() for line in lines)
    return sum(int(row[2]) for row in rows if row[0] in instance.record.ports.values())


def _outages(instance: Instance) -> tuple[int, int | None]:
    """The frames that found no switch, and the arrivals when it went, if it is still gone."""
    path = instance.folder / "outages.json"
    try:
        missed, since = json.loads(path.read_text())
    except FileNotFoundError:  # the switch has never gone
        return 0, None
    except ValueError as error:
        _log.warning("%s is damaged, so switch_down starts again from 0: %s", path, error)
        return 0, None
    return missed, since


def _note(instance: Instance, missed: int, since: int | None) -> None:
    try:
        files.write(instance.folder / "outages.json", json.dumps([missed, since]), durable=False)
    except OSError as error:  # the switch must be started again all the same
        _log.warning("the frames that found no switch are not counted: %s", error)


def note_switch_gone(instance: Instance) -> None:
    missed, since = _outages(instance)
    _note(instance, missed, _arrivals(instance) if since is None else since)


def note_switch_back(instance: Instance) -> None:
    missed, since = _outages(instance)
    if since is not None:
        _note(instance, missed + max(0, _arrivals(instance) - since), None)


def add_edges(instance: Instance, account: Account) -> None:
    """Widen the front end's account to run from one edge port to the other."""
    ports = instance.switch.counters(instance.record.port_numbers)
    sides = ("span",) if "span" in ports else SIDES
    edges = [ports[side] for side in sides]
    before = {
        "edge_overflow": sum(port.rx_dropped for port in edges),
        "edge_unusable": sum(port.rx_errors for port in edges),
        "switch_overflow": sum(ports[f"{FRONT}-{side}"].tx_dropped for side in sides),
        "switch_down": _outages(instance)[0],
    }
    after = {"edge_send_failed": sum(port.tx_dropped + port.tx_errors for port in edges)}
    account.dropped |= before | after
    account.packets_in += sum(before.values())
    account.packets_out -= sum(after.values())
