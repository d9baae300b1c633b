"""What the daemon gives each of its duties."""

import json
import threading
import time
from collections.abc import Mapping

from appliance.cluster import members
from appliance.cluster.identity import Identity
from appliance.cluster.reports import Heard, Report, Section
from appliance.cluster.store import Store
from appliance.core import release
from appliance.core.models import Model, to_json


class Context:
    def __init__(self, own: Identity) -> None:
        self.identity = own
        self.store = Store(own)
        self.stopping = threading.Event()
        self._published = threading.Condition()
        self._report = Report(release=release.version())
        self._heard: dict[str, tuple[Heard, float]] = {}
        self._errors: dict[str, str] = {}

    def wait(self, seconds: float) -> bool:
        """Sleep. False once the daemon is stopping, when a duty should return."""
        return not self.stopping.wait(seconds)

    def publish(self, name: str, section: Mapping[str, object] | Model) -> None:
        """Set a section of what this member says about itself. The others are told at once."""
        plain = json.loads(to_json(section))
        with self._published:
            if self._report.sections.get(name) != plain:
                sections = self._report.sections | {name: plain}
                self._report = self._report.model_copy(update={"sections": sections})
                self._published.notify_all()

    def sections(self, name: str) -> dict[str, Section]:
        """By member: that section of each other member that answers now, and has one."""
        return {
            member: heard.current.sections[name]
            for member, heard in self.view().items()
            if member != self.identity.name and heard.current and name in heard.current.sections
        }

    def answering(self) -> set[str]:
        """The other members whose daemons answer now."""
        return {name for name, each in self.view().items() if each.current} - {self.identity.name}

    def next_report(self, last: Report | None, seconds: float) -> Report:
        """This member's, as soon as it is no longer `last`, or after so long."""
        with self._published:
            self._published.wait_for(lambda: self._report is not last, seconds)
            return self._report

    def note_report(self, member: str, report: Report) -> None:
        ahead = report.sent - time.time() if report.sent else 0
        self._heard[member] = Heard(report=report, clock_ahead_seconds=ahead), time.monotonic()
        self._errors.pop(member, None)

    def note_silence(self, member: str, error: str) -> None:
        self._errors[member] = error

    def _of(self, member: str) -> Heard:
        if member == self.identity.name:
            return Heard(report=self._report, silent_seconds=0)
        error = self._errors.get(member)
        if member not in self._heard:
            return Heard(error=error or f"the member {member} has not answered yet")
        heard, when = self._heard[member]
        return heard.model_copy(update={"silent_seconds": time.monotonic() - when, "error": error})

    def view(self) -> dict[str, Heard]:
        return {each.name: self._of(each.name) for each in members.known()}
