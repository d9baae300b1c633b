"""The event store's answers."""

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from appliance.core.models import Model


# An EVE record goes out as it was stored, whatever it holds. So these are plain dicts.
@with_config(ConfigDict(extra="allow"))
class StoredEvent(TypedDict):
    """An EVE record, with `id`, `chain` and `summary` added. An alert's ID is that in /alerts."""

    id: int
    chain: str
    timestamp: str
    event_type: str
    summary: str


class EventPage(TypedDict):
    """Newest first. For older ones, give `next` as `before`."""

    events: list[StoredEvent]
    next: str | None


class ConnectionSide(Model):
    src_ip: str | None
    src_port: int | None
    dest_ip: str | None
    dest_port: int | None
    proto: str | None
    community_id: str | None


class ConnectionTimeline(EventPage):
    """Alerts, records and drops. `sides` has the addresses as they arrived and, if a NAT changed
    them, as they left. It is empty if nothing of the connection is stored."""

    chain: str
    flow_id: int
    sides: list[ConnectionSide]


class HostTimeline(EventPage):
    """The alerts, records and drops of its connections, on either side of a NAT."""

    address: str


class Count(Model):
    """Since the store was made."""

    stored: int = 0
    expired: int = 0


class StreamState(Model):
    """Of the drops, or of all other records."""

    held: int
    oldest: float | None = Field(description="The time of the oldest that is held.")
    pushed_out: int = Field(description="How many were removed for room, before their time.")
    last_pushed_out: float | None
