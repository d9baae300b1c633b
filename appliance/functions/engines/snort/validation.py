"""Finds the rules that Snort refuses. It stops at the first, so it is asked again and again."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from appliance.core import progress
from appliance.functions.engines.report import PluginError, RefusalError
from appliance.functions.engines.snort.config import RULES
from appliance.rules.syntax import Rejection, Rule

REJECTED_MAX = 1000
"""Of those that each cost a start of Snort."""

_BATCH = 2000
"""Writing all the rest for each start would take longer than the start."""
_PLACE = re.compile(
    r"\S*?([^/\s]+?)(?: ?\(|(?<=\.rules)(?::| Line ))(-?\d{1,10})(?:\)|(?=:| =>))[\s:=>]*"
)
_QUITTING = "Fatal Error, Quitting.."
_DAQ_FAILED = re.compile(r"Can't start DAQ \(-?\d+\) - ")
_UNKNOWN_KEYWORD = re.compile(r"Unknown rule option: '(.+)'\.")
_HOOKS_TAG = "Tandem"
"""dataplane/snort/glue puts it before whatever it logs."""


@dataclass(frozen=True)
class Complaint:
    reason: str
    rule: int | None
    """An index, if Snort names a line of the rules."""
    from_plugin: bool = False

    def refusal(self) -> RefusalError:
        return (PluginError if self.from_plugin else RefusalError)([self.reason])


Trial = Callable[[list[Rule]], Complaint | None]
"""Has Snort load these rules."""


def without_place(text: str) -> str:
    return _PLACE.sub("", text, 1).strip()


def last_words(log: str) -> str:
    """For a failure that has no error, or an empty one."""
    lines = (line.strip(" =+-\t") for line in reversed(log.replace(_QUITTING, "").splitlines()))
    return next(filter(None, (without_place(each.removeprefix("ERROR:")) for each in lines)), "")


def complaints(log: str) -> list[Complaint]:
    found = []
    for text in re.findall(r"^ERROR: *(.*)", log, re.M):
        from_plugin = bool(_DAQ_FAILED.match(text)) or text.startswith(_HOOKS_TAG)
        text = _DAQ_FAILED.sub("Tandem's DAQ module: ", text)
        place = _PLACE.search(text)
        rule = int(place[2]) - 1 if place and place[1] == RULES else None
        reason = without_place(text.removesuffix(_QUITTING)) or last_words(log)
        found.append(Complaint(reason or "Snort gives no cause", rule, from_plugin))
    return found


def _culprit(rules: list[Rule], complaint: Complaint, trial: Trial) -> int:
    if complaint.rule is not None and 0 <= complaint.rule < len(rules):
        return complaint.rule
    if without := trial([]):
        raise without.refusal()
    return bisect_left(range(len(rules) - 1), True, key=lambda last: bool(trial(rules[: last + 1])))


def _give_up(first: Rejection) -> RefusalError:
    return RefusalError(
        [
            f"Snort refuses over {REJECTED_MAX:,} rules, the first at {first.file}:{first.line} "
            f"({first.reason}). Use rules that are written for Snort 2.9"
        ]
    )


def _without_keyword(rules: list[Rule], complaint: Complaint) -> tuple[list[Rule], list[Rejection]]:
    """If it is of a keyword that Snort lacks, Snort need not be asked about each rule with that."""
    if not (unknown := _UNKNOWN_KEYWORD.fullmatch(complaint.reason)):
        return rules, []
    kept, rejected = [], []
    for rule in rules:
        if unknown[1] in rule.text and unknown[1] in rule.keywords:
            rejected.append(rule.rejection(complaint.reason))
        else:
            kept.append(rule)
    return kept, rejected


def sift(
    rules: list[Rule], trial: Trial, trial_of_all: Trial | None = None
) -> tuple[list[Rule], list[Rejection]]:
    """The rules that Snort takes, and the others. The last trial is of exactly the first.

    `trial_of_all` is for each trial that would be the last if it went well.
    """
    kept = list(rules)
    rejected: list[Rejection] = []
    start = 0  # those before it have passed, so they need not be parsed each time
    refusals = 0
    while True:
        if start:
            complaint = trial(kept[start : start + _BATCH])
        elif (complaint := (trial_of_all or trial)(kept)) is None:
            return kept, rejected
        if complaint is None:
            start = start + _BATCH if start + _BATCH < len(kept) else 0
            continue
        start += _culprit(kept[start : start + _BATCH] if start else kept, complaint, trial)
        rejected.append(kept.pop(start).rejection(complaint.reason))
        kept[start:], alike = _without_keyword(kept[start:], complaint)
        rejected += alike
        refusals += 1
        if refusals > REJECTED_MAX:
            raise _give_up(rejected[0])
        progress.stage("Leaving out the rules that Snort refuses", start, len(kept))
