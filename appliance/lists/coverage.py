"""What an entry stands for besides itself: a network for its hosts, a domain for its subdomains."""

import socket
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from ipaddress import IPv4Address, IPv6Address, summarize_address_range
from typing import NamedTuple

from appliance.lists.kinds import Kind

_IPV6 = 1 << 128
"""Added to an IPv6 address, so that both versions have their places on one line of numbers."""


class _Span(NamedTuple):
    first: int
    last: int


def _span(kind: Kind, entry: str) -> _Span:
    if kind is Kind.PORTS:
        low, _, high = entry.partition("-")
        return _Span(int(low), int(high or low))
    address, _, length = entry.partition("/")
    if ":" in address:
        first, bits = _IPV6 + int.from_bytes(socket.inet_pton(socket.AF_INET6, address)), 128
    else:
        first, bits = int.from_bytes(socket.inet_pton(socket.AF_INET, address)), 32
    return _Span(first, first + (1 << bits - int(length or bits)) - 1)


def _entries(kind: Kind, first: int, last: int) -> Iterator[str]:
    if kind is Kind.PORTS:
        yield str(first) if first == last else f"{first}-{last}"
        return
    networks = (
        summarize_address_range(IPv6Address(first - _IPV6), IPv6Address(last - _IPV6))
        if first >= _IPV6
        else summarize_address_range(IPv4Address(first), IPv4Address(last))
    )
    yield from (str(each if each.num_addresses > 1 else each[0]) for each in networks)


def _joined(spans: Iterable[_Span]) -> list[_Span]:
    joined: list[_Span] = []
    for span in sorted(spans):
        if joined and span.first <= joined[-1].last:
            joined[-1] = _Span(joined[-1].first, max(joined[-1].last, span.last))
        else:
            joined.append(span)
    return joined


def _cut_out(kind: Kind, entries: Iterable[str], allowed: Iterable[str]) -> Iterator[str]:
    holes = _joined(_span(kind, each) for each in allowed)
    ends = [hole.last for hole in holes]
    for entry in entries:
        first, last = _span(kind, entry)
        index = nearest = bisect_left(ends, first)
        while index < len(holes) and holes[index].first <= last:
            if first < holes[index].first:
                yield from _entries(kind, first, holes[index].first - 1)
            first, index = holes[index].last + 1, index + 1
        if index == nearest:
            yield entry
        elif first <= last:
            yield from _entries(kind, first, last)


def _with_parents(domain: str) -> Iterator[str]:
    while domain:
        yield domain
        domain = domain.partition(".")[2]


def less(kind: Kind, entries: list[str], allowed: Collection[str]) -> list[str]:
    """Sorted entries, without all that the allowed ones stand for, as far as entries can say so."""
    if not allowed:
        return entries
    if kind in (Kind.ADDRESSES, Kind.PORTS):
        return sorted(set(_cut_out(kind, entries, allowed)))
    gone = set(allowed)
    if kind is Kind.DOMAINS:
        return [each for each in entries if gone.isdisjoint(_with_parents(each))]
    return [each for each in entries if each not in gone]


def covering(kind: Kind, entries: list[str], item: str) -> list[str]:
    """Those of the sorted entries that stand for an item, or for a part of it."""
    if kind in (Kind.ADDRESSES, Kind.PORTS):
        first, last = _span(kind, item)
        spans = ((_span(kind, each), each) for each in entries)
        return [each for span, each in spans if span.first <= last and first <= span.last]
    wanted = _with_parents(item) if kind is Kind.DOMAINS else [item]
    return [
        each for each in wanted if entries[(at := bisect_left(entries, each)) : at + 1] == [each]
    ]
