"""Lines of EVE in a folder that a collector may read.

The files are open to all, so the folder's group alone decides who reads them.
"""

import fcntl
import grp
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from appliance.core import paths
from appliance.forwarding.messages import Record
from appliance.forwarding.session import DeliveryError, Session
from appliance.host import web_user

READERS = "adm"
"""Debian's group for those who read logs."""
QUIET_SECONDS, LIFE_SECONDS = 2, 15
"""A full file rests before it is renamed, so that a reader gets to its end. And a new one lives
long enough to be found by a reader that looks every ten seconds, as Filebeat does."""


def folder() -> Path:
    return paths.state_dir() / "forwarded"


def path(name: str) -> Path:
    """The first release's one file is that of the target named `file`."""
    return folder() / ("alerts.jsonl" if name == "file" else f"{name}.eve.jsonl")


def _previous(file: Path) -> Path:
    return file.with_name(f"{file.name}.1")


def prepare() -> None:
    """As root. A group or a mode that the operator has given the folder stays."""
    if folder().exists():
        return
    folder().parent.mkdir(parents=True, exist_ok=True)
    old = web_user.folder() / "forwarded"  # the first release's, which only root could reach
    if is_old := old.is_dir() and not old.is_symlink():
        old.rename(folder())
    else:
        folder().mkdir()
    handle = os.open(folder(), os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        os.fchown(handle, web_user.user(), grp.getgrnam(READERS).gr_gid)
        os.fchmod(handle, 0o750)
    finally:
        os.close(handle)
    if is_old:
        old.symlink_to("../forwarded")


def closed_folder() -> Path | None:
    """One on the way that a collector cannot pass."""
    group = folder().stat().st_gid
    for each in reversed(folder().resolve().parents):
        facts = each.stat()
        if not facts.st_mode & (0o010 if facts.st_gid == group else 0o001):
            return each
    return None


class File(Session):
    def __init__(self, name: str, megabytes: int) -> None:
        self._path, self._stack = path(name), ExitStack()
        self._most = megabytes << 20
        try:
            with self._explained():
                self._open()
                while self._size() >= self._most:
                    self._rotate()
                self.budget_max = min(self.budget_max, self._most - self._size())
                size = self._size()
                if size and os.pread(self._file.fileno(), 1, size - 1) != b"\n":
                    self._file.write(b"\n")  # after a line that a full disk or a crash cut short
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeliveryError(
                f"{self._path} cannot be written: {(error.strerror or str(error)).lower()}"
            ) from None

    def _open(self) -> None:
        """The lock keeps a test's record out of the middle of another."""
        while True:
            self._stack.close()
            self._file = self._stack.enter_context(self._path.open("a+b"))
            fcntl.flock(self._file, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()):
                    return os.fchmod(self._file.fileno(), 0o644)

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def _rotate(self) -> None:
        due = self._path.stat().st_mtime + QUIET_SECONDS
        with suppress(FileNotFoundError):
            due = max(due, _previous(self._path).stat().st_mtime + QUIET_SECONDS + LIFE_SECONDS)
        time.sleep(min(max(0, due - time.time()), QUIET_SECONDS + LIFE_SECONDS))
        self._path.replace(_previous(self._path))
        self._open()

    def write(self, records: list[Record]) -> None:
        with self._explained():
            self._file.write("".join(f"{each.text}\n" for each in records).encode())
            self._file.flush()

    def confirm(self, wary: bool) -> None:
        with self._explained():
            os.fdatasync(self._file.fileno())

    def close(self) -> None:
        with suppress(OSError):  # what it could not flush was not confirmed
            self._stack.close()
