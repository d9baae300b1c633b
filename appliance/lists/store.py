"""Stored lists: their recipes, and the entries that each version gives."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import Field

from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.core.models import Model
from appliance.lists import coverage
from appliance.lists.kinds import Kind
from appliance.lists.recipe import ListAction, ListRecipe, ListSource
from appliance.sets import versions
from appliance.sets.versions import Holds


class ListCounts(Model):
    entries: int = Field(description="Of all sources and the list's own, less those allowed.")


def pack(entries: list[str]) -> bytes:
    return "\n".join(entries).encode("ascii")


def entries_of(db: Connection, source: ListSource) -> list[str]:
    [(_, digest)] = source.files
    return versions.content(db, digest).decode("ascii").splitlines()


def merged(db: Connection, recipe: ListRecipe) -> list[str]:
    if len(recipe.sources) == 1 and not recipe.local:
        entries = entries_of(db, recipe.sources[0])
    else:
        entries = list(recipe.local)
        for source in recipe.sources:
            entries += entries_of(db, source)
        entries.sort()  # which is quick, since it consists of sorted runs
        entries = list(dict.fromkeys(entries))
    return coverage.less(recipe.kind, entries, recipe.allowed)


@lru_cache(maxsize=4)
def _packed(_store: Path, recipe: str) -> bytes:
    """Packed, since the controller lives long, and a million strings take 70 MB."""
    with versions.connect() as db:
        return pack(merged(db, ListRecipe.model_validate_json(recipe)))


@dataclass(frozen=True)
class StoredList:
    """One version. It may have no entries."""

    name: str
    version: int
    """0 for the empty list that stands before the first."""
    recipe: ListRecipe
    count: int

    def __hash__(self) -> int:
        """So that what a step makes of it can be cached."""
        return hash(self.digest)

    @property
    def kind(self) -> Kind:
        return self.recipe.kind

    @property
    def action(self) -> ListAction:
        return self.recipe.action

    @property
    def exempt(self) -> list[str]:
        return self.recipe.exempt

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.recipe.model_dump_json().encode()).hexdigest()

    def entries(self) -> list[str]:
        """Sorted as text."""
        packed = _packed(versions.path(), self.recipe.model_dump_json())
        return packed.decode("ascii").splitlines()

    @property
    def allowed(self) -> list[str]:
        """Of domains, only those that lie below a listed one. Other kinds have theirs cut out."""
        if self.kind is not Kind.DOMAINS or not self.recipe.allowed:
            return self.recipe.allowed
        entries = self.entries()
        return [each for each in self.recipe.allowed if coverage.covering(self.kind, entries, each)]


def latest() -> dict[str, int]:
    """Each list's newest version."""
    return versions.latest(Holds.LISTS)


def load(name: str, number: int | None = None) -> StoredList:
    """By default its newest version."""
    stored = latest()
    if name not in stored:
        others = f"There are: {', '.join(sorted(stored))}"
        cure = others if stored else "Make it with `tandem lists import`, or in the web UI"
        raise NotFoundError(f"there is no list {name[:40]}. {cure}")
    if number == 0:
        return StoredList(name, 0, ListRecipe(kind=load(name).kind), 0)
    recipe, counts = versions.read(name, number := number or stored[name], Holds.LISTS)
    count = ListCounts.model_validate_json(counts).entries
    return StoredList(name, number, ListRecipe.model_validate_json(recipe), count)
