"""Reads the files of a blocklist step into a table for the front end."""

import re
import socket
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from appliance.core import text

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile

NETWORKS_MAX = 2_000_000
SIZE_MAX = 256 << 20

_MAPPED = bytes(10) + b"\xff\xff"
_COMMENT = re.compile(r"[#;][^\n]*")


class _Source(NamedTuple):
    """One version of a file."""

    path: Path
    shown: Path
    changed_ns: int
    size: int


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


def _records(source: _Source) -> Iterator[bytes]:
    try:
        lines = _COMMENT.sub("", text.read(source.path, SIZE_MAX)).split("\n")
    except ValueError as error:
        raise ValueError(f"{source.shown}: {error}") from None
    for number, line in enumerate(lines, 1):
        if word := line.strip():
            try:
                yield _record(word)
            except (OSError, ValueError):
                raise ValueError(
                    f"{source.shown}:{number}: {word[:50]!r} cannot be blocked. Write one address "
                    "or network on a line, like 192.0.2.1 or 2001:db8::/32, and none as wide as "
                    "all of IPv4"
                ) from None


@lru_cache(maxsize=2)
def _table(sources: tuple[_Source, ...]) -> bytes:
    """Sorted, which spares the front end that."""
    found: set[bytes] = set()
    for source in sources:
        for record in _records(source):
            found.add(record)
            if len(found) > NETWORKS_MAX:
                raise ValueError(
                    f"by {source.shown} there are over {NETWORKS_MAX:,} networks. Use fewer"
                )
    return b"".join(sorted(found))


def build(file: "ChainFile", names: list[str]) -> bytes:
    """Raises OSError, or ValueError with the cure."""
    sources = []
    for name in names:
        path, shown = file.readable(name), file.locate(name)
        if not path.is_file():
            raise ValueError(f"{shown} is not a file. Correct the path")
        if (found := path.stat()).st_size > SIZE_MAX:
            raise ValueError(f"{shown} has over {SIZE_MAX >> 20} MiB. Use a shorter list")
        sources.append(_Source(path, shown, found.st_ctime_ns, found.st_size))
    return _table(tuple(sources))
