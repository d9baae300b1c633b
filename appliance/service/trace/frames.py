"""Reads the description of a packet, and builds its frames."""

import re
import struct
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

import dpkt

from appliance.chain import matching
from appliance.chain.model import Chain
from appliance.chain.steps.hop import Headers
from appliance.chain.trace_replies import Side
from appliance.core import networks, ranges
from appliance.core.errors import BadInputError
from appliance.service.trace.results import PAYLOAD_MAX, Description
from appliance.service.trace.wording import TCP_FLAGS

SOURCE_PORT = 49152
"""For a description that names none."""
EXAMPLE = "tcp from 10.0.0.5 to 192.0.2.1 port 80"

TCP, UDP = dpkt.ip.IP_PROTO_TCP, dpkt.ip.IP_PROTO_UDP
SYN, ACK, PUSH = dpkt.tcp.TH_SYN, dpkt.tcp.TH_ACK, dpkt.tcp.TH_PUSH

_ECHO_REQUESTS = {(4, dpkt.ip.IP_PROTO_ICMP): 8, (6, dpkt.ip.IP_PROTO_ICMP6): 128}
_FROM_INSIDE = 1
"""The bit in a rule's `sides`."""
_MACS = bytes.fromhex("020000000001"), bytes.fromhex("020000000002")
_ESCAPE = re.compile(rb"\\(x[0-9A-Fa-f]{2}|.?)", re.DOTALL)
_ESCAPED = {b"r": b"\r", b"n": b"\n", b"t": b"\t", b"\\": b"\\"}

Address = IPv4Address | IPv6Address


@dataclass(frozen=True)
class Packet:
    side: Side
    vlan: int
    proto: int
    source: Address
    source_port: int
    destination: Address
    destination_port: int
    """For ICMP, its type."""
    flags: int
    ttl: int
    payload: bytes
    seq: int = 1001
    ack: int = 5001

    def as_seen(self, headers: Headers) -> Self:
        """With the addresses that the steps so far have given it."""
        return replace(
            self,
            vlan=headers.vlan[0] if headers.vlan else 0,
            source=ip_address(str(headers.src_ip)),
            source_port=headers.src_port or self.source_port,
            destination=ip_address(str(headers.dest_ip)),
            destination_port=headers.dest_port or self.destination_port,
        )

    def answer(self) -> Self:
        """A bare ACK of all before its payload."""
        return replace(
            self,
            source=self.destination,
            source_port=self.destination_port,
            destination=self.source,
            destination_port=self.source_port,
            flags=ACK,
            payload=b"",
            seq=self.ack,
            ack=self.seq,
        )

    def _transport(self) -> dpkt.Packet | bytes:
        ports = {"sport": self.source_port, "dport": self.destination_port, "data": self.payload}
        if self.proto == TCP:
            ack = self.ack if self.flags & ACK else 0
            return dpkt.tcp.TCP(seq=self.seq, ack=ack, flags=self.flags, **ports)
        if self.proto == UDP:
            return dpkt.udp.UDP(ulen=8 + len(self.payload), **ports)
        if (self.source.version, self.proto) in _ECHO_REQUESTS:
            kind = dpkt.icmp.ICMP if self.source.version == 4 else dpkt.icmp6.ICMP6
            return kind(type=self.destination_port, data=struct.pack("!HH", 1, 1) + self.payload)
        return self.payload

    def frame(self, to_mac: bytes | None = None) -> bytes:
        body = self._transport()
        ends = {"src": self.source.packed, "dst": self.destination.packed, "data": body}
        if self.source.version == 4:
            kind, datagram = dpkt.ethernet.ETH_TYPE_IP, dpkt.ip.IP(p=self.proto, **ends)
            datagram.ttl = self.ttl
        else:
            kind, datagram = dpkt.ethernet.ETH_TYPE_IP6, dpkt.ip6.IP6(nxt=self.proto, **ends)
            datagram.hlim, datagram.plen, datagram.p = self.ttl, len(body), self.proto
        tag = struct.pack("!HH", dpkt.ethernet.ETH_TYPE_8021Q, self.vlan) if self.vlan else b""
        return (to_mac or _MACS[1]) + _MACS[0] + tag + struct.pack("!H", kind) + bytes(datagram)


def _one(values: tuple[ranges.Range | str, ...], what: str) -> int:
    first = values[0] if len(values) == 1 else None
    if not isinstance(first, tuple) or first[0] != first[1]:
        raise ValueError(f"give it one {what}, as in `{EXAMPLE}`")
    return first[0]


