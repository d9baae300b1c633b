"""What the output of `tandem rules` and of `tandem lists` has in common."""

from collections.abc import Sequence
from datetime import datetime

from appliance.cli import render
from appliance.core.text import printable
from appliance.lists.results import ListSourceState, ListVersion
from appliance.rules.results import SetVersion, SourceState
from appliance.service.results import Comparison, SetRollout

SHOWN = 20


def say(text: str) -> None:
    render.out.print(printable(text))


def _some(lines: list[str]) -> None:
    for line in lines[:SHOWN]:
        say(f"  {line}")
    if lines[SHOWN:]:
        say(f"  and {len(lines) - SHOWN:,} more. --json lists them all")


def section(title: str, lines: list[str], whole: bool = False) -> None:
    if lines:
        say(f"{title}:")
        say("\n".join(f"  {line}" for line in lines)) if whole else _some(lines)


def when(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else "built in"


def source(state: SourceState | ListSourceState) -> str:
    text = f"{state.name}: {state.location}"
    if feed := state.feed:
        text += f", checked {when(feed.checked)}"
        text += f", every {feed.every_hours:g} h" if feed.every_hours else ""
        text += " and applied" if feed.applies else ""
        text += f". It failed: {feed.error}" if feed.error else ""
    return text


def history(versions: Sequence[SetVersion | ListVersion]) -> None:
    for each in versions:
        say(f"{each.version:>4}  {when(each.created)}  {each.author}: {each.note}")
    if not versions:
        say("It is built in and has never been changed, so it has no saved versions.")


def effect(change: Comparison) -> None:
    render.warnings(change.warnings)
    alerts = change.alerts
    say(f"In the capture: {alerts.before:,} alerts before, and {alerts.after:,} after")
    for way, rules in (("appear", change.appear), ("vanish", change.vanish)):
        lines = [f"{r.alerts:>6,} {r.action}  {r.gid}:{r.sid}  {r.message}" for r in rules]
        section(f"Alerts that {way}", lines)
    drops = change.dropped.items()
    section("Drops", [f"{name}: {n.before:,} before, {n.after:,} after" for name, n in drops])


def applied(result: SetRollout) -> None:
    for chain in result.applied:
        render.warnings(chain.warnings)
        say(f"Version {result.version} of {result.name} is applied to {chain.name}")
        render.members(chain.members)
    if not result.applied and not result.failed:
        say(
            f"No chain that is up uses {result.name}. A chain that you start gets its newest "
            "version."
        )
