"""Puts exceptions into effect, by taking their addresses out of a rule's header.

So the engine needs no feature for them, and no other rule is touched. Where one header cannot say
all that is left, the rule gets copies. No packet fits two of them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from appliance.core import ranges
from appliance.core.ranges import Ranges
from appliance.functions.engines.address_groups import Group, Notation, of_item
from appliance.rules import exceptions, flowbits
from appliance.rules.exceptions import COPY_GID_STEP, RuleException
from appliance.rules.syntax import Rule

NOTE_START = "the exceptions to "

_SUBJECT = re.compile(r"\bgen_id\s+(\d{1,10})\s*,\s*sig_id\s+(\d{1,10})\b")


@dataclass(frozen=True)
class _End:
    group: Group
    ports: str

    def only(self, addresses: Ranges) -> "_End":
        left = ranges.common(self.group.addresses, addresses)
        return replace(self, group=self.group.narrowed(left, left))

    def without(self, addresses: Ranges) -> "_End":
        left = ranges.without(self.group.addresses, addresses)
        return replace(self, group=self.group.narrowed(left, self.group.cover))


@dataclass(frozen=True)
class _Way:
    """The packets that one header fits."""

    source: _End
    arrow: str
    destination: _End

    def __bool__(self) -> bool:
        return bool(self.source.group.addresses and self.destination.group.addresses)


def _excepted(own: list[RuleException], track: str) -> Ranges:
    networks = (
        network for each in own if each.track in (track, "by_either") for network in each.ip
    )
    return ranges.merged(span for network in networks for span in of_item(network))


def _both_ways(way: _Way, sources: Ranges, destinations: Ranges) -> tuple[list[_Way], list[_Way]]:
    """For `<>`. What holds whichever way a packet goes stays in one header."""
    one, other = way.source, way.destination
    ways = [_Way(one, "->", other), *([] if one == other else [_Way(other, "->", one)])]
    divided = [_divide(each, sources, destinations) for each in ways]
    kept = [each for found, _ in divided for each in found]
    spared = [each for _, found in divided for each in found]
    if len(kept) < 2:
        return kept, spared
    either = ranges.merged(sources + destinations)
    rest = (
        part
        for each in kept
        for part in (
            replace(each, source=each.source.only(either)),
            _Way(each.source.without(either), "->", each.destination.only(either)),
        )
    )
    return list(
        filter(None, [_Way(one.without(either), "<>", other.without(either)), *rest])
    ), spared


def _divide(way: _Way, sources: Ranges, destinations: Ranges) -> tuple[list[_Way], list[_Way]]:
    """The packets that the rule still acts on, and those that it spares."""
    if way.arrow == "<>":
        return _both_ways(way, sources, destinations)
    source = way.source.without(sources)
    kept = [_Way(source, way.arrow, way.destination.without(destinations))]
    spared = [
        replace(way, source=way.source.only(sources)),
        _Way(source, way.arrow, way.destination.only(destinations)),
    ]
    return list(filter(None, kept)), list(filter(None, spared))


def _keeps_state(rule: Rule) -> bool:
    """Whether other rules may depend on its having matched."""
    return (
        any(not checks for checks, _ in flowbits.uses(rule))
        or "flowint" in rule.keywords
        or any(not value.lstrip().startswith("is") for value in rule.values("dataset"))
        or any(re.search(r",\s*flow:", value) for value in rule.values("pcre"))
    )


def _with_header(rule: Rule, way: _Way, notation: Notation) -> Rule:
    groups = way.source.group, way.destination.group
    start, body = rule.header.split()[:2], rule.text[len(rule.header) :]
    plainly = all(each.is_plain for each in groups) and notation.needs_plain(rule.keywords)
    too_long = ValueError(f"they would make it over {notation.line_max:,} bytes long")
    if any(
        not e.written and len(e.addresses) * len("1.1.1.1,") > notation.line_max for e in groups
    ):
        raise too_long
    for is_plain in (True, False) if plainly else (False,):
        source, destination = (
            each.written
            or notation.write(each.addresses, each.addresses if is_plain else each.cover)
            for each in groups
        )
        words = [*start, source, way.source.ports, way.arrow, destination, way.destination.ports]
        if len((text := " ".join(words) + body).encode()) <= notation.line_max:
            return replace(rule, text=text, written="")
    raise too_long


def _copy(rule: Rule, number: int, notation: Notation) -> Rule:
    options = notation.start_of_copy(number, rule.keywords)
    options += (each for each in rule.options if each[0] != "gid")
    return rule.with_options([*options, ("gid", str(_gid(rule) + number * COPY_GID_STEP))])


def _gid(rule: Rule) -> int:
    return rule.number("gid", 1)


def _rewritten(
    rule: Rule, sources: Ranges, destinations: Ranges, notation: Notation
) -> tuple[list[Rule], list[Rule]]:
    """The rules that act in its place, and those that only keep its state. Raises ValueError."""
    if why := exceptions.obstacle(rule):
        raise ValueError(why)
    _, _, source, source_ports, arrow, destination, destination_ports = rule.header.split()
    whole = _Way(
        _End(notation.read(source), source_ports),
        arrow,
        _End(notation.read(destination), destination_ports),
    )
    kept, spared = _divide(whole, sources, destinations)
    if not spared:
        raise ValueError("the rule matches none of their addresses anyway")
    acting = [
        _with_header(_copy(rule, number, notation) if number else rule, way, notation)
        for number, way in enumerate(kept)
    ]
    silent = [
        _with_header(_copy(flowbits.silenced(rule), number, notation), way, notation)
        for number, way in enumerate(spared if _keeps_state(rule) else [], len(kept) or 1)
    ]
    return acting, silent


def _filters_of(rule: Rule, copy: Rule, filters: list[Rule]) -> Iterator[Rule]:
    """The rule's filters, for its copy."""
    sid = rule.number("sid", 0)
    for each in filters:
        found = _SUBJECT.search(each.text)
        if found and int(found[1]) == _gid(rule) and int(found[2]) in (0, sid):
            subject = f"gen_id {_gid(copy)}, sig_id {found[2]}"
            yield replace(each, text=_SUBJECT.sub(subject, each.text, 1))


def apply(
    statements: list[Rule], given: list[RuleException], notation: Notation
) -> tuple[list[Rule], list[str]]:
    """What the engine is to have, and notes. A rule that cannot be rewritten stays as it is."""
    if not given:
        return statements, []
    wanted = exceptions.by_rule(given)
    filters = [each for each in statements if each.is_filter]
    result, notes = [], []
    more_filters: dict[str, Rule] = {}
    for rule in statements:
        if rule.is_filter or not (own := wanted.get(rule.identity or "")):
            result.append(rule)
            continue
        sources, destinations = _excepted(own, "by_src"), _excepted(own, "by_dst")
        if sources != destinations and (why := notation.confuses_ends(rule)):
            sources = destinations = ranges.merged(sources + destinations)
            notes.append(
                f"{NOTE_START}{rule.identity} apply to both source and destination, since {why}"
            )
        try:
            acting, silent = _rewritten(rule, sources, destinations, notation)
        except ValueError as error:
            notes.append(f"{NOTE_START}{rule.identity} have no effect: {error}")
            result.append(rule)
            continue
        if not acting:
            notes.append(f"{NOTE_START}{rule.identity} leave it no address to act on")
        result += acting + silent
        for copy in acting[1:]:
            more_filters |= {new.text: new for new in _filters_of(rule, copy, filters)}
    return [*result, *more_filters.values()], notes
