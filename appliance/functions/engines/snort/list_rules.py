"""Lists of addresses as Snort's variables, and the rules that match them.

Its reputation preprocessor has one action and one alert for all lists, so it could name none.
"""

from collections.abc import Iterator, Sequence

from appliance import supported
from appliance.chain.fields import FieldError
from appliance.core import networks, ranges
from appliance.core.networks import EVERYWHERE
from appliance.core.ranges import Ranges
from appliance.functions.engines.snort.notation import SnortNotation
from appliance.lists.kinds import Kind
from appliance.rules.step_lists import StepList, sids
from appliance.rules.syntax import Rule

ENTRIES_MAX = 50_000
"""In all of a step's lists. Snort goes through them one by one for each new flow."""

_LINE_ENTRIES = 500
_FIRST_PACKETS = (("tcp", "flags:S+;"), ("udp", "flow:not_established;"))
"""Snort tests these before the addresses, so later packets cost little, and no flow is held."""
_OTHER_PACKETS = ("ip", "ip_proto:!6; ip_proto:!17;")
_UNSAYABLE = (networks.span("0.0.0.0"), networks.span("::"))
"""Snort takes a network that starts with one of these for every address."""


def check(lists: Sequence[StepList]) -> None:
    """Raises FieldError for what Snort cannot match."""
    total, elsewhere = 0, f"a step with `engine: {supported.DEFAULT_ENGINE}`"
    owners: dict[str, str] = {}
    for position, each in enumerate(lists):
        if (other := owners.setdefault(variable(each).lower(), each.name)) != each.name:
            problem = f"Snort would have one variable for {each.name} and {other}"
            raise FieldError(("lists", position), f"{problem}. Give one of them another name")
        if each.kind is not Kind.ADDRESSES:
            problem = f"{each.name} holds {each.kind}, and Snort matches only addresses"
            raise FieldError(("lists", position), f"{problem}. Move it to {elsewhere}")
        if (total := total + each.stored.count) > ENTRIES_MAX:
            problem = f"Snort's lists may have {ENTRIES_MAX:,} entries in all, and have {total:,}"
            cure = f"Move {each.name} to a blocklist step, or to {elsewhere}"
            raise FieldError(("lists", position), f"{problem}. {cure}")


def variable(source: StepList) -> str:
    """The user's own rules may use it too."""
    return f"LIST_{source.name.replace('-', '__')}"


def _addresses(source: StepList) -> Ranges:
    listed = ranges.merged(map(networks.span, source.entries()))
    return ranges.without(listed, _UNSAYABLE)


def _entries(addresses: Ranges) -> list[str]:
    """A variable with no address gets a reserved one."""
    return [text for span in addresses for text in networks.texts(span)] or ["100::"]


def values(lists: Sequence[StepList]) -> dict[str, str]:
    """Of the variables that the user's own rules may use."""
    return {variable(each): ",".join(_entries(_addresses(each))) for each in lists}


def _definition(name: str, addresses: Ranges) -> Iterator[str]:
    """In parts, since a line has a limit."""
    entries = _entries(addresses)
    parts = {
        f"{name}_PART{start}": ",".join(entries[start : start + _LINE_ENTRIES])
        for start in range(0, len(entries), _LINE_ENTRIES)
    }
    yield from (f"ipvar {part} [{text}]\n" for part, text in parts.items())
    yield f"ipvar {name} [{','.join(f'${part}' for part in parts)}]\n"


def _own_variable(source: StepList) -> str:
    return f"TANDEM_{sids(source.name)[0]}"


def variable_lines(lists: Sequence[StepList]) -> str:
    lines: list[str] = []
    for each in lists:
        addresses = _addresses(each)
        lines += _definition(variable(each), addresses)
        if each.exempt:
            lines += _definition(_own_variable(each), ranges.without(addresses, each.exempt))
    return "".join(lines)


def rules(lists: Sequence[StepList], in_path: bool) -> Iterator[Rule]:
    for source in (each for each in lists if each.is_on):
        action = source.stored.action if in_path else "alert"
        listed = "$" + (_own_variable(source) if source.exempt else variable(source))
        others = SnortNotation({}, 0).write(ranges.without(EVERYWHERE, source.exempt), EVERYWHERE)
        ways = (("to", f"{others} any -> {listed} any"), ("from", f"{listed} any -> {others} any"))
        for row, (protocol, tests) in enumerate((*_FIRST_PACKETS, _OTHER_PACKETS)):
            for column, (word, ends) in enumerate(ways):
                seen = f"traffic {word} a listed address"
                yield source.rule(2 * row + column, f"{action} {protocol} {ends}", seen, tests)
