"""Finds the rules that Snort refuses. It stops at the first, so it is asked again and again."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from appliance.functions.engines.report import PluginError, RefusalError
from appliance.functions.engines.snort.config import RULES
from appliance.rules.syntax import Rejection, Rule

REJECTED_MAX = 1000
"""Each costs a start of Snort."""

_PLACE = re.compile(r"\S*?([^/\s]+?) ?\((\d{1,9})\)[\s:=>]*")
_DAQ_FAILED = re.compile(r"Can't start DAQ \(-?\d+\) - ")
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


def complaints(log: str) -> list[Complaint]:
    found = []
    for text in re.findall(r"^ERROR: *(.*)", log, re.M):
        from_plugin = bool(_DAQ_FAILED.match(text)) or text.startswith(_HOOKS_TAG)
        text = _DAQ_FAILED.sub("Tandem's DAQ module: ", text)
        place = _PLACE.search(text)
        rule = int(place[2]) - 1 if place and place[1] == RULES else None
        found.append(Complaint(without_place(text) or "Snort cannot read it", rule, from_plugin))
    return found


def _culprit(rules: list[Rule], complaint: Complaint, trial: Trial) -> int:
    if complaint.rule is not None and 0 <= complaint.rule < len(rules):
        return complaint.rule
    if without := trial([]):
        raise without.refusal()
    return bisect_left(range(len(rules) - 1), True, key=lambda last: bool(trial(rules[: last + 1])))


def sift(rules: list[Rule], trial: Trial) -> tuple[list[Rule], list[Rejection]]:
    """The rules that Snort takes, and the others. The last trial is of exactly the first."""
    kept, rejected = list(rules), []
    start = 0  # those before it have passed, so they need not be parsed each time
    while (complaint := trial(kept[start:])) or start:
        if complaint is None:
            start = 0
            continue
        start += _culprit(kept[start:], complaint, trial)
        rejected.append(kept.pop(start).rejection(complaint.reason))
        if len(rejected) > REJECTED_MAX:
            first = rejected[0]
            raise RefusalError(
                [
                    f"Snort refuses over {REJECTED_MAX:,} rules, the first at {first.file}:"
                    f"{first.line} ({first.reason}). Use rules that are written for Snort 2.9"
                ]
            )
    return kept, rejected
