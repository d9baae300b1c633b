"""The sources in a set file: how a stored one is written, and what a written one stands for."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Generic, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, model_validator

from appliance.core import text
from appliance.core.complaints import shape
from appliance.core.database import Connection
from appliance.core.errors import FieldError
from appliance.sets import feeds, public_feeds, schedule, updating, versions
from appliance.sets.feeds import Feed
from appliance.sets.schedule import HOURS_MAX, HOURS_MIN, Schedule
from appliance.sets.sources import AnySource, Source

SECRET_MAX = 8192

_KINDS = ("feed", "path", "upload", "built_in")
_OF_FEEDS = ("public", "address_from", "token_from", "checksum", "every_hours", "apply")

_Content = TypeVar("_Content")
_Text = Annotated[
    str,
    Field(
        min_length=1,
        max_length=SECRET_MAX,
        pattern=shape(r"^[^\x00-\x1f]*$", "it must be one line, without tabs"),
    ),
]


class Entry(BaseModel):
    """One source."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    feed: _Text | None = None
    """A preset, a whole address, or one with `...` for its secret parts."""
    path: _Text | None = None
    upload: _Text | None = None
    built_in: _Text | None = None
    name: _Text | None = None
    public: bool = False
    """The address holds no secret, though it is not plain."""
    address_from: _Text | None = None
    """`$VARIABLE` or a file, as is the next."""
    token_from: _Text | None = None
    checksum: Annotated[
        str,
        Field(
            pattern=shape(
                f"^({feeds.CHECKSUM.pattern})$",
                "write auto, required, none, or an MD5 or SHA-256 digest in lower case",
            )
        ),
    ] = "auto"
    every_hours: float | None = Field(default=None, ge=HOURS_MIN, le=HOURS_MAX)
    apply: bool = False

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"give it one of {', '.join(_KINDS)}")
        for key in () if self.feed else self.model_fields_set.intersection(_OF_FEEDS):
            raise FieldError((key,), "this key is only for feeds. Remove it")
        if self.name and not (self.feed or self.path):
            raise FieldError(("name",), "only a feed or a path can have a name. Remove it")
        if self.apply and not self.every_hours:
            raise FieldError(("apply",), "it needs `every_hours`")
        return self


@dataclass(frozen=True)
class Context:
    """What the sources of one file are read or written with."""

    name: str
    folder: Path | None
    """Where its relative paths start. Without one, no file or variable of the host's is read."""
    presets: Mapping[str, str] = field(default_factory=dict)
    built_in: Collection[str] = ()


@dataclass(frozen=True)
class Wanted(Generic[AnySource, _Content]):
    source: AnySource
    content: _Content | None = None
    """None if it keeps what it has."""
    feed: Feed | None = None
    times: Schedule = field(default_factory=Schedule)
    note: str = ""


def _real(path: Path) -> Path:
    """A link at its end stays, since its name is the source's and its target may change."""
    parent = Path(os.path.realpath(path.parent))
    return Path(os.path.normpath(parent / path.name))


def _written_path(location: str, folder: Path | None) -> str:
    if folder is None:
        return location
    path, start = _real(Path(location)), os.path.realpath(folder)
    if os.path.commonpath([path, start]) == "/":
        return str(path)
    relative = os.path.relpath(path, start)
    return f"./{relative}" if relative.startswith(("$", "~")) else relative


def _given_path(written: str, folder: Path) -> Path:
    return _real(folder.absolute() / os.path.expanduser(written))  # noqa: PTH111, never raises


def _reference(stored: str, context: Context, *words: str) -> str:
    if not stored:
        return "$" + re.sub(r"[^A-Z0-9]+", "_", "_".join(["TANDEM", context.name, *words]).upper())
    return stored if stored.startswith("$") else _written_path(stored, context.folder)


