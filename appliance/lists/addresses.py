"""Addresses, networks and ranges, from the ways they are written to the one that is stored."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, summarize_address_range
from typing import NamedTuple

from appliance.lists.faults import TooWideError

_OCTETS = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})")
_WITH_PORT = re.compile(r"([0-9.]+):[0-9]{1,5}|\[([0-9A-Fa-f:.]+)\](?::[0-9]{1,5})?")
_STARRED = re.compile(r"((?:[0-9]{1,3}\.){1,3})\*(?:\.\*)*")
_MAPPED = 0xFFFF << 32  # where IPv6 keeps the addresses of IPv4
_IPV4_LAST = (1 << 32) - 1


class Address(NamedTuple):
    value: int
    bits: int


def parse(text: str) -> Address:
    """Padded octets are decimal, as in every list that pads them. Raises ValueError."""
    family, bits = (socket.AF_INET6, 128) if ":" in text else (socket.AF_INET, 32)
    try:
        packed = socket.inet_pton(family, text)
    except OSError:
        if not (padded := _OCTETS.fullmatch(text)):
            raise ValueError from None
        packed = bytes(map(int, padded.groups()))
    return Address(int.from_bytes(packed), bits)


def prefix_length(text: str, bits: int) -> int:
    """From `24` or `255.255.255.0`. Raises ValueError."""
    if text.isascii() and text.isdigit() and int(text) <= bits:
        return int(text)
    mask = parse(text)
    spare = mask.value ^ _IPV4_LAST
    if bits != 32 or mask.bits != 32 or spare & (spare + 1):
        raise ValueError
    return 32 - spare.bit_length()


def _network(value: int, bits: int, length: int) -> str:
    spare = bits - length
    first = value >> spare << spare
    if length == 0 or (length == 96 and first == _MAPPED):
        raise TooWideError("holds every address" if length == 0 else "holds all of IPv4")
    if length < 8 and first != value:
        raise TooWideError("is far wider than its address suggests, as if a digit were missing")
    if bits == 128 and first >> 32 == _MAPPED >> 32:
        return _network(first - _MAPPED, 32, length - 96)
    family = socket.AF_INET if bits == 32 else socket.AF_INET6
    text = socket.inet_ntop(family, first.to_bytes(bits // 8))
    return f"{text}/{length}" if spare else text


def _range(start: str, end: str) -> list[str]:
    if end.isdigit():  # 192.0.2.1-9
        end = f"{start.rpartition('.')[0]}.{end}"
    first, last = parse(start), parse(end)
    if first.bits != last.bits or first.value > last.value:
        raise ValueError
    if last.value - first.value >= 1 << (first.bits - 1):
        raise TooWideError("holds most addresses")
    family = IPv4Address if first.bits == 32 else IPv6Address
    return [
        _network(int(network.network_address), first.bits, network.prefixlen)
        for network in summarize_address_range(family(first.value), family(last.value))
    ]


def is_block(start: str, end: str) -> bool:
    """Whether two addresses with no hyphen between them are plainly the ends of a range."""
    try:
        first, last = parse(start), parse(end)
    except ValueError:
        return False
    aligned = first.value % 4 == 0 and last.value % 4 == 3
    return (
        aligned and first.bits == last.bits and 0 < last.value - first.value < 1 << (last.bits - 8)
    )


def entries(text: str) -> list[str]:
    """Raises ValueError."""
    address, slash, length = text.partition("/")
    if slash:
        value, bits = parse(address)
        return [_network(value, bits, prefix_length(length, bits))]
    if "-" in text:
        start, _, end = text.partition("-")
        return _range(start.strip(), end.strip())
    if starred := _STARRED.fullmatch(text):
        given = starred[1].count(".")
        return entries(f"{starred[1]}{'.'.join('0' * (4 - given))}/{8 * given}")
    if with_port := _WITH_PORT.fullmatch(text):
        text = with_port[1] or with_port[2]
    value, bits = parse(text)
    return [_network(value, bits, bits)]
