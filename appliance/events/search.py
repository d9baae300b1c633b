"""Finds records in the event store."""

import difflib
from bisect import bisect_right
from collections.abc import Iterator
from ipaddress import ip_network
from itertools import islice, takewhile
from typing import Annotated, NamedTuple, cast

from pydantic import AfterValidator, BaseModel, Field

from appliance.alerts.event_logs import FRONT_TYPES, Event
from appliance.alerts.filters import END, Period, moment
from appliance.chain.drop_reasons import REASONS
from appliance.chain.steps.inspect import EVENT_TYPES
from appliance.core import database
from appliance.core.complaints import shape
from appliance.core.database import Connection
from appliance.core.errors import BadInputError
from appliance.core.search_fields import CommunityId, FlowId, Network
from appliance.events import index, store, summaries, terms
from appliance.events.index import Segment, Span
from appliance.events.results import EventPage, StoredEvent

LIMIT_MAX = 500
TYPES = (*EVENT_TYPES.values(), *FRONT_TYPES)

_PROTOCOL_NAMES = (*terms.PROTOCOLS.values(),)


def checked_types(text: str, known: tuple[str, ...]) -> str:
    names = [each.strip().lower() for each in text.split(",")]
    if unknown := [each for each in names if each not in known]:
        raise ValueError(f"{unknown[0]!r} is not one of {', '.join(known)}")
    return ",".join(dict.fromkeys(names))


def _protocol(text: str) -> str:
    name = terms.protocol(text)
    if name in _PROTOCOL_NAMES or (text.isascii() and text.isdigit() and int(text) < 256):
        return name
    raise ValueError(f"give {', '.join(_PROTOCOL_NAMES)} or a protocol's number")


def _text(text: str) -> str:
    if not terms.of_search(text):
        raise ValueError("it needs a letter or a digit")
    return text


Text = Annotated[str, AfterValidator(_text)]


class EventFilter(Period):
    """Either side of a NAT fits an address, a port or a community ID."""

    event_type: Annotated[str, AfterValidator(lambda text: checked_types(text, TYPES))] | None = (
        Field(default=None, max_length=200, description=f"Any of {','.join(TYPES)}.")
    )
    chain: str | None = Field(default=None, max_length=64)
    flow_id: FlowId | None = None
    community_id: CommunityId | None = None
    address: Network | None = Field(default=None, description="Or a network, at either end.")
    port: int | None = Field(default=None, ge=0, le=65535, description="At either end.")
    proto: Annotated[str, AfterValidator(_protocol)] | None = Field(default=None, max_length=16)
    reason: str | None = Field(
        default=None,
        pattern=shape(r"^[a-z0-9_]{1,64}$", "name a reason, such as firewall"),
        description="A drop's.",
    )
    step: int | None = Field(
        default=None, ge=1, le=255, description="That dropped or allowed, from 1."
    )
    text: Text | None = Field(
        default=None,
        max_length=terms.TEXT_MAX,
        description="Whole words, in any order, of a domain, URL, user agent, file name or hash.",
    )


class Paging(BaseModel):
    limit: int = Field(default=50, ge=1, le=LIMIT_MAX)
    before: str | None = Field(
        default=None,
        pattern=shape(r"^[0-9]{1,18}-[0-9]{1,18}(-alert)?$", "use the `next` of the page before"),
        description="A page's `next`.",
    )


class Place(NamedTuple):
    """Orders a timeline. An alert comes after the records of its moment."""

    time: int
    is_alert: bool
    id: int

    @classmethod
    def parse(cls, text: str | None) -> "Place":
        if text is None:
            return cls(END, False, 0)
        moment, number, *alert = text.split("-")
        return cls(int(moment), bool(alert), int(number))

    def __str__(self) -> str:
        return f"{self.time}-{self.id}{'-alert' * self.is_alert}"


