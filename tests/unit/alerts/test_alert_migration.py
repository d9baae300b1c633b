"""The first release's alerts can be found by their IDs, and by their requests."""

import sqlite3
import zlib
from contextlib import closing

from appliance.alerts import acknowledging, store
from appliance.alerts.filters import Filter
from appliance.alerts.queries import Query
from stored import versions

IDENTITY = "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
RECORDS = {
    2: zlib.compress(f'{{"flow_id":7,"community_id":"{IDENTITY}"}}'.encode()),
    3: b'{"flow":{"flow_id":7},"flow_id":"7","community_id":7}',
    4: b'{"flow_id":7,"value":NaN}',
    5: b'{"flow_id":7}',
}


def test_ids_are_taken_from_the_stored_records(own_state):
    store.path().parent.mkdir(parents=True)
    with closing(sqlite3.connect(store.path())) as old, old:
        old.executescript(versions("alerts")[0].read_text())
        for number, eve in RECORDS.items():
            old.execute("INSERT INTO alerts VALUES (?, 1, 1, X'', X'')", (number,))
            old.execute("INSERT INTO records VALUES (?, ?)", (number, eve))
    with store.connect() as db:

        def found(**given):
            return {number for _, number, _ in Query(db, Filter(**given)).latest(9)}

        assert found() == {1, 2, 3, 4, 5}
        assert found(flow_id=7) - {4} == {2, 5}  # only a later SQLite reads NaN
        assert found(community_id=IDENTITY) == {2}


def restore(version):
    store.path().parent.mkdir(parents=True)
    with closing(sqlite3.connect(store.path())) as old:
        old.executescript(versions("alerts")[version - 1].read_text())


def with_text(db, text):
    return [number for _, number, _ in Query(db, Filter(text=text)).latest(99)]


def test_earlier_requests_are_indexed_in_the_background_newest_first(own_state, monkeypatch):
    monkeypatch.setattr(store, "INDEXED_AT_ONCE", 2)
    restore(2)
    eve = b'{"http":{"url":"/old.php"}}'
    with closing(sqlite3.connect(store.path())) as old, old:
        for number in range(2, 7):
            old.execute(
                "INSERT INTO alerts (id, time, kind, src, dest) VALUES (?,1,1,'','')", [number]
            )
            old.execute("INSERT INTO records VALUES (?, ?)", (number, zlib.compress(eve)))
    with store.connect() as db:
        assert (with_text(db, "old.php"), len(with_text(db, "mine"))) == ([], 6)
        assert store.index_earlier(db)
        assert with_text(db, "old.php") == [6, 5]
        assert Query(db, Filter()).histogram().indexing
        while store.index_earlier(db):
            pass
        assert with_text(db, "old.php mine") == [6, 5, 4, 3, 2]
        assert not Query(db, Filter()).histogram().indexing


def test_a_stored_index_and_a_stored_acknowledgement_are_read(own_state):
    restore(3)
    with store.connect() as db:
        assert with_text(db, "example.org/a.php") == [2]
        assert acknowledging.undo(db, 1) == 1


def test_others_can_write_while_earlier_requests_are_read(own_state, monkeypatch):
    restore(2)
    with closing(sqlite3.connect(store.path())) as old, old:
        for number in (2, 3):
            old.execute(
                "INSERT INTO alerts (id, time, kind, src, dest) VALUES (?,1,1,'','')", [number]
            )
            old.execute("INSERT INTO records VALUES (?, ?)", (number, b'{"http":{"url":"/old"}}'))
    unpacked = store.unpacked

    def expire_meanwhile(eve):
        with closing(sqlite3.connect(store.path(), timeout=0)) as other, other:
            other.execute("DELETE FROM alerts WHERE id = 2")
        return unpacked(eve)

    monkeypatch.setattr(store, "unpacked", expire_meanwhile)
    with store.connect() as db:
        assert store.index_earlier(db)
        assert [row[0] for row in db.execute("SELECT id FROM requests WHERE id > 1")] == [3]


def test_two_processes_index_an_earlier_request_once(own_state, monkeypatch):
    restore(2)
    with closing(sqlite3.connect(store.path())) as old, old:
        old.execute("UPDATE records SET eve = ?", [b'{"http":{"url":"/old"}}'])

    def index_meanwhile(eve):
        monkeypatch.setattr(store, "unpacked", unpacked)
        with store.connect() as other:
            store.index_earlier(other)
        return unpacked(eve)

    unpacked = store.unpacked
    monkeypatch.setattr(store, "unpacked", index_meanwhile)
    with store.connect() as db:
        store.index_earlier(db)
        assert (with_text(db, "old"), store.is_indexing(db)) == ([1], False)
