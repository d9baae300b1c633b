"""The addresses in a rule's header as numbers, and back. The engines read one text differently."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from appliance.core import networks, ranges
from appliance.core.networks import EVERYWHERE
from appliance.core.ranges import Ranges
from appliance.rules.syntax import Rule

DEPTH_MAX = 32
ITEMS_MAX = 100_000

IPV4: Ranges = (networks.ADDRESSES[4],)
IPV6: Ranges = (networks.ADDRESSES[6],)


def of_item(text: str) -> Ranges:
    """An address, a network, FIRST-LAST or `any`. Raises ValueError."""
    if text.lower() == "any":
        return EVERYWHERE
    first, _, last = text.partition("-")
    low, high = networks.span(first)[0], networks.span(last or first)[1]
    if low > high or (":" in first) != (":" in (last or first)):
        raise ValueError(f"{text} is no range")
    return ((low, high),)


def _networks(addresses: Ranges) -> Iterator[str]:
    return (text for each in addresses for text in networks.texts(each))


def _carved(addresses: Ranges, cover: Ranges) -> Iterator[str]:
    """Networks of the cover, each with the holes in it. No hole is as wide as its network."""
    for network in _networks(cover):
        whole = (networks.span(network),)
        if (holes := ranges.without(whole, addresses)) != whole:
            yield network
            yield from (f"!{hole}" for hole in _networks(holes))


def _items(text: str) -> Iterator[str]:
    """Split at the commas that no bracket holds."""
    depth = start = 0
    for at, letter in enumerate(text):
        depth += (letter == "[") - (letter == "]")
        if letter == "," and depth == 0:
            yield text[start:at]
            start = at + 1
    yield text[start:]


@dataclass(frozen=True)
class Group:
    addresses: Ranges
    cover: Ranges
    """What its negations were taken from."""
    is_plain: bool
    """It has neither a negation nor a range."""
    written: str = field(default="", compare=False)
    """While it is as a rule has it."""

    def narrowed(self, addresses: Ranges, cover: Ranges) -> "Group":
        return self if addresses == self.addresses else Group(addresses, cover, self.is_plain)


class Notation:
    """An engine's way with groups of addresses."""

    def __init__(self, variables: Mapping[str, str], line_max: int) -> None:
        self.line_max = line_max
        self._variables = variables
        self._items_left = 0
        self._is_plain = True

    def _negated(self, named: Ranges, negated: Ranges) -> tuple[Ranges, Ranges]:
        """What `![...]` adds to the named and to the negated addresses of the list around it."""
        raise NotImplementedError

    def _cover(self, named: Ranges, negated: Ranges) -> Ranges:
        """What the negated addresses are taken from."""
        raise NotImplementedError

    def _item(self, text: str) -> Ranges:
        return of_item(text)

    def _can_say(self, item: str) -> bool:
        return True

    def needs_plain(self, keywords: list[str]) -> bool:
        """Whether a negation would change how a rule with these options runs."""
        return False

    def confuses_ends(self, rule: Rule) -> str | None:
        """Why the engine cannot tell this rule's source from its destination, if so."""
        return None

    def start_of_copy(self, number: int, keywords: list[str]) -> list[tuple[str, str]]:
        """Options for a rule's copy to start with."""
        return []

    def _parts(self, text: str, depth: int) -> tuple[Ranges, Ranges]:
        """The addresses that it names, and those that it negates."""
        self._items_left -= 1
        if depth > DEPTH_MAX or self._items_left < 0:
            raise ValueError("its variables are too large, or refer to each other in a loop")
        if text.startswith("!"):
            self._is_plain = False
            return self._negated(*self._parts(text[1:], depth + 1))
        if text.startswith("$"):
            if text[1:] not in self._variables:
                raise ValueError(f"{text} is not defined")
            return self._parts(f"[{''.join(self._variables[text[1:]].split())}]", depth + 1)
        if text.startswith("[") and text.endswith("]"):
            parts = [self._parts(each, depth + 1) for each in _items(text[1:-1]) if each]
            named, negated = (ranges.merged(s for each in parts for s in each[n]) for n in (0, 1))
            return named, negated
        self._is_plain &= "-" not in text
        return self._item(text), ()

    def read(self, text: str) -> Group:
        """Raises ValueError, with the cause."""
        self._items_left, self._is_plain = ITEMS_MAX, True
        named, negated = self._parts(text, 0)
        cover = self._cover(named, negated)
        if not (addresses := ranges.without(cover, negated)):
            raise ValueError(f"{text[:60]} holds no address")
        return Group(addresses, cover, self._is_plain, text)

    def write(self, addresses: Ranges, cover: Ranges) -> str:
        """As `cover` less some holes, where the engine can read that."""
        if addresses == EVERYWHERE:
            return "any"
        words: list[str] = []
        for version in (IPV4, IPV6):
            covers = (ranges.common(each, version) for each in (cover, addresses, EVERYWHERE))
            forms = (list(_carved(addresses, each)) for each in covers)
            words += next(each for each in forms if all(map(self._can_say, each)))
        return f"[{','.join(words)}]"
