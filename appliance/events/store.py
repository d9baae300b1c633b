"""Writes the event store. migrations/events has its tables, and index.py its index."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from enum import StrEnum
from itertools import takewhile
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from appliance.alerts.event_logs import Event
from appliance.alerts.store import SECOND, fact, room_for_tables, set_fact, size_bytes
from appliance.core import database
from appliance.core.database import Connection
from appliance.events import index, records, terms, translations
from appliance.events.index import Segment
from appliance.events.records import Record
from appliance.events.results import Count
from appliance.events.translations import Translations
from appliance.host import web_user

FULL = index.RECORDS_MAX // 4
"""A segment of so many records is closed."""
LARGE = FULL // 2
"""A batch of so many is not worth merging."""
OPEN_MAX = 24
"""When a stream has so many segments that are not closed, some are merged."""
PARTS = 32
"""A segment is also closed at this fraction of the store's age or size."""
CLOCKS_DIFFER = 60 * SECOND
KEEP_MB_MIN = 16
LEFT_FOR_ALERTS = 1 << 30
"""Of the disk, whatever the settings allow."""

IN_LIST = "IN (SELECT value FROM json_each(?))"


class Stream(StrEnum):
    """Drops are kept apart, so that a flood of them can be removed by itself."""

    DROPS = "drops"
    RECORDS = "records"


class EventSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    keep_days: float = Field(default=7, ge=0.01, le=3650)
    keep_mb: int = Field(
        default=4096,
        ge=KEEP_MB_MIN,
        le=1 << 24,
        description="With the logs, but for what waits to be stored.",
    )

    def room(self) -> int:
        return room_for_tables(self.keep_mb)

    def age(self) -> int:
        return int(self.keep_days * 86400 * SECOND)


def path() -> Path:
    return web_user.folder() / "events.db"


def connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "events")


def now() -> int:
    return int(time.time() * SECOND)


def settings(db: Connection) -> EventSettings:
    return EventSettings.model_validate(fact(db, "settings", {}))


def limits(db: Connection) -> EventSettings:
    """The settings, with a smaller size on a disk that has no room for theirs."""
    wanted = settings(db)
    room_mb = (size_bytes(db) + shutil.disk_usage(path().parent).free - LEFT_FOR_ALERTS) >> 20
    return wanted.model_copy(update={"keep_mb": min(wanted.keep_mb, max(room_mb, KEEP_MB_MIN))})


def configure(db: Connection, wanted: EventSettings) -> None:
    set_fact(db, "settings", wanted.model_dump())


def last_id(db: Connection) -> int:
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchone()
    return int(row[0]) if row else 0


def counts(db: Connection) -> dict[str, Count]:
    """By `event_type`. The records of each are removed in the order of their IDs."""
    stored, expired = fact(db, "stored", {}), fact(db, "expired", {})
    return {name: Count(stored=n, expired=expired.get(name, 0)) for name, n in stored.items()}


def add_to_counts(db: Connection, name: str, more: Counter[str]) -> None:
    set_fact(db, name, Counter(fact(db, name, {})) + more)


def _events(rows: Iterable[tuple[int, str, bytes]]) -> list[tuple[int, Event]]:
    return [(number, from_json(eve) | {"chain": chain}) for number, chain, eve in rows]


def after(
    db: Connection, number: int, types: Collection[str] | None, limit: int
) -> list[tuple[int, Event]]:
    """The next records with their IDs, in the order in which they were stored."""
    if types is None:
        query = "SELECT id, chain, eve FROM events WHERE id > ? ORDER BY id LIMIT ?"
        return _events(db.execute(query, (number, limit)))
    query = "SELECT id FROM events WHERE type = ? AND id > ? ORDER BY id LIMIT ?"
    found = (row[0] for each in set(types) for row in db.execute(query, (each, number, limit)))
    return by_id(db, sorted(found)[:limit])


def by_id(db: Connection, numbers: Sequence[int]) -> list[tuple[int, Event]]:
    query = f"SELECT id, chain, eve FROM events WHERE id {IN_LIST} ORDER BY id"
    return _events(db.execute(query, (json.dumps(numbers),)))


def _rewrite(db: Connection, old: Sequence[Segment], is_closed: bool) -> None:
    """Indexes the records of these neighbours anew, as one segment."""
    numbers = [number for each in old for number in index.members(db, each).events]
    query = f"SELECT id, chain, eve FROM events WHERE id {IN_LIST}"
    rows = db.execute(query, (json.dumps(numbers),))
    found = {number: each for number, chain, eve in rows if (each := records.parse(chain, eve))}
    for segment in old:
        index.remove(db, segment)
    known = translations.of(db, (each.flow_id for each in found.values()))
    index.write(db, old[0]._replace(ended=old[-1].ended, is_closed=is_closed), found, known)


def _close(db: Connection, open_ones: Sequence[Segment]) -> None:
    if len(open_ones) > 1:
        _rewrite(db, open_ones, is_closed=True)
    elif open_ones:
        db.execute("UPDATE segments SET is_closed = 1 WHERE id = ?", open_ones[0][:1])


def _open_segments(db: Connection, stream: Stream) -> list[Segment]:
    latest_first = (each for each in reversed(index.segments(db)) if each.stream == stream)
    return list(takewhile(lambda each: not each.is_closed, latest_first))[::-1]


def _make_way(db: Connection, stream: Stream, coming: int) -> None:
    """Each batch is a segment. Merging keeps them few, and rewrites a record only a few times."""
    if not (found := _open_segments(db, stream)):
        return
    most = limits(db)
    if (
        coming >= LARGE
        or sum(each.size for each in found) >= FULL
        or sum(each.bytes for each in found) > most.room() // PARTS
        or now() - found[0].begun > most.age() // PARTS
    ):
        _close(db, found)
    elif len(found) >= OPEN_MAX:
        while len(found) > OPEN_MAX // 2 and 4 * found[0].size > sum(s.size for s in found[1:]):
            del found[0]
        _rewrite(db, found, is_closed=False)


def _index_other_sides(db: Connection, told: Translations, since: int) -> None:
    """For the records that were stored before their connection's translation was."""
    flows = [f"{terms.FLOW}{flow_id}" for _, flow_id in told]
    for segment in index.segments(db):
        if segment.newest >= since - CLOCKS_DIFFER and index.has_any(db, segment, flows):
            _rewrite(db, [segment], segment.is_closed)


def add(db: Connection, new: Sequence[Record]) -> Translations:
    """Within a transaction. Returns the translations that these have told of."""
    numbered = dict(enumerate(new, last_id(db) + 1))
    db.executemany(
        "INSERT INTO events VALUES (?,?,?,?)",
        ((number, each.type, each.chain, each.line) for number, each in numbered.items()),
    )
    add_to_counts(db, "stored", Counter(each.type for each in new))
    known = translations.of(db, (each.flow_id for each in new))
    if told := translations.learn(db, numbered, known):
        _index_other_sides(db, told, min(each.time for each in new if "nat" in each.event))
    known |= told
    for stream in Stream:
        is_drops = stream is Stream.DROPS
        own = [pair for pair in numbered.items() if (pair[1].type == "drop") == is_drops]
        for first in range(0, len(own), index.RECORDS_MAX):
            batch = dict(own[first : first + index.RECORDS_MAX])
            _make_way(db, stream, len(batch))
            segment = Segment(0, stream, 0, 0, 0, 0, 0, now(), now(), len(batch) >= LARGE)
            index.write(db, segment, batch, known)
    return told