def _feed_keys(source: Source, feed: Feed, context: Context) -> dict[str, Any]:
    preset = next((name for name, url in context.presets.items() if url == feed.url), None)
    keys: dict[str, Any] = {"feed": preset or feed.url, "checksum": feed.checksum}
    if not preset and (feed.address_from or not public_feeds.is_plain(feed.url)):
        if feed.public and not public_feeds.has_login(feed.url):
            keys["public"] = True
        else:
            keys["feed"] = feeds.shown(feed.url)
            keys["address_from"] = _reference(feed.address_from, context, source.name, "ADDRESS")
    if feed.token:
        keys["token_from"] = _reference(feed.token_from, context, source.name, "TOKEN")
    usual = preset or Source.of_feed(keys["feed"], None).name
    return keys | {"name": None if source.name == usual else source.name}


def keys_of(wanted: Wanted[Any, Any], context: Context) -> dict[str, Any]:
    """Those of its Entry."""
    source: Source = wanted.source
    if wanted.feed:
        times = {"every_hours": wanted.times.every_hours, "apply": wanted.times.applies}
        times["apply"] = bool(times["apply"] and times["every_hours"])
        return _feed_keys(source, wanted.feed, context) | times
    if source.kind == "path":
        name = None if source.name == _real(Path(source.location)).name else source.name
        return {"path": _written_path(source.location, context.folder), "name": name}
    return {"upload": source.name} if source.kind == "upload" else {"built_in": source.location}


def as_stored(name: str, sources: list[AnySource]) -> list[Wanted[AnySource, Any]]:
    """Each with its feed and its schedule."""
    if all(each.kind != "feed" for each in sources):
        return [Wanted(each) for each in sources]
    times = {k: Schedule(v.every_hours, bool(v.applies)) for k, v in schedule.states(name).items()}
    with versions.connect() as db:
        return [
            Wanted(each, None, schedule.stored(db, name, each.name), times[each.name])
            if each.kind == "feed"
            else Wanted(each)
            for each in sources
        ]


def _secret(entry: Entry, key: str, folder: Path | None) -> tuple[str, str]:
    """Its value, if this host has one, and where that is to be looked for."""
    reference: str | None = getattr(entry, key)
    if reference is None or folder is None:
        return "", ""
    if reference.startswith("$"):
        if not re.fullmatch(r"\$[A-Za-z_][A-Za-z0-9_]*", reference):
            raise FieldError((key,), "write a variable like $FEED_TOKEN")
        return os.environ.get(reference[1:], "").strip(), reference
    if feeds.is_url(reference) or " " in reference.partition("/")[0]:
        raise FieldError((key,), "name a file or a $VARIABLE that holds it, and not the secret")
    path = _given_path(reference, folder)
    try:
        return text.read(path, SECRET_MAX).strip(), str(path)
    except FileNotFoundError:
        return "", str(path)
    except (OSError, ValueError) as error:
        raise FieldError((key,), str(getattr(error, "strerror", error))) from None


def _missing(entry: Entry, key: str, what: str, context: Context) -> FieldError:
    if context.folder is None:
        cure = "Add the feed first, or load the file with the command line"
    elif (reference := getattr(entry, key)) is None:
        cure = f"Add `{key}`, with a file or a $VARIABLE that holds it"
    elif reference.startswith("$"):
        cure = "Set that variable, and let it through with `sudo --preserve-env=NAME`"
    else:
        cure = "Put it in that file"
    where = (key,) if getattr(entry, key) else ("feed",)
    return FieldError(where, f"this host has no stored {what} for the feed. {cure}")


def _fits(url: str, written: str) -> bool:
    shown = feeds.shown(url)
    return written in (shown, "/".join([*shown.split("/")[:3], "..."]))


def _feed(entry: Entry, written: str, old: Feed | None, context: Context) -> Feed:
    """A stored token goes only to the host that it was given for."""
    url, address_from = _secret(entry, "address_from", context.folder)
    is_hidden = bool(entry.address_from) or "..." in written.split("/")
    if not is_hidden:
        url = written
    elif url and not (feeds.is_url(url) and _fits(url, written)):
        raise FieldError(
            ("address_from",),
            "the address in that file or variable does not match the one under `feed`",
        )
    elif not url and not (old and _fits(url := old.url, written)):
        raise _missing(entry, "address_from", "address", context)
    if entry.public and (is_hidden or public_feeds.has_login(url)):
        raise FieldError(("public",), "this feed's address has a secret part. Remove this key")
    token, token_from = _secret(entry, "token_from", context.folder)
    kept = old if old and urlsplit(old.url)[:2] == urlsplit(url)[:2] else Feed(url)
    if entry.token_from and not (token or kept.token):
        raise _missing(entry, "token_from", "token", context)
    return Feed(
        url,
        token or kept.token,
        entry.checksum,
        public=entry.public,
        address_from=(address_from or kept.address_from) if is_hidden else "",
        token_from=token_from or kept.token_from,
    )


