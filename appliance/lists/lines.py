"""Lists with an entry or a rule on each line."""

import re
from collections import Counter
from collections.abc import Iterator

from appliance.lists import addresses, blocker_rules, columns, entries, runs
from appliance.lists.kinds import Kind
from appliance.lists.tally import Tally, Why

COMMENT = ("#", ";", "//", "!")
LENGTH_MAX = 4096
"""A longer line can only be entries with commas or spaces between them."""

_ADBLOCK = re.compile(r"\|\||@@|\[Adblock|[^\s#;]*[a-z*]#[@?$%]{0,2}#\S")
_HOSTS = re.compile(r"(0|[0-9.]{7,15}|[0-9a-f]*:[0-9a-f:]*(?:%\w+)?)\s+([^\s#;/]+)(?:\s|#|$)")
_REMARK = re.compile(r"[#;]|\s//")
_URL_START = re.compile(r"[^\s/,;#]*(?::\]?//|[A-Za-z](?::[0-9]+)?/)|[0-9.:]+/[0-9]*[A-Za-z]")
_WORDS = re.compile(r"""[^\s,|"']+""")
_SPACED = re.compile(
    r"(?<=[0-9a-fA-F:])\s*(?:[-\N{EN DASH}]| to )\s*(?=[0-9a-fA-F]+[.:][0-9a-fA-F:])"
)
_SPACED_PORTS = re.compile(r"^([0-9]+)\s*[-\N{EN DASH}]\s*(?=[0-9]+\b)")
_SPACED_PREFIX = re.compile(r"(?<=[0-9:])\s*/\s*(?=[0-9])|\s+(?:net)?mask\s+(?=255\.)")
_LONE = re.compile(r"([0-9a-fA-F.:/]+)\s*(?:[#;]|$)")
_ONE_WORD = re.compile(r"[\w.:/-]+")


def numbered(text: str) -> Iterator[tuple[int, str]]:
    """Each line, without holding them all."""
    number, start = 1, 0
    while start < len(text):
        end = text.find("\n", start + (1 << 16))
        end = len(text) if end < 0 else end
        block = text[start:end].split("\n")
        yield from enumerate(block, number)
        number, start = number + len(block), end + 1


def _lone_address(line: str) -> str | None:
    """An address with at most a comment behind it is just that, whatever the comment holds."""
    found = _LONE.match(line)
    return found[1] if found and entries.kind_of(found[1]) is Kind.ADDRESSES else None


def are_addresses(sample: list[str]) -> bool:
    return (
        bool(_lone_address(sample[0]))
        and sum(map(bool, map(_lone_address, sample))) > len(sample) / 2
    )


def _hosts_address(line: str) -> str | None:
    """The address, if the line is one that is followed by a name."""
    found = _HOSTS.match(line)
    if found and (found[2] == "localhost" or entries.kind_of(found[2]) is Kind.DOMAINS):
        return found[1]
    return None


def _is_adblock(sample: list[str]) -> bool:
    rules = sum(bool(_ADBLOCK.match(line)) and not _lone_address(line) for line in sample)
    return sample[0].startswith("[Adblock") or rules > len(sample) / 2


def _sinkhole(sample: list[str]) -> str | None:
    """The address that a hosts file gives its names. A list of addresses repeats none so often."""
    found = Counter(filter(None, map(_hosts_address, sample)))
    if sum(n for at, n in found.items() if blocker_rules.SINK.fullmatch(at)) >= len(sample) / 3:
        return "0.0.0.0"
    for address, count in found.most_common(1):
        if count > max(2, len(sample) * 0.8):
            return address
    return None


def are_rules(sample: list[str]) -> bool:
    """Whether these lines are some program's rules, whose commas and tabs make no columns."""
    rules = sum(map(blocker_rules.is_rule, sample))
    return rules > len(sample) / 2 or _is_adblock(sample) or _sinkhole(sample) is not None


