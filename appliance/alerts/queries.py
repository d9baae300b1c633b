"""Reads the alert store. No query's time grows with the number of alerts that are stored."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from ipaddress import ip_network
from typing import Any

from appliance.alerts import request_index, store
from appliance.alerts.eve import Alert
from appliance.alerts.filters import END, Filter, moment
from appliance.alerts.request_index import Phrase
from appliance.alerts.results import AlertComment, Group, Groups, Histogram
from appliance.alerts.store import SECOND, SPANS
from appliance.core.database import Connection
from appliance.core.errors import NotFoundError
from appliance.core.search_fields import phrase_of, terms_of

COUNTED_MAX = 50_000
"""With an address, a connection or words of a request, only so many of the latest are counted."""

NARROW_MAX = 20_000
BARS_MAX = 96

_ADDRESSES = ("src", "dest", "nat_src", "nat_dest")
_COMMUNITY_IDS = ("community_id", "nat_community_id")
_WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 86400, 7 * 86400, 30 * 86400)


def _among(kinds: Iterable[int]) -> str:
    return f"kind IN ({','.join(map(str, kinds))})"


def _by_missing_words(
    db: Connection, kinds: Iterable[Any], text: str
) -> dict[tuple[Phrase, ...], list[int]]:
    """The kinds that may fit, by what their signatures lack and their requests must have."""
    phrases = {term.lower(): " ".join(phrase_of(term)) for term in terms_of(text)}
    found = defaultdict(list)
    for kind in kinds:
        signature = kind["signature"].lower()
        found[tuple(p for term, p in phrases.items() if term not in signature)].append(kind["id"])
    return {
        missing: numbers
        for missing, numbers in found.items()
        if not missing or (all(missing) and request_index.may_have(db, missing))
    }


class Query:
    def __init__(self, db: Connection, wanted: Filter) -> None:
        self._db = db
        self._connection = wanted.model_dump(include={"flow_id", "community_id"})
        of_alerts = {"since", "until", "address", "member", "text", "up_to", *self._connection}
        given = wanted.model_dump(exclude_none=True, exclude=of_alerts)
        tests = (f"{name} {'<=' if name == 'severity' else '='} :{name}" for name in given)
        kinds = db.execute(
            f"SELECT * FROM kinds WHERE {' AND '.join(tests) or 1}", given
        ).fetchall()
        self._by_words = _by_missing_words(db, kinds, wanted.text or "")
        fitting = {kind for each in self._by_words.values() for kind in each}
        self.kinds = {each["id"]: each for each in kinds if each["id"] in fitting}
        self._all_kinds = not given and len(self.kinds) == len(kinds)
        self._of_kind = "kind >= 0" if self._all_kinds else _among(self.kinds)
        self._last = store.last_id(db)
        self.up_to = min(self._last, int(wanted.up_to)) if wanted.up_to else self._last
        """The ID of the last alert that it may find."""
        self.since = moment(wanted.since) if wanted.since else 0
        self.until = moment(wanted.until) if wanted.until else END
        self._network = ip_network(wanted.address) if wanted.address else None
        has_ends = bool(wanted.address or wanted.community_id) or wanted.flow_id is not None
        self._is_sampled = has_ends or any(self._by_words)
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

    def _ways(self, values: dict[str, Any], kinds: list[int]) -> dict[str, str]:
        """The indexes that between them lead to every alert that fits, each with its test."""
        inside = self._inside(values)
        same = {column: f"{column} = :community_id" for column in _COMMUNITY_IDS}
        conditions = [
            *([{"flow_id": "flow_id = :flow_id"}] if values["flow_id"] is not None else []),
            *([same] if values["community_id"] else []),
            *([inside] if inside else []),
        ]
        if not conditions:
            return {"by_time" if self._are_all(kinds) else "by_kind": "1"}
        every = [f"({' OR '.join(each.values())})" for each in conditions]
        if conditions[0] is inside and self._is_broad(inside, values):
            return {"by_kind" if self._hold_few(kinds) else "by_time": every[0]}
        return {
            f"by_{column}": " AND ".join([test, *every[1:]])
            for column, test in conditions[0].items()
        }

    def _are_all(self, kinds: list[int]) -> bool:
        return self._all_kinds and len(kinds) == len(self.kinds)

    def _hold_few(self, kinds: list[int]) -> bool:
        query = f"SELECT total(count) FROM counts WHERE span = {SPANS[0]} AND +{_among(kinds)}"
        return bool(self._db.execute(query).fetchone()[0] < NARROW_MAX)

    def _lead_to_few(self, ways: dict[str, str], values: dict[str, Any]) -> bool:
        """Of the indexes of an address or a connection."""
        probe = "SELECT count(*) FROM (SELECT 1 FROM alerts INDEXED BY {} WHERE {} LIMIT {})"
        return not ways.keys() & {"by_time", "by_kind"} and all(
            self._db.execute(probe.format(*way, NARROW_MAX), values).fetchone()[0] < NARROW_MAX
            for way in ways.items()
        )

    def _latest_of(
        self, kinds: list[int], phrases: tuple[Phrase, ...], values: dict[str, Any]
    ) -> Iterator[Any]:
        ways = self._ways(values, kinds)
        fits = (
            f"{'kind >= 0' if self._are_all(kinds) else _among(kinds)} AND +id <= {self.up_to} "
            "AND time BETWEEN :since AND :time AND (time < :time OR id < :id)"
        )
        if phrases and not (self._lead_to_few(ways, values) or self._hold_few(kinds)):
            where = f"+{fits} AND ({' OR '.join(ways.values())})"
            yield from request_index.latest(self._db, phrases, where, values)
            return
        for index, test in ways.items():
            yield from self._db.execute(
                f"SELECT time, id, kind FROM alerts INDEXED BY {index} WHERE {test} AND {fits} "
                f"AND {request_index.test(phrases)} ORDER BY time DESC, id DESC LIMIT :limit",
                values,
            )

    def latest(self, limit: int, before: tuple[int, int] | None = None) -> list[Any]:
        """The time, ID and kind of each, newest first."""
        end, number = min(before or (END, 0), (self.until, 0))
        values = {"since": self.since, "time": end, "id": number, "limit": limit} | self._connection
        values["last"] = self._last
        rows = (
            row
            for phrases, kinds in self._by_words.items()
            for row in self._latest_of(kinds, phrases, values)
        )
        return sorted(dict.fromkeys(map(tuple, rows)), reverse=True)[:limit]

    def stored_between(self, after: int, last: int) -> list[Any]:
        """Like latest(), for those between these IDs."""
        values = {"since": self.since, "until": self.until, "after": after, "last": last}
        values |= self._connection
        found: list[Any] = []
        for phrases, kinds in self._by_words.items():
            query = (
                "SELECT time, id, kind FROM alerts NOT INDEXED WHERE id > :after AND id <= :last "
                f"AND time >= :since AND time < :until AND {_among(kinds)} "
                f"AND ({' OR '.join(self._ways(values, kinds).values())}) "
                f"AND {request_index.test(phrases)}"
            )
            found += map(tuple, self._db.execute(query, values))
        return found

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
        too_new = (
            f"SELECT time, kind, -1 AS count FROM alerts NOT INDEXED WHERE id > {self.up_to} "
            f"AND time >= {self.since} AND time < {self.until}"
        )
        for piece in (*self._pieces(self.since, self.until, spans), too_new) if self.kinds else ():
            query = f"SELECT {key}, sum(count) FROM ({piece}) WHERE +{self._of_kind} GROUP BY 1"
            sums.update(dict(map(tuple, self._db.execute(query))))
        return +sums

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
                acknowledged=sum(n for k, n in counts.items() if self.kinds[k]["acknowledged"]),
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
        return Histogram(
            seconds=seconds,
            bars=bars,
            total=sums.total(),
            partial=self.partial,
            indexing=store.is_indexing(self._db),
        )

    def records(self, rows: list[Any]) -> list[Alert]:
        query = "SELECT id, eve FROM records WHERE id IN (SELECT value FROM json_each(?))"
        eves = dict(map(tuple, self._db.execute(query, (str([row[1] for row in rows]),))))
        return [
            store.unpacked(eves[number])
            | {"id": number, "acknowledged": bool(self.kinds[kind]["acknowledged"])}
            for _, number, kind in rows
            if number in eves and kind in self.kinds
        ]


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
