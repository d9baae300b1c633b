"""What the adapter of an engine that comes with Tandem provides, to keep that up to date."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from appliance.core.models import Model
from appliance.core.progress import Progress

Command = list[str]
Versions = dict[str, str]
"""Of Debian's packages, by name."""


class Build(Model):
    version: str | None
    """None if its files are missing."""
    bundled: bool
    """It is the one that came with Tandem."""
    folder: str
    packages: Versions


@dataclass(frozen=True)
class Change:
    package: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.package} {self.new} (from {self.old})"


def newer(present: Versions, other: Versions) -> list[Change]:
    """The packages of which `other` has a later version."""
    return [
        Change(name, old, new)
        for name, old in present.items()
        if (new := other.get(name, old)) != old
        and subprocess.run(["dpkg", "--compare-versions", new, "gt", old]).returncode == 0
    ]


class Updater(Protocol):
    UPDATE: ClassVar[str]
    """Tells the operator to run the command that updates it."""

    TRIAL_RULES: ClassVar[str]
    """Rule 1 alerts on a DNS query for example.com, and rule 2 drops a request for /wanted."""

    def current(self) -> Build: ...

    def previous(self) -> Build | None: ...

    def due(self) -> list[Change]:
        """By a recent or a quick look at the mirror. Raises TandemError if that gives no answer."""

    def lost(self) -> list[Change]:
        """What an update had brought that an upgrade of Tandem has set aside."""

    def runs_another(self, commands: list[Command]) -> bool:
        """Whether any of these starts the engine from a build other than the current one."""

    def image_packages(self, data_plane: Path | None = None) -> Versions:
        """As an image lists them: the current build's, or those in an unpacked data plane."""

    def update(
        self, progress: Progress, trial: Callable[[], None], in_use: Callable[[], list[Command]]
    ) -> list[Change]:
        """Returns what is new. While `trial` runs, chains get the new build, and if it raises
        TandemError nothing changes. A build that a command `in_use` needs is kept."""

    def rollback(self) -> None:
        """Swap the current build and the previous one."""
