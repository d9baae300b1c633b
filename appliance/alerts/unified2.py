"""Turns unified2 records into EVE alerts."""

import struct
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_address
from typing import Any, BinaryIO

from appliance.alerts import community_id

RECORD_MAX = 1 << 20
PAYLOAD_MAX = 1 << 16

_PACKET = 2
_STAMPED = 1 << 31
_ADDRESS_LENGTHS = {7: 4, 72: 16, 99: 4, 100: 16, 104: 4, 105: 16, 111: 4, 112: 16}
_PROTOCOLS = {1: "ICMP", 2: "IGMP", 6: "TCP", 17: "UDP", 47: "GRE", 58: "IPv6-ICMP", 132: "SCTP"}
_EXTENSION_HEADERS = (0, 43, 60)
_TAGGED = 2
"""The generator of the events that go with packets which a rule has only tagged."""


@dataclass
class Event:
    start: int
    """Its place in the file."""
    kind: int
    record: bytes
    packets: list[bytes] = field(default_factory=list)
    """A stream's event has one for each segment."""

    def flow_id(self) -> int | None:
        """0 if its packet has no flow, and None until its worker has stamped it with the ID."""
        high, low = struct.unpack_from("!I24xI", self.record)
        return int((high ^ _STAMPED) << 32 | low) if high & _STAMPED else None


def events(file: BinaryIO) -> Iterator[Event]:
    """From the file's position on. Leaves that at the end of the last whole record."""
    event = None
    while True:
        start = file.tell()
        kind, length = struct.unpack("!II", file.read(8).ljust(8, b"\xff"))
        record = file.read(length) if length <= RECORD_MAX else b""
        if len(record) < length:
            file.seek(start)
            break
        if length >= 44 + 2 * _ADDRESS_LENGTHS.get(kind, RECORD_MAX):
            if event:
                yield event
            event = Event(start, kind, record)
        elif kind == _PACKET and event and record[4:8] == event.record[4:8]:
            event.packets.append(record[28:])
    if event:
        yield event


def _transport(frame: bytes) -> tuple[int | None, bytes]:
    """The protocol of an IP packet, and what follows its IP headers."""
    at = 12
    while frame[at : at + 2] in (b"\x81\x00", b"\x88\xa8", b"\x91\x00"):
        at += 4
    kind, ip = frame[at : at + 2], frame[at + 2 :]
    if kind == b"\x08\x00" and len(ip) >= 20 and not int.from_bytes(ip[6:8]) & 0x1FFF:
        return ip[9], ip[4 * (ip[0] & 15) : int.from_bytes(ip[2:4])]
    if kind != b"\x86\xdd" or len(ip) < 40:
        return None, b""
    protocol, rest = ip[6], ip[40 : 40 + int.from_bytes(ip[4:6])]
    while protocol in _EXTENSION_HEADERS and len(rest) >= 8:
        protocol, rest = rest[0], rest[8 * (rest[1] + 1) :]
    return protocol, rest


def _payload(frame: bytes) -> bytes:
    """Of TCP or UDP, and else nothing."""
    protocol, rest = _transport(frame)
    if protocol == 6 and len(rest) >= 20:
        return rest[4 * (rest[12] >> 4) :]
    return rest[8:] if protocol == 17 else b""


def to_eve(event: Event, signatures: dict[str, list[str]]) -> dict[str, Any] | None:
    """`signatures` has each rule's message and category, by `GID:SID`. None if it is no alert."""
    size = _ADDRESS_LENGTHS[event.kind]
    layout = struct.Struct(f"!8x5I4xI{size}s{size}sHHB2xB4xH")
    values = layout.unpack_from(event.record.ljust(layout.size, b"\0"))
    seconds, micro, sid, gid, rev, priority, src, dest, sport, dport, proto, blocked, vlan = values
    if gid == _TAGGED:
        return None
    time = datetime.fromtimestamp(seconds).astimezone()
    message, category = signatures.get(f"{gid}:{sid}", [f"Snort event {gid}:{sid}", ""])
    eve: dict[str, Any] = {
        "timestamp": f"{time:%Y-%m-%dT%H:%M:%S}.{micro:06}{time:%z}",
        **({"flow_id": flow_id} if (flow_id := event.flow_id()) else {}),
        "event_type": "alert",
        **({"vlan": [vlan]} if vlan else {}),
        "src_ip": ip_address(src).exploded,
        "dest_ip": ip_address(dest).exploded,
        "proto": _PROTOCOLS.get(proto, f"{proto:03}"),
    }
    if proto == 58 and event.packets:  # an event has the type and the code only for IPv4
        outermost, icmp = _transport(event.packets[0])
        sport, dport = icmp[:2].ljust(2, b"\0") if outermost == proto else (0, 0)
    if proto in (6, 17, 132):
        eve |= {"src_port": sport, "dest_port": dport}
    elif proto in (1, 58):
        eve |= {"icmp_type": sport, "icmp_code": dport}
    if proto not in (6, 17, 58, 132) or sport or dport:  # or they were not read, as in a fragment
        eve["community_id"] = community_id.of(proto, src, dest, sport, dport)
    eve["alert"] = {
        "action": "blocked" if blocked == 1 else "allowed",
        "gid": gid,
        "signature_id": sid,
        "rev": rev,
        "signature": message,
        "category": category,
        "severity": priority or 3,
    }
    if event.packets:
        payload = b"".join(map(_payload, event.packets))[:PAYLOAD_MAX]
        eve |= {
            "payload": b64encode(payload).decode(),
            "stream": int(len(event.packets) > 1),
            "packet": b64encode(event.packets[0]).decode(),
            "packet_info": {"linktype": 1},
        }
    return eve
