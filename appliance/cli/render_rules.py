"""The output of `tandem rules` for people."""

from datetime import datetime
from typing import Any

from appliance.cli import render
from appliance.core.text import printable

SHOWN = 20

Result = dict[str, Any]


def _say(text: str) -> None:
    render.out.print(printable(text))


def _some(lines: list[str]) -> None:
    for line in lines[:SHOWN]:
        _say(f"  {line}")
    if lines[SHOWN:]:
        _say(f"  and {len(lines) - SHOWN:,} more. --json lists them all")


def _section(title: str, lines: list[str], whole: bool = False) -> None:
    if lines:
        _say(f"{title}:")
        _say("\n".join(f"  {line}" for line in lines)) if whole else _some(lines)


def _time(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else "built in"


def _counts(counts: Result) -> str:
    parts = [
        f"{counts['enabled']:,} enabled ({counts['drop']:,} drop)",
        f"{counts['disabled']:,} off",
    ]
    return ", ".join(parts) + (f" ({counts['silent']:,} silent)" if counts["silent"] else "")


def _rejected(result: Result) -> None:
    _section("Left out", ["{file}:{line}: {reason}".format(**each) for each in result["rejected"]])


def _rule(rule: Result) -> str:
    return f"{rule['gid']}:{rule['sid']:<9} {rule['state']:<7}{rule['message']}"


def checked(result: Result) -> None:
    rejected = len(result["rejected"])
    _say(f"{result['enabled']:,} enabled, {result['disabled']:,} disabled, {rejected:,} rejected")
    _rejected(result)


def changed(result: Result) -> None:
    how = "is now" if result["changed"] else "is still"
    _say(f"{result['name']} {how} version {result['version']}: {_counts(result)}")
    _rejected(result)
    _section("Notes", result["notes"], whole=True)
    for chain in result.get("applied", []):
        _say(f"{chain['name']} runs it")
    if result["changed"] and not result.get("applied"):
        _say(f"Live chains get it with `tandem rules apply {result['name']}`.")


def updated(results: list[Result]) -> None:
    for result in results:
        changed(result)


def listing(sets: list[Result]) -> None:
    for each in sets:
        running = ", ".join(map(str, each["running"]))
        _say(
            f"{each['name']:<16} version {each['version']:<4} {_time(each['created']):<17} "
            + _counts(each["counts"])
            + (f"; version {running} is live" if running else "")
        )


def _source(source: Result) -> str:
    text = f"{source['name']}: {source['location']}"
    if feed := source["feed"]:
        text += f", checked {_time(feed['checked'])}"
        text += f", every {feed['every_hours']:g} h" if feed["every_hours"] else ""
        text += " and applied" if feed["applies"] else ""
        text += f". It failed: {feed['error']}" if feed["error"] else ""
    return text


def shown(result: Result) -> None:
    _say(f"{result['name']}, version {result['version']}: {_counts(result)}")
    numbered = {
        "Policy": ["{action}: {selects} {origin}".format(**each) for each in result["policy"]],
        "Edits": ["{selects}: {find!r} becomes {replace!r}".format(**e) for e in result["edits"]],
        "Filters": ["; ".join(each["lines"]) for each in result["filters"]],
    }
    _section("Sources", list(map(_source, result["sources"])), whole=True)
    for title, lines in numbered.items():
        _section(title, [f"{n}. {line.strip()}" for n, line in enumerate(lines, 1)], whole=True)
    _section("Overrides", list(map(" ".join, result["overrides"].items())), whole=True)
    _section("Silent", list(map(": ".join, result["silent_rules"].items())))
    _rejected(result)
    _section("Notes", result["notes"], whole=True)


def found(result: Result) -> None:
    for rule in result["rules"]:
        _say(_rule(rule))
    if result["total"] == 1:
        [rule] = result["rules"]
        _say(f"  {rule['file']}:{rule['line']}  {rule['reason']}\n  {rule['text']}")
    elif not result["rules"] or result["total"] > len(result["rules"]):
        _say(f"{result['total']:,} rules fit.")


def history(versions: list[Result]) -> None:
    for each in versions:
        _say(f"{each['version']:>4}  {_time(each['created'])}  {each['author']}: {each['note']}")
    if not versions:
        _say("It is as it came.")


def _effect(effect: Result) -> None:
    render.warnings(effect["warnings"])
    _say("In the capture: {before:,} alerts before, and {after:,} after".format(**effect["alerts"]))
    for way in ("appear", "vanish"):
        lines = ["{alerts:>6,} {action}  {gid}:{sid}  {message}".format(**e) for e in effect[way]]
        _section(f"Alerts that {way}", lines)
    drops = effect["dropped"].items()
    _section(
        "Drops", [f"{name}: {n['before']:,} before, {n['after']:,} after" for name, n in drops]
    )


def difference(result: Result) -> None:
    counts = ", ".join(f"{len(result[way]):,} {way}" for way in ("added", "removed", "changed"))
    _say(f"{result['name']}, from version {result['from']} to {result['to']}: {counts}")
    _section("Added", list(map(_rule, result["added"])))
    _section("Removed", list(map(_rule, result["removed"])))
    was = "{} (was {state}, revision {rev})".format
    _section("Changed", [was(_rule(each), **each["was"]) for each in result["changed"]])
    _section("Filters added", result["filters_added"])
    _section("Filters removed", result["filters_removed"])
    _section("Notes", result["notes"], whole=True)
    if "effect" in result:
        _effect(result["effect"])


def applied(result: Result) -> None:
    for chain in result["applied"]:
        render.warnings(chain["warnings"])
        _say(f"{chain['name']} now runs version {result['version']} of {result['name']}")
    if not result["applied"] and not result["failed"]:
        _say(f"No live chain uses {result['name']}. The next to start gets its newest version.")
