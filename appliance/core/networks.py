"""Addresses and networks as ranges. Both versions of IP share one line of numbers."""

import socket
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Network, ip_network

from appliance.core.ranges import Range, Ranges

Network = IPv4Network | IPv6Network

ADDRESSES: dict[int, Range] = {4: (0, (1 << 32) - 1), 6: (1 << 128, (2 << 128) - 1)}
EVERYWHERE: Ranges = tuple(ADDRESSES.values())


def parse_network(text: str) -> Network:
    try:
        if "%" in text:
            raise ValueError
        return ip_network(text, strict=False)
    except ValueError:
        raise ValueError(
            f"{text!r} is not an address or network. Write one like 10.0.0.0/8 or 2001:db8::/32"
        ) from None


def _block(version: int, address: int, length: int) -> Range:
    low, high = ADDRESSES[version]
    hosts = (high - low) >> length
    return low + (address & ~hosts), low + (address | hosts)


def range_of(network: Network) -> Range:
    return _block(network.version, int(network.network_address), network.prefixlen)


def span(text: str) -> Range:
    """The usual forms are read without ipaddress, which would take seconds for a long list."""
    address, slash, length = text.partition("/")
    version, family, bits = (6, socket.AF_INET6, 128) if ":" in text else (4, socket.AF_INET, 32)
    try:
        if not slash or (length.isascii() and length.isdigit() and int(length) <= bits):
            number = int.from_bytes(socket.inet_pton(family, address))
            return _block(version, number, int(length or bits))
    except (OSError, ValueError):
        pass
    return range_of(parse_network(text))


def address_text(number: int) -> str:
    if number <= ADDRESSES[4][1]:
        return socket.inet_ntop(socket.AF_INET, number.to_bytes(4))
    return socket.inet_ntop(socket.AF_INET6, (number - ADDRESSES[6][0]).to_bytes(16))


def texts(addresses: Range) -> Iterator[str]:
    """The fewest networks that make up a range of one version. A single host has no length."""
    first, last = addresses
    bits = 32 if last <= ADDRESSES[4][1] else 128
    while first <= last:
        aligned = (first & -first).bit_length() - 1 if first else bits
        spare = min(aligned, (last - first + 1).bit_length() - 1)
        yield f"{address_text(first)}/{bits - spare}" if spare else address_text(first)
        first += 1 << spare
