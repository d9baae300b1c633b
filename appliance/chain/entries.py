"""Rules and patterns with `home` filled in, as the front end's access lists take them.

dataplane/lib/match/acl.h gives the format.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from appliance.chain import groups, matching
from appliance.chain.fields import FieldError
from appliance.chain.groups import Part, Selection
from appliance.chain.matching import PROTOCOLS, Addresses, Rule
from appliance.core import networks, ranges
from appliance.core.networks import ADDRESSES, EVERYWHERE, Network
from appliance.core.ranges import Range, Ranges
from appliance.lists.kinds import Kind

RULE_COMBINATIONS_MAX = 20_000
PATTERN_COMBINATIONS_MAX = 2_000

_LISTS_CACHED = 32
"""The rules and the patterns of each step, before and after an edit."""


class Traffic(NamedTuple):
    """The packets that have one of these values in each field."""

    sides: Ranges
    protocols: Ranges
    vlans: Ranges
    sources: Ranges
    source_ports: Ranges
    destinations: Ranges
    destination_ports: Ranges
    # Where one of those four has groups, it has all the values that it might have, and the key of
    # its selection stands here. So it covers only the same selection, whatever that now holds.
    source_key: Ranges = (groups.KEYS,)
    source_port_key: Ranges = (groups.KEYS,)
    destination_key: Ranges = (groups.KEYS,)
    destination_port_key: Ranges = (groups.KEYS,)

    def covers(self, other: "Traffic") -> bool:
        return all(map(ranges.covers, self, other))


_SIDES: dict[int, Ranges] = {1: ((0, 0),), 2: ((1, 1),), matching.BOTH_SIDES: ((0, 1),)}
_PORTS = (matching.ALL_PORTS,)
ALL_IP = Traffic(
    ((0, 1),), (matching.ALL_IP,), (matching.ALL_VLANS,), EVERYWHERE, _PORTS, EVERYWHERE, _PORTS
)


def _word(values: Ranges, everything: Ranges, text: Callable[[int], str] = str) -> str:
    if values == everything:
        return "*"
    return ",".join(text(a) if a == b else f"{text(a)}-{text(b)}" for a, b in values)


class Selections(NamedTuple):
    """The parts of a rule that have groups."""

    sources: Selection | None
    source_ports: Selection | None
    destinations: Selection | None
    destination_ports: Selection | None


def _key(selection: Selection | None) -> str:
    return f"{groups.SIGN}{selection.key}" if selection else ""


@dataclass(frozen=True)
class Entry:
    rule: Rule
    traffic: Traffic
    selections: Selections

    def words(self) -> str:
        """Its line, without the number."""
        traffic, grouped = self.traffic, self.selections
        return " ".join(
            (
                str(self.rule.sides),
                _word(traffic.protocols, ()),  # `*` would take in frames that are not IP
                _word(traffic.vlans, ALL_IP.vlans),
                _key(grouped.sources) or _word(traffic.sources, EVERYWHERE, networks.address_text),
                _key(grouped.source_ports) or _word(traffic.source_ports, _PORTS),
                _key(grouped.destinations)
                or _word(traffic.destinations, EVERYWHERE, networks.address_text),
                _key(grouped.destination_ports) or _word(traffic.destination_ports, _PORTS),
            )
        )


def lines(entries: Sequence[Entry]) -> list[str]:
    return [f"{number} {entry.words()}" for number, entry in enumerate(entries, 1)]


def group_uses(entries: Sequence[Entry], field: str) -> Iterator[groups.Use]:
    """`field` is the setting that has these rules or patterns."""
    for index, entry in enumerate(entries):
        yield from (groups.Use((field, index), each) for each in entry.selections if each)


def _selection(addresses: Addresses, named: dict[str, Ranges]) -> Selection | None:
    if not any(map(matching.is_group, addresses.listed + addresses.excepted)):
        return None

    def part(items: tuple[Range | str, ...]) -> Part:
        words = (each for item in items if isinstance(item, str) for each in named.get(item, ()))
        return Part.of([*words, *(item for item in items if item not in named)])

    return Selection(Kind.ADDRESSES, part(addresses.listed), part(addresses.excepted))


def _items(
    addresses: Addresses, selection: Selection | None, named: dict[str, Ranges]
) -> dict[int, list[Range]]:
    """By the version of IP."""

    def filled_in(items: tuple[Range | str, ...]) -> Ranges:
        words = {item for item in items if isinstance(item, str)}
        own = (item for item in items if not isinstance(item, str))
        return (*own, *(each for word in words for each in named[word]))

    found = selection.bounds() if selection else filled_in(addresses.listed)
    if addresses.excepted and not selection:
        found = ranges.without(ranges.merged(found), ranges.merged(filled_in(addresses.excepted)))
    if not found:
        raise ValueError(
            "no address is left after the exclusions, so it can match nothing. Exclude less"
        )
    return {v: [each for each in found if a <= each[0] <= b] for v, (a, b) in ADDRESSES.items()}


def _entry(rule: Rule, named: dict[str, Ranges]) -> tuple[Entry, int]:
    """With its combinations. It has only the versions of IP that all of the rule's parts have."""
    grouped = Selections(
        _selection(rule.source.addresses, named),
        rule.source.ports.selection,
        _selection(rule.destination.addresses, named),
        rule.destination.ports.selection,
    )
    sources = _items(rule.source.addresses, grouped.sources, named)
    destinations = _items(rule.destination.addresses, grouped.destinations, named)
    protocols = {v: ranges.within(rule.protocols.ranges, span) for v, span in PROTOCOLS.items()}
    frames = ranges.within(rule.protocols.ranges, matching.NOT_IP)
    versions = [v for v in PROTOCOLS if (protocols[v] or frames) and sources[v] and destinations[v]]
    if not versions:
        raise ValueError(
            "it mixes IPv4 and IPv6, so it can match nothing. Use one version in a rule"
        )
    traffic = Traffic(
        _SIDES[rule.sides],
        ranges.merged([*frames, *(each for v in versions for each in protocols[v])]),
        rule.vlans.ranges,
        ranges.merged(each for v in versions for each in sources[v]),
        rule.source.ports.ranges,
        ranges.merged(each for v in versions for each in destinations[v]),
        rule.destination.ports.ranges,
        *(((each.key, each.key) if each else groups.KEYS,) for each in grouped),
    )
    combinations = sum(len(sources[v]) * len(destinations[v]) for v in versions)
    for numbers in (rule.protocols, rule.vlans, rule.source.ports, rule.destination.ports):
        combinations *= numbers.items
    return Entry(rule, traffic, grouped), combinations


