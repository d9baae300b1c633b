"""A cluster's status, for people."""

from rich.text import Text

from appliance.cli import render
from appliance.cli.render import out
from appliance.cluster.identity import endpoint
from appliance.core.text import printable
from appliance.service.cluster_status import ClusterStatus
from appliance.service.member_status import MemberChain, MemberDeployment, MemberStatus

_STYLES = {"up": "green", "joining": "yellow", "starting": "yellow"}


def _state(state: str) -> Text:
    return Text(printable(state.replace("_", " ")), _STYLES.get(state, "red"))


def _deployment(found: MemberDeployment) -> str:
    state = found.state.replace("_", " ")
    if found.state == "behind" and found.cluster_revision:
        state += f" revision {found.cluster_revision}"
    return f"revision {found.revision} ({state})" if found.revision else state


def _chain(chain: MemberChain) -> None:
    notes = []
    if not chain.is_clustered:
        notes.append("this host's own")
    elif chain.deployment:
        notes.append(_deployment(chain.deployment))
    if chain.state != "down":
        notes.append(f"{chain.flows:,} flow{'s' * (chain.flows != 1)}")
    if (path := chain.path) and path.state == "in":
        notes.append("in the path" + " as the active member" * (path.role == "active"))
    elif path:
        notes.append(f"out of the path because {path.meaning}")
    rest = printable("".join(f", {each}" for each in notes if each))
    out.print(Text.assemble(printable(f"  chain {chain.name}: "), _state(chain.state), rest))
    for problem in chain.problems:
        out.print(printable(f"    {problem}"), style="red")


def _member(member: MemberStatus) -> None:
    notes = [endpoint(member.address, member.port)]
    notes += [f"release {member.release}"] if member.release else []
    marks = {"witness": member.is_witness, "drained": member.is_draining}
    notes += [mark for mark, applies in (marks | {"this host": member.is_self}).items() if applies]
    silence = "" if member.silent_seconds is None else f" for {member.silent_seconds:,} s"
    rest = printable(f"{silence}, {', '.join(notes)}")
    out.print(Text.assemble((member.name, "bold"), ": ", _state(member.state), rest))
    for problem in member.problems:
        out.print(printable(f"  {problem}"), style="red")
    for chain in member.chains:
        _chain(chain)


def status(found: ClusterStatus) -> None:
    if found.member is None:
        return out.print("This host is not a member of a cluster.")
    answering = sum(each.state in ("up", "degraded") for each in found.members)
    count = f", {answering} of {found.voters} members answer"
    out.print(Text.assemble("Cluster: ", _state(found.state), count))
    for member in found.members:
        _member(member)
    for problem in found.problems:
        render.complain("problem", problem)
    render.warnings(found.warnings)
