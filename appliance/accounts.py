"""Who may use the web UI and its API, and what they have done."""

import hashlib
import re
import secrets
import sqlite3
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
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
SECRETS_MAX = 100
"""Of each kind, for each user."""
AUDIT_MAX = 200_000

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


def path() -> Path:
    return web_user.folder() / "accounts.db"


def _connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "accounts")


def _hash(password: str) -> str:
    if not PASSWORD_MIN <= len(password) <= PASSWORD_MAX:
        raise BadInputError(f"a password has {PASSWORD_MIN} to {PASSWORD_MAX} characters")
    with _hashing:
        return _hasher.hash(password)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def users() -> list[User]:
    with _connect() as db:
        query = "SELECT name, role, created, password NOT NULL AS has_password FROM users"
        return [User(**row) for row in db.execute(f"{query} ORDER BY name")]


def add(name: str, role: Role, password: str | None = None) -> None:
    """Without a password, they can log in only by a link."""
    if not NAME.fullmatch(name):
        raise BadInputError("a user's name has up to 64 letters, digits and _ . @ -")
    hashed = None if password is None else _hash(password)
    with _connect() as db:
        try:
            db.execute("INSERT INTO users VALUES (?, ?, ?, ?)", (name, role, hashed, time.time()))
        except sqlite3.IntegrityError:
            raise ConflictError(f"there is already a user {name}") from None


def _change(db: Connection, statement: str, name: str, *values: object) -> None:
    admins = "SELECT count(*) FROM users WHERE role = 'admin'"
    had_one = db.execute(admins).fetchone()[0]
    if not db.execute(f"{statement} WHERE name = ?", (*values, name)).rowcount:
        raise NotFoundError(f"there is no user {name}")
    if had_one and not db.execute(admins).fetchone()[0]:
        raise ConflictError(f"{name} is the only admin. Make another first")


def set_role(name: str, role: Role) -> None:
    with _connect() as db, database.transaction(db):
        _change(db, "UPDATE users SET role = ?", name, role)


def set_password(name: str, password: str) -> None:
    """Ends their sessions."""
    hashed = _hash(password)
    with _connect() as db, database.transaction(db):
        _change(db, "UPDATE users SET password = ?", name, hashed)
        db.execute("DELETE FROM secrets WHERE user = ? COLLATE NOCASE AND kind != 'token'", (name,))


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


def revoke(secret: str) -> bool:
    """False if someone else just has."""
    with _connect() as db:
        return db.execute("DELETE FROM secrets WHERE digest = ?", (_digest(secret),)).rowcount > 0


def tokens(name: str) -> list[Token]:
    with _connect() as db:
        query = "SELECT id, label, role, created, expires FROM secrets WHERE kind = 'token'"
        return [Token(**row) for row in db.execute(f"{query} AND user = ?", (name,))]


def revoke_token(name: str, number: int) -> None:
    with _connect() as db:
        query = "DELETE FROM secrets WHERE kind = 'token' AND user = ? AND id = ?"
        if not db.execute(query, (name, number)).rowcount:
            raise NotFoundError(f"you have no token {number}")


def record(user: str, address: str, action: str, status: int, detail: str = "") -> None:
    row = (time.time(), user[:64], address, action[:300], status, detail[:1000])
    with _connect() as db:
        last = db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        db.execute("DELETE FROM audit WHERE id <= ?", (last - AUDIT_MAX,))


def audit(before: int | None, limit: int) -> list[AuditEntry]:
    with _connect() as db:
        query = "SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?"
        return [AuditEntry(**row) for row in db.execute(query, (before or 1 << 62, limit))]
