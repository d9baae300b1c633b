"""Prometheus metrics."""

from collections.abc import Iterator
from typing import Any

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from appliance.alerts import forwarding, store
from appliance.core.rpc import UnreachableError
from webui.api.routing import ask, route

Samples = list[tuple[list[str], float]]


def _family(name: str, about: str, labels: list[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tandem_{name}", about, labels=labels)
    for values, number in samples:
        family.add_metric(values, number)
    return family


def _of_chains(chains: list[dict[str, Any]]) -> Iterator[Metric]:
    counted = [(each["name"], each) for each in chains if "packets_in" in each]
    up: Samples = [([each["name"]], each["state"] == "up") for each in chains]
    yield _family("chain_up", "1 if it has no problem", ["chain"], up)
    pending: Samples = [([each["name"]], len(each["unapplied"])) for each in chains]
    yield _family("unapplied_changes", "Changes that it lacks", ["chain"], pending)
    for key in ("packets_in", "packets_made", "packets_out", "bytes_in"):
        yield _family(
            f"{key}_total", key, ["chain"], [([name], each[key]) for name, each in counted]
        )
    flows: Samples = [([name], each["flows"]["active"]) for name, each in counted]
    yield _family("flows", "Flows in the table", ["chain"], flows)
    drops = [([name, why], n) for name, each in counted for why, n in each["dropped"].items()]
    yield _family("dropped_total", "Packets dropped", ["chain", "reason"], drops)
    steps = [
        ([name, str(number), how], step[how])
        for name, each in counted
        for number, step in enumerate(each["steps"], 1)
        for how in ("inspected", "bypassed", "uninspected")
        if how in step
    ]
    yield _family("step_packets_total", "At inspect steps", ["chain", "step", "how"], steps)
    restarts = [([c["name"], p["name"]], p["restarts"]) for c in chains for p in c["processes"]]
    yield _family("restarts_total", "Restarts", ["chain", "process"], restarts)


def _of_engines(chains: list[dict[str, Any]]) -> Iterator[Metric]:
    steps = [
        ([chain["name"], str(number)], step)
        for chain in chains
        for number, step in enumerate(chain.get("steps", []), 1)
        if step["kind"] == "inspect"
    ]
    resets = [(place, step["flows_reset"]) for place, step in steps if "flows_reset" in step]
    about = "Connections that an inspect step could not carry on, and reset"
    yield _family("step_flows_reset_total", about, ["chain", "step"], resets)

    labels = ["chain", "step", "worker"]
    reports = [
        ([*place, worker["name"]], worker["engine"] or {})
        for place, step in steps
        for worker in step["workers"]
    ]
    skips = [
        ([*place, reason], count)
        for place, report in reports
        for reason, count in report.get("skipped", {}).items()
    ]
    about = "Times that an engine left something uninspected"
    yield _family("engine_skipped_total", about, [*labels, "reason"], skips)
    for key, about in (
        ("used", "Memory that an engine holds in a pool"),
        ("limit", "The most that the pool may hold, or 0 for no limit"),
    ):
        sizes = [
            ([*place, name], pool[key])
            for place, report in reports
            for name, pool in report.get("memory", {}).items()
        ]
        yield _family(f"engine_memory_{key}_bytes", about, [*labels, "pool"], sizes)


class _Collector(Collector):
    def collect(self) -> Iterator[Metric]:
        try:
            chains, answers = ask("status"), True
        except UnreachableError:
            chains, answers = [], False
        yield _family("controller_up", "1 if it answers", [], [([], answers)])
        yield from _of_chains(chains)
        yield from _of_engines(chains)
        with store.connect() as db:
            totals, size = store.fact(db, "totals", {}), store.size_bytes(db)
            forwarders: dict[str, Any] = forwarding.state(db)
        for key in ("stored", "expired", "unreadable", "bytes_lost"):
            yield _family(f"alerts_{key}_total", f"Alerts: {key}", [], [([], totals.get(key, 0))])
        yield _family("alert_store_bytes", "The store's size", [], [([], size)])
        behind = [([name], each["behind"]) for name, each in forwarders.items()]
        yield _family("alerts_unforwarded", "Alerts that wait", ["forwarder"], behind)


@route("GET", "/metrics", "viewer", streams=("text/plain",))
def exposition() -> Response:
    """Prometheus metrics. Also at /metrics."""
    return Response(generate_latest(_Collector()), content_type=CONTENT_TYPE_LATEST)
