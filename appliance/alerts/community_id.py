"""The community ID, version 1 with seed 0, as dataplane/lib/flow/identity.c makes it.

Guests use this too, and have only the standard library.
"""

import struct
from base64 import b64encode
from hashlib import sha1

_ICMP, _ICMPV6 = 1, 58
_WITH_PORTS = (_ICMP, 6, 17, _ICMPV6, 132)
_EXCHANGES = {
    _ICMP: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    _ICMPV6: ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
}
"""The types of ICMP that ask and answer. Any other goes one way."""


def of(protocol: int, src: bytes, dest: bytes, src_port: int, dest_port: int) -> str:
    """For ICMP, its type and its code stand for the ports."""
    both_ways = protocol not in _EXCHANGES
    for exchange in _EXCHANGES.get(protocol, ()):
        if src_port in exchange:
            dest_port, both_ways = sum(exchange) - src_port, True
    ends = [(src, src_port), (dest, dest_port)]
    (first, first_port), (second, second_port) = sorted(ends) if both_ways else ends
    ports = struct.pack("!HH", first_port, second_port) if protocol in _WITH_PORTS else b""
    digest = sha1(bytes(2) + first + second + bytes([protocol, 0]) + ports, usedforsecurity=False)
    return "1:" + b64encode(digest.digest()).decode()
