"""What is told of stored lists, in the API and by `tandem lists --json`."""

from pydantic import Field

from appliance.core.models import Model, Omitted
from appliance.lists.kinds import Kind
from appliance.lists.recipe import ListAction
from appliance.lists.store import ListCounts
from appliance.sets.schedule import FeedState
from appliance.sets.sources import SourceKind


class ListUser(Model):
    """A step that names the list."""

    chain: str
    step: int = Field(description="Counted from 1. It is 0 for the `match` of a capture.")
    kind: str = Field(description="Of the step, or `capture`.")
    running: int | None = Field(description="The version that it runs. null unless it is live.")


class ListSummary(Model):
    """A list's newest version, unless another was asked for."""

    name: str
    version: int
    kind: Kind
    action: ListAction = Field(description="What an inspect step does about a match.")
    entries: int
    running: list[int] = Field(description="The versions that live chains run.")
    users: list[ListUser] = Field(description="In live, saved and stopped chains.")
    failing: dict[str, str] = Field(description="Why each of these feeds is not up to date.")


class ListChange(ListSummary):
    """A list after a change."""

    changed: bool = Field(description="False if it was already so, and no version was made.")
    notes: list[str] = Field(description="About this change, such as the lines that were skipped.")


class ListUpdate(ListChange):
    """A list after its sources were read again."""

    failed: dict[str, str] = Field(description="Why, for each that keeps the entries that it had.")


class ListSourceState(Model):
    name: str
    kind: SourceKind
    location: str
    column: str | None
    entries: int
    form: str = Field(description="How it was read.")
    skipped: int = Field(description="How many of its lines or records could not be used.")
    notes: list[str]
    feed: FeedState | None


class ListDetails(ListSummary):
    sources: list[ListSourceState]
    local: list[str] = Field(description="The list's own entries.")
    allowed: list[str] = Field(description="Never listed, whatever a source says.")
    exempt: list[str] = Field(description="The hosts to whose traffic the list is not applied.")


class ListVersion(Model):
    version: int
    created: float
    author: str
    note: str
    counts: ListCounts


class Match(Model):
    entry: str
    source: str = Field(description="`local` for one of the list's own entries.")


class Lookup(Model):
    """What a list says of one address, name or the like."""

    item: str = Field(description="As the list would write it.")
    listed: bool = Field(description="Of a network or a range: whether all of it is.")
    matches: list[Match] = Field(description="The entries that stand for it, allowed or not.")
    allowed_by: list[str]


class FoundEntries(Model):
    total: int
    entries: list[str] = Field(description="A page of those that hold the text.")
    lookup: Lookup | None = Field(description="If the text could itself be an entry.")
    not_an_entry: Omitted[str] = Field(default=None, description="Otherwise, why it could not.")


class UploadPreview(Model):
    """What a file would do to a list's newest version."""

    based_on: int = Field(description="That version.")
    source: str = Field(description="The name that the file would have as a source.")
    replaces: str | None = Field(description="The location of the source that has that name now.")
    added_count: int
    removed_count: int
    added: list[str] = Field(description="It may be cut, as may `removed`.")
    removed: list[str]
    notes: list[str]


class ListDifference(Model):
    """Between what two versions would give a step."""

    name: str
    old: int = Field(alias="from")
    new: int = Field(alias="to")
    added_count: int
    removed_count: int
    added: list[str] = Field(description="It may be cut, as may `removed`.")
    removed: list[str]
    settings: list[str] = Field(description="What else differs, for people.")
