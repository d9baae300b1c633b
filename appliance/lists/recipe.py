"""All that a user has said about a stored list. Each version keeps one."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from appliance.lists.kinds import Kind
from appliance.sets.sources import SOURCES_MAX, Source

TYPED_MAX = 20_000
"""Of each sort of entry that a user types."""
EXEMPT_MAX = 100

ListAction = Literal["alert", "drop", "off"]
Part = Literal["local", "allowed", "exempt"]
"""Those of a recipe that hold typed entries."""


def kind_of_part(kind: Kind, part: Part) -> Kind:
    """What that part holds, in a list of this kind."""
    return Kind.ADDRESSES if part == "exempt" else kind


class ListSource(Source):
    """Its one file has its entries, one on each line, in order."""

    column: str | None = None
    """In a table or in JSON, if the user has named it."""
    entries: int = 0
    form: str = ""
    skipped: int = 0
    notes: list[str] = Field(default=[])


class ListRecipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    kind: Kind
    action: ListAction = "alert"
    """In an inspect step."""
    sources: list[ListSource] = Field(default=[], max_length=SOURCES_MAX)
    local: list[str] = Field(default=[], max_length=TYPED_MAX)
    """The user's own entries."""
    allowed: list[str] = Field(default=[], max_length=TYPED_MAX)
    """Never listed, whatever a source says."""
    exempt: list[str] = Field(default=[], max_length=EXEMPT_MAX)
    """The hosts and networks to whose traffic the list is not applied."""

    def but(self, **changes: object) -> "ListRecipe":
        return ListRecipe.model_validate(dict(self) | changes)


@dataclass(frozen=True)
class Choices:
    """What a user may say of a new source."""

    label: str | None = None
    kind: Kind | None = None
    """By default the list's, or what the content shows."""
    column: str | None = None
    action: ListAction | None = None
    """For the whole list."""
    based_on: int | None = None
    """The version that must be the newest. 0 if there must be no such list yet."""
