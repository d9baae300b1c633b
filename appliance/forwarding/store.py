"""The targets, and how far each has come. migrations/forwarding has the table.

It is a database of its own, so that a sender never waits for the stores' writer.
"""

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from appliance.core import database
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.forwarding.model import Cursor, Outcome, Position, Target
from appliance.host import web_user


@dataclass(frozen=True)
class Stored:
    id: int
    """A target that is removed and added again has a new one."""
    name: str
    settings: Target
    client_key: str = field(repr=False)
    position: Position = field(compare=False)
    outcome: Outcome = field(compare=False)


def path() -> Path:
    return web_user.folder() / "forwarding.db"


def connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "forwarding")


def _stored(row: sqlite3.Row) -> Stored:
    return Stored(
        id=row["id"],
        name=row["name"],
        settings=Target.model_validate_json(row["settings"]),
        client_key=row["client_key"],
        position=Position.model_validate_json(row["position"]),
        outcome=Outcome.model_validate_json(row["outcome"]),
    )


def every(db: Connection) -> dict[str, Stored]:
    return {row["name"]: _stored(row) for row in db.execute("SELECT * FROM targets ORDER BY name")}


def one(db: Connection, name: str) -> Stored:
    if not (found := every(db).get(name)):
        raise NotFoundError(f"there is no forwarding target named {name[:40]!r}")
    return found


def put(
    db: Connection, name: str, settings: Target, client_key: str, starts: dict[str, Cursor]
) -> None:
    """Within a transaction. The kinds that it did not take before begin at `starts`."""
    before = every(db).get(name)
    position, new = Position(), starts
    if before and before.position.is_placed:
        position = before.position
        new = {kind: at for kind, at in starts.items() if not before.settings.wants(kind)}
    position.cursors = {k: at for k, at in (position.cursors | new).items() if settings.wants(k)}
    db.execute("PRAGMA secure_delete = ON")
    db.execute(
        "INSERT INTO targets (name, settings, client_key, position, outcome) "
        "VALUES (?, ?, ?, ?, '{}') ON CONFLICT (name) "
        "DO UPDATE SET (settings, client_key, position) = "
        "(excluded.settings, excluded.client_key, excluded.position)",
        (name, settings.model_dump_json(), client_key, position.model_dump_json()),
    )


def remove(db: Connection, name: str) -> None:
    db.execute("PRAGMA secure_delete = ON")
    db.execute("DELETE FROM targets WHERE name = ?", (name,))


def forget_positions(db: Connection) -> None:
    blank = Position(is_placed=False).model_dump_json()
    db.execute("UPDATE targets SET position = ?, outcome = '{}'", (blank,))


def record(db: Connection, target: Stored, position: Position, outcome: Outcome) -> None:
    """The target may have been changed or removed since its sender began."""
    with database.transaction(db):
        if not (row := db.execute("SELECT * FROM targets WHERE id = ?", (target.id,)).fetchone()):
            return
        now = _stored(row)
        moved = {kind: at for kind, at in position.cursors.items() if now.settings.wants(kind)}
        merged = position.model_copy(update={"cursors": now.position.cursors | moved})
        db.execute(
            "UPDATE targets SET position = ?, outcome = ? WHERE id = ?",
            (merged.model_dump_json(), outcome.model_dump_json(), target.id),
        )
