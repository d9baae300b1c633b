"""Finds the operator's Snort, and what it can do."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from appliance.core import settings
from appliance.core.errors import TandemError
from appliance.host import native, supplied

HOOKS_VERSIONS = ("1", "2", "3", "4", "5")


@dataclass(frozen=True)
class Install:
    prefix: Path
    version: str
    hooked: bool
    indexes_lists: bool = False
    """Its hooks are of version 2 or later."""
    ends_sessions: bool = False
    """They are of version 3 or later."""
    joins_searches: bool = False
    """They are of version 4 or later."""
    has_latest_hooks: bool = False

    @property
    def program(self) -> Path:
        return self.prefix / "bin" / "snort"

    @property
    def preprocessors(self) -> Path:
        return self.prefix / "lib" / "snort_dynamicpreprocessor"


def module() -> Path:
    return native.path("daq/daq_tandem.so")


def _unusable(problem: str) -> TandemError:
    return TandemError(
        f"`engine: snort` needs Snort 2.9, but {problem}",
        "Install it by its makers' instructions, against Debian's libdaq, and name its prefix or "
        f".deb in TANDEM_SNORT or as `snort: FOLDER` in {settings.path()}. "
        "See docs/reference/snort.md",
    )


def _ask(program: Path, *arguments: str) -> str:
    try:
        result = subprocess.run(
            [program, *arguments],
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _unusable(f"{program} does not run ({error})") from None
    return result.stdout + result.stderr


def locate() -> Path:
    """Its prefix. Raises TandemError if Snort is absent."""
    prefix = supplied.prefix("snort", ["bin/snort", "lib/snort_dynamicpreprocessor"])
    if prefix is None:
        raise _unusable("none is named")
    if not (prefix / "bin" / "snort").is_file():
        raise _unusable(f"{prefix} has no program bin/snort")
    return prefix


def find() -> Install:
    """Raises TandemError if Snort is absent or unfit."""
    prefix = locate()
    program = prefix / "bin" / "snort"
    banner = _ask(program, "-V")
    version = re.search(r"Version (\d[\d.]*)", banner)
    if not version:
        raise _unusable(f"{program} does not run ({' '.join(banner.split())[-200:]})")
    if not version[1].startswith("2.9."):
        raise _unusable(f"{program} is version {version[1]}")
    if not re.search(
        r"^tandem\(", _ask(program, "--daq-dir", str(module().parent), "--daq-list"), re.M
    ):
        raise _unusable(f"{program} does not load Tandem's DAQ module")
    hooks = re.search(r"Tandem hooks version: (\S+)", banner)
    known = hooks[1] if hooks and hooks[1] in HOOKS_VERSIONS else None
    level = int(known or 0)
    install = Install(
        prefix,
        version[1],
        level >= 1,
        level >= 2,
        level >= 3,
        level >= 4,
        known == HOOKS_VERSIONS[-1],
    )
    if not any(install.preprocessors.glob("*.so")):
        raise _unusable(f"{install.preprocessors} holds no preprocessors")
    return install