def _texts(line: str, wanted: Kind | None) -> list[str] | None:
    """The entries on a plain line, without its remarks. None if that is in doubt."""
    if _URL_START.match(line) and not line.startswith('"'):
        return line.split()[:1]
    line = _REMARK.split(line, 1)[0]
    line = _SPACED_PREFIX.sub("/", _SPACED_PORTS.sub(r"\1-", line))
    if (first := _WORDS.search(line)) and entries.kind_of(first[0]) is not Kind.DOMAINS:
        line = _SPACED.sub("-", line)
    words = _WORDS.findall(line)
    if len(words) > 1 and words[0].isdigit() and wanted is not Kind.PORTS:
        counted = entries.kind_of(words[1]) not in (None, Kind.PORTS)  # as by `uniq -c`
        words = words[1:] if counted else words
    if len(words) < 2 or (words[1].isdigit() and not words[0][0].isdigit()):
        return words[:1] or None
    if words[1].startswith("255.") and words[1].count(".") == 3:
        return [f"{words[0]}/{words[1]}"]
    if addresses.is_block(words[0], words[1]):
        several = len(words) > 2 and entries.kind_of(words[2]) is Kind.ADDRESSES
        if not several or words[2].startswith("255."):
            return [f"{words[0]}-{words[1]}"]
    if words[1].isdigit() and "." in words[0]:
        return words[:1]
    kind = entries.kind_of(words[0])
    if kind is None or kind is not entries.kind_of(words[1]):
        return words[:1] if kind else None
    if any(entries.kind_of(word) is not kind for word in words[2:]):
        return words[:1] if kind in (Kind.PORTS, Kind.HASHES) else None
    # The second of two may end a range, or be a mask, a count or the site that reported it.
    return words if len(words) > 2 or "," in line or kind is Kind.HASHES else None


class _Reader:
    def __init__(self, tally: Tally, sample: list[str]) -> None:
        self.tally = tally
        self.adblock = _is_adblock(sample)
        self.sinkhole = _sinkhole(sample)

    def _long_line(self, number: int, line: str) -> None:
        words = _WORDS.findall(_REMARK.split(line, 1)[0])
        if self.adblock or _URL_START.match(line) or not all(map(entries.kind_of, words[:3])):
            return self.tally.skip(number, line, Why.UNREADABLE, "is too long")
        for word in words:
            self.tally.add(number, word)

    def line(self, number: int, line: str) -> str:
        """Takes a line, and names its form."""
        tally = self.tally
        if not tally.seen and (line.startswith("[Adblock") or columns.is_heading(line)):
            return "plain"
        if not self.adblock and (address := _lone_address(line)):
            tally.add(number, address)
            return "plain"
        if len(line) > LENGTH_MAX and not _ADBLOCK.match(line[:LENGTH_MAX]):
            self._long_line(number, line)
            return "plain"
        if not self.adblock and _ONE_WORD.fullmatch(line) and line.count(":") != 1:
            tally.add(number, line)
            return "plain"
        if (found := _HOSTS.match(line)) and (
            self.sinkhole or (blocker_rules.SINK.fullmatch(found[1]) and _hosts_address(line))
        ):
            blocker_rules.hosts(tally, number, line, self.sinkhole)
            return "hosts"
        if self.sinkhole and line.split()[0] == self.sinkhole:
            tally.skip(number, line, Why.UNREADABLE, "has no name after its address")
            return "hosts"
        if self.adblock or _ADBLOCK.match(line):
            blocker_rules.adblock(tally, number, line)
            return "Adblock"
        if form := blocker_rules.read(tally, number, line):
            return form
        if texts := _texts(line, tally.wanted):
            for text in texts:
                tally.add(number, text)
        else:
            tally.skip(number, line, Why.UNREADABLE)
        return "plain"


def read(tally: Tally, text: str, sample: list[str]) -> str:
    """Gives the name of the commonest form. `sample` is some lines that are not comments."""
    reader = _Reader(tally, sample)
    shapes = runs.shapes(sample, reader.adblock)
    forms: Counter[str] = Counter()
    number, start = 1, 0
    while start < len(text):
        before = start
        for shape in shapes:
            if run := shape.take(tally, text, start, number):
                start, number = run[0], number + run[1]
                forms[shape.form] += run[1]
                break
        if start > before:
            continue
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        line = text[start:end].strip()
        if line and not line.startswith(COMMENT):
            forms[reader.line(number, line)] += 1
        elif line[:1] == "!" and entries.kind_of(line[1:].strip()) is Kind.ADDRESSES:
            tally.skip(number, line, Why.UNREADABLE, "is a negation, which a list cannot hold")
        start, number = end + 1, number + 1
    return forms.most_common(1)[0][0]
