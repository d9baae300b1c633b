"""Leaves out what no engine should be given, each with its reason."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cache

from appliance.core import settings
from appliance.rules import references, stubs
from appliance.rules.syntax import Rejection, Rule

# After any semicolon that either engine could take for the end of an option.
_UNSAFE = re.compile(
    r";(?<![^\\]\\;)\s*+(?=[dfls])"
    r"(?:(lua|luajit|luaxform|logto|session|filemd5|filesha1|filesha256)\s*:"
    r"|(dataset|datarep)\s*:(?:[^;]|\\;)*,\s*(?:load|save|state)\s)",
    re.I,
)

Objection = Callable[[Rule], str | None]


def one_of_each(
    rules: Iterable[Rule], rank: Callable[[Rule], object], later_wins: bool = False
) -> tuple[list[Rule], list[Rejection]]:
    """Of two rules with one SID, the one that ranks higher."""
    kept: dict[object, Rule] = {}
    rejected = []
    for number, rule in enumerate(rules):
        key = rule.identity or number
        if (other := kept.setdefault(key, rule)) is not rule:
            pair = (other, rule) if later_wins else (rule, other)
            loser, kept[key] = sorted(pair, key=rank)  # type: ignore[arg-type]
            if loser.enabled:
                rejected.append(
                    loser.rejection(f"{kept[key].file}:{kept[key].line} has the same SID")
                )
    return list(kept.values()), rejected


def _without_data_files(rule: Rule) -> Rule:
    """An engine is never given these options as they are, but pointed at a copy of the file."""
    named = (each for each in references.of(rule) if each.keyword not in references.SCRIPTS)
    if not (harmless := {each.position for each in named if each.file}):
        return rule
    return rule.with_options([each for n, each in enumerate(rule.options) if n not in harmless])


def _unsafe(rule: Rule) -> str | None:
    def search(rule: Rule) -> re.Match[str] | None:
        return _UNSAFE.search(" ;" + rule.text.partition("(")[2])

    if search(rule) and (found := search(_without_data_files(rule))):
        return (
            f"`{found[1] or found[2]}` would have the engine run code or use files other than the "
            "data files beside its rules. "
            f"To allow that, put `{settings.UNSAFE_RULES}: true` in {settings.path()}"
        )
    return None


def _undefined(header: str, variables: Collection[str] | None) -> str | None:
    for name in re.findall(r"\$(\w+)", header):
        if variables is not None and name not in variables:
            return f"the variable ${name} is not defined. Give it in the step's `options`"
    return None


def screen(
    rules: Iterable[Rule], variables: Collection[str] | None, objection: Objection, later_wins: bool
) -> tuple[list[Rule], list[Rejection]]:
    """The enabled rules and filters that an engine may see, and the others."""
    allow_unsafe = settings.allows(settings.UNSAFE_RULES)
    undefined = cache(lambda header: _undefined(header, variables))
    kept, rejected = [], []
    for rule in (each for each in rules if each.enabled):
        reason = rule.problem or (None if allow_unsafe else _unsafe(rule))
        reason = reason or stubs.of_shared_object(rule) or objection(rule)
        if reason := reason or undefined(rule.header):
            rejected.append(rule.rejection(reason))
        else:
            kept.append(rule)
    kept, twins = one_of_each(kept, lambda rule: rule.number("rev", 0), later_wins)
    return kept, rejected + twins
