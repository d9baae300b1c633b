"""Stored alerts."""

import logging
from collections.abc import Iterator
from itertools import islice
from json import dumps
from typing import Literal, NotRequired, cast

from flask import Response
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from appliance.alerts import exports, parties, questions
from appliance.alerts.eve import Alert, flow_id
from appliance.alerts.filters import Filter, MemberIds
from appliance.alerts.parties import Party, Surroundings
from appliance.alerts.results import AlertComment, Bounds, DecodedPacket, Groups, Histogram, Silent
from appliance.core.complaints import shape
from appliance.core.errors import TandemError
from appliance.core.models import Model, Omitted
from appliance.core.rpc import UnreachableError
from appliance.events import store as event_store
from appliance.events import translations
from appliance.rules.results import ChainRule
from webui import security
from webui.api.cluster import alert_stores
from webui.api.routing import Body, Empty, Number, ask, bounded, route

EXPORT_MAX = 1_000_000

_CSV, _EVE, _PCAP = "text/csv", "application/x-ndjson", "application/vnd.tcpdump.pcap"

_log = logging.getLogger(__name__)


class Page(Filter):
    limit: int = Field(default=50, ge=1, le=500)
    before: str | None = Field(
        default=None,
        pattern=shape(r"^[0-9]{1,18}-[0-9]{1,18}$", "use the `next` of the page before"),
        description="A page's `next`.",
    )


class Grouping(Filter):
    limit: int = Field(default=100, ge=1, le=500)


class Export(Filter):
    format: Literal["csv", "eve"] = "eve"
    limit: int = Field(default=EXPORT_MAX, ge=1, le=EXPORT_MAX)
    skip_silent: bool = Field(
        default=False, description="Leave out members that do not answer, instead of failing."
    )


class Acknowledging(Body):
    """Give `ids`, or a `filter`. Its latest 100,000 alerts are changed, and none outside it."""

    ids: list[Number] = Field(default=[], max_length=1000)
    filter: Filter | None = None
    acknowledged: bool = True


class Undoing(Body):
    undo: MemberIds = Field(description="From the answer to an acknowledgement.")


class Comment(Body):
    text: str = Field(min_length=1, max_length=4000)


# An EVE record goes out as it was stored, whatever it holds. So these three are plain dicts.
@with_config(ConfigDict(extra="allow"))
class StoredAlert(TypedDict):
    """An EVE record, with these keys beside its own."""

    id: int
    chain: str
    acknowledged: bool
    member: NotRequired[str]


@with_config(ConfigDict(extra="allow"))
class AlertDetails(StoredAlert):
    """An EVE record, with these keys beside its own."""

    comments: list[AlertComment]
    rule: ChainRule | None
    decoded: DecodedPacket


class AlertPage(TypedDict):
    alerts: list[StoredAlert]
    next: str | None
    bounds: Bounds
    silent: NotRequired[dict[str, str]]


class Acknowledged(Model):
    changed: int
    more: bool = Field(description="Whether the filter may fit more than were changed.")
    undo: Omitted[str] = Field(default=None, description="For /alerts/acknowledge/undo.")
    silent: Silent = None


class Undone(Model):
    changed: int
    silent: Silent = None


class Parties(Model):
    is_up: bool = Field(description="Whether the alert's chain is up here. If not, none is known.")
    parties: list[Party]


def _rule_of(alert: Alert) -> ChainRule | None:
    identity = f"{alert['alert'].get('gid', 1)}:{alert['alert']['signature_id']}"
    try:
        found = ask("find_rule", chain=alert["chain"], identity=identity)
    except TandemError as error:
        _log.warning("alert %d is shown without its rule: %s", alert["id"], error)
        return None
    return ChainRule.model_validate(found) if found else None


def _download(body: bytes | Iterator[str], kind: str, name: str) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(body, mimetype=kind, headers=headers)


