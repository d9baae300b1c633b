"""Writes the alert store. migrations/alerts has its tables."""

import json
import socket
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from appliance.alerts import request_index, request_words
from appliance.alerts.eve import Alert, flow_id
from appliance.alerts.results import Totals
from appliance.core import database
from appliance.core.complaints import shape
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.host import web_user

SECOND = 1_000_000
SPANS = (86400, 3600, 60)
BATCH = 10_000
INDEXED_AT_ONCE = 2000
COMMENTS_MAX = 200
SEVERITIES = ("1", "2", "3", "4")
CHAINS_COUNTED = 100
LOGS_SHARE = 8
"""The engines' own logs get this fraction of the size."""

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    keep_days: float = Field(default=30, ge=0.01, le=3650)
    keep_mb: int = Field(
        default=2048,
        ge=16,
        le=1 << 24,
        description="With the engines' logs, but for what waits to be stored.",
    )
    syslog_host: str = Field(
        default="",
        pattern=shape(
            r"^[A-Za-z0-9_.:-]{0,253}$",
            "write a host name or an IP address, without a port or a scheme",
        ),
    )
    syslog_port: int = Field(default=514, ge=1, le=65535)
    syslog_protocol: Literal["udp", "tcp"] = "udp"
    file: bool = Field(default=False, description="Write EVE to a file, for Filebeat or Vector.")


def path() -> Path:
    return web_user.folder() / "alerts.db"


def connect() -> AbstractContextManager[Connection]:
    return database.connect(path(), "alerts")


def fact(db: Connection, name: str, default: Any) -> Any:
    row = db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
    return json.loads(row[0]) if row else default


def set_fact(db: Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))


def update_fact(db: Connection, name: str, value: object) -> None:
    """Unless it has been removed."""
    db.execute("UPDATE facts SET value = ? WHERE name = ?", (json.dumps(value), name))


def add_to_total(db: Connection, name: str, count: int) -> None:
    if count:
        before = fact(db, "totals", {})
        set_fact(db, "totals", before | {name: before.get(name, 0) + count})


def totals(db: Connection) -> Totals:
    return Totals.model_validate(fact(db, "totals", {}))


def by_severity(db: Connection) -> dict[str, dict[str, int]]:
    """The alerts ever stored, of each of the chains that last raised any."""
    found: dict[str, dict[str, int]] = fact(db, "severities", {})
    return found


def _add_to_severities(db: Connection, added: Iterable[tuple[str, int]]) -> None:
    """Takes each alert's chain and severity. One that is not known counts as the mildest."""
    chains = by_severity(db)
    for (chain, severity), count in Counter(added).items():
        counts = chains[chain] = chains.pop(chain, dict.fromkeys(SEVERITIES, 0))
        counts[str(severity) if str(severity) in counts else SEVERITIES[-1]] += count
    set_fact(db, "severities", dict(list(chains.items())[-CHAINS_COUNTED:]))


def settings(db: Connection) -> Settings:
    return Settings.model_validate(fact(db, "settings", {}))


def last_id(db: Connection) -> int:
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'alerts'").fetchone()
    return int(row[0]) if row else 0


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def packed(address: str) -> bytes:
    try:
        if ":" in address:
            return b"\6" + socket.inet_pton(socket.AF_INET6, address)
        return b"\4" + socket.inet_pton(socket.AF_INET, address)
    except (OSError, ValueError):
        return b""


def unpacked(eve: bytes) -> Alert:
    found: Alert = json.loads(eve if eve[:1] == b"{" else zlib.decompress(eve))
    return found


def _kind(db: Connection, key: tuple[Any, ...]) -> int:
    columns = "chain, gid, sid, signature, severity, action, acknowledged"
    row = db.execute(f"SELECT id FROM kinds WHERE ({columns}) = (?,?,?,?,?,?,?)", key).fetchone()
    insert = f"INSERT INTO kinds ({columns}) VALUES (?,?,?,?,?,?,?) RETURNING id"
    return int((row or db.execute(insert, key).fetchall()[0])[0])


