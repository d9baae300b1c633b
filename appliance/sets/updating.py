"""Reads the sources of a rule set or a list, for the first time or again."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from appliance.core.errors import BadInputError, TandemError
from appliance.sets import feeds, schedule, versions
from appliance.sets.feeds import Feed, FeedError
from appliance.sets.sources import AnySource

_Content = TypeVar("_Content")


class Outcome(NamedTuple):
    changed: bool
    failed: dict[str, str]
    """Why, for each source that keeps what it had."""


def fail_if(failed: dict[str, str]) -> None:
    if failed:
        raise TandemError("\n".join(f"{name}: {why}" for name, why in failed.items()))


def download(
    feed: Feed, source: AnySource, read: Callable[[Path, AnySource], _Content]
) -> tuple[Feed, _Content | None]:
    """What to ask with next time, and the content unless it is as it was."""
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        try:
            after = feeds.download(feed, path := Path(scratch) / "feed")
            return (after, read(path, source)) if after else (feed, None)
        except FeedError as error:
            raise FeedError(f"{source.location}: {error}") from None
        except BadInputError as error:  # which names the source
            raise FeedError(str(error)) from None


def update(
    name: str,
    sources: Sequence[AnySource],
    read: Callable[[Path, AnySource], _Content],
    keep: Callable[[AnySource, _Content], bool],
    *,
    force: bool,
    only: str | None,
) -> Outcome:
    """`keep` stores a source's content, and says whether that has made a version."""

    def update_feed(source: AnySource, feed: Feed) -> bool:
        try:
            asked = replace(feed, etag="", modified="") if force else feed
            after, content = download(asked, source, read)
            changed = content is not None and keep(source, content)
        except TandemError as error:
            schedule.note_check(name, source.name, feed, str(error))
            raise
        schedule.note_check(name, source.name, after, "")
        return changed

    changed, failed = False, {}
    for source in sources:
        if source.kind not in ("path", "feed") or only not in (None, source.name):
            continue
        with versions.connect() as db:
            feed = schedule.stored(db, name, source.name) if source.kind == "feed" else None
        try:
            if feed:
                changed |= update_feed(source, feed)
            else:
                changed |= keep(source, read(Path(source.location), source))
        except TandemError as error:
            failed[source.name] = str(error)
    return Outcome(changed, failed)
