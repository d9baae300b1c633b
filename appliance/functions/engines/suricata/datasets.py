"""Stored lists as Suricata's datasets, and as its files of hashes."""

from binascii import b2a_base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from urllib.parse import unquote_to_bytes

from appliance.lists.kinds import Kind
from appliance.rules.step_lists import StepList, sids

FOLDER = "lists"
PREFIX = "tandem."
"""Of each dataset's name. dataplane/suricata/late_rules.c knows that those never change."""
BUCKETS_MAX = 1 << 21
LIMITS = {"single-hashsize": BUCKETS_MAX, "total-hashsizes": 16 * BUCKETS_MAX}
"""Suricata reads them only as it starts, so every worker has them."""

_ENTRY_BYTES = 240
"""In Suricata's table, with its bucket and a name of the usual length."""
_URL_BYTES = 80
"""What a URL usually takes on top of that."""


class Form(StrEnum):
    TEXT = "text"
    """The entries as they are, or URLs with their escapes undone."""
    DOTTED = "dotted"
    """Domains behind a dot, as `match subdomain` needs them."""
    BOTH = "both"
    """Domains with that dot and without."""
    ALLOWED = "allowed"
    """What a wider entry covers, and must pass. Domains are in both forms."""
    MD5 = "md5"
    SHA1 = "sha1"
    SHA256 = "sha256"
    IP = "ip"
    IPV4 = "ipv4"


DIGITS = {Form.MD5: 32, Form.SHA1: 40, Form.SHA256: 64}
_TYPED = (*DIGITS, Form.IP, Form.IPV4)


def allowed(source: StepList) -> list[str]:
    if source.kind is Kind.URLS:
        return [each for each in source.stored.recipe.allowed if "?" in each]
    return source.stored.allowed if source.kind is Kind.DOMAINS else []


def _decoded(url: str) -> bytes:
    """As the transform url_decode leaves it."""
    return unquote_to_bytes(url.replace("+", " "))


@dataclass(frozen=True)
class Dataset:
    source: StepList
    form: Form

    @property
    def path(self) -> str:
        """From the folder of the rules."""
        return f"{FOLDER}/{self.source.name}.{self.form}"

    @property
    def _size(self) -> int:
        """The most entries that it can have."""
        if self.form is Form.ALLOWED:
            return 2 * len(self.source.stored.recipe.allowed)
        return self.source.stored.count * (2 if self.form is Form.BOTH else 1)

    @property
    def memory_bytes(self) -> int:
        return self._size * (_ENTRY_BYTES + (_URL_BYTES if self.source.kind is Kind.URLS else 0))

    def test(self, command: str = "isset") -> str:
        """The value of a `dataset` keyword. Suricata's names have no case, so this has the SID."""
        parts = [
            command,
            f"{PREFIX}{sids(self.source.name)[0]}.{self.form}",
            f"type {self.form if self.form in _TYPED else 'string'}",
            f"load {self.path}",
            "memcap 64gb",  # the worker's memory is checked beforehand
            f"hashsize {min(max(self._size, 1024), BUCKETS_MAX)}",
        ]
        return ",".join([*parts, "match subdomain"] if self.source.kind is Kind.DOMAINS else parts)

    def _strings(self, entries: Iterable[str]) -> Iterator[bytes]:
        if self.source.kind is Kind.URLS:
            return map(_decoded, entries)
        if self.source.kind is not Kind.DOMAINS:
            return map(str.encode, entries)
        starts = (".",) if self.form is Form.DOTTED else (".", "")
        return ((start + each).encode() for each in entries for start in starts)

    def lines(self) -> Iterator[bytes]:
        entries = allowed(self.source) if self.form is Form.ALLOWED else self.source.entries()
        if self.form in DIGITS:
            entries = [each for each in entries if len(each) == DIGITS[self.form]]
        elif self.form is Form.IPV4:
            entries = [each for each in entries if ":" not in each]
        if self.form in _TYPED:
            return (f"{each}\n".encode() for each in entries)
        return map(b2a_base64, self._strings(entries))
