"""Finds the Suricata that Tandem runs, and the plug-in that was built for it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance import host, suricata_root
from appliance.engines.suricata import builds
from appliance.engines.suricata.builds import PLUGIN
from appliance.errors import TandemError
from appliance.site import GUEST_PROGRAMS, HOST, Cargo, Site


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
        return suricata_root.packages(self.root)

    def command(self, site: Site | None = None) -> list[str]:
        """Stock Suricata. Given the site of a worker, it also loads the plug-in.

        A worker keeps its command for life, while a reload writes its configuration anew. So the
        files that must fit this Suricata are named here.
        """
        root = Path((site or HOST)(self.root))
        command: list[str | Path] = [root / "suricata", "--inhibit-cache", "--library-path"]
        command += [root / suricata_root.LIBRARIES, root / "usr/bin/suricata"]
        settings = ["--set", f"magic-file={root / suricata_root.MAGIC}"]
        settings += ["--set", f"plugins.0={site(self.plugin)}"] if site else []
        return [*map(str, command), *settings]

    def config(self, site: Site = HOST) -> dict[str, Any]:
        """The settings that name this install's files."""
        return {"plugins": [site(self.plugin)]}

    def reads(self) -> list[Path]:
        """What a jailed worker must still see."""
        return [self.root]

    def describe(self) -> str:
        build = host.run(*self.command(), "--build-info")
        if not re.search(r"Hyperscan support:\s+yes", build):
            raise TandemError(f"The Suricata in {self.root} was built without Hyperscan")
        return f"Suricata {build.split()[4]} with Hyperscan"

    def cargo(self) -> Cargo:
        there = GUEST_PROGRAMS / "suricata"
        files = {self.root: there / "root", self.plugin: there / PLUGIN}
        return Cargo(files, check=[*self.command(Site(files)), "-V"])


_candidate: ContextVar[Install | None] = ContextVar("candidate", default=None)


def at(folder: Path) -> Install:
    found = Install(folder)
    if not (suricata_root.is_root(found.root) and found.plugin.is_file()):
        raise TandemError(
            f"the Suricata in {folder} is incomplete. If an update made it, `sudo tandem suricata "
            "rollback` goes to the other build. Otherwise install Tandem again"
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
