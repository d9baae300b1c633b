"""Puts the alerts, records and drops of a connection or a host in one order."""

from typing import Annotated

from pydantic import AfterValidator, Field

from appliance.alerts import queries
from appliance.alerts.event_logs import Event
from appliance.core import database
from appliance.core.database import Connection
from appliance.events import records, search, translations
from appliance.events.results import (
    ConnectionSide,
    ConnectionTimeline,
    EventPage,
    HostTimeline,
    StoredEvent,
)
from appliance.events.search import EventFilter, Paging, Period, Place, Search

TYPES = ("alert", *search.TYPES)

_BULK = ("payload", "packet", "payload_printable")

Types = Annotated[str, AfterValidator(lambda text: search.checked_types(text, TYPES))]


class TimelineFilter(Period):
    event_type: Types | None = Field(
        default=None, max_length=200, description=f"Any of {','.join(TYPES)}."
    )


class Timeline:
    """`subject` has keys that both stores can filter by."""

    def __init__(
        self, events: Connection, alerts: Connection, wanted: TimelineFilter, **subject: object
    ) -> None:
        self._events, self._alerts = events, alerts
        types = wanted.event_type.split(",") if wanted.event_type else TYPES
        others = ",".join(each for each in types if each != "alert")
        common = {"since": wanted.since, "until": wanted.until} | subject
        of_records = common | {"event_type": others if wanted.event_type else None}
        self._of_records = EventFilter.model_validate(of_records) if others else None
        self._of_alerts = queries.Filter.model_validate(common) if "alert" in types else None

    def _alerts_before(self, limit: int, before: Place) -> dict[Place, StoredEvent]:
        if self._of_alerts is None:
            return {}
        with database.snapshot(self._alerts):
            query = queries.Query(self._alerts, self._of_alerts)
            rows = query.latest(limit, (before.time, before.id if before.is_alert else 0))
            return _placed(rows, query.records(rows))

    def page(self, paging: Paging) -> EventPage:
        before = Place.parse(paging.before)
        found = self._alerts_before(paging.limit + 1, before)
        if self._of_records:
            with database.snapshot(self._events):
                places = Search(self._events, self._of_records).latest(paging.limit + 1, before)
                found |= search.events_at(self._events, places)
        order = sorted(found, reverse=True)[: paging.limit]
        return EventPage(
            events=[found[each] for each in order],
            next=str(order[-1]) if len(found) > paging.limit else None,
        )


def _placed(rows: list[tuple[int, int, int]], alerts: list[Event]) -> dict[Place, StoredEvent]:
    times = {number: moment for moment, number, _ in rows}
    return {
        Place(times[each["id"]], True, each["id"]): search.shown(
            each["id"], {k: v for k, v in each.items() if k not in _BULK} | {"event_type": "alert"}
        )
        for each in alerts
    }


def _as_it_began(event: Event) -> records.Side:
    """A record may be of an answer."""
    own = records.side(event)
    if event.get("direction") == "to_client":
        return records.Side(own.dest_ip, own.dest_port, own.src_ip, own.src_port, own.community_id)
    return own


def _sides(events: Connection, alerts: Connection, chain: str, flow: int) -> list[ConnectionSide]:
    everything = Timeline(events, alerts, TimelineFilter(), chain=chain, flow_id=flow)
    found = [dict(each) for each in everything.page(Paging())["events"]]
    if not found:
        return []
    first = next((each for each in found if each["event_type"] == "flow"), found[-1])
    sides = translations.of(events, [flow]).get((chain, flow)) or [_as_it_began(first)]
    proto = str(first["proto"]) if "proto" in first else None
    return [ConnectionSide(**each._asdict(), proto=proto) for each in sides]


def connection(
    events: Connection,
    alerts: Connection,
    chain: str,
    flow_id: int,
    wanted: TimelineFilter,
    paging: Paging,
) -> ConnectionTimeline:
    page = Timeline(events, alerts, wanted, chain=chain, flow_id=flow_id).page(paging)
    sides = _sides(events, alerts, chain, flow_id)
    return ConnectionTimeline(chain=chain, flow_id=flow_id, sides=sides, **page)


def host(
    events: Connection,
    alerts: Connection,
    address: str,
    chain: str | None,
    wanted: TimelineFilter,
    paging: Paging,
) -> HostTimeline:
    page = Timeline(events, alerts, wanted, address=address, chain=chain).page(paging)
    return HostTimeline(address=address, **page)
