"""Stored lists of addresses, domains and the like."""

from typing import Annotated

from pydantic import BaseModel, Field

from appliance.core.models import Model
from appliance.core.rpc import Job
from appliance.lists.kinds import Kind
from appliance.lists.recipe import TYPED_MAX, ListAction, Part
from appliance.lists.results import (
    FoundEntries,
    ListChange,
    ListDetails,
    ListDifference,
    ListSummary,
    ListUpdate,
    ListVersion,
    UploadPreview,
)
from appliance.service.results import Comparison, SetRollout
from appliance.sets.standing import Standing
from webui.api.chains import Trial
from webui.api.routing import (
    Body,
    Empty,
    Number,
    Upload,
    ask,
    file_name,
    hand_over,
    route,
    start_job,
)
from webui.api.sets import FeedSettings, SetApplying, SetRollback, Updating, Versions, WhichSource

Entry = Annotated[str, Field(max_length=8192)]


class NewList(Body):
    name: str
    kind: Kind | None = Field(default=None, description="By default what the entries show.")
    action: ListAction = "alert"
    entries: list[Entry] = Field(default=[], max_length=TYPED_MAX)


class NewAction(Body):
    action: ListAction
    based_on: Number | None = Field(default=None, description="Fail unless this is the newest.")


class NewEntries(Body):
    part: Part = "local"
    entries: list[Entry] = Field(min_length=1, max_length=TYPED_MAX)


class WhichEntry(BaseModel):
    part: Part = "local"
    entry: Entry


class EntrySearch(BaseModel):
    q: Entry = ""
    offset: Number = 0
    limit: int = Field(default=50, ge=1, le=500)


class _Choices(BaseModel):
    kind: Kind | None = Field(default=None, description="By default what the content shows.")
    column: str | None = Field(default=None, max_length=200, description="Of a table, or JSON.")
    action: ListAction | None = Field(default=None, description="For the whole list.")
    based_on: Number | None = Field(
        default=None, description="Fail unless this is the newest version. 0 for a new list."
    )


class EntryUpload(Upload, _Choices):
    def choices(self) -> dict[str, object]:
        return self.model_dump(include=set(_Choices.model_fields)) | {"label": file_name()}


class NewListFeed(FeedSettings, _Choices):
    pass


class ListVersions(Versions):
    limit: int = Field(default=500, ge=0, le=100_000, description="Of each kind of change.")


class Lists(Model):
    lists: list[ListSummary]


class ListHistory(Model):
    versions: list[ListVersion]


@route("GET", "/lists", "viewer")
def list_lists() -> Lists:
    """Each list's newest version, and the chains that use it."""
    return Lists(lists=ask("stored_lists"))


@route("POST", "/lists", "operator")
def create_list(json: NewList) -> ListChange:
    """Make a list, with entries of its own or with none."""
    return ListChange.model_validate(ask("create_list", **json.model_dump()))


@route("GET", "/lists/<name>", "viewer")
def get_list(name: str) -> ListDetails:
    """Its sources, typed entries and users."""
    return ListDetails.model_validate(ask("stored_list", name=name))


@route("DELETE", "/lists/<name>", "operator")
def delete_list(name: str) -> Empty:
    """Delete a list that no chain uses."""
    ask("delete_list", name=name)
    return Empty()


@route("PUT", "/lists/<name>/action", "operator")
def set_list_action(name: str, json: NewAction) -> ListChange:
    """Choose what inspect steps do about a match."""
    return ListChange.model_validate(ask("set_list_action", name=name, **json.model_dump()))


@route("GET", "/lists/<name>/entries", "viewer")
def search_list(name: str, query: EntrySearch) -> FoundEntries:
    """A page of the entries that hold a text, and whether that text is listed."""
    page = query.model_dump(exclude={"q"})
    return FoundEntries.model_validate(ask("search_list", name=name, query=query.q, **page))


@route("POST", "/lists/<name>/entries", "operator")
def add_entries(name: str, json: NewEntries) -> ListChange:
    """Add to its own entries, its allowed entries or its exempt hosts."""
    return ListChange.model_validate(ask("add_entries", name=name, **json.model_dump()))


@route("DELETE", "/lists/<name>/entries", "operator")
def remove_entry(name: str, query: WhichEntry) -> ListChange:
    """Remove one of its own entries, allowed entries or exempt hosts."""
    return ListChange.model_validate(ask("remove_entry", name=name, **query.model_dump()))


@route("POST", "/lists/<name>/uploads", "operator", job=True)
def upload_entries(name: str, form: EntryUpload) -> Job[ListChange]:
    """Add a file as a source, in place of any of its name. The list is made if need be."""
    return hand_over("import_list_upload", name=name, choices=form.choices())


@route("POST", "/lists/<name>/uploads/preview", "operator", job=True, audited=False)
def preview_entries(name: str, form: EntryUpload) -> Job[UploadPreview]:
    """The entries that a file would add and remove, and the source that it would replace."""
    return hand_over("preview_list_upload", name=name, choices=form.choices())


@route("POST", "/lists/<name>/feeds", "admin", job=True)
def add_list_feed(name: str, json: NewListFeed) -> Job[ListChange]:
    """Add a feed, which the controller downloads. The list is made if need be."""
    keys = {"label", *_Choices.model_fields}
    feed, choices = json.model_dump(exclude=keys), json.model_dump(include=keys)
    return start_job("import_list_feed", name=name, choices=choices, **feed)


@route("DELETE", "/lists/<name>/sources", "operator")
def remove_list_source(name: str, query: WhichSource) -> ListChange:
    """Remove a source."""
    return ListChange.model_validate(ask("remove_list_source", name=name, label=query.source))


@route("POST", "/lists/<name>/update", "operator", job=True)
def update_list(name: str, json: Updating) -> Job[ListUpdate]:
    """Read the sources again."""
    return start_job("update_list", name=name, force=json.force)


@route("GET", "/lists/<name>/standing", "viewer")
def list_standing(name: str) -> Standing:
    """Its newest version, and the one that each chain has applied."""
    return Standing.model_validate(ask("list_standing", name=name))


@route("GET", "/lists/<name>/history", "viewer")
def list_history(name: str) -> ListHistory:
    """Its versions, newest first."""
    return ListHistory(versions=ask("list_history", name=name))


@route("GET", "/lists/<name>/difference", "viewer")
def list_difference(name: str, query: ListVersions) -> ListDifference:
    """The entries added and removed: by default, since the applied version."""
    return ListDifference.model_validate(ask("list_difference", name=name, **query.model_dump()))


@route("POST", "/lists/<name>/try", "operator", job=True)
def try_list(name: str, form: Trial) -> Job[Comparison]:
    """The alerts and drops of a capture that would appear or vanish."""
    return hand_over("try_list", name=name, fix_checksums=form.fix_checksums)


@route("POST", "/lists/<name>/apply", "operator", job=True)
def apply_list(name: str, query: SetApplying) -> Job[SetRollout]:
    """Apply the newest version to its chains that are up. Fails unless it is `version`."""
    return start_job("apply_list", name=name, **query.model_dump())


@route("POST", "/lists/<name>/rollback", "operator", job=True)
def roll_back_list(name: str, json: SetRollback) -> Job[SetRollout]:
    """Make an earlier version the newest, and by default apply it."""
    return start_job("roll_back_list", name=name, **json.model_dump())
