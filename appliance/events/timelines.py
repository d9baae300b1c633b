"""Puts the alerts, records and drops of a connection or a host in one order."""

from collections import deque
from collections.abc import Collection, Iterator
from typing import Annotated, NamedTuple, cast

from pydantic import AfterValidator, Field

from appliance.alerts import queries
from appliance.alerts import store as alert_store
from appliance.alerts.event_logs import Event
from appliance.alerts.filters import Filter, Period, moment
from appliance.core import database
from appliance.core.database import Connection
from appliance.events import records, search, store, translations
from appliance.events.results import (
    ConnectionSide,
    EventPage,
    StoredEvent,
)
from appliance.events.search import EventFilter, Paging, Place, Search

TYPES = ("alert", *search.TYPES)

STEPS_REPEATED = 12

_BULK = ("payload", "packet", "payload_printable")

Types = Annotated[str, AfterValidator(lambda text: search.checked_types(text, TYPES))]


class TimelineFilter(Period):
    event_type: Types | None = Field(
        default=None, max_length=200, description=f"Any of {','.join(TYPES)}."
    )


class Newest(NamedTuple):
    """The IDs that were last given out."""

    event: int
    alert: int


def split(wanted: TimelineFilter, **subject: object) -> tuple[EventFilter, set[str]]:
    """The filter and the event types of a Timeline."""
    types = set(wanted.event_type.split(",") if wanted.event_type else TYPES)
    of_records = ",".join(types - {"alert"}) if wanted.event_type else None
    given = {"since": wanted.since, "until": wanted.until, "event_type": of_records or None}
    return EventFilter.model_validate(given | subject), types


def _shown(alert: Event) -> StoredEvent:
    whole = search.shown(alert["id"], alert | {"event_type": "alert"})
    return cast(StoredEvent, {key: value for key, value in whole.items() if key not in _BULK})


def _placed(rows: list[tuple[int, int, int]], alerts: list[Event]) -> dict[Place, StoredEvent]:
    times = {number: time for time, number, _ in rows}
    return {Place(times[each["id"]], True, each["id"]): _shown(each) for each in alerts}


def _as_it_began(event: Event) -> records.Side:
    """A record may be of an answer."""
    own = records.side(event)
    if event.get("direction") == "to_client":
        return records.Side(own.dest_ip, own.dest_port, own.src_ip, own.src_port, own.community_id)
    return own


class Timeline:
    """If `types` has alerts, `wanted` has only the filters that they share with records."""

    def __init__(
        self, events: Connection, alerts: Connection, wanted: EventFilter, types: Collection[str]
    ) -> None:
        self._events, self._alerts, self._wanted = events, alerts, wanted
        self._has_alerts = "alert" in types
        self._has_records = len(types) > self._has_alerts
        self.since = moment(wanted.since) if wanted.since else 0

    def _query(self) -> queries.Query:
        given = self._wanted.model_dump(exclude_none=True, exclude={"event_type"})
        return queries.Query(self._alerts, Filter.model_validate(given))

    def page(self, paging: Paging) -> EventPage:
        before, most = Place.parse(paging.before), paging.limit + 1
        found: dict[Place, StoredEvent] = {}
        if self._has_alerts:
            with database.snapshot(self._alerts):
                query = self._query()
                rows = query.latest(most, (before.time, before.id if before.is_alert else 0))
                found |= _placed(rows, query.records(rows))
        if self._has_records:
            with database.snapshot(self._events):
                places = Search(self._events, self._wanted).latest(most, before)
                found |= search.events_at(self._events, places)
        order = sorted(found, reverse=True)[: paging.limit]
        return EventPage(
            events=[found[each] for each in order],
            next=str(order[-1]) if len(found) > paging.limit else None,
        )

    def newest(self) -> Newest:
        return Newest(store.last_id(self._events), alert_store.last_id(self._alerts))

    def latest(self, limit: int | None, newest: Newest) -> list[StoredEvent]:
        """Newest first, of those that had been stored by `newest`."""
        found: list[StoredEvent] = []
        paging = Paging(limit=min(limit or search.LIMIT_MAX, search.LIMIT_MAX))
        while limit is None or len(found) < limit:
            page = self.page(paging)
            found += (e for e in page["events"] if e["id"] <= newest[e["event_type"] == "alert"])
            if page["next"] is None:
                break
            paging.before = page["next"]
        return found[:limit]

    def _between(self, earlier: Newest, later: Newest) -> list[StoredEvent]:
        """What was stored meanwhile, oldest first."""
        found: dict[Place, StoredEvent] = {}
        if self._has_alerts and earlier.alert != later.alert:
            with database.snapshot(self._alerts):
                query = self._query()
                rows = query.stored_between(earlier.alert, later.alert)
                found |= _placed(rows, query.records(rows))
        if self._has_records and earlier.event != later.event:
            with database.snapshot(self._events):
                new = Search(self._events, self._wanted).stored_after(earlier.event)
                found |= search.events_at(self._events, [p for p in new if p.id <= later.event])
        return [found[each] for each in sorted(found)]

    def following(self, newest: Newest) -> Iterator[list[StoredEvent]]:
        """Each step gives what is new. A translation may be stored after its connection's records,
        which only then fit, so a search by address looks at the last few steps again."""
        wanted = self._wanted
        is_by_address = wanted.address or wanted.community_id or wanted.port is not None
        marks = deque([newest], maxlen=STEPS_REPEATED if is_by_address else 1)
        seen: set[tuple[str, int]] = set()
        while True:
            now = self.newest()
            found = {(e["event_type"], e["id"]): e for e in self._between(marks[0], now)}
            marks.append(now)
            yield [event for key, event in found.items() if key not in seen]
            seen = set(found)

    def sides(self, chain: str, flow: int) -> list[ConnectionSide]:
        whole = Timeline(self._events, self._alerts, EventFilter(chain=chain, flow_id=flow), TYPES)
        if not (found := [dict(each) for each in whole.page(Paging())["events"]]):
            return []
        first = next((each for each in found if each["event_type"] == "flow"), found[-1])
        sides = translations.of(self._events, [flow]).get((chain, flow)) or [_as_it_began(first)]
        proto = str(first["proto"]) if "proto" in first else None
        return [ConnectionSide(**each._asdict(), proto=proto) for each in sides]
