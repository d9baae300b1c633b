"""Who may use the web UI and its API, and what they have done."""

import hashlib
import json
import re
import secrets
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from threading import BoundedSemaphore
from typing import Literal, get_args

import argon2

from appliance.core import database
from appliance.core.database import Connection
from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.host import web_user

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
Kind = Literal["session", "token", "link"]

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
PASSWORD_MIN, PASSWORD_MAX = 12, 256
SESSION_SECONDS, LINK_SECONDS = 12 * 3600, 3600
RESET_SECONDS = 15 * 60
"""For so long after a log-in by a link, that session may set a password without the old one."""
BY_LINK = "link"
"""The label of such a session."""
SECRETS_MAX = 100
"""Of each kind, for each user."""
AUDIT_MAX = 200_000
DETAIL_MAX = 1000
"""Characters of a request that its entry in the audit log keeps."""

_hasher = argon2.PasswordHasher()
_hashing = BoundedSemaphore(2)  # each takes 64 MB


@dataclass(frozen=True)
class Identity:
    name: str
    role: Role
    has_password: bool

    def may(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


@dataclass(frozen=True)
class User:
    name: str
    role: Role
    created: float
    has_password: Literal[0, 1]


@dataclass(frozen=True)
class Token:
    """An API token, without its secret. With no role of its own, it has its user's."""

    id: int
    label: str
    role: Role | None
    created: float
    expires: float | None


@dataclass(frozen=True)
class AuditEntry:
    id: int
    time: float
    user: str
    address: str
    action: str
    status: int
    detail: str
    facts: str
    """JSON: what the request itself does not say, such as its result or why it failed."""


def path() -> Path:
    return web_user.folder() / "accounts.db"


def _connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "accounts")


def _hash(password: str) -> str:
    if not PASSWORD_MIN <= len(password) <= PASSWORD_MAX:
        raise BadInputError(
            f"a password must have {PASSWORD_MIN} to {PASSWORD_MAX} characters", field="password"
        )
    with _hashing:
        return _hasher.hash(password)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def users() -> list[User]:
    with _connect() as db:
        query = "SELECT name, role, created, password NOT NULL AS has_password FROM users"
        return [User(**row) for row in db.execute(f"{query} ORDER BY name")]


