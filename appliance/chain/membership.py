"""A chain's place in a cluster's path, as dataplane/lib/chain/gate.h reports it."""

from typing import Literal

from appliance.chain.steps.status import Report

Role = Literal["spread", "active", "standby"]
Hold = Literal["starting", "copying", "link_down", "draining", "removed"]
"""Why the member's daemon keeps it out."""
Reason = Literal[Hold, "cannot_inspect", "standby", "replaced", "negotiating"]

MEANINGS: dict[Reason, str] = {
    "starting": "the member's daemon has not let it in yet",
    "copying": "it is copying the other members' connections",
    "link_down": "one of its ports has no link",
    "draining": "it is drained",
    "removed": "this host has been removed from its cluster",
    "cannot_inspect": "it cannot inspect",
    "standby": "it is a standby",
    "replaced": "it cannot reach the other members, and one of them has taken over",
    "negotiating": "LACP or BFD has not brought its links up yet",
}


class PathStatus(Report):
    """Whether the neighbours may send this member a chain's traffic."""

    state: Literal["in", "out"]
    reason: Reason | None
    role: Role
    inspects: bool
    watched: bool
    """Whether the neighbours on both sides speak LACP or BFD."""

    def __str__(self) -> str:
        if self.reason:
            return f"out, because {MEANINGS[self.reason]}"
        return "in, as the active member" if self.role == "active" else "in"


class GateReply(Report):
    """The answer to `gate`."""

    path: PathStatus | None
