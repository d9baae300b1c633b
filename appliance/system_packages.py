"""Finds and installs the Debian packages that requirements/debian.txt lists, by group."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from appliance import host
from appliance.errors import TandemError

BUNDLED = Path(__file__).parent / "source"
"""A wheel's copy of the folders that setup.py names."""

SOURCE = BUNDLED if BUNDLED.exists() else Path(__file__).parents[1]


def debian_environment() -> dict[str, str]:
    """Debian's own tools come first, whatever else is on the PATH."""
    return os.environ | {"PATH": f"/usr/sbin:/usr/bin:/sbin:/bin:{os.environ.get('PATH', '')}"}


def run_script(name: str, *arguments: str) -> str:
    """Run one of scripts/, and return what it prints."""
    result = subprocess.run(
        ["bash", SOURCE / "scripts" / name, *arguments],
        env=debian_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode != 0:
        said = result.stderr.strip().splitlines() or [f"{name} exited with {result.returncode}"]
        raise TandemError("\n".join(line.removeprefix("error: ") for line in said[-5:]))
    return result.stdout


def missing(*groups: str) -> list[str]:
    """As arguments for `apt-get install`. Those that this release does not have are left out."""
    return run_script("missing-packages", *groups).split()


def problem(packages: list[str]) -> str:
    names = ", ".join(
        f"{name} (from {suite})" if suite else name
        for name, _, suite in (package.partition("/") for package in packages)
    )
    return f"these Debian packages are missing: {names}"


def cure(packages: list[str], *groups: str) -> str:
    # sudo's PATH has no virtual environment on it.
    command = [str(Path(sys.prefix) / "bin" / "tandem"), "install-packages"]
    command += [group for group in groups if group not in ("run", "build")]
    suites = sorted({package.partition("/")[2] for package in packages} - {""})
    sources = f", with {' and '.join(suites)} among apt's sources" if suites else ""
    # In one command, apt may take libraries from the other suite too, and then find a conflict.
    batches = ([each for each in packages if ("/" in each) == named] for named in (False, True))
    install = "sudo apt-get install --no-install-recommends"
    return (
        f"Run `sudo {shlex.join(command)}`, which leaves their services off. Or{sources}:\n"
        + " && ".join(f"{install} {' '.join(each)}" for each in batches if each)
    )


def require(*groups: str) -> None:
    """Raise an error that names what is missing, and the commands that install it."""
    if packages := missing(*groups):
        raise TandemError(f"{problem(packages)}.\n{cure(packages, *groups)}")


def install(*groups: str) -> None:
    """Shows apt's progress."""
    if not missing(*groups):
        return
    host.require_root("Installing packages")
    command = ["bash", str(SOURCE / "scripts" / "install-packages"), "--only", *groups]
    if subprocess.run(command, env=debian_environment()).returncode != 0:
        raise TandemError("apt could not install the packages. Mend what it says, and try again")
