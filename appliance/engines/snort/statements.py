"""Takes rule files apart, so that Snort is given rules and nothing else.

Snort reads a rule file as it does its configuration: a line in one could load a library.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from appliance.engines.report import Rejection
from appliance.rules import tables
from appliance.rules.sources import TABLES, RuleFile, RuleSet

LENGTH_MAX = 32_000
"""Snort cuts longer lines in two."""

_RULE = re.compile(rb"(alert|drop|log|pass|reject|sdrop)\s", re.I)
_FILTER = re.compile(rb"(event_filter|rate_filter|suppress|threshold)\s", re.I)
_OPTION = re.compile(rb"[(;]\s*(msg|classtype|[sg]id)\s*:\s*((?:\\.|[^\\;])*)", re.I)


@dataclass(frozen=True)
class Rule:
    file: str
    line: int
    text: bytes

    def options(self) -> dict[str, bytes]:
        return {name.lower().decode(): value.strip() for name, value in _OPTION.findall(self.text)}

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


def split(rules: RuleSet) -> tuple[list[Rule], list[Rejection]]:
    """Each rule on one line, and what is no rule."""
    kept, rejected = [], []
    for rule in (rule for file in rules.files for rule in _statements(file) if rule.text):
        if len(rule.text) > LENGTH_MAX:
            rejected.append(rule.rejection(f"it is over {LENGTH_MAX:,} bytes long"))
        elif _RULE.match(rule.text) or _FILTER.match(rule.text):
            kept.append(rule)
        else:
            rejected.append(rule.rejection("it is no rule or filter. Settings go in `options`"))
    return kept, rejected


def table_lines(rule_set: RuleSet, rules: list[Rule]) -> bytes:
    """Snort refuses a rule whose class is unknown, where Suricata gives it priority 3."""
    classes, references = (tables.merged(name, rule_set) for name in TABLES)
    for name in (rule.options().get("classtype", b"") for rule in rules):
        if re.fullmatch(rb"[\w-]+", name):
            classes.setdefault(name.lower(), b"config classification: %s,%s,3\n" % (name, name))
    return b"".join([*classes.values(), *references.values()])


def signatures(rule_set: RuleSet, rules: list[Rule]) -> dict[str, list[str]]:
    """The message and category of each rule, by `GID:SID`. unified2 holds neither."""
    classes = tables.merged(TABLES[0], rule_set)
    found = {}
    for options in map(Rule.options, rules):
        sid, gid = options.get("sid", b"").strip(b'"'), options.get("gid", b"1").strip(b'"')
        if sid.isdigit() and gid.isdigit():
            message = options.get("msg", b"").removeprefix(b'"').removesuffix(b'"')
            name = options.get("classtype", b"")
            category = [*classes.get(name.lower(), b"").split(b",")[1:2], name][0].strip()
            texts = (re.sub(rb"\\(.)", rb"\1", message), category)
            found[f"{int(gid)}:{int(sid)}"] = [text.decode(errors="replace") for text in texts]
    return found
