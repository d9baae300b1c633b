"""Finds the firewall rules that cut the LAN off, because a group that they deny holds home_net."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from appliance.chain import entries, groups, matching
from appliance.chain.entries import Entry
from appliance.chain.groups import Selection
from appliance.core import ranges
from appliance.lists import home
from appliance.lists.store import StoredList

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile

_OUTBOUND, _INBOUND = 1, 2
_TCP_AND_UDP = tuple(
    (first + n, first + n) for first, _ in matching.PROTOCOLS.values() for n in (6, 17)
)


@lru_cache(maxsize=16)
def _overlap(stored: StoredList, needs: tuple[home.Need, ...]) -> home.Overlap:
    return home.overlap(stored.entries(), needs, stored.recipe.allowed)


def _stops_every_port(entry: Entry) -> bool:
    """A rule for some ports is plainly meant for the hosts in its group."""
    traffic, grouped = entry.traffic, entry.selections
    return (
        entry.rule.action != "allow"
        and any(ranges.overlaps(traffic.protocols, each) for each in _TCP_AND_UDP)
        and traffic.source_ports == traffic.destination_ports == (matching.ALL_PORTS,)
        and not (grouped.source_ports or grouped.destination_ports)
    )


def _home_end(entry: Entry) -> Iterator[tuple[Selection, str]]:
    """The end where the LAN would be, if it has groups and the other end is the whole world."""
    rule, grouped = entry.rule, entry.selections
    world = (matching.Addresses(), matching.Addresses(("external",)))
    if grouped.sources and rule.sides & _OUTBOUND and rule.destination.addresses in world:
        yield grouped.sources, "your own hosts open. Write `inbound`, or add `except home`"
    if grouped.destinations and rule.sides & _INBOUND and rule.source.addresses in world:
        yield (
            grouped.destinations,
            "is opened to your own hosts. Write `outbound`, or add `except home`",
        )


def find(file: "ChainFile", rules: Sequence[Entry]) -> Iterator[tuple[int, str]]:
    """The index of each such rule, with the risk and a cure."""
    lists = groups.load(file, entries.group_uses(rules, "rules"))
    home_net = [need for need in home.needs(file.chain.home_net) if need.purpose == home.HOME]
    for index, entry in enumerate(rules):
        for selection, risk in _home_end(entry) if _stops_every_port(entry) else ():
            excepted = selection.excepted.filled_in(lists)
            needs = tuple(
                each for each in home_net if not ranges.covers(excepted, (each.addresses,))
            )
            for name in selection.listed.names:
                if (found := _overlap(lists[name], needs)).covering:
                    cause = f"{groups.SIGN}{name} holds {found.named()}"
                    yield index, f"{cause}, so rule {index + 1} stops every connection that {risk}"
