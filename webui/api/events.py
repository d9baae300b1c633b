"""Stored protocol records and drops, and the timelines of connections and hosts."""

from ipaddress import ip_address

from pydantic import Field

from appliance.alerts import store as alert_store
from appliance.alerts.filters import TEXT_MAX
from appliance.alerts.results import Totals
from appliance.core.errors import BadInputError, NotFoundError
from appliance.core.models import Model
from appliance.core.names import NAME
from appliance.events import retention, search, store, timelines
from appliance.events.results import (
    ConnectionTimeline,
    Count,
    EventPage,
    HostTimeline,
    StreamState,
)
from appliance.events.search import EventFilter, Paging
from appliance.events.store import EventSettings
from appliance.events.timelines import Timeline, TimelineFilter
from webui.api.routing import bounded, route


class EventQuery(Paging, EventFilter):
    pass


class ConnectionQuery(Paging, TimelineFilter):
    pass


class HostQuery(ConnectionQuery):
    chain: str | None = Field(default=None, max_length=64)
    text: search.Text | None = Field(
        default=None, max_length=TEXT_MAX, description="As in /events, and for alerts in /alerts."
    )


class EventStoreState(Model):
    settings: EventSettings
    bytes: int
    totals: Totals
    types: dict[str, Count]
    streams: dict[str, StreamState] = Field(description="`drops`, and `records` for all others.")


@route("GET", "/events", "viewer")
def list_events(query: EventQuery) -> EventPage:
    """A page of protocol records, drops, and the firewall's and the NAT's records."""
    with store.connect() as db:
        return search.page(db, query, query)


@route("GET", "/connections/<chain>/<int:flow_id>", "viewer")
def get_connection(chain: str, flow_id: int, query: ConnectionQuery) -> ConnectionTimeline:
    """A connection's addresses on both sides of a NAT, and a page of its timeline."""
    if not NAME.fullmatch(chain):
        raise NotFoundError("that is not a chain's name")
    with store.connect() as events, alert_store.connect() as alerts:
        wanted = timelines.split(query, chain=chain, flow_id=bounded(flow_id))
        timeline = Timeline(events, alerts, *wanted)
        return ConnectionTimeline(
            chain=chain,
            flow_id=flow_id,
            sides=timeline.sides(chain, flow_id),
            **timeline.page(query),
        )


@route("GET", "/hosts/<address>", "viewer")
def get_host(address: str, query: HostQuery) -> HostTimeline:
    """A page of a host's timeline."""
    try:
        address = str(ip_address(address.partition("%")[0]))
    except ValueError:
        raise BadInputError("address: write it like 10.1.2.3 or 2001:db8::1") from None
    with store.connect() as events, alert_store.connect() as alerts:
        wanted = timelines.split(query, address=address, chain=query.chain, text=query.text)
        return HostTimeline(address=address, **Timeline(events, alerts, *wanted).page(query))


@route("GET", "/settings/events", "admin")
def get_event_settings() -> EventStoreState:
    """The retention of records and drops, and what is held."""
    with store.connect() as db:
        types = store.counts(db)
        totals = {
            "stored": sum(each.stored for each in types.values()),
            "expired": sum(each.expired for each in types.values()),
        }
        return EventStoreState(
            settings=store.settings(db),
            bytes=alert_store.size_bytes(db),
            totals=alert_store.totals(db).model_copy(update=totals),
            types=types,
            streams=retention.streams(db),
        )


@route("PUT", "/settings/events", "admin")
def set_event_settings(json: EventSettings) -> EventStoreState:
    """Change the retention of records and drops."""
    with store.connect() as db:
        store.configure(db, json)
    return get_event_settings()
