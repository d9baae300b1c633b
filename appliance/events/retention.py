"""Removes records for their age, or for room. A whole segment goes at once."""

import json
import time
from collections import Counter
from datetime import datetime

from appliance.alerts.store import SECOND, fact, limit_journal, set_fact, size_bytes
from appliance.core import database
from appliance.core.database import Connection
from appliance.events import index, store
from appliance.events.index import Segment
from appliance.events.results import StreamState
from appliance.events.store import IN_LIST, Stream

DROPS_SHARE = 4
"""In a full store, drops go first while they take more than this fraction of it."""


def _remove(db: Connection, segment: Segment) -> None:
    numbers = (json.dumps(list(index.members(db, segment).events)),)
    types = db.execute(f"DELETE FROM events WHERE id {IN_LIST} RETURNING type", numbers)
    store.add_to_counts(db, "expired", Counter(row[0] for row in types))
    db.execute(f"DELETE FROM translations WHERE event {IN_LIST}", numbers)
    index.remove(db, segment)


def _remove_one(db: Connection) -> bool:
    limits, held = store.limits(db), index.segments(db)
    first = {each.stream: each for each in reversed(held)}
    for segment in first.values():
        if min(segment.newest, segment.ended) < store.now() - limits.age():
            _remove(db, segment)
            return True
    if not held or size_bytes(db) <= limits.room():
        return False
    of_drops = sum(each.bytes for each in held if each.stream == Stream.DROPS)
    is_flood = of_drops * DROPS_SHARE > sum(each.bytes for each in held)
    segment = first[Stream.DROPS] if is_flood else held[0]
    _remove(db, segment)
    before, _ = fact(db, f"pushed out {segment.stream}", (0, None))
    set_fact(db, f"pushed out {segment.stream}", (before + segment.size, time.time()))
    return True


def expire(db: Connection) -> bool:
    """Removes one segment, if one is due. Then there may be more."""
    limit_journal(db, store.limits(db).keep_mb)
    with database.transaction(db):
        if not _remove_one(db):
            return False
    db.executescript("PRAGMA incremental_vacuum")
    db.execute("PRAGMA wal_checkpoint(PASSIVE)")
    return True


def streams(db: Connection) -> dict[str, StreamState]:
    every, found = index.segments(db), {}
    for stream in Stream:
        held = [each for each in every if each.stream == stream]
        count, last = fact(db, f"pushed out {stream}", (0, None))
        found[stream.value] = StreamState(
            held=sum(each.size for each in held),
            oldest=min((each.oldest / SECOND for each in held), default=None),
            pushed_out=count,
            last_pushed_out=last,
        )
    return found


def warnings(db: Connection, since: float) -> list[str]:
    """For whoever asks about the time from `since` on, if the store has been too small for that."""
    kept_since = time.time() - store.settings(db).keep_days * 86400
    return [
        f"the event store is full, so it has no {name} from before "
        f"{datetime.fromtimestamp(each.oldest or time.time()):%Y-%m-%d %H:%M:%S}. "
        "Raise its size in Settings, or make room on its disk"
        for name, each in streams(db).items()
        if (each.last_pushed_out or 0) > kept_since and since < (each.oldest or time.time())
    ]
