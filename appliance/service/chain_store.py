"""The history of each chain: the versions that were saved in the web UI, or applied from a file."""

import json
import time
from contextlib import AbstractContextManager
from pathlib import Path

from appliance.chain.deployment import Deployment
from appliance.core import authors, database, paths
from appliance.core.database import Connection
from appliance.core.errors import ConflictError, NotFoundError
from appliance.service.results import ChainVersion

KEPT = 200
CHAINS_MAX = 256


def path() -> Path:
    return paths.state_dir() / "chains.db"


def _connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "chains")


def names() -> list[str]:
    with _connect() as db:
        return [row[0] for row in db.execute("SELECT DISTINCT name FROM versions ORDER BY name")]


def history(name: str) -> list[ChainVersion]:
    """Newest first."""
    with _connect() as db:
        query = "SELECT number AS version, created, author, note, yaml, applied, file FROM versions"
        rows = db.execute(f"{query} WHERE name = ? ORDER BY number DESC", (name,))
        return [ChainVersion(**row) for row in rows]


def version(name: str, number: int | None = None) -> ChainVersion:
    for each in history(name):
        if number in (None, each.version):
            return each
    raise NotFoundError(f"there is no chain {name}" if number is None else "no such version")


def last_applied(versions: list[ChainVersion]) -> ChainVersion | None:
    return max((e for e in versions if e.applied), key=lambda e: e.applied or 0, default=None)


def require_newest(name: str, based_on: int) -> None:
    """`based_on` is the newest version that someone knows of, or 0 for a new chain."""
    newest = next(iter(history(name)), None)
    if newest and not based_on:
        raise ConflictError(f"there is already a chain {name}. Open it, or use another name")
    if newest and newest.version != based_on:
        raise ConflictError(
            f"{newest.author} has saved version {newest.version} of {name} meanwhile"
        )
    if based_on and not newest:
        raise ConflictError(f"{name} has been deleted meanwhile")


def _add(db: Connection, name: str, versions: list[ChainVersion], yaml: str, note: str) -> int:
    number, applied = versions[0].version + 1 if versions else 1, last_applied(versions)
    row = (name, number, time.time(), authors.current(), note, yaml)
    db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", row)
    db.execute(
        "DELETE FROM versions WHERE name = ? AND number <= ? AND number != ?",
        (name, number - KEPT, applied.version if applied else 0),
    )
    return number


def save(name: str, yaml: str, based_on: int, note: str) -> int:
    """Returns the number of the version that has this text."""
    with _connect() as db, database.transaction(db):
        require_newest(name, based_on)
        versions = history(name)
        if not versions and len(names()) >= CHAINS_MAX:
            raise ConflictError(f"there may be {CHAINS_MAX} chains. Delete one")
        is_same = versions and versions[0].yaml == yaml
        return based_on if is_same else _add(db, name, versions, yaml, note)


def note_applied(deployment: Deployment, note: str = "") -> None:
    """Its text becomes a new version, unless it is the applied one or one that waits. With a
    `note`, it must be the newest."""
    name, source = deployment.name, deployment.source
    file = str(source) if source and source.parent != paths.web_chains_dir() else None
    with _connect() as db, database.transaction(db):
        versions = history(name)
        applied = last_applied(versions)
        recent = [each for each in versions if not applied or each.version >= applied.version]
        same = next((e for e in recent[: 1 if note else None] if e.yaml == deployment.text), None)
        note = note or (f"from {file}" if file else "")
        number = same.version if same else _add(db, name, versions, deployment.text, note)
        which = "WHERE name = ? AND number = ?"
        if same is None or same != applied:
            db.execute(f"UPDATE versions SET applied = ? {which}", (time.time(), name, number))
        if file:
            row = (file, json.dumps(deployment.files), name, number)
            db.execute(f"UPDATE versions SET file = ?, digests = ? {which}", row)


def from_file(name: str, text: str) -> tuple[Path, dict[str, str]] | None:
    """If root has applied this text: from which file, and with which digests of other files."""
    with _connect() as db:
        query = "SELECT file, digests FROM versions WHERE name = ? AND yaml = ? AND file NOT NULL"
        row = db.execute(f"{query} ORDER BY applied DESC", (name, text)).fetchone()
    return (Path(row["file"]), json.loads(row["digests"])) if row else None


def delete(name: str) -> None:
    with _connect() as db:
        db.execute("DELETE FROM versions WHERE name = ?", (name,))
