"""Sorts what a file holds by kind, and judges whether that makes a list."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby

from appliance.core.errors import BadInputError
from appliance.lists import addresses, entries, faults
from appliance.lists.entries import EXAMPLE, MANY, ONE, shown
from appliance.lists.kinds import ENTRIES_MAX, Kind

STRICT_ENTRIES_MAX = 1000
_LINES_QUOTED = 5
_REPEATS_MAX = 3  # zones list each name twice, and URL feeds list a host again and again
_BAD_LINES_MAX = 20_000  # with no more good ones than that, the rest is not read


@dataclass(frozen=True)
class Reading:
    """What a file holds."""

    kind: Kind
    entries: list[str]
    """Sorted as text, each once."""
    form: str
    skipped: int
    notes: list[str]


class Why(Enum):
    """Why something in a file is no entry."""

    UNREADABLE = auto()
    TOO_WIDE = auto()
    NOT_A_BLOCK = auto()
    """Well formed, but an exception, a redirection or a rule for part of a page."""


@dataclass
class _Skipped:
    count: int = 0
    first: list[tuple[int, str, str]] = field(default_factory=list)
    """The line, its text and what is wrong with it."""


def too_many(label: str) -> BadInputError:
    return BadInputError(f"{label} has over {ENTRIES_MAX:,} entries", "Use a shorter list")


class Tally:
    """A form's reader gives it each text that should be an entry. Line 0 means an unknown line."""

    def __init__(self, label: str, wanted: Kind | None, strict: bool) -> None:
        self.label = label
        self.wanted = wanted
        self._strict = strict
        self.notes: list[str] = []
        self.typed = False
        """The file says of each entry what kind it is, so it is meant to hold several."""
        self.hint: Kind | None = None
        """Whether the file calls its 32-digit entries JA3 fingerprints or hashes."""
        self.excepted: set[str] = set()
        """Entries that the file itself takes back."""
        self.last_unreadable = -1
        self.taken = 0
        self._found: dict[Kind, list[str]] = defaultdict(list)
        self._counts: Counter[Kind] = Counter()
        self._first: dict[Kind, tuple[int, str]] = {}
        self._skipped = {why: _Skipped() for why in Why}
        self._very_wide: list[tuple[int, str]] = []
        self._likely = Kind.ADDRESSES

    @property
    def seen(self) -> int:
        return self.taken + sum(skipped.count for skipped in self._skipped.values())

    def place(self, line: int) -> str:
        return f"{self.label}:{line}" if line else self.label

    def add(self, line: int, text: str) -> None:
        try:
            found = entries.PARSERS[self._likely](text)
        except ValueError:
            match entries.recognise(text):
                case (kind, list(found)):
                    self._likely = kind
                case (kind, faults.ShortPrefixError(network=network)) if self._strict:
                    self._likely, found = kind, [network]
                case (_, too_wide):
                    return self.skip(line, text, Why.TOO_WIDE, str(too_wide))
                case _:
                    return self.skip(line, text, Why.UNREADABLE)
        if self._likely is Kind.ADDRESSES and any(map(addresses.is_very_wide, found)):
            self._very_wide.append((line, text))
        self.keep(line, text, self._likely, found, 1)

    def keep(self, line: int, text: str, kind: Kind, found: list[str], count: int) -> None:
        """Entries in their stored form, from `count` texts of which `text` is the first."""
        if kind not in self._first:
            self._first[kind] = line, text
        self._counts[kind] += count
        self.taken += count
        kept = self._found[kind]
        kept += found
        if len(kept) > _REPEATS_MAX * ENTRIES_MAX:
            raise too_many(self.label)

    def skip(self, line: int, text: str, why: Why, fault: str = "") -> None:
        skipped = self._skipped[why]
        skipped.count += 1
        if len(skipped.first) < _LINES_QUOTED:
            skipped.first.append((line, text, fault))
        if why is Why.UNREADABLE:
            self.last_unreadable = line
            if skipped.count > _BAD_LINES_MAX:
                self._refuse_if_unreadable()

    def _sentence(self, line: int, text: str, fault: str, kind: Kind | None) -> str:
        fault = fault or (f"is not {ONE[kind]}" if kind else "is not any kind of entry")
        return f"{self.place(line)}: {shown(text)} {fault}"

    def _refuse_if_unreadable(self) -> None:
        bad = self._skipped[Why.UNREADABLE]
        if bad.count and bad.count >= self.taken:
            cause = self._sentence(*bad.first[0], self.wanted)
            if bad.count > 1:
                cause += f", and {bad.count:,} of {self.seen:,} entries cannot be read"
            example = f", and write each entry as {EXAMPLE[self.wanted]}" if self.wanted else ""
            raise BadInputError(cause, f"Check that the file is a list{example}")

    def _refuse_if_empty(self) -> None:
        if self.taken:
            return
        for skipped in self._skipped.values():
            if skipped.first:
                cause = self._sentence(*skipped.first[0], self.wanted)
                raise BadInputError(f"{cause}, and the file has no other entry", "Use another list")
        raise faults.EmptyListError(
            f"{self.label} has no entries, so its download may have failed",
            "Fetch it again, or add an entry",
        )

    def _tell_ja3_from_md5(self) -> None:
        hashes = self._found.get(Kind.HASHES)
        if not hashes or any(len(entry) != 32 for entry in hashes):
            return
        meant = self.hint or self.wanted
        if meant is None and self._counts.most_common(1)[0][0] is Kind.HASHES:
            raise BadInputError(
                f"{self.label} may hold JA3 fingerprints or MD5 hashes, which look alike",
                "Give its kind: ja3 or hashes",
            )
        if meant is Kind.JA3:
            self._found[Kind.JA3] = self._found.pop(Kind.HASHES)
            self._counts[Kind.JA3] = self._counts.pop(Kind.HASHES)
            self._first[Kind.JA3] = self._first.pop(Kind.HASHES)

    def _kind(self) -> Kind:
        ranked = self._counts.most_common()
        commonest, most = ranked[0]
        holds = " and ".join(f"{MANY[kind]} ({count:,})" for kind, count in ranked)
        if self.wanted is None:
            if most < 0.8 * self.taken or (self.typed and len(ranked) > 1):
                raise BadInputError(f"{self.label} holds {holds}", "Choose which kind to import")
            if commonest is Kind.PORTS and most == 1:  # as likely a server's status code
                raise BadInputError(
                    f"{self.label} holds one number", "If it is a port, give the kind: ports"
                )
            return commonest
        if self._counts[self.wanted] < (1 if self.typed else 0.2 * self.taken):
            line, text = self._first[commonest]
            raise faults.WrongKindError(
                f"{self.place(line)}: {shown(text)} is not {ONE[self.wanted]}: the file holds "
                f"{holds}",
                f"Use a list of {MANY[self.wanted]}",
            )
        return self.wanted

    def _refuse_a_typo(self, kind: Kind) -> None:
        bad = self._skipped[Why.UNREADABLE].first + self._skipped[Why.TOO_WIDE].first
        if not self.typed:
            bad += [(*first, "") for other, first in self._first.items() if other is not kind]
        if bad:
            raise BadInputError(
                self._sentence(*min(bad), kind), f"Remove it, or write it as {EXAMPLE[kind]}"
            )

    def _notes_of_skipped(self, kind: Kind) -> list[str]:
        notes = []
        for why, skipped in self._skipped.items():
            quoted = skipped.first[: 1 if why is Why.NOT_A_BLOCK else None]
            notes += [f"{self._sentence(*first, kind)}, and is skipped" for first in quoted]
            if more := skipped.count - len(quoted):
                notes[-1] += f", with {more:,} more of that sort"
        for other, (line, text) in self._first.items():
            if other is not kind:
                notes.append(f"{self.place(line)}: {shown(text)} is {ONE[other]}, and is skipped")
                if more := self._counts[other] - 1:
                    notes[-1] += f", with {more:,} more of that sort"
        return notes

    def reading(self, form: str) -> Reading:
        """Raises BadInputError if what was found is not a list of the wanted kind."""
        self._refuse_if_unreadable()
        self._refuse_if_empty()
        self._tell_ja3_from_md5()
        kind = self._kind()
        if self._strict and self.seen <= STRICT_ENTRIES_MAX:
            self._refuse_a_typo(kind)
        self._found[kind].sort()
        found = [entry for entry, _ in groupby(self._found[kind]) if entry not in self.excepted]
        if not found:
            raise BadInputError(f"{self.label} has an exception for each entry", "Use another list")
        if len(found) > ENTRIES_MAX:
            raise too_many(self.label)
        if kind is Kind.ADDRESSES:
            for line, text in self._very_wide[:_LINES_QUOTED]:
                self.notes.append(self._sentence(line, text, "is very wide, but is kept", kind))
        skipped = self.seen - self._counts[kind]
        return Reading(kind, found, form, skipped, self.notes + self._notes_of_skipped(kind))
