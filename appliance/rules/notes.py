"""What its user should know of a version of a rule set, and which of that is news.

`show` has all of a set's notes. A change tells those that it brings about, and those of the lines
that it was given.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from appliance.core.text import first_few
from appliance.rules import filters, thresholds, tuning
from appliance.rules.filters import Filter, Threshold
from appliance.rules.recipe import Choice, Edit, Recipe, Selector
from appliance.rules.results import PolicyLine
from appliance.rules.suggestions import Suggestions
from appliance.rules.tuning import Tuned

UNMATCHED_NAMED = 20
"""How many values that match nothing a note names."""

_LISTS = [name for name, each in Selector.model_fields.items() if each.default == []]
_WORDS = {"sid": "has the SID", "classtype": "has the class", "terms": "fits"}

Part = Choice | Edit | Filter
Given = Callable[[Part], bool]
"""Whether a change was given this line."""


@dataclass(frozen=True)
class _Finding:
    text: str
    subject: str
    part: Part | None = field(default=None, compare=False)
    unmatched: str = ""
    """If the subject matches nothing, the selector's field that it is a value of."""


def _from(origin: str) -> str:
    return f"{origin}: " if origin else ""


def _line(choice: Choice) -> str:
    return f"`{choice.action}: {choice.describe()}`"


