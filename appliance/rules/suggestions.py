"""Guesses what was meant by a value that matches no rule."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from string import digits

from appliance.rules.syntax import Rule
from appliance.rules.tuning_files import terms
from appliance.rules.tuning_files.terms import Form

_SID_DIGITS = 4
"""Shorter SIDs are all near each other."""

_VALUES: dict[str, Callable[[Rule], Iterable[str]]] = {
    "category": lambda rule: [rule.category],
    "file": lambda rule: [re.split("[/:]", rule.file)[-1].removesuffix(".rules")],
    "classtype": lambda rule: [rule.option("classtype").lower()],
    "metadata": lambda rule: rule.metadata,
    "reference": lambda rule: (each.lower().replace(" ", "") for each in rule.values("reference")),
}


def _typos(sid: str) -> Iterator[str]:
    """With one digit more, fewer or other, or with two swapped."""
    for at in range(len(sid) + 1):
        start, rest = sid[:at], sid[at:]
        yield start + rest[1:]
        yield start + rest[1:2] + rest[:1] + rest[2:]
        yield from (start + digit + end for digit in digits for end in (rest, rest[1:]))


class Suggestions:
    def __init__(self, rules: dict[str, Rule]) -> None:
        self._rules = rules
        self._known: dict[str, list[str]] = {}

    def _sid(self, identity: str) -> str | None:
        """Feeds number their rules in a row, so it is no guess unless only one is near."""
        gid, _, sid = identity.partition(":")
        found = {each for each in self._rules if each.endswith(f":{sid}")}
        if not found and len(sid) >= _SID_DIGITS:
            found = {f"{gid}:{each}" for each in _typos(sid)} & self._rules.keys()
        return found.pop() if len(found) == 1 else None

    def _word(self, field: str, value: str) -> str | None:
        if field not in self._known:
            values = (each for rule in self._rules.values() for each in _VALUES[field](rule))
            self._known[field] = sorted(set(filter(None, values)))
        if field == "file":
            value = value.removesuffix(".rules")
        elif field == "category":
            value = value.removesuffix(".rules").removeprefix("emerging-")
        if field in ("category", "classtype") and "," in value:
            return " and ".join(value.split(",")) + ", each given by itself"
        # One CVE's number is always near another's.
        cutoff = 0.92 if field == "reference" else 0.65
        close = difflib.get_close_matches(value, self._known[field], 1, cutoff)
        longer = (each for each in self._known[field] if len(value) > 2 and value in each)
        return close[0] if close else min(longer, key=len, default=None)

    def _term(self, text: str) -> str | None:
        """Of a tuning file."""
        term = terms.read(text)
        if term.form in (Form.GROUP, Form.FILENAME, Form.CATEGORY):
            stem = self._word("file", term.value.rpartition("/")[2])
            return stem and f"{stem}.rules"
        return self._word("metadata", term.value) if term.form is Form.METADATA else None

    def instead_of(self, field: str, value: str) -> str | None:
        """`field` is a selector's."""
        if field == "sid":
            return self._sid(value)
        if field == "terms":
            return self._term(value)
        return self._word(field, value) if field in _VALUES else None
