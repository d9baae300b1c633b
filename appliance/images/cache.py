"""Keeps what a build has made, under a digest of all that went into it."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.core import paths

KEPT = 3
"""Of each kind."""


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*inputs: object) -> str:
    """A path stands for the content of its file or tree, and anything else for its repr()."""
    result = hashlib.sha256()
    for each in inputs:
        if not isinstance(each, Path):
            result.update(repr(each).encode())
            continue
        for path in sorted(each.rglob("*")) if each.is_dir() else [each]:
            name = str(path.relative_to(each))
            if path.is_symlink() and path != each:
                result.update(repr((name, path.readlink())).encode())
            elif path.is_file():
                result.update(repr((name, path.stat().st_mode & 0o100, sha256(path))).encode())
    return result.hexdigest()[:16]


@contextmanager
def locked(name: str) -> Iterator[None]:
    with (paths.cache_dir() / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def made(kind: str, key: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills, unless an earlier build has."""
    target, draft = paths.cache_dir() / kind / key, paths.cache_dir() / kind / "draft"
    with locked(kind):
        if not target.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(draft)
            draft.rename(target)
        os.utime(target)
        for old in sorted(target.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[KEPT:]:
            shutil.rmtree(old)
    return target
