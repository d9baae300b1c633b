"""Takes up Debian's newer build of Suricata or of its libraries, and goes back."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appliance.core import paths
from appliance.core.errors import TandemError
from appliance.functions.engines.suricata import builds, debian_root, install
from appliance.functions.engines.suricata.install import Install
from appliance.host import privileges, system_packages
from appliance.images import cache, manifest
from appliance.runtime import instance as instances

UPDATE = "Run `sudo tandem suricata update`"
GLANCE_SECONDS = 20
REMEMBERED_SECONDS = 6 * 3600

Progress = Callable[[str, int, int | None], None]
Versions = dict[str, str]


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


def _remembered() -> Path:
    mirrors = sorted(item for item in os.environ.items() if item[0].startswith("TANDEM_DEBIAN_"))
    return cache.folder() / f"suricata-offered-{cache.digest(mirrors)}"


def _offered(seconds: float | None = None) -> Versions:
    listing = system_packages.run_script("fetch-suricata", "--list", seconds=seconds)
    with suppress(OSError):  # only root has the cache
        draft = _remembered().with_suffix(f".{os.getpid()}")
        draft.write_text(listing)
        draft.replace(_remembered())
    return debian_root.parse(listing)


def due() -> list[Change]:
    """By a recent or a quick look at the mirror. Raises TandemError if that gives no answer."""
    offered = None
    with suppress(OSError, ValueError):
        if 0 <= time.time() - _remembered().stat().st_mtime < REMEMBERED_SECONDS:
            offered = debian_root.parse(_remembered().read_text())
    return newer(install.find().packages(), offered or _offered(GLANCE_SECONDS))


def lost() -> list[Change]:
    """What an update had brought that an upgrade of Tandem has set aside."""
    folder = builds.set_aside()
    if not folder or not debian_root.is_root(Install(folder).root):
        return []
    return newer(install.find().packages(), Install(folder).packages())


def guests_lag() -> bool:
    """Whether the guests' images hold another build than the current one."""
    try:
        held = manifest.load(paths.images_dir()).images["ids"].packages
    except (TandemError, KeyError):
        return False
    return not debian_root.labelled(install.find().packages()).items() <= held.items()


def _running() -> dict[str, set[Path]]:
    """For each chain or replay, the Suricatas that its processes are started from."""
    records = (instances.Instance.open(folder).record for folder in instances.folders())
    return {
        record.name: {
            program
            for each in record.programs
            if (program := Path(each.command[0])).name == "suricata"
        }
        for record in records
    }


def _describe(name: str) -> dict[str, Any]:
    build = Install(builds.folder(name))
    packages = build.packages() if debian_root.is_root(build.root) else {}
    return {
        "version": packages.get("suricata"),
        "bundled": name == builds.BUNDLED,
        "folder": str(build.folder),
        "packages": packages,
    }


def show() -> dict[str, Any]:
    choice, program = builds.choice(), install.find().command()[0]
    running = _running() if os.geteuid() == 0 else {}
    return {
        "current": _describe(choice.current),
        "previous": _describe(choice.previous) if choice.previous else None,
        "set_aside": bool(lost()),
        "chains_to_restart": [name for name, each in running.items() if each - {Path(program)}],
        "images_to_build": guests_lag(),
    }


def _compile(headers: Path, work: Path, plugin: Path) -> None:
    log = builds.store() / "build.log"
    log.write_text("")
    source = system_packages.SOURCE / "dataplane"
    for arguments in (
        ("setup", "-Ddebug=false", f"-Dsuricata_source={headers}", work, source),
        ("compile", "-C", work, "tandem-suricata"),
    ):
        if not system_packages.meson(log, *arguments):
            raise TandemError(f"Tandem's plug-in does not compile for it. {log} says why")
    shutil.copy(work / "suricata" / builds.PLUGIN, plugin)
    log.unlink()


def _make(build: Install, progress: Progress) -> None:
    from appliance.service import suricata_trial  # here, so that other commands start sooner

    with tempfile.TemporaryDirectory(prefix="work-", dir=builds.store()) as scratch:
        fetched = Path(scratch, "fetched")
        progress("Fetching Suricata and its libraries", 0, None)
        system_packages.run_script("fetch-suricata", str(fetched))
        (fetched / "root").rename(build.root)
        try:
            progress("Compiling the plug-in", 0, None)
            _compile(fetched / "headers", Path(scratch, "build"), build.plugin)
            progress("Checking that it alerts and blocks", 0, None)
            suricata_trial.run(build)
        except TandemError as error:
            raise TandemError(
                f"the new build of Suricata {build.packages()['suricata']} is not used, and "
                f"nothing has changed: {error}"
            ) from None


def _prune() -> None:
    choice = builds.choice()
    used = {program.parents[1] for each in _running().values() for program in each if program.root}
    for folder in builds.store().glob("*/"):
        if folder.name not in (choice.current, choice.previous) and folder not in used:
            shutil.rmtree(folder)


def update(progress: Progress) -> list[Change]:
    """Returns what is new. Unless the new build passes its check, nothing changes."""
    privileges.require_root("Updating Suricata")
    os.umask(0o022)
    with builds.locked():
        present = install.find().packages()
        progress("Asking Debian's mirror", 0, None)
        offered = _offered()
        if not newer(present, offered):
            return []
        if older := newer(offered, present):
            raise TandemError(
                f"the mirror has {older[0].package} {older[0].old}, which is older than the "
                f"{older[0].new} in use. Check that it is up to date, with the security fixes"
            )
        system_packages.require("build")
        name = time.strftime("%Y%m%d-") + os.urandom(3).hex()
        build = Install(builds.folder(name))
        build.folder.mkdir()
        try:
            _make(build, progress)
            builds.choose(name)
        finally:
            if builds.choice().current != name:
                shutil.rmtree(build.folder)
        _prune()
    return newer(present, build.packages())


def rollback() -> None:
    """Swap the current build and the previous one."""
    privileges.require_root("Rolling Suricata back")
    os.umask(0o022)
    with builds.locked():
        previous = builds.choice().previous
        if not previous:
            raise TandemError("there is no earlier Suricata to go back to")
        install.at(builds.folder(previous)).describe()
        builds.choose(previous)
