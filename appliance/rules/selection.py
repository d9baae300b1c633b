"""Finds the rules that a selector means, without trying each selector on each rule."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property

import regex

from appliance.rules.patterns import too_slow
from appliance.rules.recipe import Selector, Source
from appliance.rules.syntax import Rule
from appliance.rules.tables import Tables
from appliance.rules.tuning_files.matching import Matcher

PATTERN_SECONDS = 60
"""For all of a set's patterns, over all of its rules."""

RULE_SECONDS = 1

_Index = dict[str, set[str]]


def _references(rule: Rule) -> list[str]:
    found = (each.lower().replace(" ", "") for each in rule.values("reference"))
    return [each.replace(",cve-", ",") for each in found]


class Selection:
    def __init__(
        self, rules: dict[str, Rule], tables: Tables, sources: Iterable[Source] = ()
    ) -> None:
        self._rules = rules
        self.terms = Matcher(rules, sources, self.patience)
        self._keys: dict[str, Callable[[Rule], Iterable[str]]] = {
            "category": lambda rule: [rule.category],
            "classtype": lambda rule: [rule.option("classtype").lower()],
            "severity": lambda rule: [str(tables.severity(rule))],
            "metadata": lambda rule: [k for e in rule.metadata for k in (e, e.partition(" ")[0])],
            "reference": _references,
        }
        self._indexes: dict[str, _Index] = {}
        self._deadline = time.monotonic() + PATTERN_SECONDS

    def _index(self, field: str) -> _Index:
        if field not in self._indexes:
            index = self._indexes[field] = defaultdict[str, set[str]](set)
            for identity, rule in self._rules.items():
                for key in self._keys[field](rule):
                    index[key].add(identity)
        return self._indexes[field]

    @cached_property
    def _numbers(self) -> list[tuple[str, int, str]]:
        parts = ((*identity.split(":"), identity) for identity in self._rules)
        return [(gid, int(sid), identity) for gid, sid, identity in parts]

    def _by_sid(self, text: str) -> set[str]:
        if "-" not in text:
            return {text} & self._rules.keys()
        gid, low, high = text.replace("-", ":").split(":")
        wanted = range(int(low), int(high) + 1)
        return {each for group, sid, each in self._numbers if sid in wanted and group == gid}

    def _by(self, field: str, value: str) -> set[str]:
        if field == "sid":
            return self._by_sid(value)
        index = self._index(field)
        if field != "category":
            return index.get(" ".join(value.replace(",cve-", ",").split()), set())
        # As a file is named, or as PulledPork names its category.
        wanted = regex.sub(r"^(et|vrt|custom)-|\.rules$", "", value)
        fits = (
            key
            for key in index
            if fnmatchcase(key, wanted) or (wanted.startswith("emerging") and self._et(key, wanted))
        )
        return set().union(*(index[key] for key in fits))

    def _et(self, category: str, wanted: str) -> bool:
        files = {self._rules[each].file for each in self._index("category")[category]}
        return fnmatchcase(f"emerging-{category}", wanted) and any("emerging-" in f for f in files)

    def patience(self, pattern: str) -> float:
        """How long a pattern may take on one rule."""
        if time.monotonic() > self._deadline:
            raise too_slow(pattern)
        return RULE_SECONDS

    def of(self, selector: Selector, now: dict[str, Rule] | None = None) -> set[str]:
        """Terms are tried on the rules as they are `now`, and all else on them as they came."""
        found = self.terms.of(selector.terms, now) if selector.terms else None
        for field in ("sid", *self._keys):
            if values := getattr(selector, field):
                fits = set[str]().union(*(self._by(field, str(value)) for value in values))
                found = fits if found is None else found & fits
        found = set(self._rules) if found is None else found
        if (pattern := selector.pattern) is None:
            return found
        search = regex.compile(pattern, regex.IGNORECASE).search
        try:
            return {
                identity
                for identity in found
                for text in self._rules[identity].spellings
                if search(text, timeout=self.patience(pattern))
            }
        except TimeoutError:
            raise too_slow(pattern) from None
