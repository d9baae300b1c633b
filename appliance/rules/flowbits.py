"""Rules that depend on each other, through flowbits, xbits or hostbits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from appliance.rules.syntax import Rejection, Rule

_CHECKS = ("isset", "isnotset")
_EFFECTS = {"bypass", "replace", "resp", "react", "tag", "filestore"}


def uses(rule: Rule) -> Iterator[tuple[bool, str]]:
    """Whether it checks a bit, or else changes it, and the bit's name."""
    if "bits:" not in rule.text:
        return
    for keyword in ("flowbits", "xbits", "hostbits"):
        for value in rule.values(keyword):
            command, *rest = value.replace(" ", "").split(",")
            for name in re.split("[&|]", rest[0]) if rest else ():
                yield (
                    command.lower() in _CHECKS,
                    name if keyword == "flowbits" else f"{name} (xbit)",
                )


def silenced(rule: Rule) -> Rule:
    """The rule with no effect but on its bits."""
    options = [each for each in rule.options if each[0] not in _EFFECTS]
    options += [] if rule.is_silent else [("flowbits", "noalert")]
    return replace(rule.with_options(options).with_action("alert"), enabled=True)


def resolve(rules: dict[str, Rule]) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Returns the rules that are off and needed, each with a bit and a rule that checks it; and the
    bits that are checked and that nothing changes, each with such a rule."""
    changers: defaultdict[str, list[str]] = defaultdict(list)
    for identity, rule in rules.items():
        for checks, bit in uses(rule):
            if not checks:
                changers[bit].append(identity)
    needed: dict[str, tuple[str, str]] = {}
    orphans: dict[str, str] = {}
    seen: set[str] = set()
    active = [identity for identity, rule in rules.items() if rule.enabled]
    for identity in active:  # it grows
        for checks, bit in uses(rules[identity]):
            if not checks or bit in seen:
                continue
            seen.add(bit)
            if bit not in changers:
                orphans[bit] = identity
            for other in changers.get(bit, ()):
                if not rules[other].enabled and other not in needed:
                    needed[other] = (bit, identity)
                    active.append(other)
    return needed, orphans


def stranded(rules: Iterable[Rule], rejected: Iterable[Rejection]) -> list[str]:
    """The rules that load, and check a bit that only rejected rules change. Each with that bit."""
    places = {(each.file, each.line) for each in rejected}
    lost, kept, checked = set[str](), set[str](), set[tuple[str | None, str]]()
    for rule in rules:
        is_loaded = (rule.file, rule.line) not in places
        for checks, bit in uses(rule):
            if not checks:
                (kept if is_loaded else lost).add(bit)
            elif is_loaded:
                checked.add((rule.identity, bit))
    lost -= kept
    return [f"{identity} ({bit})" for identity, bit in checked if bit in lost]
