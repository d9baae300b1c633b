"""The audit log."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from flask import current_app
from pydantic import BaseModel, Field

from appliance import accounts
from appliance.core.errors import BadInputError
from appliance.core.models import Model
from webui.api.routing import Number, route
from webui.audit.sentences import Narrator, Outcome

Kind = Literal[
    "sessions",
    "users",
    "alerts",
    "chains",
    "rules",
    "lists",
    "packets",
    "settings",
    "cluster",
    "other",
]


class AuditPage(BaseModel):
    before: Number | None = Field(default=None, description="A page's `next`.")
    limit: int = Field(default=100, ge=1, le=1000)
    user: str | None = Field(default=None, max_length=64)
    kind: Kind | None = None
    outcome: Outcome | None = None
    q: str = Field(
        default="",
        max_length=200,
        description="Words, each of which is in the sentence, reason, address or request.",
    )
    since: float | None = Field(default=None, allow_inf_nan=False, description="Unix time.")
    until: float | None = Field(default=None, allow_inf_nan=False, description="Unix time.")


class AuditEntry(Model):
    id: int
    time: float
    user: str
    address: str
    action: str = Field(description="The method and the path, or the command.")
    status: int
    detail: str = Field(description="The request as JSON, without secrets. It may be cut off.")
    kind: Kind
    outcome: Outcome = Field(description="`started` is for a job whose end is not known.")
    sentence: str = Field(description="Who did what, for people.")
    reason: str = Field(description="Why it failed or was refused, or that it changed nothing.")


class AuditEntries(Model):
    entries: list[AuditEntry]
    next: int | None = Field(description="The `before` of the next page, if there is one.")


class AuditedUsers(Model):
    users: list[str]


def _fitting(query: AuditPage) -> Iterator[AuditEntry]:
    narrator, words = Narrator(current_app), query.q.lower().split()
    for entry in accounts.audit_entries(query.before, query.user, query.since, query.until):
        told = narrator.tell(entry)
        if query.kind not in (None, told.kind) or query.outcome not in (None, told.outcome):
            continue
        parts = (told.sentence, told.reason, entry.address, entry.action, entry.detail)
        text = " ".join(parts).lower()
        if all(word in text for word in words):
            stored = {key: value for key, value in vars(entry).items() if key != "facts"}
            yield AuditEntry(**stored, **told._asdict())


@route("GET", "/audit", "admin")
def audit(query: AuditPage) -> AuditEntries:
    """Every change and log-in, done or refused, newest first."""
    if query.since is not None and query.until is not None and query.until < query.since:
        raise BadInputError("the end of the time range is before its start", field="until")
    found = list(islice(_fitting(query), query.limit + 1))
    page = found[: query.limit]
    return AuditEntries(entries=page, next=page[-1].id if len(found) > len(page) else None)


@route("GET", "/audit/users", "admin")
def audited_users() -> AuditedUsers:
    """Everyone who has an entry in the audit log, also if they have been removed."""
    return AuditedUsers(users=accounts.audited_users())