def _conditions(wanted: EventFilter) -> list[list[Span]]:
    """Those that are likely to rule out most come first."""
    words = terms.of_search(wanted.text or "")
    values = {
        terms.FLOW: wanted.flow_id,
        terms.COMMUNITY: wanted.community_id,
        terms.REASON: wanted.reason,
        terms.PORT: wanted.port,
        terms.STEP: wanted.step,
        terms.PROTOCOL: wanted.proto,
        terms.CHAIN: wanted.chain,
    }
    exact = [f"{letter}{value}" for letter, value in values.items() if value is not None]
    found = [[(term, term)] for term in dict.fromkeys(exact + words)]
    if wanted.event_type:
        found.append([(terms.TYPE + each,) * 2 for each in wanted.event_type.split(",")])
    if wanted.address:
        found.append([terms.of_network(ip_network(wanted.address))])
    return found


def _check_reason(db: Connection, reason: str | None) -> None:
    """A step that was added to Tandem may have a reason of its own."""
    if reason is None or reason in REASONS:
        return
    if not any(index.has_any(db, each, [terms.REASON + reason]) for each in index.segments(db)):
        near = difflib.get_close_matches(reason, REASONS, 1)
        cure = f"Did you mean {near[0]}?" if near else "docs/reference/counters.md lists them"
        raise BadInputError(f"reason: there is no drop reason named {reason}", cure)


class Search:
    """Use it within database.snapshot(), since segments are merged meanwhile."""

    def __init__(self, db: Connection, wanted: EventFilter) -> None:
        _check_reason(db, wanted.reason)
        self._db = db
        self._conditions = _conditions(wanted)
        kept_since = store.now() - store.settings(db).age()
        self._since = max(0, kept_since, moment(wanted.since) if wanted.since else 0)
        self._until = Place(moment(wanted.until) if wanted.until else END, False, 0)

    def _in_segment(self, segment: Segment, before: Place) -> Iterator[Place]:
        if not (bitmap := index.fitting(self._db, segment, self._conditions)):
            return iter(())
        times, events = index.members(self._db, segment)

        def place(position: int) -> Place:
            return Place(times[position], False, events[position])

        start = bisect_right(range(segment.size), False, key=lambda each: place(each) < before)
        found = map(place, index.positions(bitmap, segment.size, start))
        return takewhile(lambda each: each.time >= self._since, found)

    def latest(self, limit: int, before: Place) -> list[Place]:
        """Newest first."""
        before, found = min(before, self._until), list[Place]()
        for segment in sorted(index.segments(self._db), key=lambda each: -each.newest):
            if segment.newest < (found[-1].time if len(found) == limit else self._since):
                break
            if segment.oldest <= before.time:
                found += islice(self._in_segment(segment, before), limit)
                found = sorted(found, reverse=True)[:limit]
        return found

    def stored_after(self, number: int) -> list[Place]:
        """Oldest first."""
        segments, found = index.segments(self._db), list[Place]()
        begun = {each.stream: each.first_event for each in segments if each.first_event <= number}
        for segment in segments:
            if segment.first_event >= begun.get(segment.stream, 0):
                found += (p for p in self._in_segment(segment, self._until) if p.id > number)
        return sorted(found)


def shown(number: int, event: Event) -> StoredEvent:
    return cast(StoredEvent, event | {"id": number, "summary": summaries.of(event)})


def events_at(db: Connection, places: list[Place]) -> dict[Place, StoredEvent]:
    found = dict(store.by_id(db, [each.id for each in places]))
    return {each: shown(each.id, found[each.id]) for each in places}


def page(db: Connection, wanted: EventFilter, paging: Paging) -> EventPage:
    with database.snapshot(db):
        places = Search(db, wanted).latest(paging.limit + 1, Place.parse(paging.before))
        events = list(events_at(db, places[: paging.limit]).values())
    return EventPage(events=events, next=str(places[-2]) if len(places) > paging.limit else None)
