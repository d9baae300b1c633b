"""Opens one of Tandem's SQLite files, and brings its schema up to date.

migrations/KIND/N.sql takes a file from version N-1 to N, which SQLite keeps as `user_version`. A
script that has been released is never changed. Scripts may call decompress(), which is zlib's.
"""

import fcntl
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from appliance.core.errors import TandemError

MIGRATIONS = Path(__file__).with_name("migrations")
BUSY_SECONDS = 60
RESERVE_BYTES = 6 << 20

Connection = sqlite3.Connection
Error = sqlite3.OperationalError

_logger = logging.getLogger(__name__)
_kept: dict[Path, object] = {}


def _version(connection: Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _migrate(connection: Connection, path: Path, kind: str) -> None:
    scripts = sorted((MIGRATIONS / kind).glob("*.sql"), key=lambda each: int(each.stem))
    if _version(connection) > len(scripts):
        raise TandemError(f"{path} is from a later release of Tandem. Install that one")
    if _version(connection) == len(scripts):
        return
    connection.create_function("decompress", 1, zlib.decompress)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if _version(connection) == 0:
            connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
        for script in scripts[_version(connection) :]:
            steps = f"{script.read_text()}; PRAGMA user_version = {script.stem}"
            connection.executescript(f"BEGIN IMMEDIATE; {steps}; COMMIT")
    finally:
        os.close(folder)


@contextmanager
def connect(path: Path, kind: str) -> Iterator[Connection]:
    """Each statement commits by itself, unless it is in a transaction()."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Closing any descriptor of a file would drop this process's locks on it.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        if not os.access(path, os.R_OK | os.W_OK):
            raise PermissionError
    except PermissionError:
        raise TandemError(f"{path} is another user's. Run this with sudo") from None
    try:
        with closing(sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            _migrate(connection, path, kind)
            connection.execute("PRAGMA foreign_keys = ON")
            yield connection
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
        raise
    except sqlite3.DatabaseError as error:
        raise TandemError(f"{path}: {error}") from None


def keep_open(path: Path, kind: str, reserve: bool = False) -> None:
    """Until this process ends. The first to open a file makes SQLite's two others beside it, and
    on a full disk could not even read. With `reserve`, small changes find room too."""
    if path in _kept:
        return
    try:
        _kept[path] = (opened := connect(path, kind), db := opened.__enter__())
    except TandemError as error:
        _logger.warning("%s", error)
        return
    if reserve:  # more than the journal holds between two checkpoints
        try:
            db.executescript(
                f"BEGIN IMMEDIATE; CREATE TABLE reserve AS SELECT zeroblob({RESERVE_BYTES}); "
                "DROP TABLE reserve; COMMIT; PRAGMA wal_checkpoint(RESTART)"
            )
        except Error as error:
            _logger.warning("%s has no reserve for a full disk: %s", path, error)
        db.rollback()


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """What is read within is as of one moment."""
    connection.execute("BEGIN")
    try:
        yield
    finally:
        connection.rollback()


@contextmanager
def transaction(connection: Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
    except BaseException:
        connection.rollback()
        raise
    connection.commit()
