"""Where the content of a rule set or a list comes from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from appliance.core.errors import BadInputError, NotFoundError
from appliance.sets import feeds
from appliance.sets.versions import Holds

SOURCES_MAX = 64
SHRINKS_FROM = 20
"""A source with this many rules or entries may not lose half of them unasked."""

SourceKind = Literal["built-in", "path", "upload", "feed"]


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: SourceKind
    location: str
    """A feed's has its credentials left out."""
    files: list[tuple[str, str]] = []
    """Each one's origin, or a table's name, and the digest of its content."""

    @classmethod
    def _named(cls, label: str, kind: SourceKind, where: str) -> Self:
        if not (0 < len(label) <= 100 and label.isprintable()) or label in ("local", "filters"):
            raise BadInputError(
                f"{label[:40]!r} cannot name a source. Give it another name (`--as`)", field="label"
            )
        return cls(name=label, kind=kind, location=where.encode(errors="replace").decode())

    @classmethod
    def of_file(cls, path: Path, label: str | None, uploaded: bool) -> Self:
        """An upload is not looked for again."""
        where = "uploaded" if uploaded else str(path.absolute())
        return cls._named(label or path.resolve().name, "upload" if uploaded else "path", where)

    @classmethod
    def of_feed(cls, url: str, label: str | None) -> Self:
        where = feeds.shown(url)
        default = where.rpartition("/")[2].strip(".") or where.split("/")[2].replace(":", "-")
        return cls._named(label or default, "feed", where)


AnySource = TypeVar("AnySource", bound=Source)


def replacing(sources: Sequence[AnySource], source: AnySource) -> list[AnySource]:
    """In the place of any that has its name, or else at the end."""
    return list(({each.name: each for each in sources} | {source.name: source}).values())


def refuse_namesake(sources: Sequence[Source], source: Source) -> None:
    """For one that the user has not named, and that might replace another by chance."""
    for other in sources:
        if other.name == source.name and other.location != source.location:
            raise BadInputError(
                f"the source {other.name} is {other.location}. Give this one a name (`--as`)",
                field="label",
            )


def without(sources: Sequence[AnySource], label: str, name: str, holds: Holds) -> list[AnySource]:
    """A feed's address is kept, for a rollback, until its set is deleted."""
    if all(each.name != label for each in sources):
        raise NotFoundError(f"{name} has no source {label}. See `tandem {holds} show {name}`")
    return [each for each in sources if each.name != label]


def has_shrunk(before: int, after: int) -> bool:
    return before >= SHRINKS_FROM and after < before / 2


def refuse_shrinking(source: Source, before: int, after: int, things: str) -> None:
    if has_shrunk(before, after):
        raise BadInputError(
            f"{source.location} has shrunk from {before:,} {things} to {after:,}. If that is "
            "right, try again and accept it (`--force`)",
            field="force",
        )
