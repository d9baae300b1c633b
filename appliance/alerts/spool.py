"""A folder into which a worker writes unified2, and from which its EVE log is made.

The folder keeps how far it has been read, so any process can carry on from there. One that is
killed in mid-batch neither loses nor repeats an alert.

`python -m appliance.alerts.spool` takes:

    FOLDER            follows one until it is stopped
    --reserve FOLDER  the same, and keeps room for the worker on the disk
    --finish FOLDER   converts the rest

Guests have a copy of this file and of the modules that it imports, and only the standard library.
"""

import ctypes
import errno
import fcntl
import json
import logging
import os
import shutil
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from appliance.alerts import losses, unified2
from appliance.core import files

PAUSE_SECONDS = 0.05
STAMP_PAUSES = 40
"""How long an event waits for its flow ID. A worker of the first release gives none."""
BATCH = 1000
RESERVE_BYTES = 16 << 20
WAITING_MAX = 512 << 20
"""Beyond this, the oldest events that wait are given up. It is part of what their log may hold."""
FREED_BYTES = 4 << 20

_KEEP_SIZE, _PUNCH = 1, 2

_log = logging.getLogger(__name__)


def _note(path: Path, content: object) -> None:
    """A power cut may undo it. Some alerts are then repeated, and none is lost."""
    files.write(path, json.dumps(content), durable=False)


@lru_cache(maxsize=1)
def _read_signatures(path: Path, _version: tuple[int, int]) -> dict[str, list[str]]:
    try:
        found: dict[str, list[str]] = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        _log.warning("%s cannot be read, so alerts lack their messages: %s", path, error)
        return {}
    return found


def _signatures(folder: Path) -> dict[str, list[str]]:
    path = folder / "signatures.json"
    try:
        return _read_signatures(path, (path.stat().st_ino, path.stat().st_mtime_ns))
    except FileNotFoundError:
        return {}


def prepare(alerts: Path, signatures: dict[str, list[str]]) -> Path:
    """The spool for an EVE log. It keeps the signatures that it knew, for events not yet read."""
    folder = alerts.with_suffix(".spool")
    folder.mkdir(mode=0o700, exist_ok=True)
    files.write(folder / "signatures.json", json.dumps(_signatures(folder) | signatures))
    return folder


def _position(folder: Path, file: Path) -> int:
    try:
        name, offset = json.loads((folder / "position.json").read_text())
    except FileNotFoundError:
        return 0
    except (OSError, ValueError) as error:
        _log.warning("%s has lost its position, so alerts may be repeated: %s", folder, error)
        return 0
    return int(offset) if name == file.name and offset <= file.stat().st_size else 0


def _commit(folder: Path, lines: list[str], file: Path, offset: int) -> None:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        with folder.with_suffix(".jsonl").open("a") as log:
            _note(folder / "undo.json", [log.tell(), file.name, last := _position(folder, file)])
            if lines:
                log.writelines(lines)
                log.flush()
                os.fdatasync(log)  # or the position could reach the disk without them
        _note(folder / "position.json", [file.name, offset])
        (folder / "undo.json").unlink()
        lines.clear()
        if offset // FREED_BYTES > last // FREED_BYTES:
            _free(file, offset)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _undo(folder: Path) -> None:
    """Take back a batch that was written, or partly so, and not noted as read."""
    with suppress(FileNotFoundError):
        try:
            size, name, offset = json.loads((folder / "undo.json").read_text())
        except ValueError as error:
            _log.warning("%s cannot undo a batch, so alerts may be repeated: %s", folder, error)
        else:
            log = folder.with_suffix(".jsonl")
            if _position(folder, folder / name) == offset and log.stat().st_size > size:
                os.truncate(log, size)
        (folder / "undo.json").unlink()


def _free(file: Path, end: int) -> None:
    """Makes a hole of what has been converted. A file grows to 512 MiB before the next begins."""
    with file.open("r+b") as opened:
        span = map(ctypes.c_int64, (0, end))
        if ctypes.CDLL(None).fallocate(opened.fileno(), _KEEP_SIZE | _PUNCH, *span):
            _log.warning("the converted part of %s cannot be freed", file)


def _past_hole(source: BinaryIO, start: int) -> int:
    """A power cut may leave the position in the hole. A record begins with three zeros."""
    if os.pread(source.fileno(), 4, start) != bytes(4):
        return start
    with suppress(OSError):  # only the hole follows
        data = os.lseek(source.fileno(), start, os.SEEK_DATA)
        block = os.pread(source.fileno(), 1 << 21, data)
        if rest := block.lstrip(b"\0"):
            return data + len(block) - len(rest) - 3
    return start


