"""What the web UI asks of an alert store, as plain JSON. So it can ask another member's too."""

import json
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, cast

from pydantic import Field, ValidationError, validate_call
from pydantic_core import to_jsonable_python

from appliance.alerts import acknowledging, queries, store
from appliance.alerts.filters import END, Filter
from appliance.alerts.queries import Query
from appliance.core import database
from appliance.core.complaints import first_fault
from appliance.core.errors import BadInputError

ACKNOWLEDGED_MAX = 100_000
PAGE_MAX, PAGE_BYTES = 2000, 4 << 20
GROUPS_MAX = 2000

Answer = dict[str, Any]

_BULK = ("payload", "packet", "payload_printable")
_Number = Annotated[int, Field(ge=0, lt=1 << 63)]
_QUESTIONS: dict[str, Callable[..., object]] = {}


def _question(function: Callable[..., object]) -> Callable[..., object]:
    _QUESTIONS[function.__name__] = function
    return function


@_question
def page(
    wanted: Filter,
    limit: Annotated[int, Field(ge=1, le=PAGE_MAX)],
    before: tuple[_Number, _Number] = (END, 0),
    is_brief: bool = False,
) -> object:
    """Each alert with its time, newest first, and where the next page begins."""
    with store.connect() as db, database.snapshot(db):
        query = Query(db, wanted)
        rows = query.latest(limit, before)
        records = query.records(rows)
    times = {number: moment for moment, number, _ in rows}
    found, size = [], 0
    following = rows[-1][:2] if len(rows) == limit else None
    for record in records:
        alert = {key: value for key, value in record.items() if not (is_brief and key in _BULK)}
        found.append((times[alert["id"]], alert))
        if (size := size + len(json.dumps(alert))) > PAGE_BYTES:
            following = times[alert["id"]], alert["id"]
            break
    return {"alerts": found, "next": following, "up_to": query.up_to}


@_question
def groups(wanted: Filter, limit: Annotated[int, Field(ge=1, le=GROUPS_MAX)]) -> object:
    with store.connect() as db, database.snapshot(db):
        query = Query(db, wanted)
        return query.groups(limit).model_dump() | {"up_to": query.up_to}


@_question
def histogram(wanted: Filter, least_seconds: Annotated[int, Field(ge=0, le=END)] = 0) -> object:
    with store.connect() as db, database.snapshot(db):
        return Query(db, wanted).histogram(least_seconds).model_dump()


@_question
def one(number: _Number) -> object:
    with store.connect() as db:
        alert = queries.one(db, number)
        return {"alert": alert, "comments": to_jsonable_python(queries.comments(db, number))}


@_question
def acknowledge(numbers: list[_Number], wanted: Filter | None, done: bool) -> object:
    with store.connect() as db:
        if wanted and wanted.acknowledged is not done:
            with database.snapshot(db):
                query = Query(db, wanted.model_copy(update={"acknowledged": not done}))
                numbers = numbers + [row[1] for row in query.latest(ACKNOWLEDGED_MAX)]
        changed, number = acknowledging.change(db, numbers, done)
    return {"changed": changed, "undo": number}


@_question
def undo(number: _Number) -> object:
    with store.connect() as db:
        return {"changed": acknowledging.undo(db, number)}


@_question
def comment(
    number: _Number,
    author: Annotated[str, Field(max_length=64)],
    text: Annotated[str, Field(max_length=4000)],
) -> object:
    with store.connect() as db:
        store.comment(db, number, author, text)
    return {}


@cache
def _checked(question: str) -> Callable[..., Answer]:
    return cast(Callable[..., Answer], validate_call(_QUESTIONS[question]))


def answer(question: str, arguments: dict[str, Any]) -> Answer:
    """In a process of the store's owner."""
    unknown = "a member with another release of Tandem sent a query that this one does not support"
    if question not in _QUESTIONS:
        raise BadInputError(unknown)
    try:
        return _checked(question)(**arguments)
    except ValidationError as error:
        raise BadInputError(f"{unknown}: {': '.join(first_fault(error))}") from None
