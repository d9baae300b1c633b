"""One connection in a rolling capture: its packets, and what is absent."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from appliance.capture import decoding, pcapng, segment
from appliance.capture.folders import Found, Part
from appliance.capture.results import CapturedConnection, CapturedPacket, Omission
from appliance.capture.segment import Flag, Packet
from appliance.core.errors import NotFoundError

LISTED_FIRST, LISTED_LAST = segment.LISTED, 50

_EVERY = 1 << 32
_IDLE_SECONDS_MAX = 7440
"""The front end forgets any flow that is silent for longer."""

_CUT_OFF = Omission(
    reason="missed",
    packets=None,
    text="The connection was open when the capture ran out of room, so its end may be missing.",
)
_FLAGGED = {
    Flag.LATE: Omission(
        reason="began_earlier",
        packets=None,
        text="The connection was already open when the chain began or resumed its capture.",
    ),
    Flag.LIMIT: Omission(
        reason="limit",
        packets=None,
        text="The connection went on beyond the capture's connection_kb, and was cut there.",
    ),
    Flag.UNMATCHED: Omission(
        reason="unmatched",
        packets=None,
        text="The connection went on after a change to the capture's match had left it out.",
    ),
}


def _counted(count: int) -> str:
    return "1 packet" if count == 1 else f"{count:,} packets"


def _not_captured(found: Found) -> Omission:
    text = (
        f"The capture of {found.chain} has no packet of this connection. Its packets were deleted "
        "to make room for newer ones, or it did not fit the capture's match, or it passed while "
        "nothing was being captured."
        if found.has_capture
        else f"{found.chain} has no rolling capture. To start one, add "
        "`capture: {size_mb: 1000}` to its chain file."
    )
    return Omission(reason="not_captured", packets=None, text=text)


def _omissions(found: Found) -> Iterator[Omission]:
    """A flow's packets are numbered, and the front end counts those that it knows to be missed. Any
    others that are absent from its start must have rolled out."""
    entries = [part.entry for part in found.parts]
    if not entries:
        yield _not_captured(found)
        return
    before = entries[0].first_number
    within = sum(each.skipped for each in entries)
    within += sum(max(0, b.first_number - a.next_number) for a, b in pairwise(entries))
    missed = min(max(within, *(each.missed for each in entries)), before + within)
    if rolled_out := before + within - missed:
        text = (
            "The start of the connection was deleted to make room for newer packets: "
            f"{_counted(rolled_out)}."
        )
        yield Omission(reason="rolled_out", packets=rolled_out, text=text)
    if missed:
        text = f"The capture missed {_counted(missed)}: its recorder was slow, down or out of room."
        yield Omission(reason="missed", packets=missed, text=text)
    is_open = not any(each.flags & (Flag.CLOSED | Flag.LIMIT) for each in entries)
    if is_open and found.failed and found.failed - entries[-1].last_ns / 1e9 < _IDLE_SECONDS_MAX:
        yield _CUT_OFF
    for flag, omission in _FLAGGED.items():
        if any(each.flags & flag for each in entries):
            yield omission


def _listed(number: int, packet: Packet) -> CapturedPacket:
    summary, payload = decoding.summarise(packet.frame)
    return CapturedPacket(
        number=number,
        time=packet.time_ns / 1e9,
        sender="server" if packet.flags & Flag.ANSWER else "client",
        made=bool(packet.flags & Flag.MADE),
        length=packet.length,
        payload=payload,
        summary=summary,
    )


@dataclass(frozen=True)
class Connection:
    """As it was when it was found. Later packets are left out."""

    found: Found
    open_segment: Callable[[str, int], int]
    """Gives a descriptor for a chain's segment. The web UI must ask the controller for it."""

    @property
    def _parts(self) -> list[Part]:
        return [part for part in self.found.parts if part.entry.packets]

    @property
    def file_name(self) -> str:
        return f"{self.found.chain}-{self.found.flow_id}.pcapng"

    def _read(self, part: Part, last: int, most: int) -> Iterator[Packet]:
        with os.fdopen(self.open_segment(self.found.chain, part.segment), "rb", 0) as file:
            yield from segment.packets(file.fileno(), self.found.flow_id, last, most)

    def _first(self, count: int) -> list[Packet]:
        packets: list[Packet] = []
        for part in self._parts:
            if len(packets) < count:
                packets += self._read(part, part.entry.last_listed, segment.LISTED)
        return packets[:count]

    def _last(self, count: int) -> list[Packet]:
        packets: list[Packet] = []
        for part in reversed(self._parts):
            if len(packets) < count:
                packets[:0] = self._read(part, part.entry.last, count - len(packets))
        return packets

    def summary(self) -> CapturedConnection:
        entries, omissions = [part.entry for part in self._parts], list(_omissions(self.found))
        total = sum(each.packets for each in entries)
        first = self._first(min(total, LISTED_FIRST))
        last = self._last(min(total - len(first), LISTED_LAST))
        numbered = [*enumerate(first, 1), *enumerate(last, total - len(last) + 1)]
        return CapturedConnection(
            chain=self.found.chain,
            flow_id=self.found.flow_id,
            packets=total,
            bytes=sum(each.size for each in entries),
            first=entries[0].first_ns / 1e9 if entries else None,
            last=entries[-1].last_ns / 1e9 if entries else None,
            whole=not omissions,
            omissions=omissions,
            listed=[_listed(number, packet) for number, packet in numbered],
        )

    def pcapng(self) -> Iterator[bytes]:
        """The file, piece by piece. Raises NotFoundError at once if it would have no packet."""
        texts = [each.text for each in _omissions(self.found)]
        if not self._parts:
            raise NotFoundError(" ".join(texts).removesuffix("."))
        title = f"Connection {self.found.flow_id} on the Tandem chain {self.found.chain}."
        packets = (
            packet for part in self._parts for packet in self._read(part, part.entry.last, _EVERY)
        )
        return pcapng.write(" ".join([title, *texts]), packets)
