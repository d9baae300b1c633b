"""Takes up Debian's newer build of Suricata or of its libraries, and goes back."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from appliance.core import files, paths
from appliance.core.errors import TandemError
from appliance.core.progress import Progress
from appliance.functions.engines.suricata import builds, debian_root, install
from appliance.functions.engines.suricata.install import Install
from appliance.functions.engines.updating import Build, Change, Command, Versions, newer
from appliance.host import native, privileges, system_packages

GLANCE_SECONDS = 20
REMEMBERED_SECONDS = 6 * 3600


def _remembered() -> Path:
    mirrors = sorted(item for item in os.environ.items() if item[0].startswith("TANDEM_DEBIAN_"))
    digest = hashlib.sha256(repr(mirrors).encode()).hexdigest()[:16]
    return paths.cache_dir() / f"suricata-offered-{digest}"


def _offered(seconds: float | None = None) -> Versions:
    listing = system_packages.run_script("fetch-suricata", "--list", seconds=seconds)
    with suppress(OSError):  # only root has the cache, and the answer stands without it
        files.write(_remembered(), listing, durable=False)
    return debian_root.parse(listing)


def _describe(name: str) -> Build:
    build = Install(builds.folder(name))
    packages = build.packages() if debian_root.is_root(build.root) else {}
    return Build(
        version=packages.get("suricata"),
        bundled=name == builds.BUNDLED,
        folder=str(build.folder),
        packages=packages,
    )


def _programs(commands: list[Command]) -> set[Path]:
    """The Suricatas that these start."""
    return {program for each in commands if (program := Path(each[0])).name == "suricata"}


def _compile(headers: Path, work: Path, plugin: Path) -> None:
    log = builds.store() / "build.log"
    log.write_text("")
    source = system_packages.SOURCE / "dataplane"
    prebuilt = f"-Dinterrupt_library={native.path('libtandem-interrupt.a')}"
    for arguments in (
        ("setup", "-Ddebug=false", f"-Dsuricata_source={headers}", prebuilt, work, source),
        ("compile", "-C", work, "tandem-suricata"),
    ):
        if not system_packages.meson(log, *arguments):
            raise TandemError(f"Tandem's plug-in does not compile for it. {log} says why")
    shutil.copy(work / "suricata" / builds.PLUGIN, plugin)
    log.unlink()


def _make(build: Install, progress: Progress, trial: Callable[[], None]) -> None:
    with tempfile.TemporaryDirectory(prefix="work-", dir=builds.store()) as scratch:
        fetched = Path(scratch, "fetched")
        progress("Fetching Suricata and its libraries", 0, None)
        system_packages.run_script("fetch-suricata", str(fetched))
        (fetched / "root").rename(build.root)
        try:
            progress("Compiling the plug-in", 0, None)
            _compile(fetched / "headers", Path(scratch, "build"), build.plugin)
            progress("Checking that it alerts and blocks", 0, None)
            with install.trying(build):
                trial()
        except TandemError as error:
            raise TandemError(
                f"the new build of Suricata {build.packages()['suricata']} is not used, and "
                f"nothing has changed: {error}"
            ) from None


def _prune(in_use: list[Command]) -> None:
    choice = builds.choice()
    used = {program.parents[1] for program in _programs(in_use) if program.root}
    for folder in builds.store().glob("*/"):
        if folder.name not in (choice.current, choice.previous) and folder not in used:
            shutil.rmtree(folder)


class SuricataUpdater:
    UPDATE: ClassVar[str] = "Run `sudo tandem suricata update`"
    TRIAL_RULES: ClassVar[str] = """
alert dns any any -> any any (msg:"query"; dns.query; content:"example.com"; sid:1;)
drop http any any -> any any (msg:"marked"; http.uri; content:"/wanted"; sid:2;)
"""

    def current(self) -> Build:
        install.find()  # which says what to do about one that is incomplete
        return _describe(builds.choice().current)

    def previous(self) -> Build | None:
        name = builds.choice().previous
        return _describe(name) if name else None

    def due(self) -> list[Change]:
        offered = None
        with suppress(OSError, ValueError):  # then the mirror is asked
            if 0 <= time.time() - _remembered().stat().st_mtime < REMEMBERED_SECONDS:
                offered = debian_root.parse(_remembered().read_text())
        return newer(install.find().packages(), offered or _offered(GLANCE_SECONDS))

    def lost(self) -> list[Change]:
        folder = builds.set_aside()
        if not folder or not debian_root.is_root(Install(folder).root):
            return []
        return newer(install.find().packages(), Install(folder).packages())

    def runs_another(self, commands: list[Command]) -> bool:
        return bool(_programs(commands) - {Path(install.find().command()[0])})

    def image_packages(self, data_plane: Path | None = None) -> Versions:
        build = Install(data_plane / "suricata") if data_plane else install.find()
        return debian_root.labelled(build.packages())

    def update(
        self, progress: Progress, trial: Callable[[], None], in_use: Callable[[], list[Command]]
    ) -> list[Change]:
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
                    f"the mirror has {older[0].package} {older[0].old}, which is older than "
                    f"the {older[0].new} in use. Check that it is up to date, with the "
                    "security fixes"
                )
            system_packages.require("build")
            name = time.strftime("%Y%m%d-") + os.urandom(3).hex()
            build = Install(builds.folder(name))
            build.folder.mkdir()
            try:
                _make(build, progress, trial)
                builds.choose(name)
            finally:
                if builds.choice().current != name:
                    shutil.rmtree(build.folder)
            _prune(in_use())
        return newer(present, build.packages())

    def rollback(self) -> None:
        privileges.require_root("Rolling Suricata back")
        os.umask(0o022)
        with builds.locked():
            previous = builds.choice().previous
            if not previous:
                raise TandemError("there is no earlier Suricata to go back to")
            install.at(builds.folder(previous)).describe()
            builds.choose(previous)
