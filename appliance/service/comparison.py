"""What a change would do to the alerts and drops of a capture."""

import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from appliance.chain.chainfile import ChainFile
from appliance.core.progress import Progress
from appliance.functions import inspection
from appliance.rules import exceptions, store
from appliance.service import replay, replay_drops
from appliance.service.results import BeforeAndAfter, Comparison, DroppedFlow, RuleAlerts
from appliance.sets import versions

FLOWS_SHOWN = 10

_ENDS = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")
_PLACE = ("timestamp", *_ENDS)


class _Alert(NamedTuple):
    gid: int
    sid: int
    action: str
    place: tuple[object, ...]


@dataclass(frozen=True)
class Outcome:
    """Of one replay."""

    packets: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    dropped_flows: dict[str, list[DroppedFlow]] = field(default_factory=dict)
    alerts: Counter[_Alert] = field(default_factory=Counter)
    messages: dict[tuple[int, int], str] = field(default_factory=dict)
    """By GID and SID."""


def _dropped_flows(records: Path) -> dict[str, list[DroppedFlow]]:
    packets: dict[str, Counter[tuple[object, ...]]] = defaultdict(Counter)
    with records.open() as lines:
        for record in map(json.loads, lines):
            drop = record["drop"]
            packets[drop["reason"]][tuple(map(record.get, _ENDS))] += drop["packets"]
    return {
        reason: [
            DroppedFlow.model_validate(dict(zip(_ENDS, ends, strict=True), packets=count))
            for ends, count in flows.most_common(FLOWS_SHOWN)
        ]
        for reason, flows in packets.items()
    }


def _excepted(chain: ChainFile) -> set[str]:
    """The rules of which its engines may have copies."""
    pinned = inspection.newest_sets(chain) if chain.sets is None else chain.sets
    sets = (store.version(name, n) for name, n in pinned.items() if not versions.is_list(name))
    return {each.identity for found in sets for each in found.recipe.exceptions}


def outcome(
    chain: ChainFile,
    capture: Path,
    fix_checksums: bool,
    progress: Progress,
    runtime: str | None = None,
) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp") as scratch:
        summary = replay.run(chain, capture, Path(scratch), fix_checksums, progress, runtime)
        flows = _dropped_flows(Path(scratch, replay_drops.RECORDS))
        found = Outcome(summary.packets_in, summary.dropped, summary.warnings, flows)
        excepted = _excepted(chain)
        with Path(scratch, "alerts.jsonl").open() as lines:
            for alert in map(json.loads, lines):
                rule = alert["alert"]
                identity = exceptions.owner(rule.get("gid", 1), rule["signature_id"], excepted)
                found.messages[identity] = rule["signature"]
                place = tuple(map(alert.get, _PLACE))
                found.alerts[_Alert(*identity, rule["action"], place)] += 1
    return found


def _by_rule(alerts: Counter[_Alert], source: Outcome) -> list[RuleAlerts]:
    counts: Counter[tuple[int, int, str]] = Counter()
    for alert, count in alerts.items():
        counts[alert.gid, alert.sid, alert.action] += count
    return [
        RuleAlerts(gid=gid, sid=sid, action=action, alerts=n, message=source.messages[gid, sid])
        for (gid, sid, action), n in counts.most_common()
    ]


def compare(before: Outcome | None, after: Outcome) -> Comparison:
    """Without `before`, all that happens is new."""
    before = before or Outcome()
    return Comparison(
        packets=after.packets,
        alerts=BeforeAndAfter(before=before.alerts.total(), after=after.alerts.total()),
        appear=_by_rule(after.alerts - before.alerts, after),
        vanish=_by_rule(before.alerts - after.alerts, before),
        stay=_by_rule(after.alerts & before.alerts, after),
        dropped={
            reason: BeforeAndAfter(
                before=before.dropped.get(reason, 0), after=after.dropped.get(reason, 0)
            )
            for reason in sorted({*before.dropped, *after.dropped})
        },
        dropped_flows=after.dropped_flows,
        warnings=after.warnings,
    )
