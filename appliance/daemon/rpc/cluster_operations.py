"""The controller's operations on its cluster, whose keys the web UI cannot read."""

from typing import Annotated, Any

from pydantic import Field

from appliance.cluster import members
from appliance.daemon.rpc.registry import job, quick
from appliance.service import cluster_status, drain, member_alerts
from appliance.service.cluster_status import ClusterStatus
from appliance.service.results import Drain
from appliance.sets.updating import fail_if


@quick
def status_of_cluster() -> ClusterStatus:
    return cluster_status.of_cluster()


@quick
def member_numbers() -> dict[str, int]:
    return member_alerts.numbers()


@quick
def ask_alert_stores(
    question: str, arguments: Annotated[dict[str, dict[str, Any]], Field(max_length=members.MOST)]
) -> dict[str, dict[str, Any]]:
    return member_alerts.ask_stores(question, arguments)


def _unless_stuck(result: Drain) -> Drain:
    fail_if(result.problems())
    return result


@job
def drain_member(force: bool) -> Drain:
    return _unless_stuck(drain.drain(force))


@job
def undo_drain() -> Drain:
    return _unless_stuck(drain.undo())