def _one_or(default: int, numbers: matching.Numbers, everything: ranges.Range, what: str) -> int:
    return default if numbers.ranges == (everything,) else _one(numbers.ranges, what)


def _address(end: matching.End, what: str) -> Address:
    number = _one(end.addresses.listed + end.addresses.excepted, f"{what} address")
    first_of_six = networks.ADDRESSES[6][0]
    return IPv6Address(number - first_of_six) if number >= first_of_six else IPv4Address(number)


def _flags(text: str) -> int:
    """Names with commas between them, or tcpdump's letters."""
    letters = dict(zip("FSRPAUEC", TCP_FLAGS, strict=True)) | {".": "ACK", "W": "CWR"}
    words = [] if text.lower() == "none" else re.split(r"[ ,+]+", text.strip().upper())
    if not set(words) <= set(TCP_FLAGS):
        words = [letters.get(letter, "") for letter in "".join(words)] or [""]
    if "" in words:
        raise ValueError(f"{text!r} is not a set of TCP flags. Write one like S, SA or fin,ack")
    return sum(1 << TCP_FLAGS.index(word) for word in set(words))


def _unescaped(found: re.Match[bytes]) -> bytes:
    if len(found[1]) == 3:
        return bytes.fromhex(found[1][1:].decode())
    if found[1] not in _ESCAPED:
        raise ValueError(r"in a payload, a backslash starts \r, \n, \t, \\ or \xNN")
    return _ESCAPED[found[1]]


def _payload(text: str) -> bytes:
    payload = _ESCAPE.sub(_unescaped, text.encode(errors="surrogateescape"))
    if len(payload) > PAYLOAD_MAX:
        raise ValueError(f"a payload may have {PAYLOAD_MAX:,} bytes")
    return payload


def _side(rule: matching.Rule, source: Address, chain: Chain) -> Side:
    if chain.is_one_armed:
        return "inside"
    if rule.sides != matching.BOTH_SIDES:
        return "inside" if rule.sides & _FROM_INSIDE else "outside"
    return "inside" if any(source in network for network in chain.home_net) else "outside"


def _read(description: Description, chain: Chain) -> Packet:
    rule = matching.parse_pattern(description.packet)
    if any(rule.groups()):
        raise ValueError(
            "a named group cannot describe a single packet. Write its addresses and ports, as "
            f"in `{EXAMPLE}`"
        )
    source, destination = _address(rule.source, "source"), _address(rule.destination, "destination")
    span = matching.PROTOCOLS[source.version]
    protocols = ranges.within(rule.protocols.ranges, span)
    if source.version != destination.version or not protocols:
        raise ValueError("it mixes IPv4 and IPv6. Use one version")
    proto, payload = _one(protocols, "protocol") - span[0], _payload(description.payload)
    if proto in (TCP, UDP):
        destination_port = _one(rule.destination.ports.ranges, "destination port")
    else:
        echo = _ECHO_REQUESTS.get((source.version, proto), 0)
        destination_port = _one_or(echo, rule.destination.ports, matching.ALL_PORTS, "type")
    if description.flags and proto != TCP:
        raise ValueError("only TCP has flags")
    usual_flags = PUSH | ACK if payload else SYN
    return Packet(
        side=_side(rule, source, chain),
        vlan=_one_or(0, rule.vlans, matching.ALL_VLANS, "VLAN"),
        proto=proto,
        source=source,
        source_port=_one_or(SOURCE_PORT, rule.source.ports, matching.ALL_PORTS, "source port"),
        destination=destination,
        destination_port=destination_port,
        flags=_flags(description.flags) if description.flags else usual_flags,
        ttl=description.ttl,
        payload=payload,
    )


def read(description: Description, chain: Chain) -> Packet:
    try:
        return _read(description, chain)
    except ValueError as error:
        raise BadInputError(f"the packet: {error}") from None


def with_handshake(packet: Packet, is_answer: bool) -> list[Packet]:
    """A connection that is new, in which an engine can judge the packet."""
    if packet.proto != TCP or packet.flags & (SYN | ACK) == SYN:
        return [packet]
    ours, theirs = replace(packet, flags=ACK, payload=b""), packet.answer()
    if packet.flags & SYN:
        return [replace(theirs, flags=SYN, seq=theirs.seq - 1), packet]
    client, server = (theirs, ours) if is_answer else (ours, theirs)
    return [
        replace(client, flags=SYN, seq=client.seq - 1),
        replace(server, flags=SYN | ACK, seq=server.seq - 1),
        client,
        packet,
        replace(theirs, ack=packet.seq + len(packet.payload)),
    ]
