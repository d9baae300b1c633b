"""Searches the flow tables of live chains.

A front end answers a page at a time, so a flow that starts or ends meanwhile may be missed.
"""

import time
from collections.abc import Iterator

from pydantic import Field

from appliance.chain.flow_filter import FlowFilter
from appliance.chain.replies import FlowPage
from appliance.core.models import Model
from appliance.runtime import counters
from appliance.runtime.instance import Instance, running
from appliance.runtime.status import Flow

SEARCH_SECONDS = 2
_SPARE_ENTRIES = 32 * 1024
"""Each shard's table has room for twice its share of `max_flows`, and for 1,024 more."""


class Flows(Model):
    flows: list[Flow]
    more: bool = Field(description="Whether more flows fit than `limit` allows.")
    next: int | None = Field(
        description="If time ran out before the table's end, the `cursor` with which to go on."
    )


def _pages(
    instance: Instance, wanted: FlowFilter, start: int
) -> Iterator[tuple[list[Flow], int | None]]:
    """Each page's flows that fit, and the cursor of the next."""
    record = instance.record
    end = 2 * record.max_flows + _SPARE_ENTRIES
    cursor = start if record.ready else None
    while cursor is not None:
        page = counters.ask_front(instance, FlowPage, "flows", cursor=cursor, **wanted.for_front())
        # A guest is not trusted to come to an end.
        cursor = page.next if cursor < (page.next or 0) <= end else None
        fitting = filter(wanted.fits, page.flows)
        yield (
            [Flow.model_validate(each.given() | {"chain": record.name}) for each in fitting],
            cursor,
        )


def every(name: str | None, wanted: FlowFilter) -> Iterator[Flow]:
    """Of one chain or of all."""
    for instance in running(name):
        for flows, _ in _pages(instance, wanted, 0):
            yield from flows


def search(name: str, wanted: FlowFilter, limit: int, cursor: int) -> Flows:
    """Asks for no further page after SEARCH_SECONDS."""
    [instance] = running(name)
    deadline = time.monotonic() + SEARCH_SECONDS
    found: list[Flow] = []
    for flows, following in _pages(instance, wanted, cursor):
        found += flows
        if len(found) > limit:
            return Flows(flows=found[:limit], more=True, next=None)
        if time.monotonic() > deadline:
            return Flows(flows=found, more=False, next=following)
    return Flows(flows=found, more=False, next=None)
