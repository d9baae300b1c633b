"""Made-up traffic, and rules that both engines take. The same dice give the same bytes."""

import string
import struct
from collections.abc import Iterator
from ipaddress import IPv4Address
from random import Random

import dpkt

CLIENT, SERVER = 0, 1
SEGMENT = 1460
RECORD = 16_000
CONVERSATIONS = 300

_SYN, _ACK, _FIN = dpkt.tcp.TH_SYN, dpkt.tcp.TH_ACK, dpkt.tcp.TH_FIN


class Flow:
    def __init__(self, number: int, port: int, hosts: tuple[int, int] | None = None) -> None:
        """The client and the server are numbered as the flow is, unless `hosts` numbers them."""
        client, server = hosts or (number, number)
        self._hosts = (
            (IPv4Address("10.200.0.1") + client).packed,
            (IPv4Address("198.18.0.1") + server).packed,
        )
        self._ports = (20_000 + number % 40_000, port)
        self._next = [1000, 5000]

    def _frame(self, end: int, protocol: int, transport: bytes, sum_at: int) -> bytes:
        ends = self._hosts[end] + self._hosts[1 - end]
        body = struct.pack("!HH", self._ports[end], self._ports[1 - end]) + transport
        checksum = dpkt.in_cksum(ends + struct.pack("!HH", protocol, len(body)) + body) or 0xFFFF
        start = struct.pack("!HHIBB", 0x4500, 20 + len(body), 0x4000, 64, protocol)
        ip = start + struct.pack("!H", dpkt.in_cksum(start + ends)) + ends
        link = bytes([2, 0, 0, 0, 0, 2 - end, 2, 0, 0, 0, 0, 1 + end, 8, 0])
        return link + ip + body[:sum_at] + struct.pack("!H", checksum) + body[sum_at + 2 :]

    def udp(self, end: int, data: bytes) -> bytes:
        return self._frame(end, 17, struct.pack("!HH", 8 + len(data), 0) + data, 6)

    def segment(self, end: int, flags: int, data: bytes = b"", options: bytes = b"") -> bytes:
        acknowledged = self._next[1 - end] if flags & _ACK else 0
        offset = 0x50 + 4 * len(options)
        header = struct.pack("!IIBBHI", self._next[end], acknowledged, offset, flags, 65535, 0)
        self._next[end] += len(data) + bool(flags & (_SYN | _FIN))
        return self._frame(end, 6, header + options + data, 16)

    def tcp(self, messages: Iterator[tuple[int, bytes]]) -> Iterator[bytes]:
        """Each message, which must fit the window, is followed by an ACK for every two segments."""
        yield from (self.segment(CLIENT, _SYN), self.segment(SERVER, _SYN | _ACK))
        yield self.segment(CLIENT, _ACK)
        for end, data in messages:
            acks = []
            for number, at in enumerate(range(0, len(data), SEGMENT)):
                yield self.segment(end, _ACK, data[at : at + SEGMENT])
                if number % 2 or at + SEGMENT >= len(data):
                    acks.append(self.segment(1 - end, _ACK))
            yield from acks
        yield from (self.segment(CLIENT, _FIN | _ACK), self.segment(SERVER, _FIN | _ACK))
        yield self.segment(CLIENT, _ACK)


def _word(dice: Random, length: int = 10) -> str:
    return "".join(dice.choices(string.ascii_lowercase, k=length))


def _record(kind: int, body: bytes) -> bytes:
    return struct.pack("!BHH", kind, 0x0303, len(body)) + body


def _hello(dice: Random, kind: int, rest: bytes) -> bytes:
    body = b"\3\3" + dice.randbytes(32) + b"\0" + rest
    return _record(22, bytes([kind]) + len(body).to_bytes(3) + body)


def tls(dice: Random, number: int, size: int) -> Iterator[bytes]:
    """A download of about `size` bytes over TLS 1.3."""

    def messages() -> Iterator[tuple[int, bytes]]:
        yield CLIENT, _hello(dice, 1, bytes.fromhex("0002 1301 0100 0007 002b 0003 02 0304"))
        yield SERVER, _hello(dice, 2, bytes.fromhex("1301 00 0006 002b 0002 0304"))
        yield SERVER, _record(20, b"\1") + _record(23, dice.randbytes(3000))
        yield CLIENT, _record(20, b"\1") + _record(23, dice.randbytes(400))
        for at in range(0, size, RECORD):
            yield SERVER, _record(23, dice.randbytes(min(RECORD, size - at)))

    return Flow(number, 443).tcp(messages())


def _http(dice: Random, number: int) -> Iterator[bytes]:
    path = "wanted" if number % 10 == 0 else _word(dice)
    page = " ".join(_word(dice, dice.randint(2, 9)) for _ in range(dice.randint(50, 2000)))
    request = f"GET /{path} HTTP/1.1\r\nHost: example.com\r\nUser-Agent: bench\r\n\r\n"
    answer = f"HTTP/1.1 200 OK\r\nContent-Length: {len(page)}\r\n\r\n{page}"
    return Flow(number, 80).tcp(iter([(CLIENT, request.encode()), (SERVER, answer.encode())]))


def mix(dice: Random) -> Iterator[bytes]:
    """Each client looks a name up, and fetches a page over HTTP and another over TLS."""
    for number in range(CONVERSATIONS):
        question = b"\n" + _word(dice).encode() + b"\7example\3com\0\0\1\0\1"
        lookup = Flow(number, 53)
        for end, flags in ((CLIENT, 0x0100), (SERVER, 0x8183)):
            yield lookup.udp(end, struct.pack("!HHH6x", number, flags, 1) + question)
        yield from _http(dice, number)
        yield from tls(dice, number, dice.randint(1000, 20_000))


def rules(dice: Random) -> Iterator[str]:
    """Mostly contents, and one in fifteen a list of addresses. Only the first is meant to match."""
    outbound = "alert tcp $HOME_NET any -> $EXTERNAL_NET any"
    uri = "flow:established,to_server; content:"
    yield f'{outbound} (msg:"wanted"; {uri}"/wanted"; http_uri; sid:1;)'
    for sid in range(2, 1501):
        if sid % 15 == 0:
            listed = sorted(IPv4Address("100.64.0.0") + n for n in dice.sample(range(1 << 22), 30))
            header = f"alert ip [{','.join(map(str, listed))}] any -> $HOME_NET any"
            yield f'{header} (msg:"listed"; sid:{sid};)'
        else:
            buffer = " http_uri;" * (sid % 2)
            yield f'{outbound} (msg:"content"; {uri}"{_word(dice)}";{buffer} sid:{sid};)'
