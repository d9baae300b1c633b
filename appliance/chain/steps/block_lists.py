"""Reads the files of a chain's blocklist steps into tables for the front end."""

import re
import socket
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from appliance.chain.chainfile import ChainFile
from appliance.core import text

NETWORKS_MAX = 2_000_000
SIZE_MAX = 256 << 20
MEMORY_MB = 224
"""What the front end needs for the longest table, while an edit replaces it."""

_MAPPED = bytes(10) + b"\xff\xff"
_COMMENT = re.compile(r"[#;][^\n]*")


def _record(word: str) -> bytes:
    """An IPv6 address, and the length of its prefix. Raises OSError or ValueError."""
    address, slash, length = word.partition("/")
    if ":" in address:
        packed, most = socket.inet_pton(socket.AF_INET6, address), 128
    else:
        packed, most = _MAPPED + socket.inet_pton(socket.AF_INET, address), 32
    if not slash:
        return packed + b"\x80"
    if not length.isdigit() or not 0 < int(length) <= most:
        raise ValueError
    spare = most - int(length)
    first = int.from_bytes(packed) >> spare << spare
    if most == 128 and first >> spare == int.from_bytes(_MAPPED + bytes(4)) >> spare:
        raise ValueError  # in the table, it would hold all of IPv4
    return first.to_bytes(16) + bytes([128 - spare])


def _records(path: Path, readable: Path) -> Iterator[bytes]:
    try:
        lines = _COMMENT.sub("", text.read(readable, SIZE_MAX)).split("\n")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    for number, line in enumerate(lines, 1):
        if word := line.strip():
            try:
                yield _record(word)
            except (OSError, ValueError):
                raise ValueError(
                    f"{path}:{number}: {word[:50]!r} cannot be blocked. Write one address or "
                    "network on a line, like 192.0.2.1 or 2001:db8::/32, and none as wide as "
                    "all of IPv4"
                ) from None


@lru_cache(maxsize=2)
def _table(versions: tuple[tuple[Path, Path, int, int], ...]) -> bytes:
    """Sorted, which spares the front end that while packets wait."""
    found: set[bytes] = set()
    for path, readable, *_ in versions:
        for record in _records(path, readable):
            found.add(record)
            if len(found) > NETWORKS_MAX:
                raise ValueError(f"by {path} there are over {NETWORKS_MAX:,} networks. Use fewer")
    return b"".join(sorted(found))


def read(file: ChainFile, index: int) -> bytes:
    step = file.chain.steps[index].blocklist
    assert step
    try:
        versions = []
        for path, readable in ((file.locate(name), file.readable(name)) for name in step.files):
            if not readable.is_file():
                raise ValueError(f"{path} is not a file. Correct the path")
            if (found := readable.stat()).st_size > SIZE_MAX:
                raise ValueError(f"{path} has over {SIZE_MAX >> 20} MiB. Use a shorter list")
            versions.append((path, readable, found.st_ctime_ns, found.st_size))
        return _table(tuple(versions))
    except (OSError, ValueError) as error:
        raise file.error(("steps", index, "blocklist", "files"), str(error)) from None


def check(file: ChainFile) -> None:
    for index, step in enumerate(file.chain.steps):
        if step.blocklist:
            read(file, index)
