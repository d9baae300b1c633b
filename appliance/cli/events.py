"""`tandem events`: searches records and drops, and shows a connection's or a host's timeline."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import click
from pydantic import ValidationError
from rich.text import Text

from appliance.alerts.eve import flow_id
from appliance.alerts.store import SECOND
from appliance.chain import drop_reasons
from appliance.cli import render
from appliance.cli.common import name_argument, print_json, progress, tandem
from appliance.core import paths
from appliance.core.complaints import first_fault
from appliance.core.errors import BadInputError
from appliance.core.text import printable
from appliance.events import retention, search, summaries, timelines
from appliance.events.records import part
from appliance.events.results import StoredEvent
from appliance.events.search import EventFilter
from appliance.events.timelines import Timeline, TimelineFilter
from appliance.service.lost import Losses

FOLLOW_SECONDS = 0.25

_OPTIONS = {"event_type": "--type"}
_OF_TIMELINES = {"event_type", "since", "until"}
_STYLES = {"alert": "red", "drop": "yellow"}


def _option(field: str) -> str:
    return _OPTIONS.get(field, f"--{field.replace('_', '-')}")


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


class _Printer:
    """Explains each drop reason once."""

    def __init__(self) -> None:
        self._explained: set[str] = set()

    def _line(self, event: dict[str, Any]) -> None:
        moment = datetime.fromisoformat(event["timestamp"])
        with suppress(OverflowError, ValueError):  # a guest may give any year
            moment = moment.astimezone()
        kind = event["event_type"]
        ends = f"{event.get('proto', '')} {summaries.between(event)}  " * ("src_ip" in event)
        flow = f"  [{event['flow_id']}]" if "flow_id" in event else ""
        render.out.print(
            Text.assemble(
                _one_line(f"{moment:%Y-%m-%d %H:%M:%S}.{moment.microsecond // 1000:03}"),
                _one_line(f"  {event['chain']}  "),
                (f"{kind:8}", _STYLES.get(kind, "")),
                _one_line(f"  {ends}{event['summary']}"),
                (_one_line(flow), "dim"),
            )
        )

    def show(self, events: Iterable[StoredEvent]) -> None:
        reasons = {}
        for event in map(dict, events):
            self._line(event)
            name = str(part(event, "drop").get("reason"))
            if event["event_type"] == "drop" and name not in self._explained:
                self._explained.add(name)
                reasons[name] = drop_reasons.REASONS.get(name)
        for each in filter(None, reasons.values()):
            render.out.print(f"\n{each.reason}: {each.meaning}\n  {each.cure}")


def _wanted(
    name: str | None, connection: str | None, host: str | None, filters: dict[str, Any]
) -> tuple[EventFilter, set[str]]:
    """The filter, and the event types."""
    given = {key: value for key, value in filters.items() if value not in (None, ())}
    if "event_type" in given:
        given["event_type"] = ",".join(given["event_type"])
    for key in given.keys() & {"since", "until"}:
        with suppress(ValueError, OverflowError):  # as local, like the times that are shown
            given[key] = datetime.fromisoformat(given[key]).astimezone().isoformat()
    kind_of_id = "community_id" if ":" in (connection or "") else "flow_id"
    subject = {kind_of_id: connection} if connection is not None else {"address": host}
    is_timeline = connection is not None or host is not None
    if connection is not None and host is not None:
        raise BadInputError("give --connection or --host, and not both")
    if is_timeline and (extra := sorted(given.keys() - _OF_TIMELINES)):
        raise BadInputError(
            f"{_option(extra[0])} cannot be used with --connection or --host",
            "Search with --flow-id or --address instead",
        )
    try:
        if not is_timeline:
            wanted = EventFilter.model_validate(given | {"chain": name})
            return wanted, set((wanted.event_type or ",".join(search.TYPES)).split(","))
        return timelines.split(TimelineFilter.model_validate(given), chain=name, **subject)
    except ValidationError as error:
        field, cause = first_fault(error)
        renamed = {kind_of_id: "--connection", "address": "--host"} if is_timeline else {}
        raise BadInputError(f"{renamed.get(field, _option(field))}: {cause}") from None


def _chains(name: str | None) -> list[str]:
    """Those that have logs."""
    folders = (*paths.events_dir().glob("*/"), *paths.alerts_dir().glob("*/"))
    return sorted({each.name for each in folders if name in (None, each.name)})


def _heading(timeline: Timeline, latest: list[StoredEvent]) -> None:
    connections = dict.fromkeys((each["chain"], flow_id(dict(each))) for each in latest)
    for sides in (timeline.sides(chain, flow) for chain, flow in connections if flow is not None):
        labels = ("arrived as", "left as   ") if len(sides) > 1 else ("connection",)
        for label, side in zip(labels, sides, strict=False):
            ends = summaries.between(side.model_dump())
            render.out.print(_one_line(f"{label} {side.proto} {ends}  {side.community_id or ''}"))


def _nothing(wanted: EventFilter, is_empty: bool) -> str:
    if is_empty:
        return (
            "No events. Dropped packets appear here, and so do protocol records if an inspect "
            "step has `log`."
        )
    return "No events fit." + " --text matches whole words." * bool(wanted.text)


@tandem.command()
@name_argument
@click.option(
    "--type", "-t", "event_type", multiple=True, help=f"Any of {', '.join(search.TYPES)}."
)
@click.option("--since", help="The start time: 15m, 24h or 7d ago, or an ISO 8601 time.")
@click.option("--until", help="The end time, written like --since.")
@click.option("--flow-id", type=int, help="A connection's ID: the number in brackets on each line.")
@click.option("--community-id", help="A connection's Community ID, on either side of a NAT.")
@click.option(
    "--address", help="A source or destination address or network, on either side of a NAT."
)
@click.option("--port", type=int, help="A source or destination port, on either side of a NAT.")
@click.option("--proto", help="tcp, udp, icmp, icmpv6 or a number.")
@click.option("--reason", help="A drop reason, such as firewall or ids_rule.")
@click.option(
    "--step", type=int, help="The number of the step that dropped or allowed the traffic."
)
@click.option(
    "--text", help="Whole words, in any order, of a domain, URL, user agent, file name or hash."
)
@click.option(
    "--connection",
    metavar="ID",
    help="Show a connection's records and alerts, by its flow ID or Community ID.",
)
@click.option("--host", metavar="ADDRESS", help="Show a host's records and alerts.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=100,
    help="How many records to show, or 0 for all.",
)
@click.option("--follow", "-f", is_flag=True, help="Keep showing new records until Ctrl-C.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print EVE: an array, or one line each with --follow."
)
def events(
    name: str | None,
    connection: str | None,
    host: str | None,
    limit: int,
    follow: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Show the latest protocol records and drops, oldest first."""
    from appliance.daemon import stand_in  # other commands start sooner without it

    wanted, types = _wanted(name, connection, host, filters)
    chains = _chains(name)
    losses = {each: Losses.of(each) for each in chains}
    with stand_in.stores(with_alerts="alert" in types) as stores:
        with progress():
            stores.catch_up()
        timeline = Timeline(stores.events, stores.alerts, wanted, types)
        newest = timeline.newest()
        latest = timeline.latest(limit + 1 if limit else None, newest)[::-1]
        if name and not (chains or latest):
            raise BadInputError(f"no chain named {name} is up or has left events. Check the name")
        for chain, found in losses.items():
            render.warnings(f"{chain}: {each}" for each in found.lines())
        render.warnings(retention.warnings(stores.events, timeline.since / SECOND))
        if limit and len(latest) > limit:
            latest = latest[1:]
            render.err.print(f"These are the latest {limit:,}. --limit 0 shows all.")
        if as_json and not follow:
            return print_json(latest)
        if not latest and not follow:
            return render.out.print(_nothing(wanted, is_empty=not any(newest)))
        if connection is not None and not as_json:
            _heading(timeline, latest)
        show = _lines_of_json if as_json else _Printer().show
        with suppress(KeyboardInterrupt):
            show(latest)
            for new in timeline.following(newest) if follow else ():
                show(new)
                time.sleep(FOLLOW_SECONDS)
                stores.catch_up()


def _lines_of_json(found: Iterable[StoredEvent]) -> None:
    for each in found:
        click.echo(json.dumps(each))
