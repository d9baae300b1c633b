"""The output of `tandem rules` for people."""

from appliance.cli import render, render_sets
from appliance.cli.render_sets import say, section, when
from appliance.rules.results import (
    FoundRules,
    Judgement,
    ListedSet,
    PolicyLine,
    Refusal,
    RuleCounts,
    RuleDetails,
    SetChange,
    SetCheck,
    SetDetails,
    SetDifference,
    SetSummary,
    SetUpdate,
)
from appliance.rules.syntax import Rejection
from appliance.service.results import (
    FeedUpdate,
    RuleCost,
    RuleCosts,
    TriedDifference,
)


def _counts(counts: RuleCounts | SetSummary) -> str:
    text = f"{counts.enabled:,} enabled ({counts.drop:,} drop), {counts.disabled:,} off"
    text += f" ({counts.silent:,} silent)" if counts.silent else ""
    rejected = len(counts.rejected) if isinstance(counts, SetSummary) else counts.rejected
    return text + (f", {rejected:,} rejected" if rejected else "")


def _rejected(rejected: list[Rejection]) -> None:
    section("Left out", [f"{each.file}:{each.line}: {each.reason}" for each in rejected])


def _rule(rule: RuleDetails) -> str:
    return f"{rule.gid}:{rule.sid:<9} {rule.state:<6} {rule.message}"


def checked(result: SetCheck) -> None:
    rejected = len(result.rejected)
    say(f"{result.enabled:,} enabled, {result.disabled:,} disabled, {rejected:,} rejected")
    _rejected(result.rejected)


def changed(result: SetChange | SetUpdate, will_apply: bool = False) -> None:
    how = "is now" if result.changed else "is still"
    say(f"{result.name} {how} version {result.version}: {_counts(result)}")
    _rejected(result.rejected[: result.newly_rejected])
    notes = result.new_notes if isinstance(result, SetUpdate) else result.notes
    section("Notes", notes, whole=True)
    chains = result.applied if isinstance(result, FeedUpdate) else []
    for chain in chains:
        say(f"It is applied to {chain.name}")
    if result.changed and not (chains or will_apply):
        say(f"To apply it to the chains that are up, run `tandem rules apply {result.name}`.")


def listing(sets: list[ListedSet]) -> None:
    for each in sets:
        running = ", ".join(map(str, each.running))
        say(
            f"{each.name:<16} version {each.version:<4} {when(each.created):<17} "
            + _counts(each.counts)
            + (f"; version {running} is applied" if running else "")
        )


def _policy_line(line: PolicyLine) -> str:
    facts = [f"{line.selected:,} selected"]
    if line.is_outdated and line.woken:
        facts.append("from an earlier release")
    elif line.action in ("alert", "drop") and not line.origin:
        facts += {"shipped": ["--wake"], "all": ["--wake-all"]}.get(line.among, [])
    counted = {
        "left off": line.stayed_off,
        "turned on again": line.woken,
        "on anyway": line.overruled,
    }
    facts += [f"{count:,} {what}" for what, count in counted.items() if count]
    return f"{line.action}: {line.selects} {line.origin}".rstrip() + f" ({', '.join(facts)})"


def _judge(judge: Judgement | Refusal) -> str:
    where = f"in step {judge.step} of {judge.chain}" if judge.chain else "with its default settings"
    return f"{judge.engine.title()} {where}"


def _judgement(name: str, found: Judgement) -> str:
    text = f"{_judge(found)}: {found.rejected:,} rejected"
    if found.unchecked:
        text += f", {found.unchecked:,} not checked yet"
    if not found.decides:
        return f"{text}. `--engine {found.engine}` shows which"
    return f"{text}. Run `tandem rules check {name}`" if found.unchecked else text


