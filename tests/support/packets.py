"""Builds traffic in memory, and reads and writes captures."""

import struct
from typing import NamedTuple

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.utils import RawPcapNgReader, RawPcapReader

START = 1_700_000_000
SECOND = 10**9
MACS = ("02:00:00:00:00:01", "02:00:00:00:00:02")
HOSTS = {4: ("10.0.0.1", "203.0.113.1"), 6: ("2001:db8:1::1", "2001:db8:2::1")}
CLIENT, SERVER = 0, 1


class Record(NamedTuple):
    time_ns: int
    data: bytes
    wire_len: int


def timed(packets):
    """Records 1 ms apart. A number among the packets is a pause of so many seconds."""
    now, records = START * SECOND, []
    for packet in packets:
        if isinstance(packet, int):
            now += packet * SECOND
        else:
            now += SECOND // 1000
            data = bytes(packet)
            records.append(Record(now, data, len(data)))
    return records


def frames(packets):
    return [record.data for record in timed(packets)]


def write_pcap(path, packets, link_type=1):
    with path.open("wb") as file:
        file.write(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, link_type))
        for each in packets if packets and isinstance(packets[0], Record) else timed(packets):
            seconds, rest = divmod(each.time_ns, SECOND)
            file.write(struct.pack("<IIII", seconds, rest // 1000, len(each.data), each.wire_len))
            file.write(each.data)
    return path


def read_pcap(path):
    """With Scapy's reader, as a second opinion on ours."""
    records = []
    with RawPcapReader(str(path)) as reader:
        for data, about in reader:
            if isinstance(reader, RawPcapNgReader):
                time_ns = (about.tshigh << 32 | about.tslow) * SECOND // about.tsresol
            else:
                time_ns = about.sec * SECOND + about.usec * (1 if reader.nano else 1000)
            records.append(Record(time_ns, data, about.wirelen))
    return records


def chain_header(path, index, kind, flags=0):
    """As docs/internals/header.md gives it."""
    ethernet = bytes.fromhex("0254444d00010254444d0002894f")
    nsh = struct.pack("!HBBI", 0x0FCC, 2, 3 if kind in (1, 5, 6) else 0xFE, path << 8 | index)
    context = struct.pack("!BBHIQQHHHBxI", 1, kind, flags, 0, 1, 0, 14, 34, 42, 0, 0)
    return ethernet + nsh + struct.pack("!HBB", 0xFFF6, 1, len(context)) + context


class Flow:
    """Makes the packets of one conversation, with right sequence numbers and checksums."""

    def __init__(self, port=80, client_port=40000, version=4, hosts=None, vlan=None):
        self.ports = (client_port, port)
        self.hosts = hosts or HOSTS[version]
        self.vlan = vlan
        self.next = [1000, 5000]

    def ip(self, end):
        frame = Ether(src=MACS[end], dst=MACS[1 - end])
        if self.vlan:
            frame /= Dot1Q(vlan=self.vlan)
        layer = IPv6 if ":" in self.hosts[0] else IP
        return frame / layer(src=self.hosts[end], dst=self.hosts[1 - end])

    def udp(self, end, data):
        return self.ip(end) / UDP(sport=self.ports[end], dport=self.ports[1 - end]) / data

    def tcp(self, end, flags, data=b""):
        segment = TCP(sport=self.ports[end], dport=self.ports[1 - end], flags=flags, window=65535)
        segment.seq, segment.ack = self.next[end], self.next[1 - end] if "A" in flags else 0
        self.next[end] += len(data) + ("S" in flags or "F" in flags)
        return self.ip(end) / segment / data

    def open(self):
        return [self.tcp(CLIENT, "S"), self.tcp(SERVER, "SA"), self.tcp(CLIENT, "A")]

    def say(self, end, data):
        return [self.tcp(end, "PA", data), self.tcp(1 - end, "A")]

    def close(self):
        return [self.tcp(CLIENT, "FA"), self.tcp(SERVER, "FA"), self.tcp(CLIENT, "A")]

    def whole(self, question=b"hello", answer=b"welcome"):
        return self.open() + self.say(CLIENT, question) + self.say(SERVER, answer) + self.close()
