"""Copies of the files that deployments name, each under its digest.

With them, a chain can be changed, tried and started again whatever has become of the originals.
"""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from appliance.core import archives, files, paths
from appliance.rules import sources

UNUSED_SECONDS = 3600
"""A copy that no stored deployment names may belong to a change that is still under way."""


def _members(path: Path) -> dict[str, Path]:
    """The files of a folder that a step would read, by name. A single file has no name."""
    if not path.is_dir():
        return {"": path}
    names = filter(sources.is_wanted, archives.names_in(path, str(path)))
    return {name: path / name for name in names if not (path / name).is_dir()}


@lru_cache(maxsize=sources.FILES_MAX)
def _sha256(path: Path, _version: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def digest(path: Path) -> str:
    """Empty for what is missing, unreadable or too large. The step that reads it says which."""
    try:
        members = {name: (each, each.stat()) for name, each in _members(path).items()}
        size = sum(about.st_size for _, about in members.values())
        if size > archives.PACKED_MAX or not all(each.is_file() for each, _ in members.values()):
            return ""
        parts = [
            (name, _sha256(each, (about.st_ino, about.st_size, about.st_ctime_ns)))
            for name, (each, about) in members.items()
        ]
    except (OSError, ValueError):
        return ""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32] if parts else ""


def changed_since(path: Path, moment: float) -> bool:
    return any(each.stat().st_ctime > moment for each in (path, *_members(path).values()))


def keep(path: Path, expected: str) -> None:
    """Nothing is kept if the original no longer has this digest. May raise OSError."""
    target = paths.copies_dir() / expected
    if target.exists():
        target.touch()
        return
    if digest(path) != expected:
        return
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch) / expected
        for name, member in _members(path).items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(draft / name) as copy:
                shutil.copyfile(member, copy)
        if digest(draft) == expected and not target.exists():
            draft.rename(target)


def prune(in_use: Collection[str]) -> None:
    for path in paths.copies_dir().glob("*"):
        if path.name not in in_use and path.stat().st_mtime < time.time() - UNUSED_SECONDS:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
