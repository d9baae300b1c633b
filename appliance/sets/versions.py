"""The versions of rule sets and lists. One never changes, and is written whole or not at all."""

import hashlib
import json
import time
import zlib
from collections.abc import Collection
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from appliance.core import authors, database, paths
from appliance.core.database import Connection
from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.core.names import NAME

NUMBER_MAX = 1 << 62
STARTER = "starter"
"""The rule set that exists without being stored."""
_YAML_NULLS = ("null", "Null", "NULL")


class Holds(StrEnum):
    """Each value is also the command that manages such sets."""

    RULES = "rules"
    LISTS = "lists"

    @property
    def noun(self) -> str:
        return "rule set" if self is Holds.RULES else "list"


def path() -> Path:
    return paths.state_dir() / "rules.db"


def connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "rules")


def latest(holds: Holds | None = None) -> dict[str, int]:
    """The newest version of each, by name."""
    if not path().exists():
        return {}
    with connect() as db:
        query = "SELECT name, max(number) FROM versions WHERE holds = ifnull(?, holds) GROUP BY 1"
        return dict(map(tuple, db.execute(query, (holds,))))


def is_list(name: str) -> bool:
    return name in latest(Holds.LISTS)


def holds(name: str) -> Holds:
    return Holds.LISTS if is_list(name) else Holds.RULES


def check_name(name: str, holds: Holds) -> None:
    """That it is well formed, and not the name of a set of the other sort."""
    if not NAME.fullmatch(name):
        raise BadInputError(
            f"{name[:40]!r}: a {holds.noun}'s name has up to 32 letters, digits, - and _",
            field="name",
        )
    other = Holds.LISTS if holds is Holds.RULES else Holds.RULES
    if name in latest(other) or (holds is Holds.LISTS and name == STARTER):
        raise ConflictError(
            f"{name} is a {other.noun}. Use `tandem {other}`, or another name", field="name"
        )


def check_new_name(name: str, holds: Holds) -> None:
    """Also that a chain file would read it as the name of the new set."""
    check_name(name, holds)
    if name in _YAML_NULLS and name not in latest(holds):
        raise BadInputError(
            f"a chain file would read {name} as no value. Give the {holds.noun} another name",
            field="name",
        )


def check_unchanged(name: str, number: int, based_on: int | None) -> None:
    if based_on not in (None, number):
        raise ConflictError(
            f"{name} has changed since version {based_on}. Review version {number}, and make your "
            "change again"
        )


def _find(name: str, number: int) -> tuple[str, str] | None:
    if not path().exists():
        return None
    with connect() as db:
        query = "SELECT recipe, counts FROM versions WHERE name = ? AND number = ?"
        row = db.execute(query, (name, min(number, NUMBER_MAX))).fetchone()
    return (row["recipe"], row["counts"]) if row else None


def has(name: str, number: int) -> bool:
    return _find(name, number) is not None


def read(name: str, number: int, holds: Holds) -> tuple[str, str]:
    """Its recipe and its counts, in JSON."""
    if found := _find(name, number):
        return found
    raise NotFoundError(f"{name} has no version {number}. See `tandem {holds} history {name}`")


def save(
    db: Connection,
    holds: Holds,
    name: str,
    number: int,
    *,
    note: str,
    recipe: BaseModel,
    counts: BaseModel,
) -> None:
    contents = (counts.model_dump_json(), recipe.model_dump_json())
    db.execute(
        "INSERT INTO versions (holds, name, number, created, author, note, counts, recipe) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (holds, name, number, time.time(), authors.current(), note, *contents),
    )


def history(name: str) -> list[dict[str, Any]]:
    """Newest first."""
    with connect() as db:
        rows = db.execute(
            "SELECT number AS version, created, author, note, counts FROM versions "
            "WHERE name = ? ORDER BY number DESC",
            (name,),
        )
        return [dict(row) | {"counts": json.loads(row["counts"])} for row in rows]


def mark_automatic(name: str, number: int) -> None:
    with connect() as db:
        db.execute(
            "UPDATE versions SET automatic = 1 WHERE (name, number) = (?, ?)", (name, number)
        )


def last_automatic(name: str) -> int:
    """0 if there is none."""
    with connect() as db:
        query = "SELECT ifnull(max(number), 0) FROM versions WHERE name = ? AND automatic"
        return int(db.execute(query, (name,)).fetchone()[0])


def needs_review(name: str, old: int, new: int) -> bool:
    """Whether anything but automatic updates leads from the one version to the other."""
    with connect() as db:
        query = "SELECT total(automatic) FROM versions WHERE name = ? AND number BETWEEN ? AND ?"
        return bool(db.execute(query, (name, old + 1, new)).fetchone()[0] < new - old)


def keep_file(db: Connection, content: bytes) -> str:
    digest = hashlib.sha256(content).hexdigest()
    if not db.execute("SELECT 1 FROM files WHERE digest = ?", (digest,)).fetchone():
        db.execute("INSERT INTO files VALUES (?, ?)", (digest, zlib.compress(content, 3)))
    return digest


def content(db: Connection, digest: str) -> bytes:
    row = db.execute("SELECT content FROM files WHERE digest = ?", (digest,)).fetchone()
    return zlib.decompress(row[0])


def drop_unused_files(db: Connection) -> None:
    db.execute(
        "DELETE FROM files WHERE digest NOT IN (SELECT file.value ->> 1 FROM versions, "
        "json_each(recipe, '$.sources') AS source, json_each(source.value, '$.files') AS file "
        "UNION SELECT file.value FROM versions, json_each(recipe, '$.sources') AS source, "
        "json_each(source.value, '$.data.digests') AS file)"
    )


def prune(name: str, needed: Collection[int], kept: int, kept_seconds: float) -> None:
    """Remove all but the last few versions, the recent ones, and those that are needed."""
    with connect() as db, database.transaction(db):
        gone = db.execute(
            "DELETE FROM versions WHERE name = :name AND created < :before "
            "AND number <= (SELECT max(number) FROM versions WHERE name = :name) - :kept "
            "AND number NOT IN (SELECT value FROM json_each(:needed))",
            {
                "name": name,
                "before": time.time() - kept_seconds,
                "kept": kept,
                "needed": json.dumps(list(needed)),
            },
        )
        if gone.rowcount:
            drop_unused_files(db)


def delete(name: str) -> None:
    with connect() as db, database.transaction(db):
        for table in ("versions", "feeds", "verdicts"):
            db.execute(f"DELETE FROM {table} WHERE name = ?", (name,))
        drop_unused_files(db)
