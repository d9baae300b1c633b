"""Reads the language of firewall rules and `match` patterns. See docs/reference/firewall.md."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeVar, cast

from appliance.chain.groups import SIGN, Part, Selection
from appliance.core import networks, ranges
from appliance.core.names import NAME
from appliance.core.networks import EVERYWHERE
from appliance.core.ranges import Range, Ranges
from appliance.lists.kinds import Kind

Action = Literal["allow", "deny", "reject"]

_ACTIONS = ("allow", "deny", "reject")
FORM = (
    "allow|deny|reject [inbound|outbound] [vlan VLANS] PROTOCOL [from ADDRESSES [port PORTS]] "
    "[to ...] [type N] [log] [comment TEXT]"
)
COMMENT_MAX = 200
BOTH_SIDES = 3

# Protocols are as in dataplane/lib/match/acl.h.
PROTOCOLS: dict[int, Range] = {4: (0, 255), 6: (256, 511)}
ALL_IP: Range = (0, 511)
NOT_IP: Range = (512, 513)
ALL_PORTS: Range = (0, 65535)
ALL_VLANS: Range = (0, 4095)

_SIDES = {"outbound": 1, "inbound": 2}
_NUMBERS = {"tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132}
_ICMP4, _ICMP6 = 1, 256 + 58
_NAMED: dict[str, Ranges] = {
    "ip": (ALL_IP,),
    "any": (ALL_IP,),
    "icmp": ((_ICMP4, _ICMP4), (_ICMP6, _ICMP6)),
    "icmp6": ((_ICMP6, _ICMP6),),
    "icmpv6": ((_ICMP6, _ICMP6),),
    "pppoe": ((512, 512),),
    "other": ((513, 513),),
} | {name: ((n, n), (256 + n, 256 + n)) for name, n in _NUMBERS.items()}
_WITH_PORTS = ranges.merged(_NAMED["tcp"] + _NAMED["udp"])

_COMMENT = re.compile(r"(?:^| )(?:comment\b:?|#) ?(.*)", re.IGNORECASE)
_WORD = re.compile(rf"(?P<group>{SIGN}[^ ,]*)| ?[,-] ?|[A-Z]+")
"""What is kept as it is written, what loses the spaces around it, and what loses its case."""
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Numbers:
    ranges: Ranges
    items: int = 1
    """What the list counts for in the limit on combinations."""
    selection: Selection | None = None
    """For ports of which some are in groups. `ranges` then has all that they might be."""


@dataclass(frozen=True)
class Addresses:
    """Each part has ranges, the words home and external, and groups as they are written."""

    listed: tuple[Range | str, ...] = EVERYWHERE
    excepted: tuple[Range | str, ...] = ()


@dataclass(frozen=True)
class End:
    addresses: Addresses = Addresses()
    ports: Numbers = Numbers((ALL_PORTS,))
    """ICMP has its type for the destination's."""


@dataclass(frozen=True)
class Rule:
    action: Action
    sides: int
    vlans: Numbers
    protocols: Numbers
    source: End
    destination: End
    comment: str
    log: bool = False

    @property
    def is_for_ip(self) -> bool:
        return not ranges.within(self.protocols.ranges, NOT_IP)

    def groups(self) -> Iterator[tuple[str, Kind]]:
        """The name of each, and the kind of list that it must be."""
        for end in (self.source, self.destination):
            for item in filter(is_group, end.addresses.listed + end.addresses.excepted):
                yield str(item).removeprefix(SIGN), Kind.ADDRESSES
            for name in end.ports.selection.names if end.ports.selection else ():
                yield name, Kind.PORTS


def is_group(item: Range | str) -> bool:
    return isinstance(item, str) and item.startswith(SIGN)


def _group(text: str) -> str:
    if not NAME.fullmatch(text.removeprefix(SIGN)):
        raise ValueError(f"{text[:40]!r} is not a group. Write a list's name, like {SIGN}servers")
    return text


def _address(text: str) -> tuple[Range | str, ...]:
    if text == "any":
        return EVERYWHERE
    if is_group(text):
        return (_group(text),)
    return (text if text in ("home", "external") else networks.span(text),)


