"""The state of a cluster, as this member sees it. Members say their own, so it needs no etcd."""

from collections.abc import Iterator
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from appliance.cluster import daemon_process, identity, members, reports
from appliance.cluster.members import Member
from appliance.cluster.reports import Heard
from appliance.core.errors import Diagnosis
from appliance.core.models import Model
from appliance.service import member_health
from appliance.service.member_health import Health

PATH = "path"
"""The section in which a member says which of its chains are in the path."""
CLOCKS_APART_SECONDS = 10


class MemberPath(Model):
    """Whether the switches or routers send a member's chain traffic."""

    model_config = ConfigDict(extra="ignore")

    state: str = Field(description="in or out.")
    reason: str | None = Field(default=None, description="Why it is out.")
    role: str = Field(description="spread, active or standby.")


class MemberChain(Model):
    """A chain, as one member runs it."""

    name: str
    state: str = Field(description="starting, up or degraded.")
    traffic: str
    problems: list[str]
    is_clustered: bool = Field(description="False for a chain with `cluster: off`.")
    sets: dict[str, int] = Field(description="That member's version of each rule set and list.")
    packets_in: int
    flows: int
    path: MemberPath | None


class MemberStatus(Model):
    name: str
    address: str
    port: int
    is_witness: bool
    is_self: bool
    state: Literal["up", "degraded", "silent", "joining"]
    release: str | None = Field(description="The last that it reported.")
    silent_seconds: int | None = Field(description="Of a silent one, if it has ever answered.")
    clock_ahead_seconds: int = Field(description="Of this host's.")
    has_quorum: bool
    is_draining: bool
    problems: list[str]
    chains: list[MemberChain]


class ClusterStatus(Model):
    """On a host that is no member, `member` is null and the rest is empty."""

    member: str | None = Field(default=None, description="This host's name in the cluster.")
    state: Literal["none", "up", "degraded", "no_quorum", "removed"] = "none"
    has_quorum: bool = Field(default=False, description="Whether changes can be made from here.")
    voters: int = 0
    can_lose: int = Field(default=0, description="How many more may fail before changes stop.")
    members: list[MemberStatus] = Field(default=[])
    problems: list[str] = Field(default=[])
    warnings: list[str] = Field(default=[])


def _chains(heard: Heard, health: Health) -> list[MemberChain]:
    return [
        MemberChain(**each.model_dump(exclude={"format"}), path=heard.section(PATH).get(each.name))
        for each in health.chains
    ]


def _member(member: Member, heard: Heard, own: str) -> MemberStatus:
    try:
        health = Health.model_validate(heard.section(member_health.SECTION))
        chains, faults = _chains(heard, health), []
    except ValidationError:
        health, chains, faults = Health(), [], ["its report cannot be read by this release"]
    faults += [f"{part}: {error}" for part, error in heard.section(reports.FAULTS).items()]
    if heard.current and not heard.has_quorum:
        faults.append("its etcd does not reach most of the others")
    is_degraded = bool(faults) or any(each.state == "degraded" for each in chains)
    state: Literal["up", "degraded", "silent", "joining"] = "degraded" if is_degraded else "up"
    if member.is_joining:
        state = "joining"
    elif not heard.current:
        state, faults = "silent", [heard.error or "it has not answered yet"]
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
        problems=faults,
        chains=chains,
    )


def problems(found: ClusterStatus) -> Iterator[Diagnosis]:
    """Why changes cannot be made from here."""
    if found.state == "removed":
        yield Diagnosis(
            "this host has been removed from its cluster", "Run `tandem cluster leave` here"
        )
    elif not daemon_process.running():
        yield Diagnosis(
            "this member's daemon does not run, so changes are not possible from here",
            "The controller starts it, and so does `tandem cluster start`",
        )
    elif not found.has_quorum and (
        others := [each.name for each in found.members if each.has_quorum]
    ):
        yield Diagnosis(
            "this member is cut off from etcd's quorum, so changes are not possible from here",
            f"Traffic goes on as it is. Make them on {others[0]}, and see "
            f"{daemon_process.log_path()}",
        )
    elif not found.has_quorum:
        yield Diagnosis(
            f"there is no quorum, which takes {members.majority(found.voters)} of {found.voters} "
            "members, so changes are not possible",
            "Traffic goes on as it is. Bring the others back. If they are gone for good, run "
            "`tandem cluster recover`",
        )


def warnings(found: ClusterStatus) -> Iterator[Diagnosis]:
    if found.has_quorum and not found.can_lose:
        cure = "Three members can lose one. A small host will do: `tandem cluster join --witness`"
        if found.voters >= 3:
            cure = "Bring back those that are missing, or remove those that are gone for good"
        yield Diagnosis("if one more member fails, the cluster cannot be changed", cure)
    if len(releases := sorted({each.release for each in found.members if each.release})) > 1:
        yield Diagnosis(f"the members run releases {' and '.join(releases)}", "Finish the upgrade")
    for each in found.members:
        if abs(each.clock_ahead_seconds) > CLOCKS_APART_SECONDS:
            yield Diagnosis(
                f"the clocks of {each.name} and this host are {abs(each.clock_ahead_seconds):,} s "
                "apart, so their alerts are listed out of order",
                "Keep them right with NTP",
            )


def of_cluster() -> ClusterStatus:
    if not (own := identity.own()):
        return ClusterStatus()
    heard = reports.heard()
    found = [_member(e, heard.get(e.name, Heard()), own.name) for e in members.roster().members]
    voters = [each for each in found if each.state != "joining"]
    has_quorum = any(each.is_self and each.has_quorum for each in found)
    can_lose = max(0, sum(each.has_quorum for each in voters) - members.majority(len(voters)))
    state: Literal["up", "degraded", "no_quorum", "removed"] = "up"
    if members.is_removed():
        state, has_quorum = "removed", False
    elif not has_quorum:
        state = "no_quorum"
    elif any(each.state != "up" for each in voters):
        state = "degraded"
    status = ClusterStatus(
        member=own.name,
        state=state,
        has_quorum=has_quorum,
        voters=len(voters),
        can_lose=can_lose,
        members=found,
    )
    said = {"problems": problems(status), "warnings": warnings(status)}
    return status.model_copy(update={key: list(map(str, each)) for key, each in said.items()})
