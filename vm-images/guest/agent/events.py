"""A function's EVE records other than alerts. They may come faster than the host takes them.

The oldest of those that wait are then given up, and counted.
"""

import os
import threading
import time
from pathlib import Path

from agent.streams import CHUNK, release

PIECE = 1 << 18
"""Small enough that the host soon asks for alerts again."""
WAITING_MAX = 24 << 20
"""Half of the file system that `init` makes for them."""
SHED_SECONDS = 0.1


class Events:
    """The host's offsets count the bytes that it was offered, so what is given up has none."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
        self._lock = threading.Lock()
        self._waiting_from = 0
        self._released = 0
        self._offered = b""
        self._offered_at = 0
        self.lost = 0

    def _peek(self, ended: bool) -> bytes:
        data = os.pread(self._file, PIECE, self._waiting_from)
        whole = data[: data.rfind(b"\n") + 1]
        return whole or (data if ended or len(data) == PIECE else b"")

    def _take(self, ended: bool) -> bytes:
        data = self._peek(ended)
        self._waiting_from += len(data)
        if self._waiting_from - self._released >= CHUNK:
            release(self._path, self._waiting_from)
            self._released = self._waiting_from
        return data

    def lines(self, offset: int, ended: bool) -> bytes:
        """The same ones again, until the host asks for those after them."""
        with self._lock:
            if offset != self._offered_at or not self._offered:
                self._offered_at, self._offered = offset, self._take(ended)
            return self._offered

    def shed(self) -> None:
        with self._lock:
            end = os.fstat(self._file).st_size - WAITING_MAX
            while self._waiting_from < end:
                self.lost += self._take(ended=False).count(b"\n")

    def keep_bounded(self) -> None:
        """From now on, and also while no relay is there."""

        def watch() -> None:
            while True:
                time.sleep(SHED_SECONDS)
                self.shed()

        threading.Thread(target=watch, daemon=True).start()
