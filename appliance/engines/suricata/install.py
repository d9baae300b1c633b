"""Finds the Suricata that Tandem runs, and the plug-in that was built for it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance import host, paths
from appliance.errors import TandemError
from appliance.site import GUEST_PROGRAMS, HOST, Cargo, Site

PLUGIN = "tandem-suricata.so"


@dataclass(frozen=True)
class Install:
    program: Path

    def command(self, site: Site = HOST) -> list[str]:
        """Suricata without arguments."""
        return [str(self.program)]

    def config(self, site: Site = HOST) -> dict[str, Any]:
        """The settings that name this install's files."""
        return {"plugins": [site(paths.native(PLUGIN))]}

    def reads(self) -> list[Path]:
        """What a jailed worker must still see."""
        return []

    def describe(self) -> str:
        build = host.run(*self.command(), "--build-info")
        if not re.search(r"Hyperscan support:\s+yes", build):
            raise TandemError(f"{self.program} was built without Hyperscan")
        return f"Suricata {build.split()[4]} with Hyperscan"

    def cargo(self) -> Cargo:
        # The plug-in fits only the version that it was built for.
        pinned = "${Package}=${Version}\n"
        packages = host.run("dpkg-query", "-W", "-f", pinned, "suricata", "libhtp2").split()
        plugin = {paths.native(PLUGIN): GUEST_PROGRAMS / PLUGIN}
        return Cargo(plugin, packages=packages, check=[*self.command(), "-V"])


def find() -> Install:
    return Install(Path("/usr/bin/suricata"))
