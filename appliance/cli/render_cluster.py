"""A cluster's status, for people."""

from rich.text import Text

from appliance.cli import render
from appliance.cli.render import out
from appliance.cluster.identity import endpoint
from appliance.core.text import printable
from appliance.service.cluster_status import ClusterStatus, MemberChain, MemberStatus

_STYLES = {"up": "green", "joining": "yellow", "starting": "yellow"}


def _state(state: str) -> Text:
    return Text(printable(state.replace("_", " ")), _STYLES.get(state, "red"))


def _chain(chain: MemberChain) -> None:
    notes = [] if chain.is_clustered else ["this host's own"]
    if path := chain.path:
        role = "" if path.role == "spread" else f" as {path.role}"
        why = (path.reason or "").replace("_", " ")
        notes.append(f"in the path{role}" if path.state == "in" else f"out of the path ({why})")
    notes.append(f"{chain.flows:,} flows")
    name, rest = printable(f"  chain {chain.name}: "), printable(f", {', '.join(notes)}")
    out.print(Text.assemble(name, _state(chain.state), rest))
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
