"""Acknowledges and reopens alerts, in a way that can be undone."""

import json
import zlib
from collections.abc import Iterable
from itertools import accumulate, pairwise

from appliance.alerts import store
from appliance.core import database
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError

UNDOABLE = 200
"""So many of the latest changes can be undone."""


def _set(db: Connection, numbers: list[int], done: bool) -> Iterable[int]:
    for start in range(0, len(numbers), store.BATCH):
        yield from store.acknowledge(db, numbers[start : start + store.BATCH], done)


def change(db: Connection, numbers: list[int], done: bool) -> tuple[int, int | None]:
    """Returns how many have changed and, if any has, the number that undo() takes."""
    if not (changed := sorted(_set(db, numbers, done))):
        return 0, None
    steps = json.dumps([later - earlier for earlier, later in pairwise([0, *changed])])
    with database.transaction(db):
        insert = "INSERT INTO acknowledgements VALUES (NULL,?,?)"
        number = db.execute(insert, (done, zlib.compress(steps.encode()))).lastrowid
        db.execute("DELETE FROM acknowledgements WHERE id <= ? - ?", (number, UNDOABLE))
    return len(changed), number


def undo(db: Connection, number: int) -> int:
    """Returns how many alerts are as they were again."""
    query = "SELECT acknowledged, alerts FROM acknowledgements WHERE id = ?"
    if not (row := db.execute(query, (number,)).fetchone()):
        raise NotFoundError(
            f"this change is undone already, or is not among the latest {UNDOABLE}",
            "Find its alerts with the filter, and change them there",
        )
    numbers = list(accumulate(json.loads(zlib.decompress(row["alerts"]))))
    restored = len(list(_set(db, numbers, not row["acknowledged"])))
    db.execute("DELETE FROM acknowledgements WHERE id = ?", (number,))
    return restored
