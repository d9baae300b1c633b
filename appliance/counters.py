"""Joins the counters of the front end, the workers and the switch into one account."""

from dataclasses import asdict
from typing import Any

from appliance.plan import FRONT, recorder_name
from appliance.runtime.instance import Instance
from ovs.switch import PortCounters

SIDES = ("inside", "outside")


def _outline(steps: list[dict[str, Any]]) -> list[tuple[str, int]]:
    return [(step["kind"], len(step.get("workers", []))) for step in steps]


def _planned(instance: Instance) -> list[tuple[str, int]]:
    """A front end in a guest is not trusted to say what steps it has."""
    found = []
    for index, (shown, step) in enumerate(
        zip(instance.record.steps, instance.record.fixed["steps"], strict=True)
    ):
        kind, records = (
            shown["kind"],
            recorder_name(instance.slot(index)) in instance.record.functions,
        )
        workers = 1 if records else step[kind].get("workers", 0)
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


def add_edges(account: dict[str, Any], ports: dict[str, PortCounters]) -> None:
    """Widen the front end's account to run from one edge port to the other."""
    sides = ("span",) if "span" in ports else SIDES
    edges = [ports[side] for side in sides]
    before = {
        "edge_overflow": sum(port.rx_dropped for port in edges),
        "edge_unusable": sum(port.rx_errors for port in edges),
        "switch_overflow": sum(ports[f"{FRONT}-{side}"].tx_dropped for side in sides),
    }
    after = {"edge_send_failed": sum(port.tx_dropped + port.tx_errors for port in edges)}
    account["dropped"] |= before | after
    account["packets_in"] += sum(before.values())
    account["packets_out"] -= sum(after.values())
