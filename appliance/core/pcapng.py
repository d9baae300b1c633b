"""The parts of a pcapng file of Ethernet frames: a head(), and then a packet() for each."""

import struct

_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_BYTE_ORDER = 0x1A2B3C4D
_COMMENT, _FLAGS, _TIME_RESOLUTION = 1, 2, 9
_ETHERNET, _NANOSECONDS = 1, 9


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _option(code: int, value: bytes) -> bytes:
    return struct.pack("<HH", code, len(value)) + _padded(value)


def _block(kind: int, body: bytes, packed_options: bytes) -> bytes:
    body += packed_options + bytes(4)
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + length + body + length


def options(comment: str = "", flags: int = 0) -> bytes:
    """For a packet(). A comment may have 64 KB. The flags are 1 for inbound and 2 for outbound."""
    packed = _option(_FLAGS, struct.pack("<I", flags)) if flags else b""
    return packed + (_option(_COMMENT, comment.encode()) if comment else b"")


def head(comment: str = "") -> bytes:
    section = _block(_SECTION, struct.pack("<IHHq", _BYTE_ORDER, 1, 0, -1), options(comment))
    resolution = _option(_TIME_RESOLUTION, bytes([_NANOSECONDS]))
    return section + _block(_INTERFACE, struct.pack("<HHI", _ETHERNET, 0, 0), resolution)


def packet(time_ns: int, frame: bytes, length: int, packed_options: bytes) -> bytes:
    """`length` is that on the wire, of which `frame` may be only the start."""
    about = struct.pack("<5I", 0, time_ns >> 32, time_ns & 0xFFFFFFFF, len(frame), length)
    return _block(_PACKET, about + _padded(frame), packed_options)
