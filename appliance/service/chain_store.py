"""The chains that are composed in the web UI: every saved version, and which is applied."""

import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from appliance.core import database, paths
from appliance.core.database import Connection
from appliance.core.errors import ConflictError, NotFoundError

KEPT = 200
CHAINS_MAX = 256

Version = dict[str, Any]


def folder() -> Path:
    """Holds the file of each applied chain, for the controller to keep up."""
    return paths.state_dir() / "chains"


def file(name: str) -> Path:
    return folder() / f"{name}.yaml"


def path() -> Path:
    return paths.state_dir() / "chains.db"


def _connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "chains")


def names() -> list[str]:
    with _connect() as db:
        return [row[0] for row in db.execute("SELECT DISTINCT name FROM versions ORDER BY name")]


def history(name: str) -> list[Version]:
    """Newest first."""
    with _connect() as db:
        query = "SELECT number AS version, created, author, note, yaml, applied FROM versions"
        return list(map(dict, db.execute(f"{query} WHERE name = ? ORDER BY number DESC", (name,))))


def version(name: str, number: int | None = None) -> Version:
    for each in history(name):
        if number in (None, each["version"]):
            return each
    raise NotFoundError(f"there is no chain {name}" if number is None else "no such version")


def applied(name: str) -> Version | None:
    found = [each for each in history(name) if each["applied"] and file(name).exists()]
    return max(found, key=lambda each: each["applied"], default=None)


def save(name: str, yaml: str, based_on: int, author: str, note: str) -> int:
    """`based_on` is the version that the editor began with, or 0 for a new chain."""
    with _connect() as db, database.transaction(db):
        newest = next(iter(history(name)), {"version": 0, "yaml": None})
        if newest["version"] != based_on:
            raise ConflictError(
                f"{newest['author']} has saved version {newest['version']} of {name} meanwhile"
                if newest["version"]
                else f"{name} has been deleted meanwhile"
            )
        if newest["yaml"] == yaml:
            return based_on
        if not based_on and len(names()) >= CHAINS_MAX:
            raise ConflictError(f"there may be {CHAINS_MAX} chains. Delete one")
        row = (name, based_on + 1, time.time(), author, note, yaml)
        db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, NULL)", row)
        db.execute(
            "DELETE FROM versions WHERE name = ? AND number <= ? AND number != ?",
            (name, based_on + 1 - KEPT, (applied(name) or {}).get("version", 0)),
        )
    return based_on + 1


def mark_applied(name: str, number: int) -> None:
    with _connect() as db:
        query = "UPDATE versions SET applied = ? WHERE name = ? AND number = ?"
        db.execute(query, (time.time(), name, number))


def delete(name: str) -> None:
    version(name)
    with _connect() as db:
        db.execute("DELETE FROM versions WHERE name = ?", (name,))
    file(name).unlink(missing_ok=True)
