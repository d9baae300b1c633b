"""Replaces a file in one step, so that a reader finds either all of the old or all of the new.

Guests have a copy of this module, so it uses only the standard library.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a hidden name beside `path`. What the block makes there then takes its place.

    A durable file also outlasts a power cut. If the block fails, `path` stays as it was.
    """
    draft = path.with_name(f".{os.urandom(4).hex()}.new")
    try:
        yield draft
        if durable and not draft.is_symlink():
            _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        _sync(path.parent)


def write(path: Path, content: str | bytes, mode: int = 0o666, *, durable: bool = True) -> None:
    """The umask applies to `mode`."""
    with replacing(path, durable=durable) as draft:
        draft.touch(mode)
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def link(path: Path, target: Path | str) -> None:
    """Make `path` a symbolic link."""
    with replacing(path) as draft:
        draft.symlink_to(target)
