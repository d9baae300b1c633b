"""Sizes Snort's tables and buffers for a worker's flows and memory."""

from dataclasses import dataclass

from appliance.functions.engines.capacity import Capacity

MB = 1 << 20

# Snort 2.9.20 on 64 bits, with 2,048 flowbits and the allocator's overhead.
TCP_SESSION_BYTES = 1584
UDP_SESSION_BYTES = 800
TCP_STATE_BYTES = 792
"""The part of a TCP session that Snort takes out of `memcap`, if that is large enough."""

SESSIONS_MAX = 1 << 20
MEMCAP_MAX = 1 << 30
SESSIONS_LEAST = 1 << 16
"""Sessions outlive the front end's flows, and one tunnel may carry many."""
PROGRAM_MB = 256
"""For Snort itself and its rules."""
GZIP_LEAST = 838_860


@dataclass(frozen=True)
class Sizes:
    tcp_sessions: int
    udp_sessions: int
    segment_bytes: int
    fragment_bytes: int
    gzip_bytes: int

    @classmethod
    def of(cls, capacity: Capacity) -> "Sizes":
        """Each is only a limit: Snort takes the memory as it needs it."""
        memory = capacity.memory_mb * MB
        fragments = memory // 64
        room = memory - min(PROGRAM_MB * MB, memory // 2) - fragments
        each = TCP_SESSION_BYTES + UDP_SESSION_BYTES // 8
        tcp = min(max(capacity.flows, SESSIONS_LEAST), SESSIONS_MAX, (room - memory // 20) // each)
        spare = room - tcp * each
        udp = min(SESSIONS_MAX, tcp // 8 + spare // 4 // UDP_SESSION_BYTES)
        # A full table and full buffers seldom come together, so the buffers may overlap it.
        segments = max(room - tcp * TCP_SESSION_BYTES - udp * UDP_SESSION_BYTES, memory // 6)
        return cls(tcp, udp, segments, fragments, max(GZIP_LEAST, segments // 256))

    @property
    def memcap(self) -> int:
        """What to ask for, so that Snort has `segment_bytes` left, or as much as it allows."""
        states = self.tcp_sessions * TCP_STATE_BYTES
        whole = min(self.segment_bytes, states * 3 // 4)  # safely too small to be taken from
        with_states = min(MEMCAP_MAX, self.segment_bytes + states)
        return with_states if with_states - states > whole else whole


def warnings(capacity: Capacity) -> list[str]:
    held = Sizes.of(capacity).tcp_sessions
    if held >= capacity.flows:
        return []
    if held == SESSIONS_MAX:
        limit, remedy = "Snort holds at most", "Add workers"
    else:
        limit, remedy = f"in {capacity.memory_mb:,} MB Snort holds", "Raise memory_mb, add workers"
    return [
        f"{limit} {held:,} connections, and max_flows asks {capacity.flows:,} of each worker. "
        f"Beyond that, it forgets the connections that have been idle longest. {remedy} or lower "
        "max_flows"
    ]
