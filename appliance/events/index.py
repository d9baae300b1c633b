"""An inverted index, in segments.

A segment lists its records newest first, and for each term the positions in that list of the
records that have it. A search makes a bitmap of each term's positions, and intersects those. So it
takes about as long for any filters, however common or rare each value or their combination is.

Few positions are stored as 16-bit numbers, and many as a byte of 1 and a compressed bitmap. Such
a value always has an odd length.
"""

import json
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from struct import Struct
from typing import NamedTuple

from appliance.core.database import Connection
from appliance.events import terms
from appliance.events.records import Record, Side, side

RECORDS_MAX = 1 << 16
"""In a segment."""

_FEW = 64
_SET = ord("1")
_ONE_POSITION = Struct("H")

Span = tuple[str, str]
"""The terms from one to another. A record fits if it has any of them."""


class Segment(NamedTuple):
    id: int
    stream: str
    first_event: int
    size: int
    """Its number of records."""
    bytes: int
    oldest: int
    newest: int
    begun: int
    ended: int
    is_closed: bool


class Members(NamedTuple):
    """A segment's records, newest first."""

    times: Sequence[int]
    events: Sequence[int]


def segments(db: Connection) -> list[Segment]:
    """In the order in which their records were stored."""
    return [Segment(*row) for row in db.execute("SELECT * FROM segments ORDER BY first_event")]


def members(db: Connection, segment: Segment) -> Members:
    query = "SELECT times, events FROM members WHERE segment = ?"
    return Members(*(memoryview(a).cast("q") for a in db.execute(query, segment[:1]).fetchone()))


def _bitmap(positions: Iterable[int], size: int) -> int:
    """Position 0 is the highest of its `size` bits."""
    digits = bytearray(b"0") * size
    for each in positions:
        digits[each] = _SET
    return int(digits, 2)


def _encoded(positions: list[int], size: int) -> bytes:
    if len(positions) == 1:
        return _ONE_POSITION.pack(*positions)
    if len(positions) <= _FEW:
        return array("H", positions).tobytes()
    packed = b"\1" + zlib.compress(_bitmap(positions, size).to_bytes(size // 8 + 1), 1)
    return packed if len(packed) % 2 else packed + b"\0"


def _postings(
    records: Iterable[Record], translations: Mapping[tuple[str, int | None], Sequence[Side]]
) -> dict[str, list[int]]:
    """An address or a text is made into terms once, however many records have it."""
    found: defaultdict[str, list[int]] = defaultdict(list)
    addresses: defaultdict[str | None, list[int]] = defaultdict(list)
    ports: defaultdict[int | None, list[int]] = defaultdict(list)
    identities: defaultdict[str | None, list[int]] = defaultdict(list)
    texts: defaultdict[str, list[int]] = defaultdict(list)
    for position, record in enumerate(records):
        for term in terms.of_head(record):
            found[term].append(position)
        for text in terms.texts(record):
            texts[text].append(position)
        own = side(record.event)
        sides = translations.get((record.chain, record.flow_id), ())
        for src, src_port, dest, dest_port, identity in sides if own in sides else (own, *sides):
            addresses[src].append(position)
            addresses[dest].append(position)
            ports[src_port].append(position)
            ports[dest_port].append(position)
            identities[identity].append(position)
    for address, positions in addresses.items():
        for term in terms.of_address(address or ""):
            found[term] += positions
    for text, positions in texts.items():
        for term in terms.of_text(text):
            found[term] += positions
    found |= {f"{terms.PORT}{port}": each for port, each in ports.items() if port is not None}
    found |= {terms.COMMUNITY + name[:64]: each for name, each in identities.items() if name}
    return found


def write(
    db: Connection,
    segment: Segment,
    records: Mapping[int, Record],
    translations: Mapping[tuple[str, int | None], Sequence[Side]],
) -> None:
    """Takes the records by their IDs. Of `segment`, only what they do not tell is used."""
    order = sorted(((record.time, number) for number, record in records.items()), reverse=True)
    times, numbers = zip(*order, strict=True)
    size, postings = len(order), _postings((records[each] for each in numbers), translations)
    rows = [(term, _encoded(postings[term], size)) for term in sorted(postings)]
    taken = sum(len(each.line) + 50 for each in records.values()) + 30 * len(rows)
    whole = segment._replace(
        first_event=min(numbers), size=size, bytes=taken, oldest=times[-1], newest=times[0]
    )
    number = db.execute("INSERT INTO segments VALUES (NULL,?,?,?,?,?,?,?,?,?)", whole[1:]).lastrowid
    arrays = (array("q", each).tobytes() for each in (times, numbers))
    db.execute("INSERT INTO members VALUES (?,?,?)", (number, *arrays))
    db.executemany(f"INSERT INTO postings VALUES ({number},?,?)", rows)


def remove(db: Connection, segment: Segment) -> None:
    """Its records stay."""
    for table, column in (("segments", "id"), ("members", "segment"), ("postings", "segment")):
        db.execute(f"DELETE FROM {table} WHERE {column} = ?", segment[:1])


def has_any(db: Connection, segment: Segment, wanted: list[str]) -> bool:
    query = "SELECT 1 FROM postings WHERE segment = ? AND term IN (SELECT value FROM json_each(?))"
    return db.execute(f"{query} LIMIT 1", (segment.id, json.dumps(wanted))).fetchone() is not None


def _union(db: Connection, segment: Segment, spans: Sequence[Span]) -> int:
    query = "SELECT positions FROM postings WHERE segment = ? AND term BETWEEN ? AND ?"
    found, few = 0, []
    for span in spans:
        for (positions,) in db.execute(query, (segment.id, *span)):
            if len(positions) % 2:
                found |= int.from_bytes(zlib.decompress(positions[1:]))
            else:
                few.append(positions)
    return found | _bitmap(memoryview(b"".join(few)).cast("H"), segment.size) if few else found


def fitting(db: Connection, segment: Segment, conditions: Iterable[Sequence[Span]]) -> int:
    """A bitmap of the records that fit one span of each condition."""
    found = (1 << segment.size) - 1
    for spans in conditions:
        if not (found := found & _union(db, segment, spans)):
            break
    return found


def positions(bitmap: int, size: int, start: int) -> Iterator[int]:
    digits = f"{bitmap:0{size}b}"
    while (start := digits.find("1", start)) >= 0:
        yield start
        start += 1
