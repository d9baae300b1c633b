"""Finds the rules that a term of suricata-update or PulledPork selects."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property

import regex

from appliance.rules.patterns import too_slow
from appliance.rules.recipe import Source, Tool
from appliance.rules.syntax import Rule
from appliance.rules.tuning_files import names, terms
from appliance.rules.tuning_files.names import FileNames
from appliance.rules.tuning_files.terms import Form, Term


def raw(rule: Rule) -> str:
    """Its text as its file has it, which is what the tools' patterns were written for."""
    return rule.spellings[-1]


def lines(rule: Rule) -> list[str]:
    """As PulledPork sees it. Vendors comment a rule out with or without a space."""
    return [raw(rule)] if rule.enabled else [f"# {raw(rule)}", f"#{raw(rule)}"]


class Matcher:
    """Over a set's rules as they came. It tries each term on each of them once."""

    def __init__(
        self, rules: dict[str, Rule], sources: Iterable[Source], patience: Callable[[str], float]
    ) -> None:
        self._rules = rules
        self._sources = sources
        self._patience = patience
        self._holders: dict[tuple[str, ...], dict[str, str]] = {}
        self._found: dict[Term, set[str]] = {}

    @cached_property
    def _files(self) -> list[tuple[FileNames, list[str]]]:
        members = defaultdict(list)
        for identity, rule in self._rules.items():
            members[rule.file].append(identity)
        rules = {file: [self._rules[each] for each in found] for file, found in members.items()}
        return [(each, members[file]) for file, each in names.of(rules, self._sources).items()]

    def _in_files(self, fits: Callable[[FileNames], bool]) -> set[str]:
        return {identity for file, members in self._files if fits(file) for identity in members}

    def ignored(self, tool: Tool) -> set[str]:
        return self._in_files(lambda file: file.is_ignored(tool))

    def _holding(self, needs: tuple[str, ...]) -> dict[str, str]:
        """The rules that have all of these texts, each with its own in lower case."""
        if needs not in self._holders:
            if needs:
                among = self._holding(needs[:-1]).items()
                self._holders[needs] = {each: text for each, text in among if needs[-1] in text}
            else:
                self._holders[needs] = {i: raw(rule).lower() for i, rule in self._rules.items()}
        return self._holders[needs]

    def _by_text(self, term: Term) -> set[str]:
        rules = self._rules
        among = self._holding(term.needs).keys() if term.needs else rules.keys()
        if term.form is Form.METADATA:
            return {each for each in among if term.value in rules[each].metadata}
        flags = 0 if term.form is Form.EXACT_LINE else regex.IGNORECASE
        search = regex.compile(term.value, flags).search
        try:
            return {
                each
                for each in among
                for text in ([raw(rules[each])] if term.form is Form.RAW else lines(rules[each]))
                if search(text, timeout=self._patience(term.value))
            }
        except TimeoutError:
            raise too_slow(term.value) from None

    def _by_category(self, wanted: str) -> set[str]:
        """PulledPork looks for it anywhere in a category's name."""
        if found := self._in_files(lambda file: wanted in file.category):
            return found
        # Its sample files have ET-shellcode for what is now ET-emerging-shellcode.
        renamed = wanted.replace("ET-", "ET-emerging-", 1)
        return self._in_files(lambda file: file.category == renamed)

    def _as_they_came(self, term: Term) -> set[str]:
        value = term.value
        match term.form:
            case Form.EVERY:
                return set(self._rules)
            case Form.REVISION:
                identity, _, revision = value.rpartition(":")
                rule = self._rules.get(identity)
                return {identity} if rule and rule.number("rev", 0) == int(revision) else set()
            case Form.FILENAME:
                return self._in_files(lambda file: fnmatchcase(str(file.path), value))
            case Form.GROUP:
                return self._in_files(
                    lambda f: fnmatchcase(f.path.name, value) or fnmatchcase(f.path.stem, value)
                )
            case Form.CATEGORY:
                return self._by_category(value)
            case Form.METADATA | Form.RAW | Form.LINE | Form.EXACT_LINE:
                return self._by_text(term)

    def of(self, texts: Iterable[str], now: dict[str, Rule] | None = None) -> set[str]:
        """The rules that any of these terms selects. `now` is what tuning has made of them."""
        changed = {i: rule for i, rule in (now or {}).items() if rule is not self._rules[i]}
        again = Matcher(changed, self._sources, self._patience)
        found: set[str] = set()
        for term in map(terms.read, texts):
            if term not in self._found:
                self._found[term] = self._as_they_came(term)
            if changed and (term.is_pattern or term.form is Form.METADATA):
                found |= {each for each in self._found[term] if each not in changed}
                found |= again._by_text(term)
            else:
                found |= self._found[term]
        return found
