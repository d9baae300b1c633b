"""Checks data files, and writes them as Suricata reads them.

Suricata ends at its start on some bad lines, and passes over them at a reload. So it is only given
files that are made here. No message quotes a file, since its reader may have no right to see that.
"""

import json
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from appliance.core import text

JSON_ENTRY_MAX = 1000
"""Suricata has 1,024 bytes for each."""
SCORE_MAX = 65535

_BASE64 = re.compile(
    rb"(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?"
)
_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_HEX = re.compile(rb"[0-9A-Fa-f]*")


@dataclass(frozen=True)
class Checked:
    content: bytes
    entries: int
    skipped: str = ""
    """Which of the file's entries are not used, if any."""


def _is_in_family(value: bytes, family: int) -> bool:
    try:
        return bool(socket.inet_pton(family, value.decode()))
    except (OSError, ValueError):
        return False


def is_address(value: bytes) -> bool:
    return _is_in_family(value, socket.AF_INET6 if b":" in value else socket.AF_INET)


@dataclass(frozen=True)
class _Type:
    fits: Callable[[bytes], object]
    description: str
    is_lenient: bool = False
    """Whether stock Suricata passes over a line that does not fit."""


TYPES = {
    "string": _Type(_BASE64.fullmatch, "in base64, as each string of a dataset must be"),
    "md5": _Type(re.compile(rb"[0-9A-Fa-f]{32}").fullmatch, "an MD5 hash", True),
    "sha256": _Type(re.compile(rb"[0-9A-Fa-f]{64}").fullmatch, "a SHA-256 hash", True),
    "ipv4": _Type(lambda value: _is_in_family(value, socket.AF_INET), "an IPv4 address"),
    "ipv6": _Type(is_address, "an IP address"),
    "ip": _Type(is_address, "an IP address"),
}


def _normalised(name: str, content: bytes) -> bytes:
    try:
        return text.normalise(content)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def lines(name: str, content: bytes) -> Iterator[tuple[int, bytes]]:
    """With their numbers, and without blank lines and comments."""
    for number, line in enumerate(_normalised(name, content).split(b"\n"), 1):
        if (line := line.strip()) and not line.startswith(b"#"):
            yield number, line


def skipped_note(name: str, skipped: list[int], why: str) -> str:
    more = f", and so are {len(skipped) - 1:,} more" if skipped[1:] else ""
    return f"{name}:{skipped[0]} is skipped, since it is {why}{more}"


def _checked(name: str, kept: list[bytes], skipped: list[int], why: str) -> Checked:
    if skipped and not kept:
        raise ValueError(f"{name} has no usable entry: the first is {why}")
    note = skipped_note(name, skipped, why) if skipped else ""
    return Checked(b"\n".join([*kept, b""]), len(kept), note)


def dataset(name: str, content: bytes, type_name: str) -> Checked:
    """A value on each line, and perhaps its score. Raises ValueError."""
    kind, skipped = TYPES[type_name], []
    kept: list[bytes] = []
    for number, line in lines(name, content):
        value, comma, score = line.partition(b",")
        if comma:
            value, score = value.rstrip(), score.lstrip()
        fits = value and kind.fits(value)
        if b"," in score or (not fits and kind.is_lenient):
            skipped.append(number)
            continue
        if not fits:
            raise ValueError(f"{name}:{number} is not {kind.description}")
        if kept and (b"," in kept[0]) != bool(comma):
            raise ValueError(f"{name}:{number}: give every line a score, or none")
        if comma and not (score.isdigit() and len(score) < 9 and int(score) <= SCORE_MAX):
            raise ValueError(f"{name}:{number}: a score is a number from 0 to {SCORE_MAX:,}")
        kept.append(value + comma + score)
    return _checked(name, kept, skipped, f"not {kind.description}")


def hash_list(name: str, content: bytes, digits: int) -> Checked:
    """A hash at the start of each line, as md5sum writes them. Raises ValueError."""
    kept, skipped = [], []
    for number, line in lines(name, content):
        start = _HEX.match(line)
        if start and len(start[0]) == digits:
            kept.append(start[0])
        else:
            skipped.append(number)
    if not kept and not skipped:
        raise ValueError(f"{name} is empty")
    return _checked(name, kept, skipped, f"not a hash of {digits} digits")


def _at(value: Any, key: str) -> Any:
    for part in key.split(".") if key else ():
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _integer(digits: str) -> int | str:
    """Suricata refuses one that takes over 64 bits."""
    return int(digits) if len(digits) < 19 else digits


def _parsed(place: str, data: bytes) -> Any:
    try:
        return json.loads(data, parse_int=_integer)
    except json.JSONDecodeError as error:
        where = f" at line {error.lineno}" if error.lineno > 1 else ""
        raise ValueError(f"{place} is not JSON: {error.msg.lower()}{where}") from None
    except (ValueError, RecursionError):
        raise ValueError(f"{place} is not JSON") from None


def _json_entries(name: str, content: bytes, array_key: str | None) -> Iterable[tuple[int, Any]]:
    if array_key is None:
        return ((n, _parsed(f"{name}:{n}", line)) for n, line in lines(name, content))
    if not isinstance(array := _at(_parsed(name, _normalised(name, content)), array_key), list):
        raise ValueError(f"{name} has no array there. Correct the rule's `array_key`")
    return enumerate(array, 1)


def _json_line(entry: Any) -> bytes | None:
    try:
        line = _COMPACT.encode(entry).encode()
    except (ValueError, RecursionError):
        return None
    return line if len(line) <= JSON_ENTRY_MAX and b"\\u0000" not in line else None


def json_dataset(
    name: str, content: bytes, type_name: str, value_key: str, array_key: str | None
) -> Checked:
    """Gives an object on each line. Without `array_key`, it takes that too. Raises ValueError."""
    kind, kept, skipped, others = TYPES[type_name], [], [], 0
    for number, entry in _json_entries(name, content, array_key):
        if (value := _at(entry, value_key)) is None:  # one file may serve several datasets
            others += 1
        elif not isinstance(value, str):
            raise ValueError(f"{name}: the {value_key} of entry {number} is not a string")
        elif type_name != "string" and not kind.fits(value.encode(errors="replace")):
            raise ValueError(f"{name}: the {value_key} of entry {number} is not {kind.description}")
        elif line := _json_line(entry):
            kept.append(line)
        else:
            skipped.append(number)
    if not kept and not skipped:
        raise ValueError(
            f"no entry of {name} has the key {value_key}" if others else f"{name} is empty"
        )
    return _checked(name, kept, skipped, f"over {JSON_ENTRY_MAX:,} bytes long or not plain JSON")
