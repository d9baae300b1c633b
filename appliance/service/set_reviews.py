"""Where a rule set or a list stands, so that a change can be refused once that is out of date."""

import hashlib
from collections.abc import Callable
from typing import Protocol

from appliance.core.errors import ConflictError
from appliance.service import usage
from appliance.service.cluster_changes import chains as cluster_chains
from appliance.sets import versions
from appliance.sets.standing import Standing


class _Saved(Protocol):
    @property
    def version(self) -> int: ...


def standing(name: str) -> Standing:
    """The caller has made sure that there is a rule set or a list of that name."""
    newest, chains = versions.latest().get(name, 0), usage.users([name])[name]
    here = {each.chain for each in chains if each.running}
    elsewhere = sorted(set(cluster_chains.users_of(name)) - here)
    facts = (name, newest, [(e.chain, e.running) for e in chains if e.running], elsewhere)
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    return Standing(name=name, version=newest, chains=chains, elsewhere=elsewhere, digest=digest)


def confirm(name: str, reviewed: str | None) -> int | None:
    """Returns the newest version, if the digest that was `reviewed` is still that of the set."""
    if reviewed is None:
        return None
    if (now := standing(name)).digest != reviewed:
        raise ConflictError(
            f"{name}, or a chain that uses it, has changed since you reviewed it, so nothing was "
            "done. Review it again"
        )
    return now.version


def roll_back(
    save: Callable[[str, int, int | None], _Saved],
    name: str,
    number: int,
    based_on: int | None,
    reviewed: str | None,
) -> int:
    """Has `save` make an earlier version the newest, and returns its new number."""
    if (newest := confirm(name, reviewed)) is not None:
        versions.check_unchanged(name, newest, based_on)
    return save(name, number, based_on if newest is None else newest).version
