"""Reads the alert store and the event store in order, from a target's position."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from appliance.alerts import event_logs
from appliance.alerts import store as alert_store
from appliance.chain.steps.inspect import EVENT_TYPES
from appliance.core import database
from appliance.core.database import Connection
from appliance.events import store as event_store
from appliance.events.results import Count
from appliance.forwarding.messages import Record
from appliance.forwarding.model import ALERT, Cursor, Position, Target

KINDS = (ALERT, *event_logs.FRONT_TYPES, *EVENT_TYPES.values())

_BATCH = 100


@dataclass(frozen=True)
class Backlog:
    waiting: int
    expired: int
    """Removed, and not yet counted in the position."""


class Sources:
    def __init__(self, alerts: Connection, events: Connection) -> None:
        self._alerts, self._events = alerts, events

    def _counts(self, target: Target) -> dict[str, Count]:
        found = event_store.counts(self._events)
        return {kind: count for kind, count in found.items() if target.wants(kind)}

    def ends(self) -> dict[str, Cursor]:
        """Of each kind, just after its latest record."""
        with database.snapshot(self._events):
            last, counts = event_store.last_id(self._events), event_store.counts(self._events)
        found = {kind: Cursor(id=last, passed=count.stored) for kind, count in counts.items()}
        return found | {ALERT: Cursor(id=alert_store.last_id(self._alerts))}

    def backlog(self, position: Position, target: Target) -> Backlog:
        waiting = expired = 0
        if target.wants(ALERT):
            after, query = position.of(ALERT).id, "SELECT count(*) FROM alerts WHERE id > ?"
            with database.snapshot(self._alerts):
                waiting = self._alerts.execute(query, (after,)).fetchone()[0]
                expired = max(0, alert_store.last_id(self._alerts) - after - waiting)
        with database.snapshot(self._events):
            for kind, count in self._counts(target).items():
                passed = position.of(kind).passed
                waiting += max(0, count.stored - max(passed, count.expired))
                expired += max(0, count.expired - passed)
        return Backlog(waiting, expired)

    def _align_alerts(self, position: Position) -> bool:
        last, after = alert_store.last_id(self._alerts), position.of(ALERT).id
        query = "SELECT min(id) FROM alerts WHERE id > ?"
        first = self._alerts.execute(query, (0 if after > last else after,)).fetchone()[0]
        before_first = first - 1 if first else last
        position.lost += max(0, before_first - after)
        position.cursors[ALERT] = Cursor(id=before_first)
        return first is not None

    def _align_events(self, position: Position, target: Target) -> list[str]:
        """Returns the kinds of which records wait."""
        last, counts = event_store.last_id(self._events), self._counts(target)
        for kind, cursor in position.cursors.items():
            stored = counts[kind].stored if kind in counts else 0
            if kind != ALERT and (cursor.id > last or cursor.passed > stored):
                position.cursors[kind] = Cursor()
        for kind, count in counts.items():
            if (cursor := position.of(kind)).passed < count.expired:
                position.lost += count.expired - cursor.passed
                position.cursors[kind] = Cursor(id=cursor.id, passed=count.expired)
        return [kind for kind, count in counts.items() if position.of(kind).passed < count.stored]

    def align(self, position: Position, target: Target) -> bool:
        """Moves `position` past what has expired, or back to the start of a store that has been
        replaced. Returns whether any record waits."""
        with database.snapshot(self._alerts), database.snapshot(self._events):
            has_alerts = target.wants(ALERT) and self._align_alerts(position)
            return bool(self._align_events(position, target)) or has_alerts

    def _next_alerts(self, position: Position, size: int) -> Iterator[Record]:
        query = "SELECT id, eve FROM records WHERE id > ? ORDER BY id"
        with closing(self._alerts.execute(query, (position.of(ALERT).id,))) as rows:
            while size > 0 and (row := rows.fetchone()):
                position.lost += row["id"] - position.of(ALERT).id - 1
                position.cursors[ALERT] = Cursor(id=row["id"])
                record = Record.of(ALERT, alert_store.unpacked(row["eve"]) | {"id": row["id"]})
                size -= len(record.text)
                yield record

    def _next_events(self, position: Position, target: Target, size: int) -> Iterator[Record]:
        query = "SELECT id FROM events WHERE type = ? AND id > ? ORDER BY id LIMIT ?"
        with database.snapshot(self._events):
            kinds = {
                number: kind
                for kind in self._align_events(position, target)
                for (number,) in self._events.execute(query, (kind, position.of(kind).id, _BATCH))
            }
            found = event_store.by_id(self._events, sorted(kinds)[:_BATCH])
        for number, eve in found:
            if size <= 0:
                return
            kind = kinds[number]
            position.cursors[kind] = Cursor(id=number, passed=position.of(kind).passed + 1)
            record = Record.of(kind, eve | {"id": number})
            size -= len(record.text)
            yield record

    def take(self, position: Position, target: Target, size: int) -> list[Record]:
        """The next records, of about `size` bytes. It moves `position` past them."""
        found = list(self._next_alerts(position, size // 2 + 1)) if target.wants(ALERT) else []
        found += self._next_events(position, target, size // 2 + 1)
        position.sent += len(found)
        return found


@contextmanager
def connect() -> Iterator[Sources]:
    with alert_store.connect() as alerts, event_store.connect() as events:
        yield Sources(alerts, events)
