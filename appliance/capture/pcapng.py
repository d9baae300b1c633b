"""Writes captured packets as pcapng."""

from collections.abc import Iterable, Iterator
from functools import cache

from appliance.capture.segment import Flag, Packet
from appliance.core import pcapng

_PIECE_BYTES = 256 << 10
_DIRECTION = int(Flag.INBOUND | Flag.OUTBOUND)
"""These have the values that pcapng gives them."""


@cache
def _options(flags: int) -> bytes:
    return pcapng.options("Made by Tandem" if flags & Flag.MADE else "", flags & _DIRECTION)


def write(comment: str, packets: Iterable[Packet]) -> Iterator[bytes]:
    piece = bytearray(pcapng.head(comment))
    for time_ns, length, flags, frame in packets:
        piece += pcapng.packet(time_ns, frame, length, _options(flags))
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
