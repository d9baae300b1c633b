"""What the cluster's status says of one member, from that member's report.

Other releases write reports too, so states are plain text here, and unknown fields are ignored.
"""

from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from appliance.chain.membership import MEANINGS
from appliance.cluster import reports, succession
from appliance.cluster.members import Member
from appliance.cluster.reports import Heard
from appliance.core.models import Model
from appliance.service import member_health
from appliance.service.member_health import ChainSummary, Health

_DEPLOYMENTS = "deployments"
_MEANINGS = {str(reason): meaning for reason, meaning in MEANINGS.items()}

State = Literal["up", "degraded", "silent", "joining"]


class _Reported(Model):
    model_config = ConfigDict(extra="ignore")


class MemberPath(_Reported):
    """Whether the switches or routers may send a member a chain's traffic."""

    state: str = Field(description="in or out.")
    reason: str | None = Field(default=None, description="Why it is out.")
    meaning: str | None = Field(default=None, description="The reason, for people.")
    role: str = Field(description="spread, active or standby.")


class MemberDeployment(_Reported):
    """Whether a member runs a chain as the cluster has it."""

    state: str = Field(description="current, changing, behind, stopped_here, own or unknown.")
    revision: int | None = Field(default=None, description="The one that this member runs.")
    cluster_revision: int | None = None
    problem: str = Field(default="", description="Why it has not caught up.")


class _Deployments(_Reported):
    chains: dict[str, MemberDeployment] = Field(default={})
    sets: dict[str, str] = Field(default={})


class MemberChain(Model):
    """A chain, as one member runs it."""

    name: str
    state: str = Field(description="down, starting, up or degraded.")
    traffic: str
    problems: list[str]
    is_clustered: bool = Field(description="False for a chain with `cluster: off`.")
    packets_in: int
    flows: int
    path: MemberPath | None
    deployment: MemberDeployment | None


class MemberStatus(Model):
    name: str
    address: str
    port: int
    is_witness: bool
    is_self: bool
    state: State
    release: str | None = Field(description="The last that it reported.")
    silent_seconds: int | None = Field(description="Of a silent one, if it has ever answered.")
    clock_ahead_seconds: int = Field(description="Of this host's.")
    has_quorum: bool
    is_draining: bool
    problems: list[str]
    chains: list[MemberChain]


def _path(said: object) -> MemberPath:
    path = MemberPath.model_validate(said)
    meaning = path.reason and _MEANINGS.get(path.reason, path.reason)
    return path.model_copy(update={"meaning": meaning})


def _read(heard: Heard) -> tuple[Health, list[MemberChain], list[str]]:
    """With its chains, which include those that it should run and does not, and its problems."""
    health = Health.model_validate(heard.section(member_health.SECTION))
    deployments = _Deployments.model_validate(heard.section(_DEPLOYMENTS))
    paths = {name: _path(each) for name, each in heard.section(succession.SECTION).items()}
    absent = {n: ChainSummary(name=n, state="down", traffic="stopped") for n in deployments.chains}
    chains = [
        MemberChain(
            **summary.model_dump(include=set(MemberChain.model_fields)),
            path=paths.get(name),
            deployment=deployments.chains.get(name),
        )
        for name, summary in sorted((absent | {e.name: e for e in health.chains}).items())
    ]
    problems = [f"{part}: {error}" for part, error in heard.section(reports.FAULTS).items()]
    problems += [f"it lacks the newest {name}: {why}" for name, why in deployments.sets.items()]
    problems += [
        f"it does not run {name} as the cluster has it: {each.problem}"
        for name, each in deployments.chains.items()
        if each.problem
    ]
    return health, chains, problems


def of(member: Member, heard: Heard, own: str) -> MemberStatus:
    try:
        health, chains, problems = _read(heard)
    except ValidationError:
        health, chains, problems = Health(), [], ["its report cannot be read by this release"]
    if not heard.has_quorum:
        problems.append("its etcd does not reach most of the others")
    state: State = "up"
    if member.is_joining:
        state, problems = "joining", []
    elif not heard.current:
        state, problems = "silent", [heard.error or "it has not answered yet"]
    elif problems or any(each.state == "degraded" for each in chains):
        state = "degraded"
    silence = heard.silent_seconds if state == "silent" else None
    return MemberStatus(
        name=member.name,
        address=member.address,
        port=member.port,
        is_witness=member.is_witness,
        is_self=member.name == own,
        state=state,
        release=heard.report.release if heard.report else None,
        silent_seconds=None if silence is None else int(silence),
        clock_ahead_seconds=round(heard.clock_ahead_seconds),
        has_quorum=heard.has_quorum,
        is_draining=health.is_draining,
        problems=problems,
        chains=chains,
    )
