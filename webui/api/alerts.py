"""Stored alerts."""

import logging
from collections.abc import Iterator
from json import dumps
from typing import Literal, cast

from flask import Response
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from appliance.alerts import exports, queries, store
from appliance.alerts.eve import Alert
from appliance.alerts.queries import Filter, Query
from appliance.alerts.results import (
    AlertComment,
    DecodedPacket,
    Groups,
    Histogram,
)
from appliance.core import database
from appliance.core.errors import TandemError
from appliance.core.models import Model
from appliance.rules.results import ChainRule
from webui import security
from webui.api.routing import Body, Empty, Number, ask, bounded, route

EXPORT_MAX = 1_000_000
ACKNOWLEDGED_MAX = 100_000

_CSV, _EVE, _PCAP = "text/csv", "application/x-ndjson", "application/vnd.tcpdump.pcap"
_BULK = ("payload", "packet", "payload_printable")

_log = logging.getLogger(__name__)


class Page(Filter):
    limit: int = Field(default=50, ge=1, le=500)
    before: str | None = Field(
        default=None, pattern=r"^[0-9]{1,18}-[0-9]{1,18}$", description="A page's `next`."
    )


class Grouping(Filter):
    limit: int = Field(default=100, ge=1, le=500)


class Export(Filter):
    format: Literal["csv", "eve"] = "eve"
    limit: int = Field(default=EXPORT_MAX, ge=1, le=EXPORT_MAX)


class Acknowledging(Body):
    """Give `ids`, or a `filter`. Its latest 100,000 alerts are changed."""

    ids: list[Number] = Field(default=[], max_length=1000)
    filter: Filter | None = None
    acknowledged: bool = True


class Comment(Body):
    text: str = Field(min_length=1, max_length=4000)


# An EVE record goes out as it was stored, whatever it holds. So these three are plain dicts.
@with_config(ConfigDict(extra="allow"))
class StoredAlert(TypedDict):
    """An EVE record, with these keys beside its own."""

    id: int
    chain: str
    acknowledged: bool


@with_config(ConfigDict(extra="allow"))
class AlertDetails(StoredAlert):
    """An EVE record, with these keys beside its own."""

    comments: list[AlertComment]
    rule: ChainRule | None
    decoded: DecodedPacket


class AlertPage(TypedDict):
    alerts: list[StoredAlert]
    next: str | None


class Acknowledged(Model):
    changed: int
    more: bool = Field(description="Whether the filter may fit more than were changed.")


def _rule_of(alert: Alert) -> ChainRule | None:
    identity = f"{alert['alert'].get('gid', 1)}:{alert['alert']['signature_id']}"
    try:
        found = ask("find_rule", chain=alert["chain"], identity=identity)
    except TandemError as error:
        _log.warning("alert %d is shown without its rule: %s", alert["id"], error)
        return None
    return ChainRule.model_validate(found) if found else None


def _query(db: database.Connection, wanted: Filter) -> Query:
    return Query(db, Filter.model_construct(**wanted.model_dump(include=set(Filter.model_fields))))


def _download(body: bytes | Iterator[str], kind: str, name: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(body, mimetype=kind, headers=headers)


@route("GET", "/alerts", "viewer")
def list_alerts(query: Page) -> AlertPage:
    """A page of EVE records without their packets, newest first."""
    moment, _, number = (query.before or "").partition("-")
    with store.connect() as db:
        found = _query(db, query)
        rows = found.latest(query.limit + 1, (int(moment), int(number)) if number else None)
        records = found.records(rows[: query.limit])
    brief = [{k: v for k, v in each.items() if k not in _BULK} for each in records]
    return AlertPage(
        alerts=cast(list[StoredAlert], brief),
        next="{}-{}".format(*rows[-2]) if len(rows) > query.limit else None,
    )


@route("GET", "/alerts/groups", "viewer")
def groups(query: Grouping) -> Groups:
    """Counts by signature, highest first. `partial` if only the latest 50,000 were counted."""
    with store.connect() as db:
        return _query(db, query).groups(query.limit)


@route("GET", "/alerts/histogram", "viewer")
def histogram(query: Filter) -> Histogram:
    """Counts over time."""
    with store.connect() as db:
        return Query(db, query).histogram()


@route("GET", "/alerts/export", "viewer", streams=(_EVE, _CSV))
def export(query: Export) -> Response:
    """As CSV or as lines of EVE, newest first."""

    def lines() -> Iterator[str]:
        yield exports.csv_lines([], header=True) if query.format == "csv" else ""
        with store.connect() as db:
            found = _query(db, query)
            for records in map(found.records, found.pages(query.limit)):
                if query.format == "csv":
                    yield exports.csv_lines(records, header=False)
                else:
                    yield "".join(dumps(each) + "\n" for each in records)

    if query.format == "csv":
        return _download(lines(), _CSV, "alerts.csv")
    return _download(lines(), _EVE, "alerts.jsonl")


@route("POST", "/alerts/acknowledge", "operator")
def acknowledge(json: Acknowledging) -> Acknowledged:
    """Acknowledge alerts, or take that back."""
    with store.connect() as db:
        changed = store.acknowledge(db, json.ids, json.acknowledged)
        if json.filter:
            others = json.filter.model_copy(update={"acknowledged": not json.acknowledged})
            for rows in Query(db, others).pages(ACKNOWLEDGED_MAX, store.BATCH):
                changed += store.acknowledge(db, [row[1] for row in rows], json.acknowledged)
    return Acknowledged(changed=changed, more=changed >= ACKNOWLEDGED_MAX)


@route("GET", "/alerts/<int:number>", "viewer")
def get_alert(number: int) -> AlertDetails:
    """An EVE record, with its comments, its rule and its decoded packet."""
    with store.connect() as db:
        alert = queries.one(db, bounded(number))
        comments = queries.comments(db, number)
    added = {"comments": comments, "rule": _rule_of(alert), "decoded": exports.decoded(alert)}
    return cast(AlertDetails, alert | added)


@route("GET", "/alerts/<int:number>/pcap", "viewer", streams=(_PCAP,))
def get_pcap(number: int) -> Response:
    """An alert's packet."""
    with store.connect() as db:
        capture = exports.pcap(queries.one(db, bounded(number)))
    return _download(capture, _PCAP, f"alert-{number}.pcap")


@route("POST", "/alerts/<int:number>/comments", "operator")
def comment(number: int, json: Comment) -> Empty:
    """Comment on an alert."""
    with store.connect() as db:
        store.comment(db, bounded(number), security.user().name, json.text)
    return Empty()
