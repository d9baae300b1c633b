"""All that the web UI can have the controller do. None takes a path of the host's."""

import re

from appliance.alerts import log_files
from appliance.alerts.log_files import Kind
from appliance.chain.ports import named_socket_port
from appliance.core.rpc import Job
from appliance.daemon import sampler
from appliance.daemon.rpc import (
    alert_operations,
    capture_operations,
    chain_operations,
    cluster_operations,
    jobs,
    list_operations,
    rule_operations,
    set_file_operations,
    trace_operations,
)
from appliance.daemon.rpc.registry import Descriptor, quick
from appliance.host import facts, vm_sockets
from appliance.runtime.status import ChainStatus, Rates
from appliance.service import chains, feed_health

__all__ = [
    "alert_operations",
    "capture_operations",
    "chain_operations",
    "cluster_operations",
    "list_operations",
    "rule_operations",
    "set_file_operations",
    "trace_operations",
]


@quick
def status() -> list[ChainStatus]:
    return sampler.statuses()


@quick
def series(chain: str, seconds: int) -> list[Rates]:
    return sampler.series(chain, seconds)


@quick
def interfaces() -> list[str]:
    """Those that a chain could use."""
    found = facts.interfaces().values()
    return [each.name for each in found if each.ethernet and not (each.addresses or each.master)]


@quick
def vm_socket_ports() -> list[str]:
    """Those of the VMs that are running."""
    return [named_socket_port(name) for name in vm_sockets.names()]


@quick
def feed_problems() -> dict[str, dict[str, str]]:
    return feed_health.problems()


@quick
def find_job(name: str) -> Job[object]:
    return jobs.find(name)


@quick
def log_sizes(kind: Kind) -> dict[str, int]:
    return log_files.sizes(kind)


@quick
def open_log(name: str, kind: Kind) -> Descriptor:
    return Descriptor(log_files.open_log(name, kind))


@quick
def note_taken(name: str, kind: Kind, offset: int) -> None:
    log_files.note_taken(name, kind, offset)


@quick
def note_unreadable(name: str, kind: Kind, count: int) -> None:
    log_files.note_unreadable(name, kind, count)


@quick
def trim_logs(stored: dict[str, int], keep_bytes: int, keep_seconds: float, kind: Kind) -> None:
    live = {each.record.name for each in chains.running()}
    log_files.trim(kind, stored, keep_bytes, keep_seconds, live)
    log_files.bound()  # a supervisor of the first release knows no events logs


@quick
def fail_open_periods(log: str) -> list[sampler.Period]:
    found = re.match(r"([\w-]+)/([\w-]+)", log)
    return sampler.fail_open_periods(found[1], found[2]) if found else []
