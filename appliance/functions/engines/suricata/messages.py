"""Reads what Suricata logs about its rules and its options."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from appliance.functions.engines import dialects
from appliance.functions.engines.report import RuleReport
from appliance.functions.engines.suricata import causes, dialect
from appliance.rules.syntax import Rejection, Rule

_PLACE = re.compile(r"from file .*/all\.rules at line (\d{1,9})$")
_LOADED = re.compile(r"(\d{1,9}) rules successfully loaded")
_PLUGIN_TAG = "Tandem"
"""dataplane/suricata puts it before whatever it logs."""
_UNMET = "Suricata did not meet the rule requirements: "
_SWITCHED_OFF = re.compile(r"(ja3|ja4|hassh)\S* support is not enabled", re.I)
_SID = re.compile(r"\b(?:rule|sid|signature)[ :]+([0-9]{1,10})\b", re.I)
_OWN_SID = re.compile(r"^rule [0-9]+: ")
_HARMLESS = ("detect-classtype", "detect-reference", "detect-filestore", "detect-replace")
"""The parts of Suricata whose warnings are of rules that it loads all the same."""


class _Message(NamedTuple):
    level: str
    text: str
    module: str = ""


def _messages(log: str) -> Iterator[_Message]:
    """The level of what comes before Suricata has set up its log is `Early`."""
    for line in log.splitlines():
        try:
            event = json.loads(line)
            engine = event["engine"]
            yield _Message(event["log_level"], engine["message"].strip(), str(engine.get("module")))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if line.startswith(("Error:", "E:")):
                yield _Message("Early", line.partition(": ")[2])


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name)


def _concerns(remark: _Message, rule: Rule) -> bool:
    """A warning that came before a refusal may be of an earlier rule, which was loaded."""
    if sid := _SID.search(remark.text):
        return int(sid[1]) == rule.number("sid", -1)
    return _letters(remark.module.removeprefix("detect")) in map(_letters, rule.keywords)


def _cause(errors: list[str], remarks: list[_Message], rule: Rule) -> str:
    """Suricata gives some causes as warnings."""
    told = (each.text for each in reversed(remarks) if _concerns(each, rule))
    cause = errors[0] if errors else next(told, causes.UNKNOWN)
    return " ".join(_OWN_SID.sub("", cause).split())


def _unreported(rules: list[Rule], reasons: dict[int, str]) -> dict[int, str]:
    """Of the rules that need a fingerprint which is switched off, it names only the first."""
    off = {m[1].lower(): m[0] for m in map(_SWITCHED_OFF.match, reasons.values()) if m}
    return {
        index: reason
        for word, reason in off.items()
        for index, rule in enumerate(rules)
        if word in rule.text and any(word in name for name, _ in rule.options)
    }


def _rejection(rule: Rule, reason: str) -> Rejection:
    other = dialects.foreign(rule, dialect.OWN)
    return rule.rejection((f"it is written for {other}: " if other else "") + reason)


def _read(log: str, rules: list[Rule]) -> tuple[RuleReport, dict[int, str]]:
    report = RuleReport()
    reasons: dict[int, str] = {}
    remarks: list[_Message] = []
    unmet = ""
    for each in _messages(log):
        level, message, module = each
        place = _PLACE.search(message)
        if place and level == "Error":
            if 0 <= (index := int(place[1]) - 1) < len(rules):
                reasons[index] = _cause(report.errors, remarks, rules[index])
            report.errors.clear()
            remarks.clear()
        elif place and message.startswith("Skipping signature"):
            reasons[int(place[1]) - 1] = f"its `requires` is not met: {unmet}"
        elif message.startswith(_UNMET):
            unmet = message.removeprefix(_UNMET)
        elif level == "Info" and (loaded := _LOADED.search(message)):
            report.loaded = int(loaded[1])
        elif message == "Loading signatures failed.":
            report.failed = True
        elif level in ("Error", "Early"):
            report.errors.append(message)
        elif level in ("Warning", "Notice") and module not in _HARMLESS:
            remarks.append(each)
    reasons = _unreported(rules, reasons) | reasons
    return report, {index: why for index, why in reasons.items() if 0 <= index < len(rules)}


def about_rules(
    log: str, rules: list[Rule], log_of: Callable[[list[Rule]], str] | None = None
) -> tuple[RuleReport, list[int]]:
    """`rules` are the lines of the file that it was given. Also returns which it refused.

    `log_of` has Suricata load other rules, to find the causes that this log lacks."""
    report, reasons = _read(log, rules)
    if log_of:
        reasons = causes.sharpened(rules, reasons, lambda some: _read(log_of(some), some)[1])
    report.plugin_failed = bool(report.errors) and report.errors[0].startswith(_PLUGIN_TAG)
    report.rejected = [_rejection(rules[index], why) for index, why in reasons.items()]
    if report.loaded and (lost := len(rules) - report.loaded - len(report.rejected)) > 0:
        report.notes.append(f"Suricata left out {lost:,} more of the rules, and did not say which")
    return report, list(reasons)


def has_bad_rule(log: str) -> bool:
    return any(level == "Error" and _PLACE.search(text) for level, text, _ in _messages(log))


def about_options(log: str, names: Iterable[str]) -> dict[str, str]:
    """Its first complaint of each option that it names, in full or by its last words."""
    said = [
        text
        for level, text, _ in _messages(log)
        if level in ("Warning", "Error", "Early") and "signature" not in text
    ]
    found = {}
    for name in names:
        parts = name.split(".")
        endings = (".".join(parts[start:]) for start in range(len(parts)))
        telling = [re.escape(each) for each in endings if each == name or re.search("[._-]", each)]
        mention = re.compile(rf"(?<![\w.-])({'|'.join(telling)})(?![\w-]|\.\w)")
        if complaint := next(filter(mention.search, said), None):
            found[name] = complaint
    return found
