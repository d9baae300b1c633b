"""Reads one file of a rolling capture. dataplane/recorder/segment.h has the format."""

import os
import struct
from array import array
from collections.abc import Iterator
from enum import IntFlag
from typing import NamedTuple

from appliance.core.errors import TandemError

VERSION = 1
LISTED = 150
"""A flow's entry also leads to the last of its first so many packets."""

_MAGIC = b"TDMPCAPS"
_HEADER = struct.Struct("<8sIIQ8xQ24x")
_ENTRY = struct.Struct("<3Q10I")
_PACKET = struct.Struct("<QQIHH")
_KEPT_MAX = 9184
_PROBED_AT_ONCE = 16
_MASK = (1 << 64) - 1


class Flag(IntFlag):
    """enum tdm_captured_flag."""

    INBOUND = 1
    OUTBOUND = 2
    ANSWER = 4
    MADE = 8
    LATE = 16
    LIMIT = 32
    UNMATCHED = 64
    CLOSED = 128


class Header(NamedTuple):
    magic: bytes
    version: int
    slots: int
    seed: int
    failed: int


class Entry(NamedTuple):
    """What one segment holds of one flow."""

    flow_id: int
    first_ns: int
    last_ns: int
    packets: int
    size: int
    last: int
    last_listed: int
    first_number: int
    next_number: int
    skipped: int
    missed: int
    flags: int
    in_use: int


class Packet(NamedTuple):
    time_ns: int
    length: int
    flags: int
    frame: bytes


class DamagedError(TandemError):
    def __init__(self) -> None:
        super().__init__("a file of the capture is damaged, as it may be after a loss of power")


def _mix(value: int) -> int:
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    value = (value ^ value >> 27) * 0x94D049BB133111EB & _MASK
    return value ^ value >> 31


def read_header(file: int) -> Header | None:
    """None if the file is only being made."""
    data = os.pread(file, _HEADER.size, 0)
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        return None
    header = Header(*_HEADER.unpack(data))
    if header.version != VERSION:
        raise TandemError("the capture was written by a later release of Tandem")
    return header


def find(file: int, header: Header, flow_id: int) -> Entry | None:
    slots = header.slots
    slot, probed = _mix(flow_id ^ header.seed) & (slots - 1), 0
    while probed < slots:
        count = min(_PROBED_AT_ONCE, slots - slot)
        data = os.pread(file, count * _ENTRY.size, _HEADER.size + slot * _ENTRY.size)
        if len(data) < count * _ENTRY.size:
            return None
        for fields in _ENTRY.iter_unpack(data):
            if fields[0] in (0, flow_id):
                return Entry(*fields) if fields[-1] else None
        slot, probed = (slot + count) % slots, probed + count
    return None


def _offsets(file: int, flow_id: int, last: int, most: int) -> "array[int]":
    """From the last backwards."""
    found, offset = array("I"), last
    while offset and len(found) < most:
        head = os.pread(file, _PACKET.size, offset)
        if len(head) < _PACKET.size:
            raise DamagedError
        owner, _, previous, _, _ = _PACKET.unpack(head)
        if owner != flow_id or previous >= offset:
            raise DamagedError
        found.append(offset)
        offset = previous
    return found


def packets(file: int, flow_id: int, last: int, most: int) -> Iterator[Packet]:
    """In order, up to `most` of a flow's packets, which end with the one at the offset `last`."""
    for offset in reversed(_offsets(file, flow_id, last, most)):
        _, time_ns, _, length, flags = _PACKET.unpack(os.pread(file, _PACKET.size, offset))
        frame = os.pread(file, kept := min(length, _KEPT_MAX), offset + _PACKET.size)
        if len(frame) < kept:
            raise DamagedError
        yield Packet(time_ns, length, flags, frame)
