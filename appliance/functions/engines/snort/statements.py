"""Gives Snort rules and filters, and nothing else.

Snort reads a rule file as it does its configuration: a line in one could load a library.
"""

import re
from collections.abc import Collection, Iterable

from appliance.functions.engines import dialects
from appliance.functions.engines.snort import dialect
from appliance.rules import flowbits, screening, tables
from appliance.rules.sources import RuleSet
from appliance.rules.syntax import LENGTH_MAX, Rejection, Rule


def _objection(rule: Rule, in_path: bool) -> str | None:
    """What Snort cannot read, and what it would take and then never raise an alert for."""
    if len(rule.text.encode()) > LENGTH_MAX:  # it would cut the line in two
        return f"it is over {LENGTH_MAX:,} bytes long"
    if rule.is_filter:
        return None
    if other := dialects.foreign(rule, dialect.OWN):
        return (
            f"it is written for {other}: Snort 2.9 does not take {dialects.giveaway(rule, other)}"
        )
    if rule.action == "log" or (rule.action == "sdrop" and not in_path):
        return f"a {rule.action} rule would do nothing here. Make it an alert rule"
    return None


def split(
    rules: RuleSet, in_path: bool, variables: Collection[str]
) -> tuple[list[Rule], list[Rejection]]:
    """What Snort is given, and what is left out."""
    kept, rejected = screening.screen(
        rules.enabled(), variables, lambda rule: _objection(rule, in_path), later_wins=True
    )
    return kept, rules.rejected + rejected


def flowbit_names(rules: Iterable[Rule]) -> set[str]:
    return {bit for rule in rules for _, bit in flowbits.uses(rule)}


def table_lines(rule_set: RuleSet, rules: list[Rule]) -> str:
    """Snort refuses a rule whose class is unknown, where Suricata gives it a default."""
    found = tables.merged(rule_set.tables)
    for name in {rule.option("classtype") for rule in rules}:
        if re.fullmatch(r"[\w-]+", name):
            found.classes.setdefault(name.lower(), (name, tables.DEFAULT_SEVERITY))
    return found.classification_text() + found.reference_text()


def signatures(rule_set: RuleSet, rules: list[Rule]) -> dict[str, list[str]]:
    """The message and category of each rule, by its identity. unified2 holds neither."""
    classes = tables.merged(rule_set.tables).classes
    found = {}
    for rule in rules:
        if identity := rule.identity:
            name = rule.option("classtype")
            found[identity] = [rule.message, classes.get(name.lower(), (name, 0))[0]]
    return found
