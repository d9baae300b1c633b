"""What `tandem doctor` says on a member of a cluster."""

import os
from collections.abc import Iterator

from appliance.cluster import identity
from appliance.core.errors import TandemError
from appliance.service import cluster_status
from appliance.service.findings import Finding

_CHECK = "cluster"


def _of_member() -> Iterator[Finding]:
    from appliance.cluster import etcd  # here, so that other hosts never load its libraries

    etcd.require()
    found = cluster_status.of_cluster()
    concerns = [*cluster_status.problems(found), *cluster_status.warnings(found)]
    yield from (Finding.of(_CHECK, "warning", each) for each in concerns)
    troubled = [each for each in found.members if each.problems]
    for member in troubled:
        cure = f"Run `tandem doctor` on {member.name}, and see that its ports can be reached"
        yield Finding(f"member {member.name}", "warning", "; ".join(member.problems), cure)
    if not concerns and not troubled:
        yield Finding(_CHECK, "ok", f"{found.voters} members vote, and {found.can_lose} may fail")


def examine() -> Iterator[Finding]:
    """None is `failed`, since chains run without the cluster."""
    if not identity.is_member():
        return
    if os.geteuid() != 0:
        yield Finding(_CHECK, "note", "only root can examine it", "Run this with sudo")
        return
    try:
        yield from _of_member()
    except TandemError as error:
        yield Finding.of(_CHECK, "warning", error.diagnosis)
