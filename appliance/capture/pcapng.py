"""Writes captured packets as pcapng."""

import struct
from collections.abc import Iterable, Iterator

from appliance.capture.segment import Flag, Packet

_PIECE_BYTES = 256 << 10
_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_COMMENT, _FLAGS, _TIME_RESOLUTION = 1, 2, 9
_ETHERNET, _NANOSECONDS = 1, 9
_DIRECTION = int(Flag.INBOUND | Flag.OUTBOUND)
"""These have the values that pcapng gives them."""


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _options(*options: tuple[int, bytes]) -> bytes:
    packed = (struct.pack("<HH", code, len(value)) + _padded(value) for code, value in options)
    return b"".join(packed) + bytes(4)


def _block(kind: int, body: bytes) -> bytes:
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + length + body + length


def _packet_options(flags: int) -> bytes:
    direction = (_FLAGS, struct.pack("<I", flags & _DIRECTION))
    if flags & Flag.MADE:
        return _options(direction, (_COMMENT, b"Made by Tandem"))
    return _options(direction)


def write(comment: str, packets: Iterable[Packet]) -> Iterator[bytes]:
    section = struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1) + _options((_COMMENT, comment.encode()))
    interface = struct.pack("<HHI", _ETHERNET, 0, 0)
    interface += _options((_TIME_RESOLUTION, bytes([_NANOSECONDS])))
    piece = bytearray(_block(_SECTION, section) + _block(_INTERFACE, interface))
    options: dict[int, bytes] = {}
    for time_ns, length, flags, frame in packets:
        if flags not in options:
            options[flags] = _packet_options(flags)
        head = struct.pack("<5I", 0, time_ns >> 32, time_ns & 0xFFFFFFFF, len(frame), length)
        piece += _block(_PACKET, head + _padded(frame) + options[flags])
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
