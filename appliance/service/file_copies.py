"""Copies of the files that deployments name, each under its digest.

With them, a chain can be changed, tried and started again whatever has become of the originals.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from appliance.core import archives, files, paths
from appliance.rules import data_files, sources
from appliance.rules.data_files import Needs

UNUSED_SECONDS = 3600
"""A copy that no stored deployment names may belong to a change that is still under way."""


def _members(path: Path) -> dict[str, Path]:
    """The files of a folder that a step would read, by name. A single file has no name."""
    if not path.is_dir():
        return {"": path}
    names = filter(sources.is_wanted, archives.names_in(path, str(path)))
    return {name: path / name for name in names if not (path / name).is_dir()}


def _version(path: Path) -> tuple[int, ...]:
    about = path.stat()
    return about.st_ino, about.st_size, about.st_ctime_ns


@lru_cache(maxsize=sources.FILES_MAX)
def _sha256(path: Path, _version: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@lru_cache(maxsize=256)
def _needs(path: Path, _versions: tuple[tuple[str, tuple[int, ...]], ...]) -> Needs:
    try:
        return sources.needs_of(path)
    except ValueError:  # it holds no rules, or the step that reads them will say what is wrong
        return Needs()


def _data_files(path: Path, members: dict[str, Path]) -> dict[str, Path]:
    """Those that its rules name, by their paths from it or from its folder."""
    needs = _needs(path, tuple((name, _version(each)) for name, each in members.items()))
    found = data_files.on_disk(path, needs)[0]
    return {name: each for name, each in found.items() if each.stat().st_size <= sources.SIZE_MAX}


def digest(path: Path) -> str:
    """Empty for what is missing, unreadable or too large. The step that reads it says which."""
    try:
        members = _members(path)
        size = sum(each.stat().st_size for each in members.values())
        if size > archives.PACKED_MAX or not all(each.is_file() for each in members.values()):
            return ""
        members |= _data_files(path, members)
        parts = [(name, _sha256(each, _version(each))) for name, each in members.items()]
    except (OSError, ValueError):
        return ""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32] if parts else ""


def changed_since(path: Path, moment: float) -> bool:
    return any(each.stat().st_ctime > moment for each in (path, *_members(path).values()))


def keep(path: Path, expected: str) -> None:
    """Nothing is kept if the original no longer has this digest. May raise OSError."""
    target = paths.copies_dir() / expected
    if target.exists():
        os.utime(target)
        return
    if digest(path) != expected:
        return
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        draft = Path(scratch) / expected
        beside = draft if path.is_dir() else draft.with_suffix(data_files.COPIES_SUFFIX)
        members = _members(path)
        places = {draft / name: member for name, member in members.items()}
        places |= {beside / name: each for name, each in _data_files(path, members).items()}
        for place, member in places.items():
            place.parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(place) as copy:
                shutil.copyfile(member, copy)
        if digest(draft) == expected and not target.exists():
            if beside != draft and beside.exists():
                shutil.rmtree(target.with_name(beside.name), ignore_errors=True)
                beside.rename(target.with_name(beside.name))
            draft.rename(target)


def prune(in_use: Collection[str]) -> None:
    for path in paths.copies_dir().glob("*"):
        owner = path.with_suffix("") if path.with_suffix("").exists() else path
        if owner.name not in in_use and owner.stat().st_mtime < time.time() - UNUSED_SECONDS:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