def shown(result: SetDetails) -> None:
    say(f"{result.name}, version {result.version}: {_counts(result)}")
    numbered = {
        "Policy": list(map(_policy_line, result.policy)),
        "Edits": [f"{e.selects}: {e.find!r} becomes {e.replace!r}" for e in result.edits],
        "Filters": ["; ".join(each.statements) for each in result.filters],
        "Exceptions": [each.describe() for each in result.exceptions],
    }
    section("Sources", list(map(render_sets.source, result.sources)), whole=True)
    for title, lines in numbered.items():
        section(title, [f"{n}. {line.strip()}" for n, line in enumerate(lines, 1)], whole=True)
    section("Overrides", list(map(" ".join, result.overrides.items())), whole=True)
    section("Silent", list(map(": ".join, result.silent_rules.items())))
    section("Engines", [_judgement(result.name, each) for each in result.judgements], whole=True)
    _rejected(result.rejected)
    section("Notes", result.notes, whole=True)


def found(result: FoundRules) -> None:
    for rule in result.rules:
        say(_rule(rule))
        if rule.state == "rejected" and result.total > 1:
            say(f"  {rule.reason}")
    if result.total == 1:
        [rule] = result.rules
        say(f"  {rule.file}:{rule.line}  {rule.reason}\n  {rule.text}")
        for each in rule.refusals[rule.state == "rejected" :]:
            say(f"  {_judge(each)} rejects it: {each.reason}")
    elif not result.rules or result.total > len(result.rules):
        say(f"{result.total:,} rules match.")


def difference(result: SetDifference) -> None:
    say(
        f"{result.name}, from version {result.old} to {result.new}: {len(result.added):,} added, "
        f"{len(result.removed):,} removed, {len(result.changed):,} changed"
        + (f", {len(result.rejected):,} rejected" if result.rejected else "")
    )
    section("Added", list(map(_rule, result.added)))
    section("Removed", list(map(_rule, result.removed)))
    section(
        "Changed", [f"{_rule(r)} (was {r.was.state}, revision {r.was.rev})" for r in result.changed]
    )
    section("Rejected", [f"{r.gid}:{r.sid:<9} {r.message}: {r.reason}" for r in result.rejected])
    section("Data files", result.data_files)
    section("Filters added", result.filters_added)
    section("Filters removed", result.filters_removed)
    section("Exceptions added", [each.describe() for each in result.exceptions_added])
    section("Exceptions removed", [each.describe() for each in result.exceptions_removed])
    section("Notes", result.notes, whole=True)
    if isinstance(result, TriedDifference):
        render_sets.effect(result.effect)


def _about(rule: RuleCost) -> str:
    text = "no fast pattern"
    if pattern := rule.fast_pattern:
        text = f'fast pattern {"!" * pattern.negated}"{pattern.content}" in {pattern.buffer}'
    if rule.state is None:
        return f"{text}; from another source"
    return f"{text}; silent, and loaded only for its flowbits" if rule.state == "silent" else text


def costs(result: RuleCosts) -> None:
    render.warnings(result.warnings)
    name, chain = result.name, result.chain
    where = f"in step {result.step} of {chain}" if chain else "with its default settings"
    say(f"{result.engine.title()} ran version {result.version} of {name} {where}.")
    say(
        f"Packets inspected: {result.packets:,}, in {1000 * result.engine_seconds:,.1f} ms. "
        f"Rules checked: {result.rules_checked:,}, in {1000 * result.checks_seconds:,.1f} ms of "
        "that."
    )
    if not result.rules:
        return
    say(f"\n{'Share':>6} {'Time, ms':>9} {'Checks':>10} {'Alerts':>7}  Rule")
    for rule in result.rules:
        figures = (
            f"{rule.share:6.2%} {1000 * rule.seconds:9,.2f} {rule.checks:10,} {rule.alerts:7,}"
        )
        say(f"{figures}  {rule.gid}:{rule.sid}  {rule.message}")
        say(f"{'':{len(figures)}}  {_about(rule)}")
    if rest := result.rules_checked - len(result.rules):
        say(f"and {rest:,} more. `-n 0` lists them all")
    say(
        f"\nTurn off a rule that you do not need: `tandem rules set {name} off --sid SID`.\n"
        "Or mark a rarer content as its fast_pattern, in a copy among the local rules: "
        f"`tandem rules local {name} --edit`."
    )
