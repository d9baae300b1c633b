"""Finds and installs the Debian packages that requirements/debian.txt lists, by group."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from appliance.core.errors import TandemError
from appliance.host import privileges

BUNDLED = Path(__file__).parents[1] / "source"
"""A wheel's copy of the folders that setup.py names."""

SOURCE = BUNDLED if BUNDLED.exists() else Path(__file__).parents[2]
_TIMED_OUT = 124


def debian_environment() -> dict[str, str]:
    """Debian's own tools come first, whatever else is on the PATH."""
    return os.environ | {"PATH": f"/usr/sbin:/usr/bin:/sbin:/bin:{os.environ.get('PATH', '')}"}


def run_script(name: str, *arguments: str, seconds: float | None = None) -> str:
    """Run one of scripts/, and return what it prints."""
    limit = ["timeout", str(seconds)] if seconds else []  # which ends the script's children too
    result = subprocess.run(
        [*limit, "bash", SOURCE / "scripts" / name, *arguments],
        env=debian_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if seconds and result.returncode == _TIMED_OUT:
        raise TandemError(f"no answer came in {seconds} s")
    if result.returncode != 0:
        said = result.stderr.strip().splitlines() or [f"{name} exited with {result.returncode}"]
        raise TandemError("\n".join(line.removeprefix("error: ") for line in said[-5:]))
    return result.stdout


def meson(log: Path, *arguments: str | Path) -> bool:
    """Whether it succeeded. What it says is added to the log."""
    with log.open("a") as output:
        result = subprocess.run(
            ["meson", *arguments],
            env=debian_environment(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return result.returncode == 0


def missing(*groups: str) -> list[str]:
    """Those that this release does not have are left out."""
    return run_script("missing-packages", *groups).split()


def problem(packages: list[str]) -> str:
    return f"these Debian packages are missing: {', '.join(packages)}"


def cure(packages: list[str], *groups: str) -> str:
    # sudo's PATH has no virtual environment on it.
    command = [str(Path(sys.prefix) / "bin" / "tandem"), "install-packages"]
    implied = ("run", "build") if "run" in groups else ()
    command += [group for group in groups if group not in implied]
    return (
        f"Run `sudo {shlex.join(command)}`, which leaves their services off. Or:\n"
        f"sudo apt-get install --no-install-recommends {' '.join(packages)}"
    )


def require(*groups: str) -> None:
    """Raise an error that names what is missing, and the commands that install it."""
    if packages := missing(*groups):
        raise TandemError(f"{problem(packages)}.\n{cure(packages, *groups)}")


def install(*groups: str) -> None:
    """Shows apt's progress."""
    if not missing(*groups):
        return
    privileges.require_root("Installing packages")
    command = ["bash", str(SOURCE / "scripts" / "install-packages"), "--only", *groups]
    if subprocess.run(command, env=debian_environment()).returncode != 0:
        raise TandemError(
            "apt could not install the packages. Fix the problem that it reports, and try again"
        )