def _count(db: Connection, alerts: Iterable[tuple[int, int]], sign: int) -> None:
    """Takes each one's time and kind."""
    minutes = Counter((moment // (60 * SECOND), kind) for moment, kind in alerts)
    changes: Counter[tuple[int, int, int]] = Counter()
    for (minute, kind), count in minutes.items():
        for span in SPANS:
            changes[span, minute * 60 // span, kind] += count
    db.executemany(
        "INSERT INTO counts VALUES (?,?,?,?) "
        "ON CONFLICT DO UPDATE SET count = count + excluded.count",
        ((*key, sign * count) for key, count in changes.items()),
    )
    if sign < 0:
        db.executemany("DELETE FROM counts WHERE (span, bucket, kind, count) = (?,?,?,0)", changes)


def add(db: Connection, alerts: Iterable[Alert]) -> int:
    """Within a transaction. Each has its `chain`."""
    kinds: dict[tuple[Any, ...], int] = {}
    rows, records, requests, number, refused = [], [], [], last_id(db), 0
    for alert in alerts:
        try:
            rule = alert["alert"]
            moment = microseconds(datetime.fromisoformat(alert["timestamp"]))
            key = (
                alert["chain"],
                rule.get("gid", 1),
                rule["signature_id"],
                rule["signature"],
                rule.get("severity", 3),
                rule["action"],
                0,
            )
            if key not in kinds:
                numbers = [int(each) % (1 << 32) for each in (key[1], key[2], key[4])]
                text = str(key[3]).encode(errors="replace")[:1000].decode(errors="ignore")
                kinds[key] = _kind(db, (key[0], *numbers[:2], text, numbers[2], *key[5:]))
            ends = packed(alert.get("src_ip", "")), packed(alert.get("dest_ip", ""))
        except (KeyError, TypeError, ValueError):
            refused += 1
            continue
        eve = json.dumps(alert, separators=(",", ":")).encode()
        identity = alert.get("community_id")
        identity = identity[:64] if isinstance(identity, str) and identity.isascii() else None
        rows.append((number := number + 1, moment, kinds[key], *ends, flow_id(alert), identity))
        records.append((number, zlib.compress(eve, 1) if len(eve) > 2000 else eve))
        requests.append((number, moment, request_words.of(alert)))
    db.executemany("INSERT INTO alerts VALUES (?,?,?,?,?,?,?,NULL,NULL,NULL)", rows)
    db.executemany("INSERT INTO records VALUES (?,?)", records)
    request_index.add(db, requests)
    _count(db, (row[1:3] for row in rows), 1)
    if rows:
        severities = {kind: (key[0], key[4]) for key, kind in kinds.items()}
        _add_to_severities(db, (severities[row[2]] for row in rows))
    add_to_total(db, "stored", len(rows))
    add_to_total(db, "unreadable", refused)
    return len(rows)


def is_indexing(db: Connection) -> bool:
    """Whether the requests of some alerts that an earlier release stored cannot be searched yet."""
    return bool(fact(db, "unindexed", 0))


def index_earlier(db: Connection) -> bool:
    """Indexes a batch of those, newest first. True if there may be more.

    It is read before the transaction, or one batch after another would keep all other writers out.
    """
    if not (last := fact(db, "unindexed", 0)):
        return False
    query = (
        "SELECT id, time, eve FROM alerts JOIN records USING (id) "
        "WHERE id <= ? ORDER BY id DESC LIMIT ?"
    )
    rows = db.execute(query, (last, INDEXED_AT_ONCE)).fetchall()
    requests = [(number, at, request_words.of(unpacked(eve))) for number, at, eve in rows]
    left = rows[-1][0] - 1 if len(rows) == INDEXED_AT_ONCE else 0
    with database.transaction(db):
        if fact(db, "unindexed", 0) == last:  # or else another process has just done it
            query = "SELECT id FROM alerts WHERE id > ? AND id <= ?"
            unexpired = {row[0] for row in db.execute(query, (left, last))}
            request_index.add(db, (each for each in requests if each[0] in unexpired))
            set_fact(db, "unindexed", left)
    return True


class Side(Protocol):
    """A connection's addresses, on one side of a NAT."""

    @property
    def src_ip(self) -> str | None: ...
    @property
    def dest_ip(self) -> str | None: ...
    @property
    def community_id(self) -> str | None: ...


def translate(
    db: Connection, sides: Mapping[tuple[str, int | None], Sequence[Side]], after: int = 0
) -> None:
    """Takes both sides by chain and flow ID. Notes with each of those connections' alerts, from
    the one after this ID, what it does not say itself."""
    rows = db.execute(
        "SELECT alerts.id, chain, flow_id, src, dest, community_id "
        "FROM alerts INDEXED BY by_flow_id JOIN kinds ON kinds.id = kind "
        "WHERE flow_id IN (SELECT value FROM json_each(?)) AND alerts.id > ?",
        (json.dumps([flow for _, flow in sides]), after),
    )
    changes = []
    for number, chain, flow, src, dest, identity in rows.fetchall():
        if both := sides.get((chain, flow)):
            ends = {packed(end or "") for each in both for end in (each.src_ip, each.dest_ip)}
            addresses = [*sorted(ends - {src, dest, b""}), None, None]
            others = (each.community_id for each in both if each.community_id != identity)
            changes.append((*addresses[:2], next(others, None), number))
    if changes:
        with database.transaction(db):
            db.executemany(
                "UPDATE alerts SET (nat_src, nat_dest, nat_community_id) = (?,?,?) WHERE id = ?",
                changes,
            )


def flow_ids(db: Connection, after: int, last: int) -> list[int]:
    """Of the alerts between these IDs."""
    query = "SELECT DISTINCT flow_id FROM alerts NOT INDEXED WHERE id > ? AND id <= ?"
    return [row[0] for row in db.execute(query, (after, last)) if row[0] is not None]


def acknowledge(db: Connection, numbers: list[int], done: bool) -> list[int]:
    """Moves each to the kind that differs only in that. Returns those that have changed."""
    with database.transaction(db):
        rows = db.execute(
            "SELECT alerts.id, time, kind FROM alerts JOIN kinds ON kinds.id = kind "
            "WHERE alerts.id IN (SELECT value FROM json_each(?)) AND acknowledged != ?",
            (str(numbers), done),
        ).fetchall()
        twins = {}
        for kind in {row[2] for row in rows}:
            old = db.execute("SELECT * FROM kinds WHERE id = ?", (kind,)).fetchone()
            twins[kind] = _kind(db, (*old[1:-1], int(done)))
        db.executemany(
            "UPDATE alerts SET kind = ? WHERE id = ?", ((twins[r[2]], r[0]) for r in rows)
        )
        _count(db, (row[1:] for row in rows), -1)
        _count(db, ((row[1], twins[row[2]]) for row in rows), 1)
    return [row[0] for row in rows]


def comment(db: Connection, number: int, author: str, text: str) -> None:
    added = db.execute(
        "INSERT INTO comments SELECT id, ?, ?, ? FROM alerts WHERE id = ? "
        "AND (SELECT count(*) FROM comments WHERE alert = id) < ?",
        (time.time(), author, text, number, COMMENTS_MAX),
    )
    if not added.rowcount:
        raise NotFoundError(f"there is no alert {number}, or it has {COMMENTS_MAX} comments")


def size_bytes(db: Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def room_for_tables(keep_mb: int) -> int:
    """The logs have a share, and so has the journal. Half a share is for what comes between two
    tidyings."""
    return int((keep_mb << 20) * (LOGS_SHARE - 2.5) / LOGS_SHARE)


def limit_journal(db: Connection, keep_mb: int) -> None:
    db.execute(f"PRAGMA journal_size_limit = {(keep_mb << 20) // LOGS_SHARE}")
    pages = min(1000, (keep_mb << 20) // LOGS_SHARE // 4096 // 4)
    db.execute(f"PRAGMA wal_autocheckpoint = {pages}")


def _held(db: Connection) -> int:
    query = "SELECT total(count) FROM counts WHERE span = ?"
    return int(db.execute(query, SPANS[:1]).fetchone()[0])


def _unindex(db: Connection, times: dict[int, int]) -> None:
    """The index is kept near its true size, or alerts would be removed to make room for it."""
    stale = fact(db, "stale_requests", 0) + request_index.remove(db, times)
    if stale > _held(db) // 4:
        request_index.compact(db)
        stale = 0
    set_fact(db, "stale_requests", stale)


def _remove_oldest(db: Connection, before: int, most: int) -> int:
    with database.transaction(db):
        query = "SELECT id, time, kind FROM alerts WHERE time < ? ORDER BY time LIMIT ?"
        rows = db.execute(query, (before, most)).fetchall()
        for table, column in (("alerts", "id"), ("records", "id"), ("comments", "alert")):
            db.executemany(f"DELETE FROM {table} WHERE {column} = ?", (row[:1] for row in rows))
        _count(db, (row[1:] for row in rows), -1)
        add_to_total(db, "expired", len(rows))
        if rows:
            _unindex(db, {number: moment for number, moment, _ in rows})
    return len(rows)


def expire(db: Connection) -> None:
    """The oldest go first, whether for age or for size."""
    limits, removed = settings(db), 0
    limit_journal(db, limits.keep_mb)
    oldest = int((time.time() - limits.keep_days * 86400) * SECOND)
    while count := _remove_oldest(db, oldest, BATCH):
        removed += count
    room = room_for_tables(limits.keep_mb)
    while (size := size_bytes(db)) > room:
        excess = 1 + int(_held(db) * (1 - room / size))
        if not (count := _remove_oldest(db, 1 << 62, min(BATCH, excess))):
            break
        removed += count
    if removed:
        with database.transaction(db):
            db.execute(
                "DELETE FROM kinds WHERE NOT EXISTS (SELECT 1 FROM alerts WHERE kind = kinds.id)"
            )
        db.executescript("PRAGMA incremental_vacuum")
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")