def spelling(name: str) -> str | None:
    """A user's name as it is stored, since its case does not matter. None if it is nobody's."""
    if not NAME.fullmatch(name):
        return None
    with _connect() as db:
        row = db.execute("SELECT name FROM users WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else None


def add(name: str, role: Role, password: str | None = None) -> None:
    """Without a password, they can log in only by a link."""
    if not NAME.fullmatch(name):
        raise BadInputError(
            "a user's name has up to 64 letters, digits and _ . @ -, and begins with a letter or "
            "a digit",
            field="name",
        )
    hashed = None if password is None else _hash(password)
    with _connect() as db:
        try:
            db.execute("INSERT INTO users VALUES (?, ?, ?, ?)", (name, role, hashed, time.time()))
        except sqlite3.IntegrityError:
            raise ConflictError(f"there is already a user {name}", field="name") from None


def _change(db: Connection, statement: str, name: str, *values: object) -> None:
    admins = "SELECT count(*) FROM users WHERE role = 'admin'"
    had_one = db.execute(admins).fetchone()[0]
    if not db.execute(f"{statement} WHERE name = ?", (*values, name)).rowcount:
        raise NotFoundError(f"there is no user {name}")
    if had_one and not db.execute(admins).fetchone()[0]:
        raise ConflictError(f"{name} is the only admin. Make another user an admin first")


def change(
    name: str, role: Role | None = None, password: str | None = None, old_role: Role | None = None
) -> None:
    """All or nothing, and nothing unless they have `old_role`. A password ends their sessions."""
    hashed = None if password is None else _hash(password)
    with _connect() as db, database.transaction(db):
        row = db.execute("SELECT role FROM users WHERE name = ?", (name,)).fetchone()
        if row and old_role not in (None, row[0]):
            raise ConflictError(
                f"someone else has changed the role of {name} to {row[0]}, so nothing was saved"
            )
        if role:
            _change(db, "UPDATE users SET role = ?", name, role)
        if hashed:
            _change(db, "UPDATE users SET password = ?", name, hashed)
            query = "DELETE FROM secrets WHERE user = ? COLLATE NOCASE AND kind != 'token'"
            db.execute(query, (name,))


def set_role(name: str, role: Role) -> None:
    change(name, role=role)


def set_password(name: str, password: str) -> None:
    """Ends their sessions."""
    change(name, password=password)


def remove(name: str) -> None:
    with _connect() as db, database.transaction(db):
        _change(db, "DELETE FROM users", name)


@cache
def _decoy() -> str:
    return _hash(secrets.token_hex())


def verify(name: str, password: str) -> bool:
    """Takes as long whether or not there is such a user."""
    with _connect() as db:
        row = db.execute("SELECT password FROM users WHERE name = ?", (name,)).fetchone()
    hashed = (row and row[0]) or _decoy()
    try:
        with _hashing:
            return _hasher.verify(hashed, password)
    except argon2.exceptions.VerificationError:
        return False


def issue(
    kind: Kind, name: str, seconds: float | None, role: Role | None = None, label: str = ""
) -> str:
    """A new secret. A token never has more than its user's role of the moment."""
    secret, now = f"tdm_{secrets.token_urlsafe(32)}", time.time()
    with _connect() as db, database.transaction(db):
        if not (user := db.execute("SELECT name FROM users WHERE name = ?", (name,)).fetchone()):
            raise NotFoundError(f"there is no user {name}")
        db.execute("DELETE FROM secrets WHERE expires < ?", (now,))
        query = "SELECT id FROM secrets WHERE user = ? AND kind = ? ORDER BY id"
        if len(held := db.execute(query, (user[0], kind)).fetchall()) >= SECRETS_MAX:
            if kind == "token":
                raise ConflictError(f"a user may have {SECRETS_MAX} tokens. Revoke one")
            db.execute("DELETE FROM secrets WHERE id = ?", held[0])
        row = (_digest(secret), kind, user[0], role, label, now, seconds and now + seconds)
        db.execute("INSERT INTO secrets VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
    return secret


def identify(kind: Kind, secret: str) -> Identity | None:
    with _connect() as db:
        row = db.execute(
            "SELECT name, users.role, secrets.role, password NOT NULL FROM secrets JOIN users "
            "ON name = user WHERE digest = ? AND kind = ? AND (expires IS NULL OR expires > ?)",
            (_digest(secret), kind, time.time()),
        ).fetchone()
    if row is None:
        return None
    return Identity(row[0], min(row[1], row[2] or row[1], key=ROLES.index), bool(row[3]))


def may_reset_until(session: str) -> float | None:
    """Until when this session needs no old password to set a new one. Setting one ends it."""
    with _connect() as db:
        row = db.execute(
            "SELECT created + ? FROM secrets WHERE digest = ? AND kind = 'session' AND label = ?",
            (RESET_SECONDS, _digest(session), BY_LINK),
        ).fetchone()
    return float(row[0]) if row and row[0] > time.time() else None


def revoke(secret: str) -> bool:
    """False if someone else just has."""
    with _connect() as db:
        return db.execute("DELETE FROM secrets WHERE digest = ?", (_digest(secret),)).rowcount > 0


def tokens(name: str) -> list[Token]:
    with _connect() as db:
        query = "SELECT id, label, role, created, expires FROM secrets WHERE kind = 'token'"
        return [Token(**row) for row in db.execute(f"{query} AND user = ?", (name,))]


def revoke_token(name: str, number: int) -> str:
    """Returns its label."""
    with _connect() as db:
        query = "DELETE FROM secrets WHERE kind = 'token' AND user = ? AND id = ? RETURNING label"
        if not (gone := db.execute(query, (name, number)).fetchall()):
            raise NotFoundError(f"you have no token {number}. It may be revoked already")
    return str(gone[0][0])


def record(
    user: str,
    address: str,
    action: str,
    status: int,
    detail: str = "",
    facts: Mapping[str, object] | None = None,
) -> int:
    """Adds to the audit log, and returns the entry's ID."""
    row = (time.time(), user[:64], address, action[:300], status, detail[:DETAIL_MAX])
    with _connect() as db:
        insert = "INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        last = db.execute(insert, (*row, json.dumps(facts or {}))).lastrowid or 0
        db.execute("DELETE FROM audit WHERE id <= ?", (last - AUDIT_MAX,))
    return last


def add_facts(entry: int, facts: Mapping[str, object]) -> None:
    with _connect() as db:
        query = "UPDATE audit SET facts = json_patch(facts, ?) WHERE id = ?"
        db.execute(query, (json.dumps(facts), entry))


def audit_entries(
    before: int | None = None,
    user: str | None = None,
    since: float | None = None,
    until: float | None = None,
) -> Iterator[AuditEntry]:
    """Newest first."""
    with _connect() as db:
        rows = db.execute(
            "SELECT * FROM audit WHERE id < ? AND user = coalesce(?, user) COLLATE NOCASE "
            "AND time >= coalesce(?, time) AND time <= coalesce(?, time) ORDER BY id DESC",
            (before or 1 << 62, user, since, until),
        )
        yield from (AuditEntry(*row) for row in rows)


def audit(before: int | None, limit: int) -> list[AuditEntry]:
    return list(islice(audit_entries(before), limit))


def audited_users() -> list[str]:
    """Also those who have been removed."""
    with _connect() as db:
        query = "SELECT DISTINCT user FROM audit ORDER BY user COLLATE NOCASE"
        return [row[0] for row in db.execute(query)]
