"""What an entry stands for besides itself: a network for its hosts, a domain for its subdomains."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator

from appliance.core import networks, ranges
from appliance.core.ranges import Range
from appliance.lists.kinds import Kind

_NUMBERED = (Kind.ADDRESSES, Kind.PORTS)


def _span(kind: Kind, entry: str) -> Range:
    if kind is Kind.ADDRESSES:
        return networks.span(entry)
    low, _, high = entry.partition("-")
    return int(low), int(high or low)


def spans(kind: Kind, entries: Iterable[str]) -> Iterator[Range]:
    """Of addresses or of ports."""
    return (_span(kind, each) for each in entries)


def _entries(kind: Kind, span: Range) -> Iterable[str]:
    if kind is Kind.ADDRESSES:
        return networks.texts(span)
    return ["-".join(map(str, dict.fromkeys(span)))]


def _cut_out(kind: Kind, entries: Iterable[str], allowed: Iterable[str]) -> Iterator[str]:
    holes = ranges.merged(spans(kind, allowed))
    for entry in entries:
        if not ranges.overlaps(holes, span := _span(kind, entry)):
            yield entry
        elif not ranges.covers(holes, (span,)):
            for rest in ranges.without((span,), holes):
                yield from _entries(kind, rest)


def _with_parents(domain: str) -> Iterator[str]:
    while domain:
        yield domain
        domain = domain.partition(".")[2]


def _standing_for(kind: Kind, item: str) -> Iterable[str]:
    """The entries that would match it. A URL without a query stands for its path with any."""
    if kind is Kind.DOMAINS:
        return _with_parents(item)
    return dict.fromkeys([item, item.partition("?")[0]]) if kind is Kind.URLS else [item]


def _holds(entries: list[str], entry: str) -> bool:
    at = bisect_left(entries, entry)
    return entries[at : at + 1] == [entry]


def less(kind: Kind, entries: list[str], allowed: Collection[str]) -> list[str]:
    """Sorted entries, without all that the allowed ones stand for, as far as entries can say so."""
    if not allowed:
        return entries
    if kind in _NUMBERED:
        return sorted(set(_cut_out(kind, entries, allowed)))
    gone = set(allowed)
    if kind is Kind.DOMAINS:
        return [each for each in entries if gone.isdisjoint(_with_parents(each))]
    return [each for each in entries if each not in gone]


def covering(kind: Kind, entries: list[str], item: str) -> list[str]:
    """Those of the sorted entries that stand for an item, or for a part of a range."""
    if kind in _NUMBERED:
        wanted = (_span(kind, item),)
        return [each for each in entries if ranges.overlaps(wanted, _span(kind, each))]
    return [each for each in _standing_for(kind, item) if _holds(entries, each)]


def is_listed(kind: Kind, entries: list[str], item: str) -> bool:
    """Whether the sorted entries stand for all of an item."""
    found = covering(kind, entries, item)
    return not less(kind, [item], found) if kind in _NUMBERED else bool(found)
