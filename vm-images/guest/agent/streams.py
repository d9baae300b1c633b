"""Files that a function appends to, and that the host reads at its own pace."""

import mmap
import os
from pathlib import Path

CHUNK = 1 << 19


def release(path: Path, end: int) -> None:
    """Give back the memory of a file's first bytes. The rest keep their offsets."""
    end -= end % mmap.PAGESIZE
    if 0 < end <= path.stat().st_size:
        with path.open("r+b") as file, mmap.mmap(file.fileno(), end) as pages:
            pages.madvise(mmap.MADV_REMOVE)


class Stream:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._released = 0
        self._file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)

    def lines(self, offset: int, ended: bool) -> bytes:
        """Whole lines, where there can be any. Asking for an offset gives up all before it."""
        if offset - self._released >= CHUNK:
            release(self._path, offset)
            self._released = offset
        data = os.pread(self._file, CHUNK, offset)
        whole = data[: data.rfind(b"\n") + 1]
        return whole or (data if ended or len(data) == CHUNK else b"")
