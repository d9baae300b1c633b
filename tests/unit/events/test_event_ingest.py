"""From the events logs into their store, and out of it again."""

import os
import random
import shutil
import time

import pytest

from appliance.alerts import event_logs, log_files
from appliance.alerts import store as alert_store
from appliance.core import paths
from appliance.daemon import ingest, log_reading
from appliance.daemon.event_ingest import EventIngest
from appliance.events import retention, search, store
from appliance.events.search import EventFilter, Paging
from appliance.events.store import EventSettings
from appliance.service import lost
from appliance.service.lost import Losses
from event_records import NOW, Controller, alert, query, record, write


@pytest.fixture
def alerts(own_state):
    with alert_store.connect() as connection:
        yield connection


@pytest.fixture
def db(own_state):
    with store.connect() as connection:
        yield connection


@pytest.fixture
def stored(db, alerts):
    def run():
        reader = EventIngest(db, alerts, Controller())  # a new one each time, as after a restart
        while reader.work():
            pass
        return [event["flow_id"] for _, event in store.after(db, 0, None, 10**6)]

    return run


def on_disk(*files):
    return sum(512 * each.stat().st_blocks for each in files)


def test_each_record_is_stored_once(db, alerts, stored, monkeypatch):
    log = write("front", query("a", flow_id=1))
    with log.open("ab") as file:
        file.write(b'[]\n{"timestamp": "never", "event_type": "dns"}\n{"timestamp": "20')
    assert stored() == stored() == [1]
    write("front", query("a", flow_id=2))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(EventIngest, "_save", lambda *_: exit())
        stored()
    assert stored() == [1, 2]
    assert Losses.of("edge").counts().records == alert_store.totals(db).unreadable == 2

    write("front", record("drop", {}, flow_id=3))
    slow = EventIngest(db, alerts, Controller())
    prepare = slow._prepare
    monkeypatch.setattr(slow, "_prepare", lambda *given: stored() and prepare(*given))
    slow.turn()
    assert stored() == [1, 2, 3]
    assert [number for number, _ in store.after(db, 1, ["drop", "dns"], 1)] == [2]


def test_no_record_is_read_while_an_alert_waits(db, alerts, monkeypatch):
    monkeypatch.setattr(log_reading, "BATCH_BYTES", 2000)
    monkeypatch.setattr(ingest, "Client", Controller)
    write("front", *[query("a")] * 30)
    write("step1-worker1", *map(alert, range(30)))
    work, counts = ingest.BothStores(alerts).work, []
    while work():
        counts.append((store.last_id(db), alert_store.last_id(alerts)))
    assert {of_alerts for of_events, of_alerts in counts if of_events} == {30}
    assert store.last_id(db) == 30


def test_alerts_are_stored_though_the_event_store_is_damaged(alerts, monkeypatch, caplog):
    monkeypatch.setattr(ingest, "Client", Controller)
    store.path().write_text("This is no database." * 100)
    work = ingest.BothStores(alerts).work
    for count in (1, 2):
        write("step1-worker1", alert(1))
        work()
        assert alert_store.last_id(alerts) == count
    assert caplog.text.count("the event store") == 1


def test_a_flood_of_drops_keeps_to_the_size_and_leaves_the_records(db, alerts, monkeypatch):
    store.configure(db, EventSettings(keep_mb=16))
    padding = random.Random(1).randbytes(1000).hex()
    write("step1-worker1", *(query("a", age=100, note=padding) for _ in range(2000)))
    reader, most = EventIngest(db, alerts, Controller()), 0
    for _ in range(20):
        write("front", *[record("drop", {"reason": "firewall"}, note=padding)] * 500)
        while reader.work():
            most = max(most, on_disk(*store.path().parent.glob("events.db*")))
        assert on_disk(*paths.events_dir().glob("*/*")) <= 2 << 20
    assert 11 << 20 < most <= 14 << 20
    counts, streams = store.counts(db), retention.streams(db)
    assert (streams["records"].held, streams["records"].pushed_out) == (2000, 0)
    assert counts["drop"].expired == streams["drops"].pushed_out == 10_000 - streams["drops"].held
    [warning] = retention.warnings(db, 0)
    assert "no drops from before" in warning

    write("step1-worker1", *(query("a", note=padding) for _ in range(5000)))
    while reader.work():
        pass
    assert "no records from before" in retention.warnings(db, 0)[-1]


def test_records_give_way_on_a_disk_that_alerts_will_need(db, stored, monkeypatch):
    padding = random.Random(1).randbytes(5000).hex()
    for _ in range(4):
        write("step1-worker1", *[query("a", note=padding)] * 500)
        held = len(stored())
    assert held == 2000
    usage = shutil.disk_usage("/")._replace(free=store.LEFT_FOR_ALERTS // 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert 0 < len(stored()) <= 1000
    assert "make room on its disk" in retention.warnings(db, 0)[0]


def test_old_records_go(db, stored, monkeypatch):
    def found():
        return [each["flow_id"] for each in search.page(db, EventFilter(), Paging())["events"]]

    write("front", query("a", flow_id=1, age=8 * 86400), query("a", flow_id=2, age=-(10**9)))
    write("front", record("nat", {"src_ip": "192.0.2.1"}, flow_id=3))
    stored()
    assert found() == [2, 3]
    monkeypatch.setattr(time, "time", lambda: NOW + 8 * 86400)
    assert stored() == found() == []
    for table in ("segments", "members", "postings", "translations"):
        assert db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] == 0


@pytest.mark.parametrize("kind", ["alerts", "records"])
def test_every_line_of_a_storm_is_stored_or_counted_as_lost(db, alerts, monkeypatch, kind):
    limit, chance = 1 << 20, random.Random(1)
    for name in ("UNREAD_MAX", "UNREAD_EVENTS_MAX"):
        monkeypatch.setattr(log_files, name, limit)
    monkeypatch.setattr(log_files, "BLOCK", 4096)
    monkeypatch.setattr(log_reading, "BATCH_BYTES", 100_000)
    if kind == "alerts":
        line, reader, last_id = alert(1), ingest.Ingest(alerts, Controller()), alert_store.last_id
    else:
        line, reader, last_id = query("a"), EventIngest(db, alerts, Controller()), store.last_id
    for number in range(60):
        log = write("step1-worker1", *[line] * 300)
        assert on_disk(log) <= limit
        pause = log_files.bound()
        if number > 20 and chance.random() < 0.4:
            reader.turn()
    assert pause == log_files.PAUSE_MIN
    while reader.turn():
        pass
    losses = Losses.of("edge")
    count = getattr(losses.counts(), kind)
    assert 0 < count == 18_000 - last_id(alerts if kind == "alerts" else db)
    [said] = losses.problems() if kind == "alerts" else losses.warnings()
    assert str(said).startswith(f"{count:,} {kind} are lost")
    monkeypatch.setattr(lost, "PROBLEM_SECONDS", 0)
    assert (losses.problems(), losses.warnings()) == ([], [str(said)])


def test_a_log_that_is_past_its_limit_is_cut_without_being_read(own_state, monkeypatch):
    monkeypatch.setattr(log_files, "UNREAD_EVENTS_MAX", 1 << 20)
    log, read, pread = write("front", *[query("a")] * 20_000), [], os.pread
    monkeypatch.setattr(os, "pread", lambda *given: read.append(given[1]) or pread(*given))
    log_files.bound()
    assert sum(read) < on_disk(log) <= 1 << 20
    kept = len(list(event_logs.read(log)))
    assert Losses.of("edge").counts().records == pytest.approx(20_000 - kept, rel=0.01)
