"""Builds the records of Snort's binary alert logs."""

import struct
from ipaddress import ip_address

from packets import HOSTS, START


def record(kind, body):
    return struct.pack("!II", kind, len(body)) + body


def event(number, *packets, version=4, gid=1, proto=6, blocked=0, flow_id=None):
    high, low = (0, 0) if flow_id is None else divmod(1 << 63 | flow_id, 1 << 32)
    body = struct.pack("!9I", high, number, START, 42, number, gid, 3, low, 2)
    body += b"".join(ip_address(each).packed for each in HOSTS[version])
    body += struct.pack("!HHBBBBIHH", 8, 80, proto, 0, 0, blocked, 0, 7, 0)
    heads = (struct.pack("!7I", 0, number, START, START, 0, 1, len(each)) for each in packets)
    return record(104 if version == 4 else 105, body) + b"".join(
        record(2, head + bytes(each)) for head, each in zip(heads, packets, strict=True)
    )