@route("GET", "/alerts", "viewer")
def list_alerts(query: Page) -> AlertPage:
    """A page of EVE records without their packets, newest first.

    In a cluster each has its `member`, and `silent` says why any member's are missing.
    """
    moment, _, number = (query.before or "").partition("-")
    before = (int(moment), int(number)) if number else None
    stores, query = alert_stores(), query.pinned()
    found = list(islice(stores.latest(query, query.limit + 1, before, True), query.limit + 1))
    page = AlertPage(
        alerts=[cast(StoredAlert, alert) for _, alert in found[: query.limit]],
        next="{}-{}".format(*found[-2][0]) if len(found) > query.limit else None,
        bounds=stores.bounds(query),
    )
    if stores.own:
        page["silent"] = stores.silent
    return page


@route("GET", "/alerts/groups", "viewer")
def groups(query: Grouping) -> Groups:
    """Counts by signature, highest first. `partial` if only the latest 50,000 were counted."""
    return alert_stores().groups(query, query.limit)


@route("GET", "/alerts/histogram", "viewer")
def histogram(query: Filter) -> Histogram:
    """Counts over time."""
    return alert_stores().histogram(query)


@route("GET", "/alerts/export", "viewer", streams=(_EVE, _CSV))
def export(query: Export) -> Response:
    """As CSV or as lines of EVE, newest first."""
    stores = alert_stores()
    found = islice(stores.latest(query, min(query.limit, questions.PAGE_MAX)), query.limit)
    if stores.silent and not query.skip_silent:
        cure = "Add skip_silent=true to export the others' alerts"
        raise UnreachableError("; ".join(stores.silent.values()), cure)

    def lines() -> Iterator[str]:
        with_member = bool(stores.own)
        yield exports.csv_lines([], True, with_member) if query.format == "csv" else ""
        while records := [alert for _, alert in islice(found, questions.PAGE_MAX)]:
            if query.format == "csv":
                yield exports.csv_lines(records, False, with_member)
            else:
                yield "".join(dumps(each) + "\n" for each in records)

    if query.format == "csv":
        return _download(lines(), _CSV, "alerts.csv")
    return _download(lines(), _EVE, "alerts.jsonl")


@route("POST", "/alerts/acknowledge", "operator")
def acknowledge(json: Acknowledging) -> Acknowledged:
    """Acknowledge alerts, or take that back."""
    stores = alert_stores()
    counts, undo = stores.acknowledge(json.ids, json.filter, json.acknowledged)
    more = any(each >= questions.ACKNOWLEDGED_MAX for each in counts)
    return Acknowledged(changed=sum(counts), more=more, undo=undo, silent=stores.missing)


@route("POST", "/alerts/acknowledge/undo", "operator")
def undo_acknowledgement(json: Undoing) -> Undone:
    """Give exactly the alerts that one request has changed their earlier state again."""
    stores = alert_stores()
    return Undone(changed=stores.undo(json.undo), silent=stores.missing)


@route("GET", "/alerts/<int:number>", "viewer")
def get_alert(number: int) -> AlertDetails:
    """An EVE record, with its comments, its rule and its decoded packet."""
    alert, comments = alert_stores().one(bounded(number))
    added = {"comments": comments, "rule": _rule_of(alert), "decoded": exports.decoded(alert)}
    return cast(AlertDetails, alert | added)


@route("GET", "/alerts/<int:number>/parties", "viewer")
def get_parties(number: int) -> Parties:
    """An alert's addresses and the hosts behind a NAT, the outside party first."""
    alert, _ = alert_stores().one(bounded(number))
    if not (around := ask("surroundings", name=alert["chain"])):
        return Parties(is_up=False, parties=[])
    with event_store.connect() as db:
        sides = translations.of(db, [flow_id(alert)]).get((alert["chain"], flow_id(alert)), ())
    found = parties.of(alert, sides, Surroundings.model_validate(around))
    return Parties(is_up=True, parties=found)


@route("GET", "/alerts/<int:number>/pcap", "viewer", streams=(_PCAP,))
def get_pcap(number: int) -> Response:
    """An alert's packet."""
    alert, _ = alert_stores().one(bounded(number))
    return _download(exports.pcap(alert), _PCAP, f"alert-{number}.pcap")


@route("POST", "/alerts/<int:number>/comments", "operator")
def comment(number: int, json: Comment) -> Empty:
    """Comment on an alert."""
    alert_stores().comment(bounded(number), security.user().name, json.text)
    return Empty()
