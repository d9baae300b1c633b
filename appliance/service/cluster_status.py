"""The state of a cluster, as this member sees it. Members say their own, so it needs no etcd."""

import time
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from appliance.cluster import daemon_process, identity, members, reports
from appliance.cluster.reports import Heard
from appliance.cluster.store import ELECTION_SECONDS
from appliance.core.errors import Diagnosis
from appliance.core.models import Model
from appliance.service import member_status
from appliance.service.member_status import MemberStatus

CLOCKS_APART_SECONDS = 10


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


def _may_be_electing(found: ClusterStatus) -> bool:
    answering = sum(each.state in ("up", "degraded") for each in found.members)
    return found.state == "no_quorum" and answering >= members.majority(found.voters)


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
    elif _may_be_electing(found):
        yield Diagnosis(
            "most members answer, but their etcd has no leader, so changes are not possible",
            "Traffic goes on as it is. An election takes a few seconds. If this lasts, see that "
            f"the members reach each other's second port, and see {daemon_process.log_path()}",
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
    paths = [(c.name, c.path.state) for each in found.members for c in each.chains if c.path]
    for chain in sorted({name for name, _ in paths if (name, "in") not in paths}):
        yield Diagnosis(f"no member that answers is in the path of {chain}", "Each says why")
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
    found = [
        member_status.of(each, heard.get(each.name, Heard()), own.name)
        for each in members.roster().members
    ]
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


def after_any_election() -> ClusterStatus:
    """The loss of etcd's leader looks like a lost quorum for a few seconds."""
    deadline = time.monotonic() + ELECTION_SECONDS
    while _may_be_electing(found := of_cluster()) and daemon_process.running():
        if time.monotonic() >= deadline:
            break
        time.sleep(0.2)
    return found
