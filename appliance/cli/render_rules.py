"""The output of `tandem rules` for people."""

from collections.abc import Sequence
from datetime import datetime

from appliance.cli import render
from appliance.core.text import printable
from appliance.rules.results import (
    FoundRules,
    ListedSet,
    PolicyLine,
    RuleCounts,
    RuleDetails,
    SetChange,
    SetCheck,
    SetDetails,
    SetDifference,
    SetSummary,
    SetUpdate,
    SetVersion,
    SourceState,
)
from appliance.rules.syntax import Rejection
from appliance.service.results import (
    Comparison,
    FeedUpdate,
    RuleCost,
    RuleCosts,
    SetRollout,
    TriedDifference,
)

SHOWN = 20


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


def _counts(counts: RuleCounts | SetSummary) -> str:
    text = f"{counts.enabled:,} enabled ({counts.drop:,} drop), {counts.disabled:,} off"
    return text + (f" ({counts.silent:,} silent)" if counts.silent else "")


def _rejected(rejected: list[Rejection]) -> None:
    _section("Left out", [f"{each.file}:{each.line}: {each.reason}" for each in rejected])


def _rule(rule: RuleDetails) -> str:
    return f"{rule.gid}:{rule.sid:<9} {rule.state:<7}{rule.message}"


def checked(result: SetCheck) -> None:
    rejected = len(result.rejected)
    _say(f"{result.enabled:,} enabled, {result.disabled:,} disabled, {rejected:,} rejected")
    _rejected(result.rejected)


def changed(result: SetChange | SetUpdate) -> None:
    how = "is now" if result.changed else "is still"
    _say(f"{result.name} {how} version {result.version}: {_counts(result)}")
    _rejected(result.rejected)
    notes = result.new_notes if isinstance(result, SetUpdate) else result.notes
    _section("Notes", notes, whole=True)
    chains = result.applied if isinstance(result, FeedUpdate) else []
    for chain in chains:
        _say(f"{chain.name} runs it")
    if result.changed and not chains:
        _say(f"Live chains get it with `tandem rules apply {result.name}`.")


def updated(results: Sequence[SetUpdate]) -> None:
    for result in results:
        changed(result)


def listing(sets: list[ListedSet]) -> None:
    for each in sets:
        running = ", ".join(map(str, each.running))
        _say(
            f"{each.name:<16} version {each.version:<4} {_time(each.created):<17} "
            + _counts(each.counts)
            + (f"; version {running} is live" if running else "")
        )


def _source(source: SourceState) -> str:
    text = f"{source.name}: {source.location}"
    if feed := source.feed:
        text += f", checked {_time(feed.checked)}"
        text += f", every {feed.every_hours:g} h" if feed.every_hours else ""
        text += " and applied" if feed.applies else ""
        text += f". It failed: {feed.error}" if feed.error else ""
    return text


def _policy_line(line: PolicyLine) -> str:
    facts = [f"{line.selected:,} selected"]
    if line.is_outdated and line.woken:
        facts.append("from an earlier release")
    elif line.action in ("alert", "drop") and not line.origin:
        facts += {"shipped": ["--wake"], "all": ["--wake-all"]}.get(line.among, [])
    counted = {
        "left off": line.stayed_off,
        "turned on again": line.woken,
        "on all the same": line.overruled,
    }
    facts += [f"{count:,} {what}" for what, count in counted.items() if count]
    return f"{line.action}: {line.selects} {line.origin}".rstrip() + f" ({', '.join(facts)})"


def shown(result: SetDetails) -> None:
    _say(f"{result.name}, version {result.version}: {_counts(result)}")
    numbered = {
        "Policy": list(map(_policy_line, result.policy)),
        "Edits": [f"{e.selects}: {e.find!r} becomes {e.replace!r}" for e in result.edits],
        "Filters": ["; ".join(each.statements) for each in result.filters],
        "Exceptions": [each.describe() for each in result.exceptions],
    }
    _section("Sources", list(map(_source, result.sources)), whole=True)
    for title, lines in numbered.items():
        _section(title, [f"{n}. {line.strip()}" for n, line in enumerate(lines, 1)], whole=True)
    _section("Overrides", list(map(" ".join, result.overrides.items())), whole=True)
    _section("Silent", list(map(": ".join, result.silent_rules.items())))
    _rejected(result.rejected)
    _section("Notes", result.notes, whole=True)


