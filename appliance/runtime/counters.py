"""Joins the counters of the front end, the workers and the switch into one account."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance.chain.plan import FRONT, recorder_name
from appliance.runtime.instance import Instance

SIDES = ("inside", "outside")


def _outline(steps: list[dict[str, Any]]) -> list[tuple[str, int]]:
    return [(step["kind"], len(step.get("workers", []))) for step in steps]


def _planned(instance: Instance) -> list[tuple[str, int]]:
    """A front end in a guest is not trusted to say what steps it has."""
    found = []
    for index, (shown, step) in enumerate(
        zip(instance.record.steps, instance.record.chain.steps, strict=True)
    ):
        kind, records = (
            shown["kind"],
            recorder_name(instance.slot(index)) in instance.record.functions,
        )
        workers = step.settings.worker_count()
        found.append(("record" if records and kind == "mirror" else kind, workers))
    return found


def name_workers(instance: Instance, account: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Returns them all, or None unless the front end has the steps that were planned."""
    if _outline(account["steps"]) != _planned(instance):
        return None
    for index, step in enumerate(account["steps"]):
        for number, worker in enumerate(step.get("workers", [])):
            recorder = recorder_name(instance.slot(index))
            inspects = step["kind"] == "inspect"
            worker["name"] = instance.worker_name(index, number) if inspects else recorder
    return [worker for step in account["steps"] for worker in step.get("workers", [])]


def front(instance: Instance) -> dict[str, Any] | None:
    """The front end's counters, with each step's settings, rules and workers."""
    account = instance.ask(FRONT, "status")
    if account is None or (workers := name_workers(instance, account)) is None:
        return None
    for index, (step, settings) in enumerate(
        zip(account["steps"], instance.record.steps, strict=True)
    ):
        step |= settings
        if report := instance.record.rules.get(index):
            step["rules"] = {"loaded": report.loaded, "rejected": asdict(report)["rejected"]}
    for worker in workers:
        worker["engine"] = instance.ask(worker["name"], "status") if worker["up"] else None
    return account


def _arrivals(instance: Instance) -> int:
    """At its kernel interfaces, by the kernel's own count. From their network namespace."""
    lines = Path("/proc/thread-self/net/dev").read_text().splitlines()[2:]
    rows = (line.replace(":", " ").split() for line in lines)
    return sum(int(row[2]) for row in rows if row[0] in instance.record.ports.values())


def _outages(instance: Instance) -> tuple[int, int | None]:
    """The frames that found no switch, and the arrivals when it went, if it is still gone."""
    with suppress(FileNotFoundError, ValueError):
        missed, since = json.loads((instance.folder / "outages.json").read_text())
        return missed, since
    return 0, None


def _note(instance: Instance, missed: int, since: int | None) -> None:
    with suppress(OSError):
        (draft := instance.folder / "outages.new").write_text(json.dumps([missed, since]))
        draft.replace(draft.with_suffix(".json"))


def note_switch_gone(instance: Instance) -> None:
    missed, since = _outages(instance)
    _note(instance, missed, _arrivals(instance) if since is None else since)


def note_switch_back(instance: Instance) -> None:
    missed, since = _outages(instance)
    if since is not None:
        _note(instance, missed + max(0, _arrivals(instance) - since), None)


def add_edges(instance: Instance, account: dict[str, Any]) -> None:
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
    account["dropped"] |= before | after
    account["packets_in"] += sum(before.values())
    account["packets_out"] -= sum(after.values())
