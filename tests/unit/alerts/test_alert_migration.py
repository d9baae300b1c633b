"""The first release's alerts can be found by their IDs."""

import sqlite3
import zlib
from contextlib import closing

from appliance.alerts import store
from appliance.alerts.queries import Filter, Query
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
