"""Named groups: the stored lists of addresses or ports that a rule or a pattern names as `@NAME`.

A rule's entry holds only a key for each part that has groups, so it stays the same from one version
of a list to the next. dataplane/lib/match/group.h gives the format of the file with their values.
"""

import hashlib
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from appliance.chain.fields import FieldError, Location
from appliance.core import networks, ranges
from appliance.core.ranges import Range, Ranges
from appliance.lists import coverage
from appliance.lists.kinds import Kind
from appliance.lists.store import StoredList

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile

SIGN = "@"
ENTRIES_MAX = 500_000
"""In all the groups of one step."""
HEAP_MB = 16
"""What so many take in the front end."""
KEYS: Range = (0, (1 << 56) - 1)

_EVERYTHING: dict[Kind, Ranges] = {
    Kind.ADDRESSES: networks.EVERYWHERE,
    Kind.PORTS: ((0, 65535),),
}


class Part(NamedTuple):
    """Values that are written out, and the names of groups."""

    values: Ranges
    names: tuple[str, ...]

    @classmethod
    def of(cls, items: Iterable[Range | str]) -> "Part":
        """A string is a name behind its sign."""
        found = set(items)
        names = sorted(each.removeprefix(SIGN) for each in found if isinstance(each, str))
        return cls(ranges.merged(each for each in found if not isinstance(each, str)), tuple(names))

    def filled_in(self, lists: Mapping[str, StoredList]) -> Ranges:
        listed = (each for name in self.names for each in _values(lists[name]))
        return ranges.merged([*self.values, *listed])


@dataclass(frozen=True)
class Selection:
    """The addresses or the ports at one end of a rule, of which some are in groups."""

    kind: Kind
    listed: Part
    excepted: Part

    @property
    def names(self) -> tuple[str, ...]:
        return self.listed.names + self.excepted.names

    @cached_property
    def key(self) -> int:
        return int.from_bytes(hashlib.sha256(repr(self).encode()).digest()[:7])

    def bounds(self) -> Ranges:
        """It has no other values than these, whatever its groups hold."""
        listed = _EVERYTHING[self.kind] if self.listed.names else self.listed.values
        return ranges.without(listed, self.excepted.values)

    def values(self, lists: Mapping[str, StoredList]) -> Ranges:
        return ranges.without(self.listed.filled_in(lists), self.excepted.filled_in(lists))


class Use(NamedTuple):
    location: Location
    """Of the rule or the pattern, inside its step."""
    selection: Selection


def _values(stored: StoredList) -> Iterator[Range]:
    return coverage.spans(stored.kind, stored.entries())


def _packed(key: int, values: Ranges) -> bytes:
    first_wide = networks.ADDRESSES[6][0]
    count = bisect_left(values, (first_wide, 0))
    narrow = [end for each in values[:count] for end in each]
    wide = ((end - first_wide).to_bytes(16) for each in values[count:] for end in each)
    head = struct.pack(f"!QII{len(narrow)}I", key, count, len(values) - count, *narrow)
    return head + b"".join(wide)


@lru_cache(maxsize=4)
def _table(selections: tuple[Selection, ...], versions: tuple[StoredList, ...]) -> bytes:
    lists = {each.name: each for each in versions}
    packed = (_packed(each.key, each.values(lists)) for each in selections)
    return len(selections).to_bytes(4) + b"".join(packed)


def load(file: "ChainFile", uses: Iterable[Use]) -> dict[str, StoredList]:
    """The lists that they name. Raises FieldError if those are too long, before it reads any."""
    lists: dict[str, StoredList] = {}
    counted: set[Selection] = set()
    total = 0
    for location, selection in uses:
        for name in () if selection in counted else selection.names:
            if name not in lists:
                lists[name] = file.stored_list(name)
            if (total := total + lists[name].count) > ENTRIES_MAX:
                raise FieldError(
                    location,
                    f"with the {lists[name].count:,} entries of {SIGN}{name}, the groups here have "
                    f"over {ENTRIES_MAX:,}. To drop a long list, use a step like "
                    f"`blocklist: {{lists: [{name}]}}`",
                )
        counted.add(selection)
    return lists


def table(file: "ChainFile", uses: list[Use]) -> bytes:
    """The front end's file. Raises FieldError."""
    selections = tuple(dict.fromkeys(use.selection for use in uses))
    return _table(selections, tuple(load(file, uses).values()))


def warnings(file: "ChainFile", uses: list[Use]) -> Iterator[tuple[Location, str]]:
    for name, stored in load(file, uses).items():
        location = next(use.location for use in uses if name in use.selection.names)
        if not stored.count:
            yield location, f"the list {name} is empty, so nothing is in {SIGN}{name}"
        if stored.exempt:
            yield (
                location,
                f"the exempt hosts of {name} are not exempt from a rule that uses {SIGN}{name}. "
                "Leave them out with `except`, or with an earlier rule",
            )
