"""Reads what Suricata logs about its rules and its options."""

import json
import re
from collections.abc import Iterable, Iterator

from appliance.functions.engines import dialects
from appliance.functions.engines.report import RuleReport
from appliance.functions.engines.suricata import dialect
from appliance.rules.syntax import Rejection, Rule

_PLACE = re.compile(r"from file .*/all\.rules at line (\d{1,9})$")
_LOADED = re.compile(r"(\d{1,9}) rules successfully loaded")
_PLUGIN_TAG = "Tandem"
"""dataplane/suricata puts it before whatever it logs."""
_UNMET = "Suricata did not meet the rule requirements: "
_SWITCHED_OFF = re.compile(r"(ja3|ja4|hassh)\S* support is not enabled", re.I)


def _messages(log: str) -> Iterator[tuple[str, str]]:
    """Each with its level. What comes before Suricata has set up its log is `Early`."""
    for line in log.splitlines():
        try:
            event = json.loads(line)
            yield event["log_level"], event["engine"]["message"].strip()
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if line.startswith(("Error:", "E:")):
                yield "Early", line.partition(": ")[2]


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
    return rule.rejection((f"it is written for {other}: " if other else "") + reason[:200])


def about_rules(log: str, rules: list[Rule]) -> tuple[RuleReport, list[int]]:
    """`rules` are the lines of the file that it was given. Also returns which it refused."""
    report = RuleReport()
    reasons: dict[int, str] = {}
    unmet = ""
    for level, message in _messages(log):
        place = _PLACE.search(message)
        if place and level == "Error":
            reasons[int(place[1]) - 1] = (report.errors or ["Suricata cannot read it"])[0]
            report.errors.clear()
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
    report.plugin_failed = bool(report.errors) and report.errors[0].startswith(_PLUGIN_TAG)
    reasons = _unreported(rules, reasons) | reasons
    refused = [n for n in reasons if 0 <= n < len(rules)]
    report.rejected = [_rejection(rules[n], reasons[n]) for n in refused]
    if report.loaded and (lost := len(rules) - report.loaded - len(report.rejected)) > 0:
        report.notes.append(f"Suricata left out {lost:,} more of the rules, and did not say which")
    return report, refused


def has_bad_rule(log: str) -> bool:
    return any(level == "Error" and _PLACE.search(text) for level, text in _messages(log))


def about_options(log: str, names: Iterable[str]) -> dict[str, str]:
    """Its first complaint of each option that it names, in full or by its last words."""
    said = [
        text
        for level, text in _messages(log)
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
