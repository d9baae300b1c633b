"""Finds the rules that never decide, because one earlier rule matches all that they do."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import xor

from appliance.chain.entries import Traffic
from appliance.core.ranges import Ranges

_TRIES_MAX = 32
"""For each rule. Only lists that are made to look alike have more near misses than this."""


def _holders(field: Sequence[Ranges]) -> Iterator[int]:
    """For each rule, a bit for every rule that holds both ends of each of its ranges."""
    changes: dict[int, int] = defaultdict(int)
    for index, values in enumerate(field):
        for first, last in values:
            changes[first] ^= 1 << index
            changes[last + 1] ^= 1 << index
    starts = sorted(changes)
    holding = list(accumulate((changes.pop(start) for start in starts), xor))
    for values in field:
        found = -1
        for end in (end for each in values for end in each):
            found &= holding[bisect_right(starts, end) - 1]
        yield found


def find(rules: Sequence[Traffic]) -> Iterator[tuple[int, int]]:
    """The index of each hidden rule, and that of the first rule that hides it."""
    suspects = [(1 << index) - 1 for index in range(len(rules))]
    for field in zip(*rules, strict=True):
        suspects = [a & b for a, b in zip(suspects, _holders(field), strict=True)]
    for index, left in enumerate(suspects):
        for _ in range(min(left.bit_count(), _TRIES_MAX)):
            earlier = (left & -left).bit_length() - 1
            if rules[earlier].covers(rules[index]):
                yield index, earlier
                break
            left &= left - 1