def _number(text: str, what: str, highest: int) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > highest:
        raise ValueError(f"{text!r} is not {what}. Use a number from 0 to {highest}")
    return int(text)


def _range(text: str, article: str, noun: str, highest: int) -> Ranges:
    if text == "any":
        return ((0, highest),)
    parts = re.split("[-:]", text, maxsplit=1)
    ends = [_number(part, f"{article} {noun}", highest) for part in parts]
    if ends[0] > ends[-1]:
        raise ValueError(f"the {noun} range {text} is backwards. Put the lower {noun} first")
    return ((ends[0], ends[-1]),)


def _port(text: str) -> Ranges:
    return _range(text, "a", "port", ALL_PORTS[1])


def _port_or_group(text: str) -> tuple[Range | str, ...]:
    return (_group(text),) if is_group(text) else _port(text)


def _icmp_type(text: str) -> Ranges:
    return _range(text, "an", "ICMP type", 255)


def _vlan(text: str) -> Ranges:
    return ((0, 0),) if text == "none" else _range(text, "a", "VLAN", ALL_VLANS[1])


def _protocol(text: str) -> Ranges:
    if text in _NAMED:
        return _NAMED[text]
    if not text.isdigit():
        names = ", ".join(("ip", "icmp", "icmp6", *_NUMBERS, "pppoe", "other"))
        raise ValueError(f"{text!r} is not a protocol. Use {names} or a number")
    number = _number(text, "a protocol", 255)
    return tuple((first + number, first + number) for first, _ in PROTOCOLS.values())


def _tidied(found: re.Match[str]) -> str:
    return found["group"] or found[0].strip().lower()


class _Words:
    def __init__(self, text: str) -> None:
        spaced = " ".join(text.replace("!", " not ").split())
        self._left = _WORD.sub(_tidied, spaced).split()[::-1]

    def take(self, what: str) -> str:
        if not self._left:
            raise ValueError(f"{what} is missing. The form is: {FORM}")
        return self._left.pop()

    def skip(self, *words: str) -> str | None:
        return self._left.pop() if self._left and self._left[-1] in words else None

    def keyword(self, *words: str) -> bool:
        """Skips one. `not port 80` is left as if it had been `port not 80`."""
        if len(self._left) > 1 and self._left[-1] == "not" and self._left[-2] in words:
            del self._left[-2]
            return True
        return self.skip(*words) is not None

    def _items(self, what: str) -> list[str]:
        items = self.take(what).split(",")
        if "not" in items:
            raise ValueError("`not` is for a whole list. To leave a part out, write `A except B`")
        return items

    def selection(self, what: str) -> tuple[list[str], list[str]]:
        """The items of a list, and those that are taken out of it."""
        if self.skip("not"):
            return ["any"], self._items(what)
        listed = self._items(what)
        return listed, self._items("the list after 'except'") if self.skip("except") else []

    def finish(self) -> None:
        if self._left:
            raise ValueError(f"{self._left[-1]!r} is out of place. The form is: {FORM}")


def _each(read: Callable[[str], tuple[_Item, ...]], items: list[str]) -> tuple[_Item, ...]:
    return tuple(part for item in items for part in read(item))


def _numbers(words: _Words, what: str, read: Callable[[str], Ranges]) -> Numbers:
    return _written_out(*words.selection(what), what, read)


def _written_out(
    listed: list[str], excepted: list[str], what: str, read: Callable[[str], Ranges]
) -> Numbers:
    if any(map(is_group, listed + excepted)):
        raise ValueError(f"{what} cannot be a group. Only addresses and ports can")
    found = ranges.merged(_each(read, listed))
    if not excepted:
        return Numbers(found, len(listed))
    found = ranges.without(found, ranges.merged(_each(read, excepted)))
    if not found:
        raise ValueError(
            f"nothing is left of {what} after the exclusions, so it can match nothing. Exclude less"
        )
    return Numbers(found, len(found))


