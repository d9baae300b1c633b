"""What a list can hold."""

from enum import StrEnum

ENTRIES_MAX = 2_000_000


class Kind(StrEnum):
    ADDRESSES = "addresses"
    DOMAINS = "domains"
    URLS = "urls"
    JA3 = "ja3"
    JA4 = "ja4"
    HASHES = "hashes"
    PORTS = "ports"
