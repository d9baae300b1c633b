"""Which member is active, for a chain that has addresses of its own.

etcd decides: a standby takes over by changing one key, and the revision of that change numbers its
term. Members repeat the latest term to each other, so one that has lost etcd still learns of it.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from appliance.chain.membership import Hold, PathStatus, Role
from appliance.cluster import identity, members, peers, reports
from appliance.cluster.records import Record
from appliance.cluster.store import Store
from appliance.core import files
from appliance.core.errors import TandemError

SECTION = "path"
"""Of a member's report. It has a Standing for each chain."""
SILENCE_SECONDS = 3
"""An active member that has not been heard for so long is taken for dead."""


class Term(Record):
    member: str = ""
    number: int = 0
    """0 until a member has been active."""


class Standing(Record):
    """What a member says of one of its chains."""

    state: str = "out"
    reason: str | None = "starting"
    role: str = "standby"
    inspects: bool = False
    watched: bool = False
    is_fit: bool = False
    """It could carry the chain's traffic."""
    term: Term = Term()

    @classmethod
    def of(cls, path: PathStatus, hold: Hold | None, term: Term) -> "Standing":
        return cls(**path.model_dump(), is_fit=path.inspects and not hold, term=term)


class Contact:
    """Tells when a member that has been out of touch hears the active one, or hears of it."""

    def __init__(self, active: str) -> None:
        self._active = active
        self._heard: set[str] = set()

    def is_regained(self, active: str, heard: Collection[str]) -> bool:
        is_news = active not in self._heard and (active in heard or active != self._active)
        self._active, self._heard = active, set(heard)
        return is_news


def latest(terms: Iterable[Term]) -> Term:
    return max(terms, key=lambda each: each.number)


def role(name: str, mine: Standing, others: Mapping[str, Standing], may_overlap: bool) -> Role:
    """Where the neighbours watch the links, the old member stays until they use the new one. On
    plain ports that would be a loop, so there the new one waits for the old."""
    if mine.term.member == name:
        rivals = (each for each in others.values() if each.role == "active" and not each.watched)
        return "standby" if mine.role != "active" and any(rivals) else "active"
    successor = others.get(mine.term.member)
    is_awaited = successor is not None and successor.is_fit and successor.state != "in"
    stays = mine.role == "active" and mine.watched and mine.inspects and may_overlap and is_awaited
    return "active" if stays else "standby"


def keeps_quorum_without_this(voters: int) -> bool:
    """Given how many of the other members have a working etcd."""
    return 2 * voters > len(members.known())


def can_lose_a_member() -> bool:
    return keeps_quorum_without_this(len(members.others()))


def is_heard_by_another(holder: str, askable: set[str]) -> bool:
    """Then only the link between that member and this one is broken."""
    for member in (each for each in members.others() if each.name in askable):
        with suppress(TandemError, ValueError, KeyError):
            if (
                reports.View.model_validate(peers.ask(member, reports.VIEW, {}))
                .members[holder]
                .current
            ):
                return True
    return False


def _key(chain: str) -> str:
    return f"active/{chain}"


def read(store: Store, chain: str) -> Term:
    if not (entry := store.get(_key(chain))):
        return Term()
    return Term(member=Term.model_validate_json(entry.value).member, number=entry.revision)


def claim(store: Store, chain: str, name: str, after: Term) -> Term:
    """Returns the term that then holds, which is another member's if that came first."""
    store.swap(_key(chain), after.number, Term(member=name).model_dump_json())
    return read(store, chain)


def _note(chain: str) -> Path:
    return identity.folder() / "active" / f"{chain}.json"


def remembered(chain: str) -> Term:
    """For a member that starts without a quorum."""
    try:
        return Term.model_validate_json(_note(chain).read_bytes())
    except (FileNotFoundError, ValueError):
        return Term()


def remember(chain: str, term: Term) -> None:
    _note(chain).parent.mkdir(mode=0o700, exist_ok=True)
    files.write(_note(chain), term.model_dump_json())
