"""Reads the alert store. No query's time grows with the number of alerts that are stored."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from ipaddress import ip_network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from appliance.alerts import store
from appliance.alerts.eve import Alert
from appliance.alerts.results import AlertComment, Group, Groups, Histogram
from appliance.alerts.store import SECOND, SPANS
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.core.search_fields import CommunityId, FlowId, Network

COUNTED_MAX = 50_000
"""With an address or a connection, only so many of the latest alerts are counted."""

NARROW_MAX = 20_000
BARS_MAX = 96
END = 253_402_300_799 * SECOND

_ADDRESSES = ("src", "dest", "nat_src", "nat_dest")
_COMMUNITY_IDS = ("community_id", "nat_community_id")
_UNITS = {"m": 60, "h": 3600, "d": 86400}
_WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 86400, 7 * 86400, 30 * 86400)


def moment(text: str) -> int:
    """In microseconds since 1970."""
    if found := re.fullmatch(r"([0-9]{1,4})([mhd])", text):
        return max(0, int(time.time()) - int(found[1]) * _UNITS[found[2]]) * SECOND
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("write it like 15m, 24h, 7d or 2024-05-01T12:00:00Z") from None
    return min(max(0, store.microseconds(given.replace(tzinfo=given.tzinfo or UTC))), END)


def _checked_moment(text: str) -> str:
    moment(text)
    return text


Moment = Annotated[str, AfterValidator(_checked_moment)]
Number = Annotated[int, Field(ge=0, lt=1 << 32)]


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(default=None, description="15m, 24h, 7d, or an ISO 8601 time.")
    until: Moment | None = None
    severity: Number | None = Field(default=None, description="This or worse. 1 is the worst.")
    gid: Number | None = None
    sid: Number | None = None
    address: Network | None = Field(
        default=None, description="An address or network, at either end and either side of a NAT."
    )
    flow_id: FlowId | None = None
    community_id: CommunityId | None = Field(default=None, description="Of either side of a NAT.")
    action: Literal["allowed", "blocked", "unconfirmed"] | None = None
    chain: str | None = Field(default=None, max_length=64)
    text: str | None = Field(default=None, max_length=200, description="In the signature.")
    acknowledged: bool | None = None
    member: str | None = Field(default=None, max_length=32, description="Of the host's cluster.")


class Query:
    def __init__(self, db: Connection, wanted: Filter) -> None:
        self._db = db
        tests = {
            "severity": "severity <= :severity",
            "text": "instr(lower(signature), lower(:text))",
        }
        self._connection = wanted.model_dump(include={"flow_id", "community_id"})
        of_alerts = {"since", "until", "address", "member", *self._connection}
        given = wanted.model_dump(exclude_none=True, exclude=of_alerts)
        where = " AND ".join(tests.get(name, f"{name} = :{name}") for name in given) or "1"
        self.kinds = {r["id"]: r for r in db.execute(f"SELECT * FROM kinds WHERE {where}", given)}
        self._of_kind = f"kind IN ({','.join(map(str, self.kinds))})" if given else "kind >= 0"
        self._all_kinds = not given
        self.since = moment(wanted.since) if wanted.since else 0
        self.until = moment(wanted.until) if wanted.until else END
        self._network = ip_network(wanted.address) if wanted.address else None
        self._is_sampled = bool(wanted.address or wanted.community_id) or wanted.flow_id is not None
        self.partial = False
        self._sample: list[Any] | None = None

    def _inside(self, values: dict[str, Any]) -> dict[str, str]:
        """For each column of addresses, the test that it is in the network."""
        if not self._network:
            return {}
        ends = self._network.network_address, self._network.broadcast_address
        values["low"], values["high"] = (store.packed(str(each)) for each in ends)
        test = "= :low" if values["low"] == values["high"] else "BETWEEN :low AND :high"
        return {column: f"{column} {test}" for column in _ADDRESSES}

    def _is_broad(self, inside: dict[str, str], values: dict[str, Any]) -> bool:
        probe = f"SELECT count(*) FROM (SELECT 1 FROM alerts WHERE {{}} LIMIT {NARROW_MAX})"
        return values["low"] != values["high"] and any(
            self._db.execute(probe.format(each), values).fetchone()[0] == NARROW_MAX
            for each in inside.values()
        )

    def _ways(self, values: dict[str, Any]) -> dict[str, str]:
        """The indexes that between them lead to every alert that fits, each with its test."""
        inside = self._inside(values)
        same = {column: f"{column} = :community_id" for column in _COMMUNITY_IDS}
        conditions = [
            *([{"flow_id": "flow_id = :flow_id"}] if values["flow_id"] is not None else []),
            *([same] if values["community_id"] else []),
            *([inside] if inside else []),
        ]
        if not conditions:
            return {"by_time" if self._all_kinds else "by_kind": "1"}
        every = [f"({' OR '.join(each.values())})" for each in conditions]
        if conditions[0] is inside and self._is_broad(inside, values):
            return {self._broad_index(): every[0]}
        return {
            f"by_{column}": " AND ".join([test, *every[1:]])
            for column, test in conditions[0].items()
        }

    def _broad_index(self) -> str:
        """For a network that holds many alerts: the kinds' own, if those hold few."""
        query = f"SELECT total(count) FROM counts WHERE span = {SPANS[0]} AND {self._of_kind}"
        return "by_kind" if self._db.execute(query).fetchone()[0] < NARROW_MAX else "by_time"

    def latest(self, limit: int, before: tuple[int, int] | None = None) -> list[Any]:
        """The time, ID and kind of each, newest first."""
        end, number = min(before or (END, 0), (self.until, 0))
        values = {"since": self.since, "time": end, "id": number, "limit": limit} | self._connection
        select = (
            f"SELECT time, id, kind FROM alerts INDEXED BY {{}} WHERE {{}} AND {self._of_kind} "
            "AND time BETWEEN :since AND :time AND (time < :time OR id < :id) "
            "ORDER BY time DESC, id DESC LIMIT :limit"
        )
        ways = self._ways(values).items() if self.kinds else ()
        rows = (row for way in ways for row in self._db.execute(select.format(*way), values))
        return sorted(set(map(tuple, rows)), reverse=True)[:limit]

    def stored_between(self, after: int, last: int) -> list[Any]:
        """Like latest(), for those between these IDs."""
        values = {"since": self.since, "until": self.until, "after": after, "last": last}
        values |= self._connection
        query = (
            "SELECT time, id, kind FROM alerts NOT INDEXED WHERE id > :after AND id <= :last "
            f"AND time >= :since AND time < :until AND {self._of_kind} "
            f"AND ({' OR '.join(self._ways(values).values())})"
        )
        return list(map(tuple, self._db.execute(query, values)))

    def _sampled(self) -> list[Any]:
        if self._sample is None:
            self._sample = self.latest(COUNTED_MAX)
            self.partial = len(self._sample) == COUNTED_MAX
        return self._sample

    def _pieces(self, start: int, end: int, spans: tuple[int, ...]) -> Iterator[str]:
        """Queries for times, kinds and counts: days, then hours, minutes and single alerts."""
        if start >= end:
            return
        if not spans:
            yield (
                "SELECT time, kind, 1 AS count FROM alerts INDEXED BY by_time "
                f"WHERE time >= {start} AND time < {end}"
            )
            return
        width = spans[0] * SECOND
        first, last = -(-start // width), end // width
        if first >= last:
            yield from self._pieces(start, end, spans[1:])
            return
        yield (
            f"SELECT bucket * {width} AS time, kind, count FROM counts "
            f"WHERE span = {spans[0]} AND bucket >= {first} AND bucket < {last}"
        )
        yield from self._pieces(start, first * width, spans[1:])
        yield from self._pieces(last * width, end, spans[1:])

    def _sums(self, key: str, spans: tuple[int, ...]) -> Counter[int]:
        sums: Counter[int] = Counter()
        for piece in self._pieces(self.since, self.until, spans) if self.kinds else ():
            query = f"SELECT {key}, sum(count) FROM ({piece}) WHERE +{self._of_kind} GROUP BY 1"
            sums.update(dict(map(tuple, self._db.execute(query))))
        return sums

    def by_kind(self) -> Counter[int]:
        if self._is_sampled:
            return Counter(kind for _, _, kind in self._sampled())
        return self._sums("kind", SPANS)

    def last_time(self, kind: int) -> int:
        query = "SELECT max(time) FROM alerts WHERE kind = ? AND time < ?"
        return int(self._db.execute(query, (kind, self.until)).fetchone()[0] or 0)

    def groups(self, limit: int) -> Groups:
        signatures: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for number, count in self.by_kind().most_common():
            if kind := self.kinds.get(number):
                signatures[kind["gid"], kind["sid"]][number] = count
        seen = {kind: moment for moment, _, kind in reversed(self._sample or [])}

        def group(counts: Counter[int]) -> Group:
            commonest = self.kinds[next(iter(counts))]
            return Group(
                **{name: commonest[name] for name in ("gid", "sid", "signature", "severity")},
                count=counts.total(),
                blocked=sum(n for k, n in counts.items() if self.kinds[k]["action"] == "blocked"),
                last=max(seen.get(each) or self.last_time(each) for each in counts) / SECOND,
            )

        top = sorted(signatures.values(), key=lambda counts: -counts.total())[:limit]
        return Groups(
            groups=list(map(group, top)), signatures=len(signatures), partial=self.partial
        )

    def histogram(self, least_seconds: int = 0) -> Histogram:
        now = int(time.time() * SECOND)
        oldest = self._db.execute("SELECT min(time) FROM alerts").fetchone()[0]
        newest = self._db.execute("SELECT max(time) FROM alerts").fetchone()[0]
        start = self.since or min(oldest or now, now - 600 * SECOND)
        end = max(start + 1, self.until if self.until < END else max(now, newest or 0) + 1)
        least = max(least_seconds, (end - start) // SECOND // BARS_MAX + 1)
        # Bars under a minute come from single alerts, which a storm would make too many.
        fine = least < 60 and sum(self._sums("0", SPANS).values()) <= COUNTED_MAX
        days = -(-least // 86400) * 86400
        seconds = next((w for w in _WIDTHS if w >= least and (fine or w >= 60)), days)
        width = seconds * SECOND
        if self._is_sampled:
            sums = Counter(moment // width for moment, _, _ in self._sampled())
        else:
            sums = self._sums(f"time / {width}", tuple(s for s in SPANS if seconds % s == 0))
        bars = [[n * seconds, sums[n]] for n in range(start // width, (end - 1) // width + 1)]
        return Histogram(seconds=seconds, bars=bars, total=sums.total(), partial=self.partial)

    def records(self, rows: list[Any]) -> list[Alert]:
        query = "SELECT id, eve FROM records WHERE id IN (SELECT value FROM json_each(?))"
        eves = dict(map(tuple, self._db.execute(query, (str([row[1] for row in rows]),))))
        return [
            store.unpacked(eves[number])
            | {"id": number, "acknowledged": bool(self.kinds[kind]["acknowledged"])}
            for _, number, kind in rows
            if number in eves and kind in self.kinds
        ]

    def pages(self, most: int, size: int = 2000) -> Iterator[list[Any]]:
        before = None
        while most > 0 and (rows := self.latest(min(size, most), before)):
            yield rows
            before, most = rows[-1][:2], most - len(rows)


def one(db: Connection, number: int) -> Alert:
    row = db.execute(
        "SELECT eve, acknowledged FROM alerts JOIN records USING (id) "
        "JOIN kinds ON kinds.id = kind WHERE alerts.id = ?",
        (number,),
    ).fetchone()
    if row is None:
        raise NotFoundError(f"there is no alert {number}. It may have expired")
    return store.unpacked(row[0]) | {"id": number, "acknowledged": bool(row[1])}


def comments(db: Connection, number: int) -> list[AlertComment]:
    query = "SELECT time, author, text FROM comments WHERE alert = ? ORDER BY rowid"
    return [AlertComment(**row) for row in db.execute(query, (number,))]


def hits(db: Connection) -> dict[str, int]:
    """By `GID:SID`."""
    query = Query(db, Filter())
    found: Counter[str] = Counter()
    for number, count in query.by_kind().items():
        if kind := query.kinds.get(number):
            found[f"{kind['gid']}:{kind['sid']}"] += count
    return found
