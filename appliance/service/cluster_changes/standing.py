"""How this member stands with each of the cluster's chains, and what it must do about that."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from appliance.chain.deployment import Deployment
from appliance.cluster.records import Record
from appliance.service.cluster_changes import ledger, own_chains
from appliance.service.cluster_changes.records import ChainRecord

SECTION = "deployments"

Task = Literal["catch_up", "publish"]
State = Literal["current", "changing", "behind", "stopped_here", "own", "unknown"]


class ChainStanding(Record):
    state: str = Field(
        description="`current` if it runs the cluster's revision. Otherwise `changing`, `behind`, "
        "`stopped_here`, `own` for a namesake with `cluster: off`, or `unknown` without a quorum."
    )
    revision: int | None = Field(default=None, description="The one that this member runs.")
    cluster_revision: int | None = None
    problem: str = Field(default="", description="Why it has not caught up.")


class Standing(Record):
    """What a member publishes of its deployments."""

    is_drained: bool = False
    chains: dict[str, ChainStanding] = Field(default={})
    sets: dict[str, str] = Field(
        default={}, description="Why it lacks the newest of each of these."
    )


@dataclass(frozen=True)
class Finding:
    state: State | None
    """None if neither the cluster nor this member is to run the chain."""
    task: Task | None = None


def without_record(name: str, running: Deployment | None) -> Finding:
    """It runs what it last ran."""
    if running or not own_chains.last_run(name):
        return Finding("unknown" if running and running.chain.is_clustered else None)
    return (
        Finding("stopped_here") if name in ledger.stopped_here() else Finding("behind", "catch_up")
    )


def against(name: str, running: Deployment | None, record: ChainRecord | None) -> Finding:
    if running and own_chains.is_brought_along(running, record):
        return Finding("changing", "publish")
    if record is None:
        return without_record(name, running)
    if record.is_up:
        return {
            "": Finding("current"),
            own_chains.OWN_CHAIN: Finding("own"),
            own_chains.STOPPED_HERE: Finding("stopped_here"),
            own_chains.BEHIND: Finding("behind", "catch_up"),
        }[own_chains.why_left_out(name, record.content)]
    if name in ledger.chains() and (record.state == "forgotten" or own_chains.last_run(name)):
        return Finding("behind", "catch_up")
    return Finding(None)
