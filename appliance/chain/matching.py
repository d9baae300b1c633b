"""The firewall's rule language, and its translation into the boxes that rte_acl matches."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network, summarize_address_range
from itertools import product
from typing import Any

Network = IPv4Network | IPv6Network
PortRange = tuple[int, int]

FORM = "allow|deny [inbound|outbound] PROTOCOL [from ADDRESSES [port PORTS]] [to ...] [type N]"
ALL_PORTS: PortRange = (0, 65535)
EVERYWHERE: tuple[Network, ...] = (ip_network("0.0.0.0/0"), ip_network("::/0"))
ANY_PROTOCOL = -1
BOTH_SIDES = 3

_ACTIONS = {"allow": True, "deny": False}
_SIDES = {"outbound": 1, "inbound": 2}
_PROTOCOLS = {"tcp": 6, "udp": 17, "gre": 47, "esp": 50, "sctp": 132}
_ICMP = {4: 1, 6: 58}


@dataclass(frozen=True)
class End:
    addresses: tuple[Network | str, ...] = EVERYWHERE
    """Networks, or the words home and external."""
    ports: tuple[PortRange, ...] = (ALL_PORTS,)


@dataclass(frozen=True)
class Rule:
    allow: bool
    sides: int
    protocols: dict[int, int]
    """The protocol's number for each IP version that the rule covers."""
    source: End
    destination: End


def parse_network(text: str) -> Network:
    try:
        if "%" in text:
            raise ValueError
        return ip_network(text, strict=False)
    except ValueError:
        raise ValueError(
            f"{text!r} is not an address or network. Write one like 10.0.0.0/8 or 2001:db8::/32"
        ) from None


def _number(text: str, what: str, highest: int) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > highest:
        raise ValueError(f"{text!r} is not {what}. Use a number from 0 to {highest}")
    return int(text)


def _port_range(text: str) -> PortRange:
    if text == "any":
        return ALL_PORTS
    ends = [_number(part, "a port", 65535) for part in re.split("[-:]", text, maxsplit=1)]
    if ends[0] > ends[-1]:
        raise ValueError(f"the port range {text} is backwards. Put the lower port first")
    return ends[0], ends[-1]


def _addresses(text: str) -> tuple[Network | str, ...]:
    found: list[Network | str] = []
    for item in text.split(","):
        if item == "any":
            found += EVERYWHERE
        else:
            found.append(item if item in ("home", "external") else parse_network(item))
    return tuple(found)


def _protocols(word: str) -> dict[int, int]:
    if word == "icmp":
        return dict(_ICMP)
    if word in ("icmp6", "icmpv6"):
        return {6: _ICMP[6]}
    if word in ("ip", "any"):
        number = ANY_PROTOCOL
    elif word in _PROTOCOLS:
        number = _PROTOCOLS[word]
    elif word.isdigit():
        number = _number(word, "a protocol", 255)
    else:
        raise ValueError(
            f"{word!r} is not a protocol. Use ip, icmp, icmp6, {', '.join(_PROTOCOLS)} or a number"
        )
    return {4: number, 6: number}


class _Words:
    def __init__(self, text: str) -> None:
        self._left = re.sub(r"\s*([,-])\s*", r"\1", text.lower()).split()[::-1]

    def take(self, what: str) -> str:
        if not self._left:
            raise ValueError(f"{what} is missing. The form is: {FORM}")
        return self._left.pop()

    def skip(self, *words: str) -> str | None:
        return self._left.pop() if self._left and self._left[-1] in words else None

    def finish(self) -> None:
        if self._left:
            raise ValueError(f"{self._left[-1]!r} is out of place. The form is: {FORM}")


def _end(words: _Words, keyword: str, protocols: dict[int, int]) -> End:
    if not words.skip(keyword):
        return End()
    addresses = _addresses(words.take(f"the address after {keyword!r}"))
    if not words.skip("port", "ports"):
        return End(addresses)
    if protocols[6] not in (_PROTOCOLS["tcp"], _PROTOCOLS["udp"]):
        raise ValueError("only tcp and udp rules have ports. Write a rule for each")
    return End(addresses, tuple(map(_port_range, words.take("the port").split(","))))


def parse_rule(text: str) -> Rule:
    """Raises ValueError, with the cure, for a rule that is not valid."""
    words = _Words(text)
    action = words.take("the action")
    if action not in _ACTIONS:
        raise ValueError(f"{action!r} is not an action. Start the rule with allow or deny")
    sides = _SIDES.get(words.skip(*_SIDES) or "", BOTH_SIDES)
    protocols = _protocols(words.take("the protocol"))
    source = _end(words, "from", protocols)
    destination = _end(words, "to", protocols)
    if words.skip("type"):
        if protocols[6] != _ICMP[6]:
            raise ValueError("only icmp and icmp6 rules have a type")
        version = min(protocols)  # the two versions number their types differently
        protocols = {version: protocols[version]}
        kind = _number(words.take("the type"), "an ICMP type", 255)
        destination = End(destination.addresses, ((kind, kind),))
    words.finish()
    return Rule(_ACTIONS[action], sides, protocols, source, destination)


def parse_pattern(text: str) -> Rule:
    """A rule without its action, as in a step's `match`."""
    try:
        return parse_rule(f"allow {text}")
    except ValueError as error:
        raise ValueError(str(error).replace("allow|deny ", "")) from None


def outside_of(home: Sequence[Network]) -> list[Network]:
    """Every network that `home` leaves over."""
    rest: list[Network] = []
    for everything in EVERYWHERE:
        inside = [(int(n[0]), int(n[-1])) for n in home if n.version == everything.version]
        start, top = 0, everything.num_addresses
        for first, last in [*sorted(inside), (top, top)]:
            if start < first:
                rest += summarize_address_range(everything[start], everything[first - 1])
            start = max(start, last + 1)
    return rest


def entries(rules: Sequence[Rule], home: Sequence[Network]) -> Iterator[dict[str, Any]]:
    """One entry for each combination of a rule's lists. Rules are numbered from 1."""
    named = {"home": list(home), "external": outside_of(home)}

    def networks(end: End, version: int) -> list[Network]:
        lists = (named[item] if isinstance(item, str) else [item] for item in end.addresses)
        return [network for each in lists for network in each if network.version == version]

    for number, rule in enumerate(rules, 1):
        for version, protocol in rule.protocols.items():
            for source, destination, source_ports, destination_ports in product(
                networks(rule.source, version),
                networks(rule.destination, version),
                rule.source.ports,
                rule.destination.ports,
            ):
                yield {
                    "rule": number,
                    "sides": rule.sides,
                    "proto": protocol,
                    "src": str(source),
                    "dst": str(destination),
                    "sport": source_ports,
                    "dport": destination_ports,
                }
