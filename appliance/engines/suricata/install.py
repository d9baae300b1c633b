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
    root: Path
    """Debian 13's Suricata and its libraries, unpacked."""

    def command(self, site: Site = HOST) -> list[str]:
        """Suricata without arguments."""
        libraries = site(self.root / "usr/lib/x86_64-linux-gnu")
        loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries]
        return [*loader, site(self.root / "usr/bin/suricata")]

    def config(self, site: Site = HOST) -> dict[str, Any]:
        """The settings that name this install's files."""
        return {"plugins": [site(paths.native(PLUGIN))]}

    def reads(self) -> list[Path]:
        """What a jailed worker must still see."""
        return []

    def describe(self) -> str:
        build = host.run(*self.command(), "--build-info")
        if not re.search(r"Hyperscan support:\s+yes", build):
            raise TandemError(f"The Suricata in {self.root} was built without Hyperscan")
        return f"Suricata {build.split()[4]} with Hyperscan"

    def cargo(self) -> Cargo:
        # The plug-in fits only the version that it was built for.
        pinned = "${Package}=${Version}\n"
        packages = host.run("dpkg-query", "-W", "-f", pinned, "suricata", "libhtp2").split()
        plugin = {paths.native(PLUGIN): GUEST_PROGRAMS / PLUGIN}
        return Cargo(plugin, packages=packages, check=[*self.command(), "-V"])


def find() -> Install:
    return Install(paths.native("suricata-root"))
