"""The output of `tandem lists` for people."""

from appliance.cli import render_sets
from appliance.cli.render_sets import say, section
from appliance.lists.entries import MANY
from appliance.lists.kinds import Kind
from appliance.lists.results import (
    FoundEntries,
    ListChange,
    ListDetails,
    ListDifference,
    ListSourceState,
    ListSummary,
    ListUser,
    Lookup,
)
from appliance.service.results import ListFeedUpdate, TriedListDifference


def _about(found: ListSummary) -> str:
    size = f"{MANY[found.kind]}: {found.entries:,}"
    return size if found.kind is Kind.PORTS else f"{size}; in inspect steps: {found.action}"


def _unused(found: ListSummary) -> str:
    name = found.name
    places = {
        Kind.PORTS: f"Write `port @{name}` in a firewall rule",
        Kind.ADDRESSES: f"Add `lists: [{name}]` to a blocklist or inspect step, or write `@{name}` "
        "in a firewall rule",
    }
    cure = places.get(found.kind, f"Add `lists: [{name}]` to an inspect step")
    return f"No chain uses it yet. {cure}."


def changed(result: ListChange, will_apply: bool = False) -> None:
    how = "is now" if result.changed else "is still"
    say(f"{result.name} {how} version {result.version}; {_about(result)}")
    section("Notes", result.notes, whole=True)
    chains = result.applied if isinstance(result, ListFeedUpdate) else []
    for chain in chains:
        say(f"It is applied to {chain.name}")
    if not result.users:
        say(_unused(result))
    elif not (chains or will_apply) and set(result.running) - {result.version}:
        say(f"To apply it to the chains that are up, run `tandem lists apply {result.name}`.")


def listing(found: list[ListSummary]) -> None:
    for each in found:
        running = ", ".join(map(str, each.running))
        say(
            f"{each.name:<16} version {each.version:<4} {_about(each)}"
            + (f"; version {running} is applied" if running else "")
            + ("" if each.users else "; no chain uses it")
            + "".join(f"; {source} is not up to date" for source in each.failing)
        )
    if not found:
        say("There are no lists. Create one with `tandem lists import`.")


def _source(source: ListSourceState) -> list[str]:
    content = f"entries: {source.entries:,}, read as {source.form}"
    return [render_sets.source(source), *(f"  {line}" for line in (content, *source.notes))]


def _user(user: ListUser) -> str:
    state = "is not up" if user.running is None else f"has version {user.running} applied"
    place = f"step {user.step} ({user.kind})" if user.step else user.kind
    return f"{user.chain}, {place}, {state}"


def shown(result: ListDetails) -> None:
    say(f"{result.name}, version {result.version}; {_about(result)}")
    section("Sources", [line for each in result.sources for line in _source(each)], whole=True)
    section("Local", result.local)
    section("Allowed", result.allowed)
    section("Exempt", result.exempt)
    section("Used by", list(map(_user, result.users)), whole=True)
    if not result.users:
        say(_unused(result))


def _verdict(lookup: Lookup) -> str:
    text = f"{lookup.item} is {'listed' if lookup.listed else 'not listed'}"
    text += "".join(f"\n  {each.source} has {each.entry}" for each in lookup.matches)
    return text + "".join(f"\n  {each} is allowed" for each in lookup.allowed_by)


def found(result: FoundEntries) -> None:
    if result.lookup:
        say(_verdict(result.lookup))
        if result.entries in ([], [result.lookup.item]):
            return
        say("Entries that contain this text:")
    for entry in result.entries:
        say(entry)
    if not result.entries or result.total > len(result.entries):
        say(f"{result.total:,} entries match.")


def difference(result: ListDifference) -> None:
    say(
        f"{result.name}, from version {result.old} to {result.new}: "
        f"{result.added_count:,} added, {result.removed_count:,} removed"
    )
    section("Added", result.added)
    section("Removed", result.removed)
    section("Settings", result.settings)
    if isinstance(result, TriedListDifference):
        render_sets.effect(result.effect)
