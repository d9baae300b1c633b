"""Takes versions of rule sets and lists out of this host's store, and puts other hosts' in.

A version may have another number on each host. Its key, a digest, is the same on all.
"""

import hashlib
import json
import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, Field

from appliance.core import database
from appliance.sets import versions
from appliance.sets.versions import NUMBER_MAX, Holds

CONTENT_MAX = 1 << 30


def _key(created: float, recipe: str) -> str:
    return hashlib.sha256(f"{created!r} {recipe}".encode()).hexdigest()[:32]


class Replica(BaseModel):
    """One version, without the files that its recipe names."""

    holds: Holds
    number: int = Field(ge=1, le=NUMBER_MAX // 2)
    created: float
    author: str
    note: str
    counts: str
    recipe: str
    automatic: bool = False

    @property
    def key(self) -> str:
        return _key(self.created, self.recipe)

    def digests(self) -> set[str]:
        sources = json.loads(self.recipe).get("sources", [])
        files = {digest for source in sources for _, digest in source["files"]}
        return files.union(*(e.get("data", {}).get("digests", {}).values() for e in sources))


class StoredFeed(BaseModel):
    source: str
    feed: str
    """In JSON, with its credentials."""
    every_hours: float | None
    applies: bool
    checked: float
    error: str


_REPLICA, _FEED = (", ".join(each.model_fields) for each in (Replica, StoredFeed))


def read(name: str, number: int) -> Replica | None:
    with versions.connect() as db:
        query = f"SELECT {_REPLICA} FROM versions WHERE (name, number) = (?, ?)"
        row = db.execute(query, (name, number)).fetchone()
    return Replica(**row) if row else None


@lru_cache(maxsize=1 << 14)
def _stored_key(_store: Path, name: str, number: int, _created: float) -> str:
    return found.key if (found := read(name, number)) else ""


def keys(name: str) -> dict[int, str]:
    """By number, oldest first."""
    if not versions.path().exists():
        return {}
    with versions.connect() as db:
        query = "SELECT number, created FROM versions WHERE name = ? ORDER BY number"
        rows = db.execute(query, (name,)).fetchall()
    return {number: _stored_key(versions.path(), name, number, created) for number, created in rows}


def number_of(name: str, key: str) -> int | None:
    return max((number for number, each in keys(name).items() if each == key), default=None)


def newest_key(name: str) -> str | None:
    return next(reversed(keys(name).values()), None)


def packed_file(digest: str) -> bytes | None:
    """Compressed, as it is stored."""
    with versions.connect() as db:
        row = db.execute("SELECT content FROM files WHERE digest = ?", (digest,)).fetchone()
    return row[0] if row else None


def is_intact(packed: bytes, digest: str) -> bool:
    unpacker, found, size = zlib.decompressobj(), hashlib.sha256(), 0
    try:
        while not unpacker.eof and (part := unpacker.decompress(packed, 1 << 22)):
            found.update(part)
            packed, size = unpacker.unconsumed_tail, size + len(part)
            if size > CONTENT_MAX:
                return False
    except zlib.error:
        return False
    return unpacker.eof and found.hexdigest() == digest


def append(name: str, replica: Replica, packed_files: Mapping[str, bytes]) -> None:
    """It becomes the newest. Only the first keeps its number, since a rollback needs no gaps."""
    with versions.connect() as db, database.transaction(db):
        db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", packed_files.items())
        query = "SELECT ifnull(max(number) + 1, ?) FROM versions WHERE name = ?"
        number = db.execute(query, (replica.number, name)).fetchone()[0]
        row = replica.model_dump() | {"name": name, "number": number}
        places = ", ".join(f":{each}" for each in row)
        db.execute(f"INSERT INTO versions ({', '.join(row)}) VALUES ({places})", row)


def remove(name: str, numbers: Collection[int]) -> None:
    with versions.connect() as db, database.transaction(db):
        rows = [(name, number) for number in numbers]
        db.executemany("DELETE FROM versions WHERE (name, number) = (?, ?)", rows)
        versions.drop_unused_files(db)


def feeds(name: str) -> list[StoredFeed]:
    if not versions.path().exists():
        return []
    with versions.connect() as db:
        rows = db.execute(f"SELECT {_FEED} FROM feeds WHERE name = ? ORDER BY source", (name,))
        return [StoredFeed(**row) for row in rows]


def set_feeds(name: str, wanted: Sequence[StoredFeed]) -> None:
    with versions.connect() as db, database.transaction(db):
        db.execute("DELETE FROM feeds WHERE name = ?", (name,))
        rows = [(name, *each.model_dump().values()) for each in wanted]
        db.executemany(f"INSERT INTO feeds (name, {_FEED}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def duplicate(name: str, other: str) -> None:
    """With its history and its feeds."""
    with versions.connect() as db, database.transaction(db):
        for table, columns in (("versions", _REPLICA), ("feeds", _FEED)):
            db.execute(
                f"INSERT INTO {table} (name, {columns}) SELECT ?, {columns} FROM {table} "
                "WHERE name = ?",
                (other, name),
            )