def found(result: FoundRules) -> None:
    for rule in result.rules:
        _say(_rule(rule))
    if result.total == 1:
        [rule] = result.rules
        _say(f"  {rule.file}:{rule.line}  {rule.reason}\n  {rule.text}")
    elif not result.rules or result.total > len(result.rules):
        _say(f"{result.total:,} rules fit.")


def history(versions: list[SetVersion]) -> None:
    for each in versions:
        _say(f"{each.version:>4}  {_time(each.created)}  {each.author}: {each.note}")
    if not versions:
        _say("It is as it came.")


def _effect(effect: Comparison) -> None:
    render.warnings(effect.warnings)
    alerts = effect.alerts
    _say(f"In the capture: {alerts.before:,} alerts before, and {alerts.after:,} after")
    for way, rules in (("appear", effect.appear), ("vanish", effect.vanish)):
        lines = [f"{r.alerts:>6,} {r.action}  {r.gid}:{r.sid}  {r.message}" for r in rules]
        _section(f"Alerts that {way}", lines)
    drops = effect.dropped.items()
    _section("Drops", [f"{name}: {n.before:,} before, {n.after:,} after" for name, n in drops])


def difference(result: SetDifference) -> None:
    _say(
        f"{result.name}, from version {result.old} to {result.new}: {len(result.added):,} added, "
        f"{len(result.removed):,} removed, {len(result.changed):,} changed"
    )
    _section("Added", list(map(_rule, result.added)))
    _section("Removed", list(map(_rule, result.removed)))
    _section(
        "Changed", [f"{_rule(r)} (was {r.was.state}, revision {r.was.rev})" for r in result.changed]
    )
    _section("Filters added", result.filters_added)
    _section("Filters removed", result.filters_removed)
    _section("Exceptions added", [each.describe() for each in result.exceptions_added])
    _section("Exceptions removed", [each.describe() for each in result.exceptions_removed])
    _section("Notes", result.notes, whole=True)
    if isinstance(result, TriedDifference):
        _effect(result.effect)


def _about(rule: RuleCost) -> str:
    text = "no fast pattern"
    if pattern := rule.fast_pattern:
        text = f'fast pattern {"!" * pattern.negated}"{pattern.content}" in {pattern.buffer}'
    if rule.state is None:
        return f"{text}; from another source"
    return f"{text}; runs silently, for its flowbits" if rule.state == "silent" else text


def costs(result: RuleCosts) -> None:
    render.warnings(result.warnings)
    name, chain = result.name, result.chain
    where = f"in step {result.step} of {chain}" if chain else "with its default settings"
    _say(f"{result.engine.title()} ran version {result.version} of {name} {where}.")
    _say(
        f"Packets inspected: {result.packets:,}, in {1000 * result.engine_seconds:,.1f} ms. "
        f"Rules checked: {result.rules_checked:,}, in {1000 * result.checks_seconds:,.1f} ms of "
        "that."
    )
    if not result.rules:
        return
    _say(f"\n{'Share':>6} {'Time, ms':>9} {'Checks':>10} {'Alerts':>7}  Rule")
    for rule in result.rules:
        figures = (
            f"{rule.share:6.2%} {1000 * rule.seconds:9,.2f} {rule.checks:10,} {rule.alerts:7,}"
        )
        _say(f"{figures}  {rule.gid}:{rule.sid}  {rule.message}")
        _say(f"{'':{len(figures)}}  {_about(rule)}")
    if rest := result.rules_checked - len(result.rules):
        _say(f"and {rest:,} more. `-n 0` lists them all")
    _say(
        f"\nTurn off a rule that you do not need: `tandem rules set {name} off --sid SID`.\n"
        "Or mark a rarer content as its fast_pattern, in a copy among the local rules: "
        f"`tandem rules local {name} --edit`."
    )


def applied(result: SetRollout) -> None:
    for chain in result.applied:
        render.warnings(chain.warnings)
        _say(f"{chain.name} now runs version {result.version} of {result.name}")
    if not result.applied and not result.failed:
        _say(f"No live chain uses {result.name}. The next to start gets its newest version.")