@lru_cache(maxsize=_LISTS_CACHED)
def _resolve(
    texts: tuple[str, ...], parse: Callable[[str], Rule], home: Ranges, most: int, field: str
) -> tuple[Entry, ...]:
    named = {"home": home, "external": ranges.without(EVERYWHERE, ranges.merged(home))}
    entries, total = [], 0
    for index, text in enumerate(texts):
        try:
            entry, combinations = _entry(parse(text), named)
        except ValueError as error:
            raise FieldError((field, index), str(error)) from None
        if (total := total + combinations) > most:
            raise FieldError(
                (field, index),
                f"the rules up to this one make over {most:,} combinations of addresses and "
                "ports. Use shorter lists, or wider ranges",
            )
        entries.append(entry)
    return tuple(entries)


def of_rules(texts: Sequence[str], home_net: Sequence[Network]) -> tuple[Entry, ...]:
    """Raises FieldError for a rule that can match nothing, or with which there are too many."""
    home = tuple(map(networks.range_of, home_net))
    return _resolve(tuple(texts), matching.parse_rule, home, RULE_COMBINATIONS_MAX, "rules")


def of_patterns(texts: Sequence[str], home_net: Sequence[Network]) -> tuple[Entry, ...]:
    """Likewise."""
    home = tuple(map(networks.range_of, home_net))
    return _resolve(tuple(texts), matching.parse_pattern, home, PATTERN_COMBINATIONS_MAX, "match")
