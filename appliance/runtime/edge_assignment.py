"""Tells the switch which interface one of its ports is to use. See dataplane/edge/assignment.h."""

import mmap
import struct
from pathlib import Path
from typing import NamedTuple

_LAYOUT = struct.Struct("=7Q")
_INDEX_BITS = 32
_INDEX_MASK = (1 << _INDEX_BITS) - 1


class Assignment(NamedTuple):
    wanted: int
    bound: int
    missed: int
    unusable: int
    unsent: int
    oversize: int
    last_oversize_bytes: int

    @property
    def bound_index(self) -> int:
        return self.bound & _INDEX_MASK

    @property
    def is_lost(self) -> bool:
        """The switch has found that the interface that it was given has gone."""
        return self.bound != self.wanted and self.bound == self.wanted & ~_INDEX_MASK


def create(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.write_bytes(bytes(_LAYOUT.size))


def read(path: Path) -> Assignment:
    try:
        return Assignment(*_LAYOUT.unpack(path.read_bytes()))
    except FileNotFoundError:  # the port has just been given up
        return Assignment(*_LAYOUT.unpack(bytes(_LAYOUT.size)))


def assign(path: Path, serial: int, index: int) -> None:
    """In one store, since the switch may read it at any moment. Index 0 is no interface."""
    with (
        path.open("r+b") as file,
        mmap.mmap(file.fileno(), _LAYOUT.size) as mapped,
        memoryview(mapped).cast("Q") as words,
    ):
        words[0] = serial << _INDEX_BITS | index