def _ports(words: _Words) -> Numbers:
    listed, excepted = words.selection("the port")
    if not any(map(is_group, listed + excepted)):
        return _written_out(listed, excepted, "the port", _port)
    parts = (Part.of(_each(_port_or_group, items)) for items in (listed, excepted))
    selection = Selection(Kind.PORTS, *parts)
    if not selection.bounds():
        raise ValueError(
            "nothing is left of the port after the exclusions, so it can match nothing. Exclude "
            "less"
        )
    return Numbers(selection.bounds(), selection=selection)


def _end(words: _Words, keyword: str, protocols: Numbers) -> End:
    if not words.keyword(keyword):
        return End()
    if ranges.within(protocols.ranges, NOT_IP):
        raise ValueError("pppoe and other are not IP, so they have no addresses")
    listed, excepted = words.selection(f"the address after {keyword!r}")
    addresses = Addresses(_each(_address, listed), _each(_address, excepted))
    if not words.keyword("port", "ports"):
        return End(addresses)
    if not ranges.covers(_WITH_PORTS, protocols.ranges):
        raise ValueError("only tcp and udp rules have ports. Write a rule for each")
    return End(addresses, _ports(words))


def _with_types(words: _Words, rule: Rule) -> Rule:
    if rule.protocols.ranges not in (_NAMED["icmp"], _NAMED["icmp6"], _protocol("58")):
        raise ValueError("only icmp and icmp6 rules have a type")
    return replace(
        rule,
        protocols=Numbers(rule.protocols.ranges[:1]),  # the versions number their types differently
        destination=End(rule.destination.addresses, _numbers(words, "the type", _icmp_type)),
    )


def split_comment(text: str) -> tuple[str, str]:
    """A rule on one line without its comment, and the comment."""
    line = " ".join(text.split())
    if not (found := _COMMENT.search(line)):
        return line, ""
    comment = found[1]
    quoted = len(comment) > 1 and comment[0] == comment[-1] and comment[0] in "'\""
    return line[: found.start()], comment[1:-1] if quoted else comment


def parse_rule(text: str) -> Rule:
    """Raises ValueError, with the cure, for a rule that is not valid."""
    text, comment = split_comment(text)
    if len(comment) > COMMENT_MAX or not comment.isprintable():
        raise ValueError(f"a comment may have {COMMENT_MAX} characters, all of them printable")
    words = _Words(text)
    action = words.take("the action")
    if action not in _ACTIONS:
        raise ValueError(f"{action!r} is not an action. Start the rule with allow, deny or reject")
    log_first = words.skip("log")
    sides = _SIDES.get(words.skip(*_SIDES) or "", BOTH_SIDES)
    has_vlans = words.keyword("vlan")
    vlans = _numbers(words, "the VLAN", _vlan) if has_vlans else Numbers((ALL_VLANS,))
    protocols = _numbers(words, "the protocol", _protocol)
    source, destination = _end(words, "from", protocols), _end(words, "to", protocols)
    rule = Rule(cast(Action, action), sides, vlans, protocols, source, destination, comment)
    if words.keyword("type"):
        rule = _with_types(words, rule)
    if not has_vlans and words.keyword("vlan"):
        rule = replace(rule, vlans=_numbers(words, "the VLAN", _vlan))
    if log_first or words.skip("log"):
        if action == "allow" and not rule.is_for_ip:
            raise ValueError("`log` works only for IP traffic. Remove it from this rule")
        rule = replace(rule, log=True)
    words.finish()
    return rule


def parse_pattern(text: str) -> Rule:
    """A rule without its action, as in a step's `match`."""
    try:
        rule = parse_rule(f"allow {text}")
    except ValueError as error:
        message = str(error).replace(f"{'|'.join(_ACTIONS)} ", "").replace(" [log]", "")
        raise ValueError(message) from None
    if rule.log:
        raise ValueError("a pattern cannot `log`. Use `log` in a firewall rule instead")
    if not rule.is_for_ip:
        raise ValueError(
            "a pattern can match only IP traffic. Use a firewall rule for other frames"
        )
    return rule
