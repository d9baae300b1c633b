"""Remembers a port's counters from one look at a chain to the next.

A count of drops only rises. Whether a port is dropping frames now takes an earlier count to tell,
and each `tandem status` is a new process, so that is kept in the chain's folder.
"""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tandem_ovs.ports import FRAME_MAX

MTU_MAX = FRAME_MAX - 18
"""Leaves room for an Ethernet header and a VLAN tag."""
RECENT_SECONDS = 60
"""How long drops count against a port when nothing shows whether their cause is still there."""
STALL_SECONDS = 2

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    time: float
    """By the monotonic clock."""
    mtu: int | None
    facing_mtu: int | None
    """The largest that is known among the ports whose frames leave by this one."""
    too_long: int
    """Frames that were dropped at this port for their size."""
    needed_mtu: int | None
    """For the last of those, if its length is known."""
    refused_long: int
    """A count of the kernel's, which is older than the chain and has other causes too."""
    unusable: int
    """Frames that arrived, and were too long for any chain or otherwise of no use."""
    frames: int
    """In both directions."""
    no_room: int

    @property
    def is_narrower(self) -> bool:
        return bool(self.mtu and self.facing_mtu and self.mtu < self.facing_mtu)

    @property
    def is_too_wide(self) -> bool:
        return (self.mtu or 0) > MTU_MAX


class History(BaseModel):
    last: Reading
    dropped_long_at: float | None = None
    """When frames were last found dropped for their size, unless that has been mended."""
    moved_at: float
    """When a frame was last found to have crossed the port."""
    no_room_then: int

    @property
    def is_stalled(self) -> bool:
        """Whether it has frames waiting, and has neither taken nor sent any for a while."""
        idle = self.last.time - self.moved_at
        return self.last.no_room > self.no_room_then and idle >= STALL_SECONDS


def _is_mended(before: Reading, now: Reading) -> bool:
    """For a port that is as wide as those that it faces."""
    if before.is_narrower or (before.is_too_wide and not now.is_too_wide):
        return True
    mtu = now.mtu or 0
    return mtu > (before.mtu or 0) and mtu >= (now.needed_mtu or 0)


def _dropped_long_at(history: History | None, now: Reading) -> float | None:
    before, at = (history.last, history.dropped_long_at) if history else (now, None)
    counted = before.too_long if history else 0
    if now.too_long not in (0, counted):  # a count starts afresh with its port
        at = now.time
    if now.is_too_wide and now.unusable > before.unusable:
        at = now.time
    if now.is_narrower:
        return now.time if now.refused_long > before.refused_long else at
    mended = _is_mended(before, now)
    return None if at is None or mended or now.time - at >= RECENT_SECONDS else at


def advance(history: History | None, now: Reading) -> History:
    if history and now.time < history.last.time:  # a later look has finished first
        return history
    still = history and history.last.frames == now.frames and history.no_room_then <= now.no_room
    return History(
        last=now,
        dropped_long_at=_dropped_long_at(history, now),
        moved_at=history.moved_at if history and still else now.time,
        no_room_then=history.no_room_then if history and still else now.no_room,
    )


class Histories(BaseModel):
    ports: dict[str, History] = {}
    rises: dict[str, tuple[int, float]] = {}
    """Other counts of drops, and when each was last found to have risen."""

    def has_risen_lately(self, name: str, count: int, now: float) -> bool:
        if count != self.rises.get(name, (None, 0))[0]:
            self.rises[name] = count, now
        return count > 0 and now - self.rises[name][1] < RECENT_SECONDS


@contextmanager
def kept(folder: Path) -> Iterator[Histories]:
    """To read and change. The file is changed in place, since a draft beside it would
    be in the way of a `down` that is emptying the folder."""
    handle = os.open(folder / ".port-history", os.O_RDWR | os.O_CREAT, 0o600)
    with os.fdopen(handle, "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            histories = Histories.model_validate_json(file.read())
        except ValidationError:  # it is new, or its last writer was killed
            histories = Histories()
        yield histories
        try:
            file.truncate(os.pwrite(handle, histories.model_dump_json().encode(), 0))
        except OSError as error:  # a full disk must not hide the chain's status
            _log.warning("the counters of the ports of %s are not kept: %s", folder.name, error)
