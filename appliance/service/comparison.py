"""What a change would do to the alerts and drops of a capture."""

import json
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.chain.chainfile import ChainFile
from appliance.runtime.status import ReplaySummary
from appliance.service import replay

_PLACE = ("timestamp", "proto", "src_ip", "src_port", "dest_ip", "dest_port")


@dataclass(frozen=True)
class Outcome:
    summary: ReplaySummary
    alerts: Counter[tuple[Any, ...]]
    """By GID, SID, action and place."""
    messages: dict[tuple[int, int], str]


def outcome(
    chain: ChainFile, capture: Path, fix_checksums: bool, progress: replay.Progress
) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp") as scratch:
        summary = replay.run(chain, capture, Path(scratch), fix_checksums, progress)
        found = Outcome(summary, Counter(), {})
        with Path(scratch, "alerts.jsonl").open() as lines:
            for alert in map(json.loads, lines):
                rule = alert["alert"]
                identity = rule.get("gid", 1), rule["signature_id"]
                found.messages[identity] = rule["signature"]
                found.alerts[*identity, rule["action"], *map(alert.get, _PLACE)] += 1
    return found


def _by_rule(alerts: Counter[tuple[Any, ...]], source: Outcome) -> list[dict[str, Any]]:
    counts: Counter[tuple[int, int, str]] = Counter()
    for (gid, sid, action, *_), count in alerts.items():
        counts[gid, sid, action] += count
    return [
        {
            "gid": gid,
            "sid": sid,
            "action": action,
            "alerts": n,
            "message": source.messages[gid, sid],
        }
        for (gid, sid, action), n in counts.most_common()
    ]


def compare(before: Outcome | None, after: Outcome) -> dict[str, Any]:
    """Without `before`, all that happens is new."""
    nothing = after.summary.model_copy(update={"dropped": {}, "alerts": 0})
    before = before or Outcome(nothing, Counter(), {})
    drops = before.summary.dropped, after.summary.dropped
    return {
        "packets": after.summary.packets_in,
        "alerts": {"before": before.summary.alerts, "after": after.summary.alerts},
        "appear": _by_rule(after.alerts - before.alerts, after),
        "vanish": _by_rule(before.alerts - after.alerts, before),
        "dropped": {
            reason: {"before": drops[0].get(reason, 0), "after": drops[1].get(reason, 0)}
            for reason in sorted({*drops[0], *drops[1]})
        },
        "warnings": after.summary.warnings,
    }
