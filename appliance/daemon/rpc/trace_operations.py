"""The controller's operations for traces."""

from appliance.core.progress import stage
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import job, quick
from appliance.service.trace import described, live
from appliance.service.trace.results import Description, Trace, TracedPacket, TracePage, Wanted


@quick
def start_trace(name: Name, wanted: Wanted) -> Trace:
    return live.start(name, wanted)


@quick
def read_trace(name: Name, number: int, cursor: int, stop: bool) -> TracePage:
    return live.read(Trace(chain=name, id=number), cursor, stop)


@quick
def trace_described(name: Name, description: Description) -> TracedPacket:
    return described.trace(name, description, None)


@job
def trace_with_engines(name: Name, description: Description) -> TracedPacket:
    return described.trace(name, description, stage)
