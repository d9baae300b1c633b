"""Prometheus metrics."""

from collections import Counter
from collections.abc import Callable, Iterator

from flask import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from appliance.alerts import event_logs, store
from appliance.chain.steps import KINDS, status
from appliance.chain.steps.inspect import EVENT_TYPES
from appliance.core.rpc import UnreachableError
from appliance.events import store as event_store
from appliance.forwarding import targets
from appliance.forwarding.model import TargetState
from appliance.runtime.status import ChainStatus
from appliance.service.cluster_status import ClusterStatus
from appliance.service.member_status import MemberStatus
from webui.api.cluster import get_cluster
from webui.api.routing import ask, route

Samples = list[tuple[list[str], float]]

_EVENT_TYPES = (*EVENT_TYPES.values(), *event_logs.FRONT_TYPES)


def _family(name: str, about: str, labels: list[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"tandem_{name}", about, labels=labels)
    for values, number in samples:
        family.add_metric(values, number)
    return family


def _of_health(chains: list[ChainStatus]) -> Iterator[Metric]:
    up: Samples = [([each.name], each.state == "up") for each in chains]
    yield _family("chain_up", "1 if it has no problem", ["chain"], up)
    passing: Samples = [([each.name], each.traffic == "passes") for each in chains]
    yield _family("chain_passing", "1 if nothing holds up any of its traffic", ["chain"], passing)
    if paths := [([each.name], float(each.path.state == "in")) for each in chains if each.path]:
        yield _family("chain_in_path", "1 if this member is in its path", ["chain"], paths)
    causes = Counter((c.name, each.reason, each.subject) for c in chains for each in c.causes)
    problems: Samples = [([*labels], count) for labels, count in causes.items()]
    yield _family("chain_problems", "Why it is degraded", ["chain", "reason", "subject"], problems)


def _of_ports(chains: list[ChainStatus]) -> Iterator[Metric]:
    labels = ["chain", "name", "port"]
    ports = [([c.name, each.name, each.port], each) for c in chains for each in c.port_states]
    up: Samples = [(values, port.state == "up") for values, port in ports]
    yield _family("port_up", "1 if the port has no problem", labels, up)
    packets: Samples = [
        ([*values, direction], count)
        for values, port in ports
        for direction, count in (("in", port.packets_in), ("out", port.packets_out))
        if count is not None
    ]
    yield _family("port_packets_total", "Packets at a port", [*labels, "direction"], packets)


def _of_chains(chains: list[ChainStatus]) -> Iterator[Metric]:
    counted = [each for each in chains if each.has_counters]
    pending: Samples = [([each.name], len(each.unapplied)) for each in chains]
    yield _family("unapplied_changes", "Changes that it lacks", ["chain"], pending)
    for key, about in (
        ("packets_in", "Packets received, whether or not they then passed"),
        ("packets_made", "Packets that the chain made itself, such as resets"),
        ("packets_out", "Packets delivered"),
        ("bytes_in", "Bytes received, whether or not they then passed"),
        ("bytes_out", "Bytes delivered"),
    ):
        known = (([each.name], getattr(each, key)) for each in counted)
        totals: Samples = [each for each in known if each[1] is not None]
        yield _family(f"{key}_total", about, ["chain"], totals)
    flows: Samples = [([each.name], each.flows.active) for each in counted]
    yield _family("flows", "Flows in the table", ["chain"], flows)
    room: Samples = [([each.name], each.flows.max) for each in counted]
    yield _family("flows_max", "How many flows the table has room for", ["chain"], room)
    drops: Samples = [([c.name, why], n) for c in counted for why, n in c.dropped.items()]
    yield _family("dropped_total", "Packets dropped", ["chain", "reason"], drops)
    restarts: Samples = [([c.name, p.name], p.restarts) for c in chains for p in c.processes]
    yield _family("restarts_total", "Restarts", ["chain", "process"], restarts)


def _of_paths(chains: list[ChainStatus]) -> Iterator[Metric]:
    labels = ["chain", "path"]
    paths = [
        ([c.name, name], each)
        for c in chains
        if c.paths
        for name, each in c.paths.by_name().items()
    ]
    packets: Samples = [(values, each.packets) for values, each in paths]
    yield _family("path_packets_total", "Packets that took a path", labels, packets)
    sizes: Samples = [(values, each.bytes) for values, each in paths]
    yield _family("path_bytes_total", "Bytes that took a path", labels, sizes)


def _of_shards(chains: list[ChainStatus]) -> Iterator[Metric]:
    shards = [([c.name, str(index)], each) for c in chains for index, each in enumerate(c.shards)]
    for name, key, about in (
        ("shard_packets_total", "packets", "Packets of a shard's flows"),
        ("shard_offloaded_total", "offloaded", "Those of them that went past the front end"),
        ("shard_flows", "flows", "Flows in a shard's table"),
    ):
        values: Samples = [(labels, getattr(each, key)) for labels, each in shards]
        yield _family(name, about, ["chain", "shard"], values)


def _of_loads(chains: list[ChainStatus]) -> Iterator[Metric]:
    labels = ["chain", "stage", "step"]
    pollers = [([c.name, e.stage, str(e.step or "")], c, e) for c in chains for e in c.pollers]
    for key, about in (
        ("busy", "The share of the last two seconds in which a poller had work"),
        ("backlog", "The share in which it had a queue behind it"),
    ):
        shares: Samples = [
            ([*stage, each.name], getattr(each, f"{key}_percent") / 100)
            for stage, _, each in pollers
        ]
        yield _family(f"poller_{key}_ratio", about, [*labels, "poller"], shares)
    stages = {
        tuple(stage): bool(
            (slowest := chain.bottleneck) and (slowest.stage, slowest.step) == (e.stage, e.step)
        )
        for stage, chain, e in pollers
    }
    found: Samples = [([*stage], is_slowest) for stage, is_slowest in stages.items()]
    yield _family("bottleneck", "1 for the stage that cannot keep up", labels, found)


def _of_offloads(chains: list[ChainStatus]) -> Iterator[Metric]:
    offloads = [(each.name, each.offload) for each in chains if each.offload]
    for name, key, about in (
        ("offload_flows", "flows", "Flows on the switch's or the kernel's path"),
        ("offload_flows_max", "max", "How many flows those paths have room for"),
        ("offload_started_total", "started", "Times that a flow was offloaded"),
        ("offload_refused_total", "refused", "Times that a flow could not be offloaded"),
        ("offload_taken_back_total", "taken_back", "Times that a flow was taken back"),
    ):
        values: Samples = [([chain], getattr(each, key)) for chain, each in offloads]
        yield _family(name, about, ["chain"], values)
    works: Samples = [([chain], not each.problem) for chain, each in offloads]
    yield _family("offload_up", "1 if flows can be offloaded", ["chain"], works)


def _of_copies(chains: list[ChainStatus]) -> Iterator[Metric]:
    links: Samples = [
        ([chain.name, each.member], each.state != "broken")
        for chain in chains
        for each in chain.copy_links or []
    ]
    yield _family("copy_link_up", "1 unless the link to it is broken", ["chain", "member"], links)
    copies = [(each.name, each.copies) for each in chains if each.copies]
    for name, key, about in (
        ("held", "held", "Flows that other members carry"),
        ("picked_up_total", "picked_up", "Flows that have moved to this member"),
        ("lost_total", "lost", "Copies that found no room, or that its steps cannot use"),
        ("overflows_total", "overflows", "Changes that the peers got only by a full copy"),
        ("waited_total", "waited", "Packets that have waited for a copy"),
    ):
        values: Samples = [([chain], getattr(each, key)) for chain, each in copies]
        yield _family(f"copies_{name}", about, ["chain"], values)
    one_way: Samples = [([each.name], each.one_way.flows) for each in chains if each.one_way]
    yield _family("one_way_flows_total", "Connections seen in one direction", ["chain"], one_way)


def _of_steps(chains: list[ChainStatus]) -> Iterator[Metric]:
    found: dict[status.Metric, Samples] = {
        metric: [] for kind in KINDS.values() for metric in kind.STATUS.METRICS
    }
    for chain in chains:
        for number, step in enumerate(chain.steps, 1):
            for metric, labels, value in step.samples():
                found[metric].append(([chain.name, str(number), *labels], value))
    for metric, samples in found.items():
        yield _family(metric.name, metric.description, ["chain", "step", *metric.labels], samples)


def _of_queues(chains: list[ChainStatus]) -> Iterator[Metric]:
    waiting: Samples = [
        ([chain.name, str(number), name], count)
        for chain in chains
        for number, step in enumerate(chain.steps, 1)
        for name, count in step.queues().items()
    ]
    about = "Packets that wait for a worker, a recorder or a limit"
    yield _family("queue_packets", about, ["chain", "step", "queue"], waiting)


def _of_captures(chains: list[ChainStatus]) -> Iterator[Metric]:
    captures = [(each.name, each.capture) for each in chains if each.capture]
    for name, key, about in (
        ("packets_total", "packets", "Packets sent to the rolling capture"),
        ("missed_total", "missed", "Packets that it had no time for"),
        ("disk_bytes", "disk_bytes", "The size of its files"),
        ("oldest_seconds", "since", "The time that it goes back to"),
    ):
        known = (([chain], getattr(each, key)) for chain, each in captures)
        values: Samples = [each for each in known if each[1] is not None]
        yield _family(f"capture_{name}", about, ["chain"], values)


def _of_losses(chains: list[ChainStatus]) -> Iterator[Metric]:
    lost: Samples = []
    for chain in chains:
        lost.append(([chain.name, "alerts", "log"], chain.lost.alerts))
        lost.append(([chain.name, "records", "log"], chain.lost.records))
        if chain.event_log:
            lost.append(([chain.name, "records", "front"], chain.event_log.records_lost))
        if guests := chain.guests:
            records = sum(each.events_refused + each.events_lost for each in guests)
            lost.append(([chain.name, "alerts", "guest"], sum(g.alerts_refused for g in guests)))
            lost.append(([chain.name, "records", "guest"], records))
    about = "Alerts and records that never reached a store"
    yield _family("lost_total", about, ["chain", "kind", "where"], lost)
    logs = [(each.name, each.event_log) for each in chains if each.event_log]
    for key, about in (
        ("drops_left_out", "Drops past the drop log's rate, which it only counts"),
        ("flows_left_out", "Flows past the rate of firewall and nat records"),
    ):
        values: Samples = [([chain], getattr(log, key)) for chain, log in logs]
        yield _family(f"{key}_total", about, ["chain"], values)


def _of_stores(chains: list[ChainStatus]) -> Iterator[Metric]:
    """A series is there from 0 on, or else Prometheus would miss its first rise."""
    with store.connect() as db:
        totals, size, severities = store.totals(db), store.size_bytes(db), store.by_severity(db)
    for key, count in totals:
        yield _family(f"alerts_{key}_total", f"Alerts: {key}", [], [([], count)])
    yield _family("alert_store_bytes", "The store's size", [], [([], size)])
    raised: Samples = [
        ([chain, severity], severities.get(chain, {}).get(severity, 0))
        for chain in sorted({each.name for each in chains} | severities.keys())
        for severity in store.SEVERITIES
    ]
    yield _family("alerts_by_severity_total", "Alerts stored", ["chain", "severity"], raised)
    with event_store.connect() as db:
        stored = {name: each.stored for name, each in event_store.counts(db).items()}
    records: Samples = [([name], stored.get(name, 0)) for name in _EVENT_TYPES]
    yield _family("events_stored_total", "Records stored", ["event_type"], records)


def _of_targets(found: list[TargetState]) -> Iterator[Metric]:
    behind: Samples = [([each.name], each.behind) for each in found]
    yield _family("alerts_unforwarded", "The same as forward_behind", ["forwarder"], behind)
    failing: Samples = [([each.name], each.failing_since is not None) for each in found]
    yield _family("forward_failing", "1 if its last try failed", ["target"], failing)
    for name, key, about in (
        ("behind", "behind", "Records that are not yet known to have arrived"),
        ("last_success_seconds", "last_success", "When records last arrived, or 0"),
        ("sent_total", "sent", "Records that have arrived"),
        ("lost_total", "lost", "Records that retention removed before they were sent"),
        ("shortened_total", "shortened", "Records that lost fields to fit a message"),
    ):
        values: Samples = [([each.name], getattr(each, key) or 0) for each in found]
        yield _family(f"forward_{name}", about, ["target"], values)


def _of_feeds(problems: dict[str, dict[str, str]]) -> Metric:
    stale: Samples = [
        ([name, source], bool(problem))
        for name, sources in problems.items()
        for source, problem in sources.items()
    ]
    return _family("feed_stale", "1 if it is not up to date", ["set", "source"], stale)


def _of_cluster(cluster: ClusterStatus) -> Iterator[Metric]:
    """As this member sees it. Each member's own metrics have its chains in detail."""
    for name, about, value in (
        ("quorum", "1 if changes can be made from this member", cluster.has_quorum),
        ("voters", "Members that have a vote", cluster.voters),
        ("can_lose", "How many more may fail before changes stop", cluster.can_lose),
    ):
        yield _family(f"cluster_{name}", about, [], [([], value)])
    tests: dict[str, tuple[str, Callable[[MemberStatus], bool]]] = {
        "answers": ("1 if its daemon answers", lambda each: each.state != "silent"),
        "up": ("1 if it has no problem", lambda each: each.state == "up"),
        "draining": ("1 if it is drained", lambda each: each.is_draining),
    }
    for name, (about, test) in tests.items():
        values: Samples = [([each.name], test(each)) for each in cluster.members]
        yield _family(f"cluster_member_{name}", about, ["member"], values)
    releases: Samples = [([e.name, e.release], 1) for e in cluster.members if e.release]
    yield _family("cluster_member_info", "Its release", ["member", "release"], releases)
    labels = ["member", "chain"]
    chains = [([m.name, each.name], each) for m in cluster.members for each in m.chains]
    up: Samples = [(names, each.state == "up") for names, each in chains]
    yield _family("cluster_chain_up", "1 if it has no problem on that member", labels, up)
    paths: Samples = [(names, each.path.state == "in") for names, each in chains if each.path]
    yield _family("cluster_chain_in_path", "1 if that member is in its path", labels, paths)
    behind: Samples = [(n, e.deployment.state == "behind") for n, e in chains if e.deployment]
    yield _family("cluster_chain_behind", "1 if that member lacks a change to it", labels, behind)


class _Collector(Collector):
    def collect(self) -> Iterator[Metric]:
        try:
            chains = [ChainStatus.model_validate(each) for each in ask("status")]
            feeds, cluster, answers = ask("feed_problems"), get_cluster(), True
        except UnreachableError:
            chains, feeds, cluster, answers = [], {}, ClusterStatus(), False
        yield _family("controller_up", "1 if it answers", [], [([], answers)])
        yield from _of_health(chains)
        yield from _of_ports(chains)
        yield from _of_chains(chains)
        yield from _of_paths(chains)
        yield from _of_shards(chains)
        yield from _of_loads(chains)
        yield from _of_offloads(chains)
        yield from _of_copies(chains)
        yield from _of_steps(chains)
        yield from _of_queues(chains)
        yield from _of_captures(chains)
        yield from _of_losses(chains)
        yield from _of_stores(chains)
        yield from _of_targets(targets.states())
        yield _of_feeds(feeds)
        if cluster.member:
            yield from _of_cluster(cluster)


@route("GET", "/metrics", "viewer", streams=("text/plain",))
def exposition() -> Response:
    """Prometheus metrics. Also at /metrics."""
    return Response(generate_latest(_Collector()), content_type=CONTENT_TYPE_LATEST)
