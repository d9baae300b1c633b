"""A rule set or a list as a YAML file: what the two have in common."""

import difflib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, create_model

from appliance.core import progress, yaml_files
from appliance.core.database import Connection
from appliance.core.errors import BadInputError, FieldError, Location, NotFoundError, TandemError
from appliance.core.models import Model
from appliance.core.yaml_files import Format, Lines, PlacedError
from appliance.sets import declared, public_feeds, versions, yaml_text
from appliance.sets.declared import Context, Entry, Reader, Wanted
from appliance.sets.sources import SOURCES_MAX, AnySource

ROOM = 8
"""Times that of a chain file, for local rules and imported tuning."""
FORMAT = Format(
    "set file",
    "To empty the set, write `version: 1`",
    version=1,
    size_max=ROOM * yaml_files.SIZE_MAX,
    values_max=ROOM * yaml_files.VALUES_MAX,
)

_Recipe = TypeVar("_Recipe", bound=BaseModel)
_Content = TypeVar("_Content")


class SetFile(Model):
    yaml: str
    warnings: list[str] = Field(description="What another host would need beside it.")


class Loading(Model):
    """What a file changes, or would change."""

    difference: list[str] = Field(description="Lines of a unified diff of the two as files.")
    added: int = Field(description="Rules that are on, or entries.")
    removed: int
    modified: int = Field(description="Rules with another text or action.")
    notes: list[str]


@dataclass(frozen=True)
class Request:
    """To load a file."""

    path: Path
    """For messages."""
    text: str
    folder: Path | None
    """None for a file that may not name the host's files and variables."""
    dry_run: bool = False
    force: bool = False
    """Accept a source that has shrunk."""
    based_on: int | None = None


def model_of(recipe: type[_Recipe], entry: type[Entry]) -> type[_Recipe]:
    """A file has the keys of its recipe, so a new field needs nothing here."""
    sources: Any = (list[entry], Field(default=[], max_length=SOURCES_MAX))  # type: ignore[valid-type]
    return create_model("File", __base__=recipe, sources=sources)


def _entry(wanted: Wanted[Any, Any], context: Context, model: type[Entry]) -> dict[str, Any]:
    own = {
        key: getattr(wanted.source, key) for key in model.model_fields.keys() - Entry.model_fields
    }
    made = model.model_construct(**declared.keys_of(wanted, context), **own)
    return made.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class Writer:
    context: Context
    entry: type[Entry]
    polish: Callable[[dict[str, Any]], dict[str, Any]]
    """Puts a recipe's keys and values as a person would."""

    def _document(self, recipe: BaseModel, sources: Sequence[Wanted[Any, Any]]) -> dict[str, Any]:
        given = recipe.model_dump(mode="json", exclude_defaults=True, exclude={"sources"})
        if sources:
            given["sources"] = [_entry(each, self.context, self.entry) for each in sources]
        ordered = {key: given[key] for key in type(recipe).model_fields if key in given}
        return {"version": FORMAT.version} | self.polish(ordered)

    def text(self, recipe: BaseModel, sources: Sequence[Wanted[Any, Any]]) -> str:
        return yaml_text.dump(self._document(recipe, sources))

    def export(self, recipe: Any, public: Collection[str]) -> SetFile:
        """`public` names the feeds whose whole address the user wants written."""
        sources = declared.as_stored(self.context.name, recipe.sources)
        for label in set(public) - {each.source.name for each in sources if each.feed}:
            raise NotFoundError(f"{self.context.name} has no feed {label}")
        sources = [_made_public(each) if each.source.name in public else each for each in sources]
        document = self._document(recipe, sources)
        needs = zip(sources, document.get("sources", []), strict=True)
        warnings = [line for each, keys in needs for line in _needs(each.source.name, keys)]
        if len((text := yaml_text.dump(document)).encode()) > FORMAT.size_max:
            warnings.append(f"it is over {FORMAT.size_max >> 20} MiB, so it cannot be loaded")
        return SetFile(yaml=text, warnings=warnings)


def _made_public(wanted: Wanted[AnySource, Any]) -> Wanted[AnySource, Any]:
    assert wanted.feed
    if public_feeds.has_login(wanted.feed.url):
        raise BadInputError(f"the address of {wanted.source.name} has a login, so it is not public")
    return replace(wanted, feed=replace(wanted.feed, public=True, address_from=""))


def _needs(label: str, keys: dict[str, Any]) -> Iterator[str]:
    if "upload" in keys:
        yield (
            f"{label} was uploaded, and the file does not hold it. For another host, put it beside "
            "the file and write `path` for `upload`"
        )
    if "address_from" in keys:
        yield (
            f"the address of {label} may hold a credential, so another host must supply it in "
            f"{keys['address_from']}. If it is public, export with `--public {label}`"
        )
    if "token_from" in keys:
        yield f"another host needs the token of {label} in {keys['token_from']}"


@dataclass(frozen=True)
class Parsed(Generic[_Recipe]):
    request: Request
    content: _Recipe
    """Its `sources` are entries."""
    lines: Lines

    def error(self, location: Location, message: str) -> PlacedError:
        return PlacedError(self.request.path, self.lines, [(location, message)])

    @contextmanager
    def at(self, *location: str | int) -> Iterator[None]:
        """Puts the line before any error."""
        try:
            yield
        except FieldError as error:
            raise self.error((*location, *error.location), str(error)) from None
        except BadInputError as error:
            raise self.error(location, str(error)) from None
        except TandemError as error:
            where = yaml_files.place(self.request.path, self.lines, location)
            raise TandemError(f"{where}: {error}") from None

    def sources(self, reader: Reader[AnySource, _Content]) -> list[Wanted[AnySource, _Content]]:
        found: dict[str, Wanted[AnySource, _Content]] = {}
        entries: list[Entry] = dict(self.content)["sources"]
        for index, entry in enumerate(entries):
            progress.stage("Reading the sources", index, len(entries))
            with self.at("sources", index):
                wanted = reader.wanted(entry)
                if found.setdefault(label := wanted.source.name, wanted) is not wanted:
                    raise BadInputError(f"two sources are called {label}. Give this one a `name`")
        return list(found.values())


def parse(request: Request, model: type[_Recipe]) -> tuple[Parsed[_Recipe], Any]:
    """Also returns the file's own keys and values."""
    data, lines = FORMAT.document(request.path, request.text)
    schema = model.model_json_schema()
    data = yaml_text.loosened(data, schema, schema)
    return Parsed(request, yaml_files.validated(model, data, request.path, lines), lines), data


def difference(before: str, after: str) -> list[str]:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2)
    return ["..." if line.startswith("@@") else line for line in list(lines)[3:]]


def source_notes(
    before: Sequence[AnySource], after: Sequence[AnySource], wanted: Sequence[Wanted[Any, Any]]
) -> list[str]:
    """What the two files cannot show."""
    had, has = (
        {each.name: each.model_dump(exclude={"kind", "location"}) for each in sources}
        for sources in (before, after)
    )
    changed = (label for label, content in has.items() if had.get(label, content) != content)
    notes = [each.note for each in wanted if each.note]
    return notes + [f"{label} has new content" for label in changed]


def rehearse(make: Callable[[Connection, _Recipe], _Recipe], recipe: _Recipe) -> None:
    """Makes a change, and stores nothing of it."""
    with versions.connect() as db:
        db.execute("BEGIN IMMEDIATE")
        try:
            make(db, recipe)
        finally:
            db.rollback()
