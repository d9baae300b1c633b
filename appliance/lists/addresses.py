"""Addresses, networks and ranges, from the ways they are written to the one that is stored."""

import re
import socket

from appliance.core import networks
from appliance.lists.faults import ShortPrefixError, TooWideError

_OCTETS = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})")
_WITH_PORT = re.compile(r"([0-9.]+):[0-9]{1,5}|\[([0-9A-Fa-f:.]+)\](?::[0-9]{1,5})?")
_STARRED = re.compile(r"((?:[0-9]{1,3}\.){1,3})\*(?:\.\*)*")
_MAPPED = 0xFFFF << 32  # where IPv6 keeps the addresses of IPv4
_IPV4_LAST = (1 << 32) - 1
_IN_USE = [(0, networks.span("223.0.0.0/8")[1]), networks.span("2000::/3")]


def parse(text: str) -> tuple[int, int]:
    """Its value and its number of bits. Padded octets are decimal. Raises ValueError."""
    family, bits = (socket.AF_INET6, 128) if ":" in text else (socket.AF_INET, 32)
    try:
        packed = socket.inet_pton(family, text)
    except OSError:
        if not (padded := _OCTETS.fullmatch(text)):
            raise ValueError from None
        packed = bytes(map(int, padded.groups()))
    return int.from_bytes(packed), bits


def prefix_length(text: str, bits: int) -> int:
    """From `24` or `255.255.255.0`. Raises ValueError."""
    if text.isascii() and text.isdigit() and int(text) <= bits:
        return int(text)
    mask, mask_bits = parse(text)
    spare = mask ^ _IPV4_LAST
    if bits != 32 or mask_bits != 32 or spare & (spare + 1):
        raise ValueError
    return 32 - spare.bit_length()


def _network(value: int, bits: int, length: int) -> str:
    spare = bits - length
    first = value >> spare << spare
    if length == 0 or (length == 96 and first == _MAPPED):
        raise TooWideError("holds every address" if length == 0 else "holds all of IPv4")
    if length < 8 and first != value:
        raise ShortPrefixError(_network(first, bits, length))
    if bits == 128 and first >> 32 == _MAPPED >> 32:
        return _network(first - _MAPPED, 32, length - 96)
    family = socket.AF_INET if bits == 32 else socket.AF_INET6
    text = socket.inet_ntop(family, first.to_bytes(bits // 8))
    return f"{text}/{length}" if spare else text


def _range(start: str, end: str) -> list[str]:
    if end.isdigit():  # 192.0.2.1-9
        end = f"{start.rpartition('.')[0]}.{end}"
    (first, bits), (last, last_bits) = parse(start), parse(end)
    if bits != last_bits or first > last:
        raise ValueError
    if last - first >= 1 << (bits - 1):
        raise TooWideError("holds most addresses")
    low = networks.ADDRESSES[4 if bits == 32 else 6][0]
    found = networks.texts((low + first, low + last))
    return [entry for network in found for entry in entries(network)]


def is_block(start: str, end: str) -> bool:
    """Whether two addresses with no hyphen between them are plainly the ends of a range."""
    try:
        (first, bits), (last, last_bits) = parse(start), parse(end)
    except ValueError:
        return False
    aligned = first % 4 == 0 and last % 4 == 3
    return aligned and bits == last_bits and 0 < last - first < 1 << (bits - 8)


def is_network(address: str, length: str) -> bool:
    """Whether a prefix of this length or mask begins at the address."""
    try:
        value, bits = parse(address)
        return value % (1 << bits - prefix_length(length, bits)) == 0
    except ValueError:
        return False


def is_very_wide(entry: str) -> bool:
    """Wider than a /8, and not in the unused space that lists of bogons hold."""
    if entry[-2] != "/" or entry[-1] > "7":
        return False
    first, last = networks.span(entry)
    return any(first <= high and low <= last for low, high in _IN_USE)


def entries(text: str) -> list[str]:
    """Raises ValueError."""
    address, slash, length = text.partition("/")
    if slash:
        value, bits = parse(address)
        return [_network(value, bits, prefix_length(length, bits))]
    if "-" in text:
        start, _, end = text.partition("-")
        return _range(start.strip(), end.strip())
    if "*" in text and (starred := _STARRED.fullmatch(text)):
        given = starred[1].count(".")
        return entries(f"{starred[1]}{'.'.join('0' * (4 - given))}/{8 * given}")
    if with_port := _WITH_PORT.fullmatch(text):
        text = with_port[1] or with_port[2]
    value, bits = parse(text)
    return [_network(value, bits, bits)]
