"""The folder of compiled Hyperscan databases. Only root may write them: Hyperscan trusts them."""

import time
from contextlib import suppress
from pathlib import Path

from appliance import paths

SIZE_MAX = 512 << 20
UNUSED_SECONDS = 30 * 86400


def folder() -> Path:
    """A worker's jail shows it without the closed folder around it."""
    path = paths.state_dir() / "hyperscan" / "databases"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(exist_ok=True)
    path.chmod(0o755)
    return path


def prune() -> None:
    """Keep those that were used last."""
    files = []
    for path in folder().iterdir():
        with suppress(FileNotFoundError):
            files.append((path.stat(), path))
    size = 0
    for found, path in sorted(files, key=lambda each: -each[0].st_mtime):
        size += found.st_size
        if size > SIZE_MAX or found.st_mtime < time.time() - UNUSED_SECONDS:
            path.unlink(missing_ok=True)
