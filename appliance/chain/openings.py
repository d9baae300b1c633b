"""Matches an open connection against rules and patterns, as a front end does after an edit."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from appliance.chain import entries
from appliance.chain.entries import Entry
from appliance.core import ranges
from appliance.core.ranges import Ranges

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile


class Opening(NamedTuple):
    """The first packet of a connection, in the numbers and the order of entries.Traffic."""

    side: int
    protocol: int
    vlan: int
    source: int
    source_port: int
    destination: int
    destination_port: int


Judge = Callable[[Opening], str | None]
"""Returns the rule or the list that stops a connection, if one does."""


def _fields(entry: Entry, file: "ChainFile") -> list[Ranges]:
    """With what its groups hold."""
    found = list(entry.traffic[: len(Opening._fields)])
    for place, selection in enumerate(entry.selections, Opening._fields.index("source")):
        if selection:
            values = selection.values({name: file.stored_list(name) for name in selection.names})
            found[place] = ranges.common(found[place], values)
    return found


def first_match(found: Sequence[Entry], file: "ChainFile") -> Callable[[Opening], int | None]:
    """A function that gives the index of the first entry that fits."""
    every = [_fields(entry, file) for entry in found]

    def find(opening: Opening) -> int | None:
        points = [(value, value) for value in opening]
        fitting = (n for n, each in enumerate(every) if all(map(ranges.overlaps, each, points)))
        return next(fitting, None)

    return find


def chooser(patterns: list[str], file: "ChainFile") -> Callable[[Opening], bool]:
    """Whether a step with this `match` sees a connection."""
    find = first_match(entries.of_patterns(patterns, file.chain.home_net), file)
    return lambda opening: not patterns or find(opening) is not None
