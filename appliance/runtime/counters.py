"""Joins the counters of the front end, the workers and the switch into one account."""

import json
import logging
from collections.abc import Callable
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
from appliance.runtime.survey import SwitchReport
from tandem_ovs.shared_uplink import Counted

FRONT_EDGES = tuple(f"{FRONT}-{side}" for side in ("inside", "outside", "span"))
"""The front end's ports that face the edges, of which a chain has one or two."""
UPLINK_DROPS = {
    Counted.MAC_REFUSED: "edge_mac_refused",
    Counted.MAC_LIMIT: "edge_mac_limit",
    Counted.SAME_PORT: "edge_same_port",
}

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


def ask_front(instance: Instance, shape: type[_Reply], command: str, **arguments: object) -> _Reply:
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
    return joined(instance, lambda function: instance.ask(function, "status"))


def joined(instance: Instance, reply_of: Callable[[str], object]) -> Account | None:
    """The same, from each function's reply to `status`, which is None if it gave none."""
    status, record = _read(FrontStatus, FRONT, reply_of(FRONT)), instance.record
    if status is None or not has_planned_steps(instance, status):
        return None
    name_workers(instance, status)
    steps = [step.given() | shown for step, shown in zip(status.steps, record.steps, strict=True)]
    for index, step in enumerate(steps):
        if report := record.rules.get(index):
            step["rules"] = {"loaded": report.loaded, "rejected": asdict(report)["rejected"]}
    account = _read(Account, FRONT, status.given() | {"steps": steps})
    for worker in account.workers() if account else []:
        reply = reply_of(worker.name) if worker.up else None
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


def edge_drops(instance: Instance, switch: SwitchReport) -> dict[str, int]:
    """What was dropped before the front end or after it, by reason."""
    ports = switch.ports
    edges = [ports[name] for name in instance.record.ports if name in ports]
    fronts = [ports[name] for name in FRONT_EDGES if name in ports]
    by_rules = UPLINK_DROPS.items() if switch.counted else ()
    return {
        "edge_overflow": sum(port.rx_dropped for port in edges),
        "edge_unusable": sum(port.rx_errors for port in edges),
        "switch_overflow": sum(port.tx_dropped for port in fronts),
        "switch_down": _outages(instance)[0],
        **{reason: switch.counted[rules] for rules, reason in by_rules},
        "edge_send_failed": sum(port.tx_dropped + port.tx_errors for port in edges),
    }


def add_edges(instance: Instance, account: Account, switch: SwitchReport) -> None:
    """Widen the front end's account to run from one edge to the other."""
    dropped = edge_drops(instance, switch)
    unsent = dropped["edge_send_failed"]
    if switch.counted:
        # A broadcast leaves by several ports. The rules' count may lag behind the ports'.
        copies = max(switch.counted[Counted.COPIES], unsent - account.packets_out)
        account.packets_made += copies
        account.packets_out += copies
    account.dropped |= dropped
    account.packets_in += sum(dropped.values()) - unsent
    account.packets_out -= unsent


def bytes_out(instance: Instance, account: Account, switch: SwitchReport) -> int:
    """What the switch has sent from the edges, and the kernel has forwarded without it."""
    sent = (switch.ports[name].tx_bytes for name in instance.record.ports if name in switch.ports)
    return sum(sent) + (account.paths.kernel.bytes if account.paths else 0)