def _note_skipped(folder: Path, count: int) -> None:
    if count:
        losses.add(folder.with_suffix(".jsonl"), losses.Cause.SKIPPED, count)


def _waiting(folder: Path, offset: int) -> int:
    """The bytes after this offset in the oldest file."""
    return sum(each.stat().st_size for each in folder.glob("*.u2.*")) - offset


def _convert(
    folder: Path, file: Path, settled_size: int | None, overdue_size: int | None, is_bounded: bool
) -> None:
    """The last event's packets may be on their way, unless the file still has `settled_size`. So
    may the flow ID of any event past `overdue_size`. In a spool that is bounded and too full,
    batches are counted and not converted, which is much quicker."""
    start, size = _position(folder, file), file.stat().st_size
    if start == size:
        return
    lines: list[str] = []
    signatures = _signatures(folder)
    with file.open("rb", buffering=1 << 16) as source:
        source.seek(start := _past_hole(source, start))
        held, awaits_stamp, is_skipping, skipped = None, False, False, 0
        for event in unified2.events(source):
            if is_skipping:
                skipped += 1
            elif held and (eve := unified2.to_eve(held, signatures)):
                lines.append(json.dumps(eve) + "\n")
            if BATCH in (len(lines), skipped):
                _commit(folder, lines, file, event.start)
                _note_skipped(folder, skipped)
                is_skipping, skipped = is_bounded and _waiting(folder, event.start) > WAITING_MAX, 0
            held = event
            if overdue_size is not None and event.start >= overdue_size and event.flow_id() is None:
                awaits_stamp = True
                break
        end = source.tell()
    if held and (awaits_stamp or (settled_size is not None and not end == size == settled_size)):
        end = held.start
    elif held and (eve := unified2.to_eve(held, signatures)):
        lines.append(json.dumps(eve) + "\n")
    _commit(folder, lines, file, end)
    _note_skipped(folder, skipped)


def drain(folder: Path, settled_size: int | None, overdue_size: int | None = None) -> int:
    """Convert what is there. Returns the newest file's size, for the next call."""
    is_bounded = settled_size is not None  # its worker still writes
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _undo(folder)
        spooled = sorted(folder.glob("*.u2.*"))  # each name ends in the time when it was opened
        for file in spooled[:-1]:
            _convert(folder, file, None, None, is_bounded)
            file.unlink()
        size = spooled[-1].stat().st_size if spooled else 0
        if spooled:
            _convert(folder, spooled[-1], settled_size, overdue_size, is_bounded)
        return size


def finish(folder: Path) -> None:
    """Once its worker has ended: convert the rest, and remove the folder."""
    if folder.exists():
        drain(folder, None)
        shutil.rmtree(folder)


def finish_all(alerts_folder: Path) -> None:
    """For a chain that is not up: what a crash of the host has left."""
    for folder in alerts_folder.glob("*.spool"):
        finish(folder)


def follow_command(folder: Path) -> list[str]:
    return [sys.executable, "-P", "-m", "appliance.alerts.spool", "--reserve", str(folder)]


def _reserve(folder: Path, done: tuple[int, int] | None) -> tuple[int, int] | None:
    """Blocks past the newest file's end, since a worker that cannot write exits. Takes what it
    last returned."""
    with suppress(ValueError, FileNotFoundError), max(folder.glob("*.u2.*")).open("r+b") as file:
        about = os.fstat(file.fileno())
        if (now := (about.st_ino, about.st_size)) != done:
            span = map(ctypes.c_int64, (about.st_size, RESERVE_BYTES))
            return None if ctypes.CDLL(None).fallocate(file.fileno(), _KEEP_SIZE, *span) else now
    return done


def _follow(folder: Path, reserves: bool) -> None:
    sizes, reserved, is_full = deque([0], STAMP_PAUSES), None, False
    while True:
        try:
            reserved = _reserve(folder, reserved) if reserves else None
            sizes.append(drain(folder, sizes[-1], min(sizes)))
            is_full = False
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            if not is_full:
                _log.error("the disk is full, so alerts wait in %s", folder)
            is_full = True
            time.sleep(20 * PAUSE_SECONDS)
        time.sleep(PAUSE_SECONDS)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.raiseExceptions = False  # its own log may be on the full disk
    if sys.argv[1] == "--finish":
        finish(Path(sys.argv[-1]))
    else:
        _follow(Path(sys.argv[-1]), sys.argv[1] == "--reserve")


if __name__ == "__main__":
    main()
