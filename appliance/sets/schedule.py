"""The stored feeds: their addresses and credentials, when each is due, and how it last fared."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from appliance.core.database import Connection
from appliance.core.errors import BadInputError
from appliance.core.models import Model
from appliance.sets import versions
from appliance.sets.feeds import Feed
from appliance.sets.sources import Source
from appliance.sets.versions import Holds

RETRY_SECONDS = 900
HOURS_MIN, HOURS_MAX = 0.25, 24 * 365
OVERDUE_HOURS = 2
"""A feed that is so long past its time has nobody to fetch it."""

# A feed that has been taken out of its set stays in the table.
_IN_USE = (
    "source IN (SELECT value ->> 'name' FROM json_each((SELECT recipe FROM versions "
    "WHERE versions.name = feeds.name ORDER BY number DESC LIMIT 1), '$.sources') "
    "WHERE value ->> 'kind' = 'feed')"
)


@dataclass(frozen=True)
class Schedule:
    every_hours: float | None = None
    applies: bool = False
    """To live chains, unless they lack a change that waits for a review."""

    def __post_init__(self) -> None:
        if self.every_hours is not None and not HOURS_MIN <= self.every_hours <= HOURS_MAX:
            raise BadInputError(f"a feed is fetched every {HOURS_MIN} to {HOURS_MAX:,} hours")


class FeedState(Model):
    source: str
    every_hours: float | None
    applies: Literal[0, 1] = Field(description="1 if its updates go to live chains.")
    checked: float
    error: str = Field(description="Of the last check, or empty.")


_STATE = ", ".join(FeedState.model_fields)


class Due(NamedTuple):
    name: str
    source: str
    applies: bool


def stored(db: Connection, name: str, label: str) -> Feed | None:
    query = "SELECT feed FROM feeds WHERE (name, source) = (?, ?)"
    row = db.execute(query, (name, label)).fetchone()
    return Feed(**json.loads(row[0])) if row else None


def refuse_other_address(
    db: Connection, name: str, sources: Sequence[Source], source: Source, feed: Feed
) -> None:
    """For a feed that the user has not named. Two may differ only in what is never shown."""
    other = stored(db, name, source.name)
    if other and other.url != feed.url and any(each.name == source.name for each in sources):
        raise BadInputError(
            f"a source named {source.name} already exists, with another address. Give this one a "
            "name (`--as`): a new one to add it, or that one to replace the other",
            field="label",
        )


def keep(db: Connection, name: str, label: str, feed: Feed, schedule: Schedule) -> None:
    db.execute(
        "INSERT OR REPLACE INTO feeds VALUES (?, ?, ?, ?, ?, ?, '')",
        (name, label, json.dumps(asdict(feed)), *asdict(schedule).values(), time.time()),
    )


def amend(db: Connection, name: str, label: str, feed: Feed, schedule: Schedule) -> None:
    """As keep(), for one that has not just been checked."""
    db.execute(
        "UPDATE feeds SET feed = ?, every_hours = ?, applies = ? WHERE (name, source) = (?, ?)",
        (json.dumps(asdict(feed)), *asdict(schedule).values(), name, label),
    )


def note_check(name: str, label: str, feed: Feed, error: str) -> None:
    """Unless the source has been given another address meanwhile."""
    with versions.connect() as db:
        db.execute(
            "UPDATE feeds SET feed = ?, checked = ?, error = ? "
            "WHERE (name, source, feed ->> 'url') = (?, ?, ?)",
            (json.dumps(asdict(feed)), time.time(), error, name, label, feed.url),
        )


def states(name: str) -> dict[str, FeedState]:
    """By the name of the source."""
    with versions.connect() as db:
        query = f"SELECT {_STATE} FROM feeds WHERE name = ?"
        return {row["source"]: FeedState(**row) for row in db.execute(query, (name,))}


def problem(state: FeedState) -> str:
    """Why what is stored of a feed is not up to date, or nothing."""
    hours = (time.time() - state.checked) / 3600
    if state.every_hours and hours > state.every_hours + OVERDUE_HOURS:
        return (
            f"it was last checked {hours:,.0f} hours ago. Start the controller, or run "
            "`update --due` from cron"
        )
    return state.error


def in_use() -> dict[str, list[FeedState]]:
    """By the name of their set."""
    found: dict[str, list[FeedState]] = {}
    if versions.path().exists():
        with versions.connect() as db:
            for row in map(dict, db.execute(f"SELECT name, {_STATE} FROM feeds WHERE {_IN_USE}")):
                found.setdefault(row.pop("name"), []).append(FeedState(**row))
    return found


def due(holds: Holds) -> list[Due]:
    if not (names := versions.latest(holds)):
        return []
    with versions.connect() as db:
        rows = db.execute(
            "SELECT name, source, applies FROM feeds WHERE every_hours AND (checked > :now "
            f"OR checked + iif(error = '', every_hours * 3600, :retry) <= :now) AND {_IN_USE}",
            {"now": time.time(), "retry": RETRY_SECONDS},
        )
        return [Due(name, source, bool(applies)) for name, source, applies in rows if name in names]
