"""What each member says about itself. It goes straight to the others, so it needs no etcd."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pydantic import Field

from appliance.cluster import identity, members, peers
from appliance.cluster.members import Member
from appliance.cluster.records import Record

STREAM, VIEW = "reports", "view"
"""The services: a member's report whenever it changes, and all that a member has heard."""
ETCD, FAULTS = "etcd", "faults"
"""Every member has these sections: whether it has a quorum, and what has failed in its daemon."""
REPORT_MAX = 1 << 20

Section = dict[str, Any]


class Report(Record):
    release: str
    sent: float | None = Field(default=None, allow_inf_nan=False)
    """By that member's clock."""
    sections: dict[str, Section] = Field(default={})
    """Each is a duty's."""


class Heard(Record):
    report: Report | None = None
    """The last, which a member that has stopped answering keeps."""
    silent_seconds: float | None = None
    """Since that report."""
    clock_ahead_seconds: float = 0
    error: str | None = None
    """Why it does not answer now."""

    @property
    def current(self) -> Report | None:
        return None if self.error else self.report

    def section(self, name: str) -> Section:
        """Empty unless the member answers now, and has one of that name."""
        return self.current.sections.get(name, {}) if self.current else {}

    @property
    def has_quorum(self) -> bool:
        return self.section(ETCD).get("has_quorum") is True


class View(Record):
    members: dict[str, Heard]


def _ask(member: Member) -> Heard:
    try:
        with peers.connect(member, STREAM) as connection, peers.reaching(peers.described(member)):
            report = Report.model_validate(peers.receive(connection, REPORT_MAX))
    except (OSError, ValueError) as error:
        return Heard(error=str(error))
    return Heard(report=report, silent_seconds=0)


def ask_each() -> dict[str, Heard]:
    """By name, with this member. It waits for those that are dead."""
    known = members.known()
    with ThreadPoolExecutor(members.MOST) as threads:
        return dict(zip((each.name for each in known), threads.map(_ask, known), strict=True))


def heard() -> dict[str, Heard]:
    """The same, at once, from this member's daemon if that runs."""
    name = identity.required().name
    for own in (each for each in members.known() if each.name == name):
        try:
            return View.model_validate(peers.ask(own, VIEW, {})).members
        except (OSError, ValueError):
            break
    return ask_each()
