"""Most of a long list is runs of lines of one simple shape. Those are taken in bulk, for speed.

A shape must give what `lines` would make of each line by itself."""

import re

from appliance.lists import names
from appliance.lists.kinds import Kind
from appliance.lists.tally import Tally

_OCTET = r"(?:1[0-9][0-9]|2[0-4][0-9]|25[0-5]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}"
_IPV6 = r"[0-9a-f]{1,4}:[0-9a-f]{0,4}:[0-9a-f:]{0,35}"
_NETWORK = rf"(?:{_IPV4}|{_IPV6})(?:/[0-9]{{1,3}})?"
_COMMENT = r"(?:[ \t]+[#;].*)?"
_COUNT_OR_COMMENT = rf"(?:[ \t]+[0-9]+)?{_COMMENT}"


class Shape:
    """With a `kind`, its entries are stored as they stand. Without, each is parsed."""

    def __init__(self, form: str, kind: Kind | None, before: str, entry: str, after: str) -> None:
        self.form = form
        self._kind = kind
        self._run = re.compile(rf"(?:{before}{entry}{after}\n){{1,1000}}")
        self._entries = re.compile(rf"{before}([^\s^]+).*\n").findall if after else str.split

    def fits(self, line: str) -> bool:
        return bool(self._run.match(f"{line}\n"))

    def take(self, tally: Tally, text: str, start: int, number: int) -> tuple[int, int] | None:
        """Takes the run that begins at `start`, if any. Gives its end and its number of lines."""
        if not (run := self._run.match(text, start)):
            return None
        found = self._entries(run[0])
        if self._kind:
            tally.keep(number, found[0], self._kind, found, len(found))
        else:
            for line, entry in enumerate(found, number):
                tally.add(line, entry)
        return run.end(), len(found)


_ADBLOCK = Shape("Adblock", Kind.DOMAINS, r"\|\|", names.STORED_DOMAIN, r"\^")
_OTHERS = [
    Shape("plain", Kind.ADDRESSES, "", _IPV4, ""),
    Shape("plain", Kind.ADDRESSES, "", _IPV4, _COUNT_OR_COMMENT),
    Shape("plain", Kind.DOMAINS, r"(?:\*?\.)?", names.STORED_DOMAIN, _COMMENT),
    Shape(
        "hosts",
        Kind.DOMAINS,
        r"(?:0\.0\.0\.0|127\.0\.0\.1)[ \t]+",
        rf"{names.STORED_DOMAIN}(?<!domain)(?<![46])",  # not localhost.localdomain
        _COMMENT,
    ),
    Shape("plain", None, "", _NETWORK, _COUNT_OR_COMMENT),
]


def shapes(sample: list[str], adblock: bool) -> list[Shape]:
    """Those that are worth trying at each line."""
    possible = [_ADBLOCK] if adblock else _OTHERS
    return [shape for shape in possible if any(map(shape.fits, sample))]