@dataclass(frozen=True)
class Reader(Generic[AnySource, _Content]):
    """Finds what entries stand for, and reads or downloads what the set lacks."""

    context: Context
    model: type[AnySource]
    present: Mapping[str, Wanted[AnySource, Any]]
    read: Callable[[Path, AnySource], _Content]

    def _kept(self, source: AnySource, own: dict[str, Any]) -> Wanted[AnySource, Any] | None:
        """The stored source of its name, if that is of its kind and is read in the same way."""
        old = self.present.get(source.name)
        is_alike = old and old.source.kind == source.kind
        return old if old and is_alike and own.items() <= dict(old.source).items() else None

    def _of_feed(
        self, entry: Entry, given: str, own: dict[str, Any]
    ) -> Wanted[AnySource, _Content]:
        preset = self.context.presets.get(given)
        label = self.model.of_feed(preset or given, entry.name or (preset and given)).name
        old = self.present.get(label)
        feed = _feed(entry, preset or given, old.feed if old else None, self.context)
        source = self.model.of_feed(feed.url, label).model_copy(update=own)
        times, note = Schedule(entry.every_hours, entry.apply), ""
        if old and (was := old.feed):
            if (was.url, was.token) != (feed.url, feed.token):
                note = f"{label} has another address or token than before"
            elif was.checksum == feed.checksum and self._kept(source, own):
                feed = replace(feed, etag=was.etag, modified=was.modified)
                return Wanted(old.source, None, feed, times)
        feed, content = updating.download(feed, source, self.read)
        return Wanted(source, content, feed, times, note)

    def _of_path(
        self, entry: Entry, given: str, own: dict[str, Any]
    ) -> Wanted[AnySource, _Content]:
        folder = self.context.folder
        path = _given_path(given, folder) if folder else Path(given)
        source = self.model.of_file(path, entry.name or path.name or given, False)
        source, old = source.model_copy(update=own), self._kept(source, own)
        if folder is None:
            ending = [part for part in path.parts if part != ".."]
            if old and list(Path(old.source.location).parts[-len(ending) :]) == ending:
                return Wanted(old.source)
            raise FieldError(
                ("path",),
                "the web UI may only keep a path that the set has. Upload the file, or load this "
                "one with the command line",
            )
        if old and _real(Path(old.source.location)) == path:
            source = old.source
            if not path.exists():
                return Wanted(
                    source, note=f"{path} is gone, so {source.name} keeps its stored content"
                )
        return Wanted(source, self.read(path, source))

    def wanted(self, entry: Entry) -> Wanted[AnySource, _Content]:
        """Raises FieldError or TandemError."""
        own = entry.model_dump(exclude=set(Entry.model_fields))
        if entry.feed:
            return self._of_feed(entry, entry.feed, own)
        if entry.path:
            return self._of_path(entry, entry.path, own)
        if which := entry.built_in:
            if which not in self.context.built_in:
                raise FieldError(("built_in",), "there is no such built-in source")
            return Wanted(self.model(name=which, kind="built-in", location=which))
        if old := self._kept(self.model.of_file(Path(), entry.upload, True), own):
            return Wanted(old.source)
        raise FieldError(
            ("upload",),
            "this host has no such upload, and a set file does not hold its content. Put the file "
            "beside this one and write `path` for `upload`, or upload it first",
        )


def keep_feeds(db: Connection, name: str, wanted: list[Wanted[Any, Any]]) -> None:
    """One that was not downloaded is due when it would have been."""
    for each in wanted:
        if each.feed and each.content is not None:
            schedule.keep(db, name, each.source.name, each.feed, each.times)
        elif each.feed:
            schedule.amend(db, name, each.source.name, each.feed, each.times)
