"""Finds the Suricata that Tandem runs, and the plug-in that was built for it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.core.errors import TandemError
from appliance.functions.engines.suricata import builds, debian_root
from appliance.functions.engines.suricata.builds import PLUGIN
from appliance.functions.invocation import GUEST_PROGRAMS, HOST, GuestFiles, PathMap
from appliance.host import commands


@dataclass(frozen=True)
class Install:
    folder: Path
    """Holds a root, and the plug-in that fits it."""

    @property
    def root(self) -> Path:
        """Debian 13's Suricata and its libraries, unpacked."""
        return self.folder / "root"

    @property
    def plugin(self) -> Path:
        return self.folder / PLUGIN

    def packages(self) -> dict[str, str]:
        """The versions of those in the root, by name."""
        return debian_root.packages(self.root)

    def command(self, path_map: PathMap | None = None) -> list[str]:
        """Stock Suricata. Given a worker's path map, it also loads the plug-in.

        A worker keeps its command for life, while a reload writes its configuration anew. So the
        files that must fit this Suricata are named here.
        """
        root = Path((path_map or HOST)(self.root))
        command: list[str | Path] = [root / "suricata", "--inhibit-cache", "--library-path"]
        command += [root / debian_root.LIBRARIES, root / "usr/bin/suricata"]
        settings = ["--set", f"magic-file={root / debian_root.MAGIC}"]
        settings += ["--set", f"plugins.0={path_map(self.plugin)}"] if path_map else []
        return [*map(str, command), *settings]

    def config(self, path_map: PathMap = HOST) -> dict[str, Any]:
        """The settings that name this install's files."""
        return {"plugins": [path_map(self.plugin)]}

    def reads(self) -> list[Path]:
        """What a jailed worker must still see."""
        return [self.root]

    def describe(self) -> str:
        build = commands.run(*self.command(), "--build-info")
        if not re.search(r"Hyperscan support:\s+yes", build):
            raise TandemError(f"The Suricata in {self.root} was built without Hyperscan")
        return f"Suricata {build.split()[4]} with Hyperscan"

    def guest_files(self) -> GuestFiles:
        there = GUEST_PROGRAMS / "suricata"
        files = {self.root: there / "root", self.plugin: there / PLUGIN}
        roots = {self.root: debian_root.labelled(self.packages())}
        return GuestFiles(files, roots=roots, check=[*self.command(PathMap(files)), "-V"])


_candidate: ContextVar[Install | None] = ContextVar("candidate", default=None)


def at(folder: Path) -> Install:
    found = Install(folder)
    if not (debian_root.is_root(found.root) and found.plugin.is_file()):
        raise TandemError(
            f"the Suricata in {folder} is incomplete. If an update made it, `sudo tandem suricata "
            "rollback` switches to the previous build. Otherwise install Tandem again"
        )
    return found


def find() -> Install:
    """The latest update that was made for this Tandem, or else the build that came with it."""
    return _candidate.get() or at(builds.folder(builds.choice().current))


@contextmanager
def trying(candidate: Install) -> Iterator[None]:
    """Within this, find() gives a build that has not been chosen."""
    token = _candidate.set(candidate)
    try:
        yield
    finally:
        _candidate.reset(token)
