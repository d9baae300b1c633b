"""The programs that the operator supplies: as an install prefix, or as .deb files.

Packages are unpacked and never installed, so none of their scripts runs and no service starts.
"""

import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

from appliance.core import paths, settings
from appliance.core.errors import TandemError
from appliance.host import commands


def cache(name: str) -> Path:
    """A folder that no other user can change, since what is in it will be run."""
    if os.geteuid() == 0:
        folder = paths.state_dir() / name
    else:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home) / "tandem" / name
    try:
        for each in reversed((folder, *folder.parents)):
            each.mkdir(mode=0o755, exist_ok=True)
    except OSError as error:
        raise TandemError(
            f"{error.filename}: {error.strerror}",
            f"Tandem keeps programs in {folder}, so make that writable",
        ) from None
    folder = folder.resolve()
    for each in (folder, *folder.parents):
        found = each.stat()
        guarded = found.st_mode & stat.S_ISVTX and each != folder  # like /tmp
        writers = stat.S_IWOTH | (stat.S_IWGRP if os.geteuid() == 0 else 0)
        if found.st_uid not in (0, os.geteuid()) or (found.st_mode & writers and not guarded):
            raise TandemError(
                f"another user can change {each}, so Tandem will not run programs from {folder}",
                "Correct that folder's owner and mode",
            )
    return folder


def _packages(named: Path) -> list[Path]:
    if named.is_file():
        return [named] if named.suffix.lower() == ".deb" else []
    return [] if (named / "bin").is_dir() else sorted(named.glob("*.deb"))


def _use_own_libraries(program: Path, root: Path, final: Path) -> None:
    """Have it find the libraries that came with it, at the place where they will be."""
    folders = sorted({path.parent.relative_to(root) for path in root.rglob("lib*.so.*")})
    if not folders or program.read_bytes()[:4] != b"\x7fELF":
        return
    if not shutil.which("patchelf"):
        raise TandemError("these packages bring libraries", "Run `apt-get install patchelf`")
    search = ":".join(str(final / each) for each in folders)
    commands.run("patchelf", "--force-rpath", "--set-rpath", search, str(program))


def _unpack(packages: list[Path], parts: list[str], draft: Path, final: Path) -> None:
    root = draft / "root"
    for package in packages:
        result = subprocess.run(["dpkg-deb", "-x", package, root], capture_output=True, text=True)
        if result.returncode != 0:
            raise TandemError(f"{package} cannot be unpacked", "Give a whole .deb file")
    commands.run("chmod", "-R", "go-w,a-s", str(root))
    for part in map(Path, parts):
        is_program = part.parts[0] == "bin"
        pattern = f"*bin/{part.name}" if is_program else part.name
        found = (
            each for each in sorted(root.rglob(pattern)) if each.resolve().is_relative_to(root)
        )
        found = (each for each in found if is_program or each.is_dir())
        if part.parts[0] == "include":
            found = (each for each in found if each.parent.name == "include")
        if path := next(found, None):
            (draft / part).parent.mkdir(exist_ok=True)
            (draft / part).symlink_to(final / path.relative_to(draft))
            if is_program:
                _use_own_libraries(path, root, final / "root")


def prefix(name: str, parts: list[str]) -> Path | None:
    """The one that the operator named, or one with these parts of their packages."""
    named = settings.install_prefix(name)
    if named is None or not (packages := _packages(named)):
        return named
    marks = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in packages]
    final = cache("packages") / f"{name}-{hashlib.sha256(repr(marks).encode()).hexdigest()[:16]}"
    if not final.exists():
        with tempfile.TemporaryDirectory(dir=final.parent) as scratch:
            draft = Path(scratch) / "prefix"
            draft.mkdir(mode=0o755)
            _unpack(packages, parts, draft, final)
            try:
                draft.rename(final)
            except OSError:
                if not final.exists():  # or another command has just done the same
                    raise
    return final
