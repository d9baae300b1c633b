"""What a retention would delete from the event store now. It follows retention.expire()."""

from collections import deque

from pydantic import Field

from appliance.alerts.store import size_bytes
from appliance.core import database
from appliance.core.database import Connection
from appliance.core.models import Model
from appliance.events import index, store
from appliance.events.index import Segment
from appliance.events.retention import DROPS_SHARE
from appliance.events.store import EventSettings, Stream


class RecordLoss(Model):
    records: int = Field(description="Drops count as records.")
    stored: int = Field(description="How many records there are now.")
    is_estimate: bool = Field(description="True if the size decides.")


def _young_enough(held: list[Segment], age: int) -> list[Segment]:
    """Each stream loses segments only from its beginning."""
    kept: list[Segment] = []
    begun: set[str] = set()
    for each in held:
        if each.stream in begun or min(each.newest, each.ended) >= store.now() - age:
            begun.add(each.stream)
            kept.append(each)
    return kept


def _small_enough(held: list[Segment], room: float) -> list[Segment]:
    kept = deque(held)
    while (total := sum(each.bytes for each in kept)) > room:
        drops = [each for each in kept if each.stream == Stream.DROPS]
        is_flood = sum(each.bytes for each in drops) * DROPS_SHARE > total
        kept.remove(drops[0] if is_flood else kept[0])
    return list(kept)


def loss(db: Connection, wanted: EventSettings) -> RecordLoss:
    with database.snapshot(db):
        held, size = index.segments(db), size_bytes(db)
    young = _young_enough(held, wanted.age())
    # A segment's bytes leave out what SQLite adds, which is taken to be in proportion.
    kept = _small_enough(young, wanted.room() * sum(each.bytes for each in held) / size)
    stored = sum(each.size for each in held)
    return RecordLoss(
        records=stored - sum(each.size for each in kept),
        stored=stored,
        is_estimate=len(kept) < len(young),
    )