class Notes:
    def __init__(self, name: str, recipe: Recipe, tuned: Tuned) -> None:
        self._name, self._recipe, self._tuned = name, recipe, tuned
        self._suggestions = Suggestions(tuned.shipped)

    def _unmatched(self, line: Selector) -> list[tuple[str, str]]:
        """Each value that no rule fits even by itself, after its field."""
        blank = line.model_copy(update={name: [] for name in _LISTS} | {"pattern": None})
        return [
            (name, str(value))
            for name in _LISTS
            for value in dict.fromkeys(getattr(line, name))
            if not self._tuned.selection.of(blank.model_copy(update={name: [value]}))
        ]

    @cached_property
    def _overruled(self) -> dict[int, list[str]]:
        """By the line that turns them off, the rules that alert or drop all the same."""
        found = defaultdict(list)
        for identity, number in self._tuned.turned_off.items():
            if self._tuned.fires(identity):
                found[number].append(identity)
        return found

    def _woken(self, number: int) -> list[str]:
        return list(filter(self._tuned.fires, self._tuned.effects[number].woken))

    def _stayed_off(self, number: int) -> list[str]:
        passed_over = self._tuned.effects[number].passed_over
        return [each for each in passed_over if self._tuned.state(each) in tuning.SWITCHED_OFF]

    def policy(self) -> list[PolicyLine]:
        return [
            PolicyLine(
                **dict(each),
                selects=each.describe(),
                selected=self._tuned.effects[number].selected,
                stayed_off=len(self._stayed_off(number)),
                woken=len(self._woken(number)),
                overruled=len(self._overruled.get(number, ())),
                unmatched=[" ".join(pair) for pair in self._unmatched(each)],
            )
            for number, each in enumerate(self._recipe.policy, 1)
        ]

    def _of_values(self, line: Choice | Edit) -> list[_Finding]:
        return [
            _Finding(
                f"{_from(line.origin)}no rule {_WORDS.get(name, f'has the {name}')}",
                value,
                line,
                name,
            )
            for name, value in self._unmatched(line)
        ]

    def _of_policy(self) -> Iterator[_Finding]:
        explained = set()
        for number, each in enumerate(self._recipe.policy, 1):
            yield from (unmatched := self._of_values(each))
            if not unmatched and not self._tuned.effects[number].selected:
                text = f"{_from(each.origin)}these lines of the policy select no rule"
                yield _Finding(text, _line(each), each)
            if each.is_outdated:
                text = (
                    f"{_line(each)} is from an earlier release, so it turns on rules that were "
                    f"turned off before it. `tandem rules keep-off {self._name}` would leave "
                    "these rules off"
                )
                explained.update(woken := self._woken(number))
                yield from (_Finding(text, identity) for identity in woken)
        for number, identities in self._overruled.items():
            if origin := (line := self._recipe.policy[number - 1]).origin:
                text = (
                    f"{origin} turns these rules off, but a later line or an override turns them on"
                )
                yield from (_Finding(text, e, line) for e in identities if e not in explained)

    def _of_edits(self) -> Iterator[_Finding]:
        for number, each in enumerate(self._recipe.edits, 1):
            yield from (unmatched := self._of_values(each))
            if not unmatched and number in self._tuned.idle_edits:
                text = f"{_from(each.origin)}these edits change no rule"
                yield _Finding(text, f"`{each.find}` in {each.describe()}", each)

    def _written_filters(self) -> Iterator[Filter]:
        """Those that stand among the rules of a source, or the local ones."""
        for each in self._tuned.filters:
            if each.file != tuning.FILTERS:
                with suppress(ValueError):  # the engine will say what is wrong with it
                    yield filters.parse(each.text)

    def _of_filters(self) -> Iterator[_Finding]:
        limited = set()
        for each in (*self._recipe.filters, *self._written_filters()):
            if each.sid and each.identity not in self._tuned.shipped:
                text = "a filter names a SID that no rule of this set has"
                yield _Finding(text, each.identity, each, "sid")
            if isinstance(each, Threshold) and each.pattern is None:
                if each.identity in limited:
                    text = (
                        "these rules have a second threshold in a rule file, but an engine "
                        "accepts only one"
                    )
                    yield _Finding(text, each.identity, each)
                limited.add(each.identity)
        for identity, (*earlier, last) in self._tuned.thresholds.items():
            for each in earlier:
                text = "a rule has one threshold, so a later one replaces another"
                yield _Finding(text, f"{identity} (`{thresholds.describe(each)}` is unused)", last)
            if (rule := self._tuned.shipped.get(identity)) and (own := rule.option("threshold")):
                text = "a threshold of yours replaces the rule's own"
                yield _Finding(text, f"{identity} (`{own}`)", last)

    @cached_property
    def _findings(self) -> list[_Finding]:
        noticed = self._tuned.noticed.items()
        found = [_Finding(text, subject) for text, subjects in noticed for subject in subjects]
        return [*found, *self._of_policy(), *self._of_edits(), *self._of_filters()]

    def _with_guess(self, finding: _Finding) -> str:
        guess = self._suggestions.instead_of(finding.unmatched, finding.subject)
        return (finding.subject or "''") + (f" (did you mean {guess}?)" if guess else "")

    def _worded(self, findings: Iterable[_Finding]) -> list[str]:
        grouped = defaultdict(list)
        for each in dict.fromkeys(findings):
            grouped[each.text].append(each)
        notes = []
        for text, group in grouped.items():
            if not group[0].unmatched:
                notes += tuning.noted(text, (each.subject for each in group))
                continue
            notes.append(f"{text}: {first_few(group, UNMATCHED_NAMED, self._with_guess)}")
        return notes

    def every(self) -> list[str]:
        return self._worded(self._findings)

    def since(self, earlier: "Notes", given: Given = lambda _: False) -> list[str]:
        known = set(earlier._findings)
        return self._worded(
            each for each in self._findings if each not in known or (each.part and given(each.part))
        )

    def stayed_off(self, given: Given) -> set[str] | None:
        """The rules that the given `alert` and `drop` lines leave off. None without such lines."""
        numbers = [
            number
            for number, each in enumerate(self._recipe.policy, 1)
            if each.action in ("alert", "drop") and given(each)
        ]
        return set().union(*map(self._stayed_off, numbers)) if numbers else None

    def of_staying_off(self, identities: set[str]) -> list[str]:
        tuned_off = {each for each in identities if self._tuned.shipped[each].enabled}
        causes = {
            "turned off by your tuning (--wake turns them on)": tuned_off,
            "commented out in the source (--wake-all turns them on)": identities - tuned_off,
        }
        return [
            note
            for cause, found in causes.items()
            for note in tuning.noted(
                f"{len(found):,} of the selected rules stayed off, {cause}", found
            )
        ]
