"""Traces of real packets, and of described ones."""

from pydantic import BaseModel, Field

from appliance.chain.trace_replies import PACKETS_MAX
from appliance.core.rpc import Job
from appliance.service.trace.results import Description, Trace, TracedPacket, TracePage, Wanted
from webui.api.routing import ask, bounded, route, start_job


class TraceCursor(BaseModel):
    cursor: int = Field(default=0, ge=0, le=PACKETS_MAX, description="The last page's `next`.")


@route("POST", "/chains/<name>/traces", "operator")
def start_trace(name: str, json: Wanted) -> Trace:
    """Follow the next packets that fit a pattern. Read the trace at least every 10 seconds."""
    return Trace.model_validate(ask("start_trace", name=name, wanted=json.model_dump()))


def _page(name: str, number: int, query: TraceCursor, stop: bool) -> TracePage:
    page = ask("read_trace", name=name, number=bounded(number), cursor=query.cursor, stop=stop)
    return TracePage.model_validate(page)


@route("GET", "/chains/<name>/traces/<int:number>", "operator")
def read_trace(name: str, number: int, query: TraceCursor) -> TracePage:
    """Up to 16 more of its packets. It is gone once `next` has been null."""
    return _page(name, number, query, stop=False)


@route("DELETE", "/chains/<name>/traces/<int:number>", "operator")
def stop_trace(name: str, number: int, query: TraceCursor) -> TracePage:
    """Choose no more packets, and read on. Repeat this until `next` is null."""
    return _page(name, number, query, stop=True)


@route("POST", "/chains/<name>/described-packet", "operator", audited=False)
def trace_described(name: str, json: Description) -> TracedPacket:
    """What the steps would do to a packet now. It sends and changes nothing, and asks no engine."""
    found = ask("trace_described", name=name, description=json.model_dump())
    return TracedPacket.model_validate(found)


@route("POST", "/chains/<name>/described-packet/engines", "operator", job=True)
def trace_with_engines(name: str, json: Description) -> Job[TracedPacket]:
    """The same, with the verdict of each engine in a private replay."""
    return start_job("trace_with_engines", name=name, description=json.model_dump())
