"""Keeps a list of addresses from cutting off the network that it is meant to protect.

Lists of bogons hold the private networks, multicast and the addresses that DHCP uses. An entry that
covers the whole of such a network does not apply there. A smaller one was listed on purpose, and
does apply.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from appliance.core import networks, ranges
from appliance.core.networks import Network
from appliance.core.ranges import Range
from appliance.core.text import first_few

HOME = "home_net"
NAMED_MAX = 8
"""The entries that one warning names. It counts the others."""

_OF_ANY_LAN = {
    "0.0.0.0": "DHCP",
    "255.255.255.255": "broadcasts",
    "169.254.0.0/16": "link-local addresses",
    "224.0.0.0/4": "multicast",
    "224.0.0.0/24": "multicast",
    "::": "neighbour discovery",
    "fe80::/10": "link-local addresses",
    "fe80::/64": "link-local addresses",
    "ff00::/8": "multicast",
    "ff02::/16": "multicast",
}
_UNIQUE_LOCAL, _UNIQUE_LOCAL_IN_USE = "fc00::/7", "fd00::/8"


class Need(NamedTuple):
    """A network that must stay reachable."""

    addresses: Range
    purpose: str


class _Entry(NamedTuple):
    addresses: Range
    text: str


def needs(home_net: Iterable[Network], own: Iterable[str] = ()) -> tuple[Need, ...]:
    """`own` has the chain's addresses and its routers'."""
    home = [str(network) for network in home_net]
    if _UNIQUE_LOCAL in home:
        home.append(_UNIQUE_LOCAL_IN_USE)
    return (
        *(Need(networks.span(text), HOME) for text in home),
        *(Need(networks.span(text), f"the chain's address {text}") for text in sorted(own)),
        *(Need(networks.span(text), purpose) for text, purpose in _OF_ANY_LAN.items()),
    )


@dataclass(frozen=True)
class Overlap:
    """What a list has to do with a chain's needs."""

    covering: dict[str, list[Need]]
    """The entries that cover needs, each with those."""
    inside: list[str]
    """The entries that are only a part of a network of home_net."""

    def spare(self, entries: Iterable[str]) -> list[str]:
        """The list's entries, with the needs cut out of those that cover them. Not sorted."""
        kept = [text for text in entries if text not in self.covering]
        for text, covered in self.covering.items():
            holes = ranges.merged(need.addresses for need in covered)
            for part in ranges.without((networks.span(text),), holes):
                kept += networks.texts(part)
        return kept

    def named(self) -> str:
        """Such as `10.0.0.0/8 (home_net), 224.0.0.0/3 (broadcasts, multicast)`."""
        purposes: dict[str, dict[str, None]] = {}
        for text, covered in self.covering.items():
            for need in covered:
                is_whole = ranges.covers((networks.span(text),), (need.addresses,))
                name = text if is_whole else f"{next(networks.texts(need.addresses))} in pieces"
                purposes.setdefault(name, {})[need.purpose] = None
        names = [f"{name} ({', '.join(each)})" for name, each in purposes.items()]
        return first_few(names, NAMED_MAX)

    def warnings(self, label: str, verb: str = "blocked", cure: str = "") -> Iterator[str]:
        """`label` is such as `the list firehol`, and `verb` is what happens to a listed address."""
        if self.covering:
            yield (
                f"{label} holds what your own network needs: {self.named()}. Those parts are not "
                f"{verb}" + (f". {cure}" if cure else "")
            )
        if self.inside:
            named = first_few(self.inside, NAMED_MAX)
            yield f"{label} holds addresses inside home_net, which are {verb}: {named}"


def _near(entries: Iterable[str], wanted: Sequence[Need]) -> list[_Entry]:
    """Those that overlap a need, each before those that it holds. Most of a long list is IPv4
    hosts, which their first number rules out."""
    spans = ranges.merged(need.addresses for need in wanted)
    first_numbers = {
        str(number)
        for first, last in ranges.within(spans, networks.ADDRESSES[4])
        for number in range(first >> 24, (last >> 24) + 1)
    }
    found = (
        _Entry(addresses, text)
        for text in entries
        if "/" in text or ":" in text or text.partition(".")[0] in first_numbers
        if ranges.overlaps(spans, addresses := networks.span(text))
    )
    return sorted(found, key=lambda entry: (entry.addresses[0], -entry.addresses[1]))


def _outermost(entries: Iterable[_Entry]) -> Iterator[_Entry]:
    reached = -1
    for entry in entries:
        if entry.addresses[1] > reached:
            reached = entry.addresses[1]
            yield entry


def _covering(near: Sequence[_Entry], need: Range, allowed: Sequence[Range]) -> Iterator[_Entry]:
    """A list may also cover a network in pieces, as it does once a host is allowed in it."""
    first, last = need
    left = [each for each in near if each.addresses[0] <= last and each.addresses[1] >= first]
    while left:
        outer = list(_outermost(left))
        if not ranges.covers(ranges.merged([*(e.addresses for e in outer), *allowed]), (need,)):
            return
        yield from outer
        taken = set(outer)
        left = [each for each in left if each not in taken]


def overlap(entries: Iterable[str], wanted: Sequence[Need], allowed: Iterable[str] = ()) -> Overlap:
    """`allowed` has what the user has cut out of these entries."""
    near, holes = _near(entries, wanted), [networks.span(text) for text in allowed]
    covering: dict[str, list[Need]] = {}
    for need in wanted:
        for entry in _covering(near, need.addresses, holes):
            covering.setdefault(entry.text, []).append(need)
    home = ranges.merged(need.addresses for need in wanted if need.purpose == HOME)

    def is_blocked_inside(entry: _Entry) -> bool:
        spared = ranges.merged(need.addresses for need in covering.get(entry.text, ()))
        left = ranges.without((entry.addresses,), spared)
        return any(ranges.overlaps(home, part) for part in left)

    return Overlap(covering, [entry.text for entry in near if is_blocked_inside(entry)])
