"""Finds the programs of the data plane. If pip installed Tandem, it first compiles them.

They go into its virtual environment, and are compiled again when Tandem or DPDK changes. A data
plane that `make` or the .deb put there has no stamp, and is left alone.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from appliance.core.errors import TandemError
from appliance.host import system_packages
from appliance.host.system_packages import BUNDLED
from appliance.supported import BUNDLED_ENGINES

_PREFIX = Path(sys.prefix)
_INSTALLED = ("libexec/tandem", "share/tandem")
_STAMP = _PREFIX / "tandem-build.stamp"
_LOG = _PREFIX / "tandem-build.log"


def _wanted() -> str:
    """A digest of all that the data plane is tied to."""
    query = ["dpkg-query", "--show", "dpdk"]
    digest = hashlib.sha256(subprocess.run(query, capture_output=True).stdout)
    for path in sorted(BUNDLED.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(repr((str(path.relative_to(BUNDLED)), path.read_bytes())).encode())
    return digest.hexdigest()


def _is_due() -> bool:
    if _STAMP.exists():
        return _STAMP.read_text() != _wanted()
    return BUNDLED.exists() and not (_PREFIX / _INSTALLED[0]).exists()


def package_groups() -> list[str]:
    """Those that this installation needs now."""
    return ["run", "build"] if _is_due() else ["run"]


@contextmanager
def _locked() -> Iterator[None]:
    handle = os.open(_PREFIX, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _meson(*arguments: str | Path) -> None:
    if not system_packages.meson(_LOG, *arguments):
        raise TandemError(f"Tandem's data plane does not compile on this host. {_LOG} says why")


def _clear() -> None:
    """Live chains still need an engine's root, or an earlier release's plug-in for the host's."""
    kept = [name for engine in BUNDLED_ENGINES for name in (engine, f"tandem-{engine}.so")]
    for path in (each for folder in _INSTALLED for each in (_PREFIX / folder).glob("*")):
        if path.name not in kept:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _compile(work: Path) -> None:
    system_packages.run_script("fetch-headers", str(work / "headers"))
    for engine in BUNDLED_ENGINES:
        system_packages.run_script(f"fetch-{engine}", str(work / engine))
    _LOG.write_text("")
    _meson(
        *("setup", "--prefix", "/", "--libexecdir", "libexec", "-Ddebug=false"),
        *(f"-D{engine}_source={work}/{engine}/headers" for engine in BUNDLED_ENGINES),
        *(f"-Ddpdk_source={work}/headers/dpdk", work / "build", BUNDLED / "dataplane"),
    )
    _meson("compile", "-C", work / "build")
    _STAMP.write_text("unfinished")
    _clear()
    _meson("install", "-C", work / "build", "--no-rebuild", "--destdir", _PREFIX)
    for engine in BUNDLED_ENGINES:
        root = _PREFIX / "libexec/tandem" / engine / "root"
        system_packages.run_script("copy-root", str(work / engine / "root"), str(root))
    _STAMP.write_text(_wanted())
    _LOG.unlink()


def _hand_over() -> None:
    """What root made in a user's environment is that user's to upgrade or delete."""
    owner = _PREFIX.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        folders = [(_PREFIX / folder).parent for folder in _INSTALLED]
        made = [str(path) for path in (_STAMP, _LOG, *folders) if path.exists()]
        if made:
            subprocess.run(["chown", "-hR", f"{owner.st_uid}:{owner.st_gid}", *made], check=True)


@cache
def prepare() -> None:
    """Raises TandemError, which names them, if system packages are missing."""
    if not _is_due():
        if _STAMP.exists():  # nothing else has seen to them
            system_packages.require("run")
        return
    if sys.prefix == sys.base_prefix:
        raise TandemError(
            "Tandem compiles its data plane into its virtual environment, and it has none. "
            "Install it into one that `python3 -m venv` made"
        )
    system_packages.require("run", "build")
    if not os.access(_PREFIX, os.W_OK):
        raise TandemError(f"Tandem must compile its data plane into {_PREFIX}. Run this with sudo")
    with _locked():
        if not _is_due():  # another command has just done it
            return
        print("Compiling Tandem's data plane for this host, once", file=sys.stderr, flush=True)
        try:
            with tempfile.TemporaryDirectory(prefix="tandem-") as work:
                _compile(Path(work))
        finally:
            _hand_over()


def _installed(folder: str, name: str) -> Path:
    prepare()
    found = _PREFIX / folder / "tandem" / name
    if found.exists():
        return found
    if name.startswith("daq/") and found.parents[1].exists():
        raise TandemError(
            "Tandem was built without its DAQ module, which needs libdaq 2",
            "Debian 13 does not package that, so use the default engine, or Debian 12",
        )
    raise TandemError(
        f"{found} is missing", "Install Tandem again, as docs/reference/install.md describes"
    )


def path(name: str) -> Path:
    """One of the programs or libraries built from dataplane/."""
    return _installed("libexec", name)


def shared(name: str) -> Path:
    """One of the folders vm-images/ and packer/."""
    return _installed("share", name)
