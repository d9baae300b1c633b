"""Writes Ethernet frames in the pcapng format, which Wireshark and tcpdump read."""

import struct
from typing import BinaryIO

_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_BYTE_ORDER = 0x1A2B3C4D
_ETHERNET = 1
_END, _COMMENT, _TIME_RESOLUTION = 0, 1, 9
_NANOSECONDS = b"\x09"


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _option(code: int, value: bytes) -> bytes:
    """A block's only one."""
    return struct.pack("<HH", code, len(value)) + _padded(value) + struct.pack("<HH", _END, 0)


def _block(kind: int, body: bytes) -> bytes:
    length = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + length + body + length


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.write(_block(_SECTION, struct.pack("<IHHq", _BYTE_ORDER, 1, 0, -1)))
        interface = struct.pack("<HHI", _ETHERNET, 0, 0)
        file.write(_block(_INTERFACE, interface + _option(_TIME_RESOLUTION, _NANOSECONDS)))

    def add(self, time_ns: int, frame: bytes, comment: str = "", length: int = 0) -> None:
        """`length` is that on the wire, if `frame` is only its start. A comment may have 64 KB."""
        high, low = divmod(time_ns, 1 << 32)
        head = struct.pack("<5I", 0, high, low, len(frame), max(length, len(frame)))
        options = _option(_COMMENT, comment.encode()) if comment else b""
        self._file.write(_block(_PACKET, head + _padded(frame) + options))
