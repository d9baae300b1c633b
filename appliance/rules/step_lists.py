"""The stored lists that an inspect step matches, and what their rules have in common."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from appliance.chain.fields import FieldError
from appliance.core import networks, ranges
from appliance.core.ranges import Ranges
from appliance.lists import home
from appliance.lists.kinds import Kind
from appliance.lists.store import StoredList
from appliance.rules.syntax import Rule

FIRST_SID, BLOCKS, BLOCK_SIDS = 2_000_000_000, 14_000_000, 10
"""Above the ranges that publishers use, and below 2^31."""
METADATA_KEY = "tandem_list"


def sids(name: str) -> range:
    """Those of a list's rules. They depend on nothing but its name."""
    block = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % BLOCKS
    first = FIRST_SID + block * BLOCK_SIDS
    return range(first, first + BLOCK_SIDS)


def origin(name: str) -> str:
    """Stands for the file of a list's rules."""
    return f"the list {name}"


@dataclass(frozen=True)
class StepList:
    stored: StoredList
    needs: Sequence[home.Need] = ()
    """What a list of addresses must leave alone in this chain."""

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def kind(self) -> Kind:
        return self.stored.kind

    @property
    def is_on(self) -> bool:
        """Otherwise it only serves the user's own rules."""
        return self.stored.action != "off"

    def entries(self) -> list[str]:
        entries = self.stored.entries()
        if self.kind is not Kind.ADDRESSES:
            return entries
        return home.overlap(entries, self.needs, self.stored.recipe.allowed).spare(entries)

    @cached_property
    def exempt(self) -> Ranges:
        return ranges.merged(map(networks.span, self.stored.exempt))

    def rule(self, number: int, header: str, seen: str, tests: str) -> Rule:
        """`number` picks its SID, and `seen` ends its message."""
        return Rule(
            origin(self.name),
            number + 1,
            f'{header} (msg:"Tandem list {self.name}: {seen}"; {tests} '
            f"metadata:{METADATA_KEY} {self.name}; priority:1; "
            f"sid:{sids(self.name)[number]}; rev:1;)",
        )


def check_sids(lists: Sequence[StepList], rules: Iterable[Rule]) -> None:
    """Raises FieldError if a list's SIDs are also another's, or a rule's."""
    owners: dict[str | None, int] = {}
    for position, each in enumerate(lists):
        for sid in sids(each.name):
            if (other := owners.setdefault(f"1:{sid}", position)) != position:
                raise FieldError(
                    ("lists", position),
                    f"{each.name} and {lists[other].name} would have the same SIDs, which come "
                    "from their names. Give one of them another name",
                )
    for rule in rules if lists else ():
        if (taken := owners.get(rule.identity)) is not None:
            own = sids(name := lists[taken].name)
            raise FieldError(
                ("lists", taken),
                f"the SIDs {own[0]} to {own[-1]} belong to {name}, and {rule.file}:{rule.line} "
                "has one of them. Give that rule another",
            )
