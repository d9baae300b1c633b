"""Reads the lists and files of a blocklist step into tables for the front end."""

import hashlib
import socket
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from appliance.chain.fields import FieldError, Location
from appliance.core import networks, ranges
from appliance.core.errors import BadInputError
from appliance.lists import home, reading
from appliance.lists.faults import EmptyListError
from appliance.lists.kinds import ENTRIES_MAX, Kind
from appliance.lists.store import StoredList

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile

_ROW = 17
_MAPPED = bytes(10) + b"\xff\xff"
_IPV4_IN_IPV6 = (networks.span("::ffff:0:0/96"),)
_CURE = "If they should be, set `block_home: true`"


@dataclass(frozen=True)
class File:
    """One version of a file, wherever its copy is."""

    shown: Path
    digest: bytes
    path: Path = field(compare=False)


class Source(NamedTuple):
    location: Location
    content: StoredList | File

    @property
    def label(self) -> str:
        content = self.content
        return str(content.shown) if isinstance(content, File) else f"the list {content.name}"


class Table(NamedTuple):
    networks: bytes
    """Each is an IPv6 address and a length. They are sorted, which spares the front end that."""
    sources: bytes
    """For each, the number of its list or file."""

    def finder(self) -> Callable[[Iterable[int]], Iterator[int]]:
        """A function that gives the sources that hold any of some addresses, which are numbered as
        in core.networks."""
        lengths, count = set(self.networks[_ROW - 1 :: _ROW]), len(self.sources)

        def row(index: int) -> bytes:
            return self.networks[index * _ROW : (index + 1) * _ROW]

        def find(addresses: Iterable[int]) -> Iterator[int]:
            for address in addresses:
                wide = address - (1 << 128) if address >> 128 else 0xFFFF << 32 | address
                for length in lengths:
                    network = wide >> (128 - length) << (128 - length)
                    wanted = network.to_bytes(16) + bytes([length])
                    index = bisect_left(range(count), wanted, key=row)
                    while row(index) == wanted:
                        yield self.sources[index]
                        index += 1

        return find


class Tables(NamedTuple):
    listed: Table
    exempt: Table
    warnings: list[tuple[Location, str]]
    empty: list[Source]


def file_of(file: "ChainFile", name: str) -> File:
    """Raises FieldError."""
    path, shown = file.readable(name), file.locate(name)
    try:
        if not path.is_file():
            raise FieldError(("files",), f"{shown} is not a file. Correct the path")
        if path.stat().st_size > reading.SIZE_MAX:
            size = f"{reading.SIZE_MAX >> 20} MiB"
            raise FieldError(("files",), f"{shown} has over {size}. Use a shorter list")
        with path.open("rb") as opened:
            return File(shown, hashlib.file_digest(opened, "sha256").digest(), path)
    except OSError as error:
        raise FieldError(("files",), f"{shown}: {error.strerror}") from None


def _rows(entries: Iterable[str], source: int) -> Iterator[bytes]:
    """Each network with the number of its source behind it."""
    ends = [bytes([length, source]) for length in range(129)]
    for entry in entries:
        address, _, length = entry.partition("/")
        if ":" not in address:
            yield _MAPPED + socket.inet_aton(address) + ends[96 + int(length or 32)]
        elif address.startswith("::") and ranges.overlaps(_IPV4_IN_IPV6, networks.span(entry)):
            # Such as the bogon ::/8, which in the table would hold all of IPv4.
            for part in ranges.without((networks.span(entry),), _IPV4_IN_IPV6):
                yield from _rows(networks.texts(part), source)
        else:
            yield socket.inet_pton(socket.AF_INET6, address) + ends[int(length or 128)]


def _distinct(rows: list[bytes], exempting: set[int]) -> list[bytes]:
    """Sorted. A network stays with its first source, and with the next if that has exempt hosts."""
    kept, settled = [], b""
    for row in sorted(rows):
        if row[:-1] != settled:
            kept.append(row)
            settled = b"" if row[-1] in exempting else row[:-1]
    return kept


def _table(rows: list[bytes]) -> Table:
    joined = bytearray().join(rows)
    size = len(rows[0]) if rows else 1
    sources = bytes(joined[size - 1 :: size])
    del joined[size - 1 :: size]
    return Table(bytes(joined), sources)


def _read(source: Source) -> tuple[list[str], list[str]]:
    """Its entries, and what is to be said of reading them."""
    if isinstance(content := source.content, StoredList):
        return content.entries(), []
    try:
        found = reading.read(content.path, source.label, Kind.ADDRESSES, strict=True)
    except EmptyListError:
        return [], []
    except (BadInputError, OSError) as error:
        raise FieldError(("files",), str(error)) from None
    return found.entries, found.notes


def _too_many(source: Source) -> FieldError:
    cause = f"by {source.label} there are over {ENTRIES_MAX:,} networks"
    return FieldError(source.location, f"{cause}. Use fewer, or another blocklist step")


def _count_lists(sources: Iterable[Source]) -> None:
    total = 0
    for source in sources:
        total += source.content.count if isinstance(source.content, StoredList) else 0
        if total > ENTRIES_MAX:
            raise _too_many(source)


@lru_cache(maxsize=4)
def build(sources: tuple[Source, ...], needs: tuple[home.Need, ...]) -> Tables:
    """Sources are numbered from 1. Raises FieldError."""
    _count_lists(sources)
    listed: list[bytes] = []
    exempt: list[bytes] = []
    warnings, empty = [], []
    room = ENTRIES_MAX
    for number, source in enumerate(sources, 1):
        entries, notes = _read(source)
        if not entries:
            empty.append(source)
            notes.append(f"{source.label} is empty, so it blocks nothing")
        stored = source.content if isinstance(source.content, StoredList) else None
        overlap = home.overlap(entries, needs, stored.recipe.allowed if stored else ())
        notes += overlap.warnings(source.label, cure=_CURE)
        warnings += [(source.location, note) for note in notes]
        before = len(listed)
        listed += _rows(overlap.spare(entries), number)
        room += len(listed) - before - len(entries)  # a network with a hole in it counts once
        exempt += _rows(stored.exempt if stored else (), number)
        if len(listed) > room or (number == len(sources) > 1):
            listed = _distinct(listed, {row[-1] for row in exempt})
        if len(listed) > room:
            raise _too_many(source)
    listed.sort()
    return Tables(_table(listed), _table(sorted(exempt)), warnings, empty)
