"""Sets of whole numbers, as ranges that include both of their ends."""

from bisect import bisect_right
from collections.abc import Iterable

Range = tuple[int, int]
Ranges = tuple[Range, ...]
"""In order, with a gap between each two."""


def merged(ranges: Iterable[Range]) -> Ranges:
    found: list[Range] = []
    for first, last in sorted(ranges):
        if found and first <= found[-1][1] + 1:
            found[-1] = found[-1][0], max(found[-1][1], last)
        else:
            found.append((first, last))
    return tuple(found)


def without(whole: Ranges, parts: Ranges) -> Ranges:
    found: list[Range] = []
    at = 0
    for first, last in whole:
        while at < len(parts) and parts[at][0] <= last:
            if first < parts[at][0]:
                found.append((first, parts[at][0] - 1))
            first = max(first, parts[at][1] + 1)
            if first > last:
                break
            at += 1
        if first <= last:
            found.append((first, last))
    return tuple(found)


def common(one: Ranges, other: Ranges) -> Ranges:
    return without(one, without(one, other))


def within(ranges: Ranges, bounds: Range) -> Ranges:
    low, high = bounds
    return tuple((max(a, low), min(b, high)) for a, b in ranges if a <= high and b >= low)


def covers(whole: Ranges, parts: Ranges) -> bool:
    for first, last in parts:
        at = bisect_right(whole, first, key=lambda each: each[0])
        if at == 0 or whole[at - 1][1] < last:
            return False
    return True


def overlaps(whole: Ranges, part: Range) -> bool:
    at = bisect_right(whole, part[1], key=lambda each: each[0])
    return at > 0 and whole[at - 1][1] >= part[0]
