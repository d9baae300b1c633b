"""Text as editors save it, and as a terminal may show it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, TypeVar

_Item = TypeVar("_Item")

_NOT_TEXT = "it is not text. Save it as UTF-8"
_MARK = "\N{BYTE ORDER MARK}"

# A byte that is not UTF-8 is from Windows. Copying from a web page indents with no-break spaces.
_PLAIN = str.maketrans(
    bytes(range(128, 256)).decode("ascii", "surrogateescape") + "\N{NO-BREAK SPACE}",
    bytes(range(128, 256)).replace(b"\xa0", b" ").decode("cp1252", "replace") + " ",
)


def _lines(data: bytes) -> str:
    """With no byte-order marks, and line feeds. Bytes that are not UTF-8 come out escaped."""
    encoding = json.detect_encoding(data)  # which of UTF-8, 16 and 32. It serves for any text
    try:
        found = data.decode(encoding, "surrogateescape" if "utf-8" in encoding else "strict")
    except UnicodeError:
        raise ValueError(_NOT_TEXT) from None
    if "\0" in found:
        raise ValueError(_NOT_TEXT)
    found = found.rstrip("\x1a")  # the end-of-file mark of DOS
    found = found.replace("\r\n", "\n").replace("\r", "\n")
    return found.replace(f"\n{_MARK}", "\n")  # which joining files leaves


def read(source: Path | IO[bytes] | bytes, most: int) -> str:
    """A user's text, of up to `most` bytes. For anything else, a ValueError says why."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return read(file, most)
    data = source if isinstance(source, bytes) else source.read(most + 1)
    if len(data) > most:
        size = f"{most >> 20} MiB" if most % (1 << 20) == 0 else f"{most:,} bytes"
        raise ValueError(f"it may hold at most {size}")
    return _lines(data).translate(_PLAIN)


def normalise(data: bytes) -> bytes:
    """For rules, which may match on any byte: as UTF-8, with every other byte left as it is."""
    return _lines(data).encode(errors="surrogateescape")


def printable(text: object) -> str:
    """Keep control characters away from the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def first_few(items: Sequence[_Item], most: int, name: Callable[[_Item], str] = str) -> str:
    """Such as `a, b and 3 more`."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(name, items[:most])) + more
