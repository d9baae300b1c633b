"""Takes rule files apart, so that Snort is given rules and nothing else.

Snort reads a rule file as it does its configuration: a line in one could load a library.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from appliance.engines.report import Rejection
from appliance.rules import tables
from appliance.rules.sources import TABLES, RuleFile, RuleSet

LENGTH_MAX = 32_000
"""Snort cuts longer lines in two."""

_RULE = re.compile(rb"(alert|drop|log|pass|reject|sdrop)\s", re.I)
_FILTER = re.compile(rb"(event_filter|rate_filter|suppress|threshold)\s", re.I)
_OPTION = re.compile(rb"(?:[^\\;]+|\\.)+")


@dataclass(frozen=True)
class Rule:
    file: str
    line: int
    text: bytes

    @cached_property
    def options(self) -> list[tuple[bytes, bytes]]:
        body = self.text.partition(b"(")[2].removesuffix(b")") if _RULE.match(self.text) else b""
        parts = (each.partition(b":") for each in _OPTION.findall(body))
        return [(name.strip().lower(), value.strip()) for name, _, value in parts]

    def option(self, name: bytes) -> bytes:
        found = next((value for each, value in self.options if each == name), b"")
        return found.removeprefix(b'"').removesuffix(b'"')

    def number(self, name: bytes, default: int) -> int:
        return int(text) if (text := self.option(name)[:12]).isdigit() else default

    @property
    def identity(self) -> str | None:
        """`GID:SID`, if it has a SID."""
        sid = self.number(b"sid", -1)
        return f"{self.number(b'gid', 1)}:{sid}" if sid >= 0 else None

    def rejection(self, reason: str) -> Rejection:
        return Rejection(self.file, self.line, reason[:200])


def _statements(file: RuleFile) -> Iterator[Rule]:
    parts: list[bytes] = []
    first = 0
    for number, line in enumerate([*file.content.split(b"\n"), b""], 1):
        line = line.rstrip()
        if line.lstrip().startswith(b"#") or not (line or parts):
            continue
        first = first if parts else number
        parts.append(line.removesuffix(b"\\"))
        if not line.endswith(b"\\"):
            yield Rule(file.origin, first, b"".join(parts).strip().rstrip(b"\\ \t"))
            parts = []


def _objection(rule: Rule, in_path: bool) -> str | None:
    """Besides what Snort must not see, what it would take and then never raise an alert for."""
    action = rule.text.split()[0].lower()
    if len(rule.text) > LENGTH_MAX:
        return f"it is over {LENGTH_MAX:,} bytes long"
    if not (_RULE.match(rule.text) or _FILTER.match(rule.text)):
        return "it is no rule or filter. Settings go in `options`"
    if action == b"log" or (action == b"sdrop" and not in_path):
        return f"a {action.decode()} rule would do nothing here. Make it an alert rule"
    if any(name == b"metadata" and b"engine shared" in value for name, value in rule.options):
        return "shared-object rules are not supported"
    return None


def split(rules: RuleSet, in_path: bool) -> tuple[list[Rule], list[Rejection]]:
    """Each rule on one line, and what is left out. Of two with one SID, Snort would keep the higher
    revision or else the later, and count both."""
    kept: dict[object, Rule] = {}
    rejected = []
    for rule in (rule for file in rules.files for rule in _statements(file) if rule.text):
        if objection := _objection(rule, in_path):
            rejected.append(rule.rejection(objection))
        elif (other := kept.setdefault(rule.identity or rule, rule)).text != rule.text:
            loser, winner = sorted((other, rule), key=lambda each: each.number(b"rev", 0))
            kept[rule.identity] = winner
            rejected.append(loser.rejection(f"{winner.file}:{winner.line} has the same SID"))
    return list(kept.values()), rejected


def flowbits(rules: Iterable[Rule]) -> set[bytes]:
    """The names of the bits, without those of their groups."""
    uses = (value for rule in rules for name, value in rule.options if name == b"flowbits")
    fields = (each.replace(b" ", b"").split(b",") for each in uses)
    return {name for each in fields if len(each) > 1 for name in re.split(rb"[&|]", each[1])}


def table_lines(rule_set: RuleSet, rules: list[Rule]) -> bytes:
    """Snort refuses a rule whose class is unknown, where Suricata gives it priority 3."""
    classes, references = (tables.merged(name, rule_set) for name in TABLES)
    for name in (rule.option(b"classtype") for rule in rules):
        if re.fullmatch(rb"[\w-]+", name):
            classes.setdefault(name.lower(), b"config classification: %s,%s,3\n" % (name, name))
    return b"".join([*classes.values(), *references.values()])


def signatures(rule_set: RuleSet, rules: list[Rule]) -> dict[str, list[str]]:
    """The message and category of each rule, by its identity. unified2 holds neither."""
    classes = tables.merged(TABLES[0], rule_set)
    found = {}
    for rule in rules:
        if identity := rule.identity:
            name = rule.option(b"classtype")
            category = [*classes.get(name.lower(), b"").split(b",")[1:2], name][0].strip()
            texts = (re.sub(rb"\\(.)", rb"\1", rule.option(b"msg")), category)
            found[identity] = [text.decode(errors="replace") for text in texts]
    return found
