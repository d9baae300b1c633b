"""The alert store, without a server."""

import csv
import io
import json
import os
import random
import time
from base64 import b64encode
from collections import Counter
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network

import pytest

from appliance.alerts import eve, exports, log_files, queries, store
from appliance.alerts.filters import Filter
from appliance.alerts.queries import Query
from appliance.alerts.store import Settings
from appliance.core import database, paths
from appliance.daemon import ingest, sampler
from appliance.daemon.rpc import operations
from packets import CLIENT, Flow, read_pcap

NOW = time.time()
HOSTS = ["10.0.0.1", "10.0.0.2", "10.1.0.1", "203.0.113.1", "2001:db8::1", "a00::1"]


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def alert(sid=1, age=0, action="allowed", **more):
    rule = {
        "action": action,
        "signature_id": sid,
        "signature": f"Rule {sid}",
        "severity": sid % 3 + 1,
    }
    return {"timestamp": stamp(NOW - age), "event_type": "alert", "alert": rule} | more


class Controller:
    """The real operations, without the socket between."""

    def call(self, operation, /, **arguments):
        return getattr(operations, operation)(**arguments)

    open = call


@pytest.fixture
def db(own_state):
    with store.connect() as connection:
        yield connection


@pytest.fixture
def log(db):
    (folder := paths.alerts_dir() / "edge").mkdir(parents=True)
    return folder / "step1-worker1.ips.jsonl"


def write(log, *records, end="\n"):
    with log.open("a") as file:
        file.write("\n".join(map(json.dumps, records)) + end)


def stored(db):
    while ingest.Ingest(db, Controller()).turn():  # a new one each time, as after a restart
        pass
    query = Query(db, Filter())
    return sorted(each["alert"]["signature_id"] for each in query.records(query.latest(10**6)))


def in_pages(query, size):
    before = None
    while rows := query.latest(size, before):
        yield from (number for _, number, _ in rows)
        before = rows[-1][:2]


def configure(db, **settings):
    store.set_fact(db, "settings", Settings(**settings).model_dump())


def test_queries_agree_with_a_plain_list(db, monkeypatch):
    monkeypatch.setattr(queries, "NARROW_MAX", 700)
    chance = random.Random(1)
    model = [
        alert(
            *(chance.randrange(8), chance.choice([1, 100, 10**4, 10**6]) * chance.randrange(9) / 3),
            action=chance.choice(["allowed", "blocked"]),
            chain=chance.choice("ab"),
            src_ip=chance.choice(HOSTS),
            dest_ip=chance.choice(HOSTS),
        )
        for _ in range(2000)
    ]
    with database.transaction(db):
        store.add(db, model)
    acknowledged = set(chance.sample(range(1, 2001), 500))
    assert set(store.acknowledge(db, list(acknowledged), True)) == acknowledged
    tests = {
        "since": lambda each, _, value: each["timestamp"] >= value,
        "until": lambda each, _, value: each["timestamp"] < value,
        "severity": lambda each, _, value: each["alert"]["severity"] <= value,
        "sid": lambda each, _, value: each["alert"]["signature_id"] == value,
        "action": lambda each, _, value: each["alert"]["action"] == value,
        "chain": lambda each, _, value: each["chain"] == value,
        "text": lambda each, _, value: all(
            word in each["alert"]["signature"].lower() for word in value.lower().split()
        ),
        "up_to": lambda _, number, value: number <= int(value),
        "acknowledged": lambda _, number, value: (number in acknowledged) == value,
        "address": lambda each, _, value: any(
            ip_address(each[end]) in ip_network(value) for end in ("src_ip", "dest_ip")
        ),
    }
    times = [stamp(NOW - age) for age in (0.5, 100, 4000, 90_000, 2 * 10**6)]
    values = {"since": times, "until": times, "severity": [1, 2], "sid": [1, 99], "chain": ["a"]}
    values |= {
        "action": ["blocked"],
        "text": ["rULE 3", "3 ule", "%"],
        "up_to": ["0", "1500"],
        "acknowledged": [True, False],
    }
    values |= {"address": ["10.0.0.1", "10.0.0.0/8", "10.1.0.0/16", "2001:db8::/32", "::/0"]}
    for _ in range(150):
        given = {name: chance.choice(values[name]) for name in chance.sample(list(values), 2)}
        if given.get("since", "") > given.get("until", "9"):
            with pytest.raises(ValueError, match="before the start of the range"):
                Filter(**given)
            continue
        fits = [
            (each["timestamp"], number, each["alert"]["signature_id"])
            for number, each in enumerate(model, 1)
            if all(tests[name](each, number, value) for name, value in given.items())
        ]
        query = Query(db, Filter(**given))
        listed = list(in_pages(query, 301))
        assert listed == [number for _, number, _ in sorted(fits, reverse=True)], given
        groups = {each.sid: each.count for each in query.groups(100).groups}
        assert groups == Counter(sid for *_, sid in fits), given
        assert sum(count for _, count in query.histogram().bars) == len(fits), given


def test_each_alert_is_stored_once_whatever_becomes_of_its_log(db, log, monkeypatch):
    write(log, alert(1), alert(1), {"event_type": "alert", "alert": {}})
    write(log, alert(2), end="")
    assert stored(db) == [1, 1]
    write(log)
    assert stored(db) == stored(db) == [1, 1, 2]
    assert store.totals(db).unreadable == 1

    whole = log.read_bytes()
    os.truncate(log, 10)  # as a relay does before it writes the same again
    assert stored(db) == [1, 1, 2]
    log.write_bytes(whole)
    write(log, alert(3))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(store, "set_fact", lambda *_: exit())
        stored(db)
    assert stored(db) == [1, 1, 2, 3]

    log.write_text("")
    write(log, *[alert(4)] * 9)
    assert stored(db) == [1, 1, 2, 3, *[4] * 9]


def test_retention_covers_the_store_and_the_log(db, log, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW + 0.5)
    payload = b64encode(random.Random(1).randbytes(1000)).decode()
    write(log, *(alert(sid, age=20_000 - sid, payload=payload) for sid in range(20_000)))
    configure(db, keep_mb=16)
    before = log.stat().st_blocks
    ingest.Ingest(db, Controller()).tidy()
    assert log.stat().st_blocks == before  # nothing goes before it is stored
    stored(db)
    ingest.Ingest(db, Controller()).tidy()
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert log.stat().st_blocks * 512 + store.path().stat().st_size < 16 << 20
    kept = stored(db)
    assert kept == list(range(kept[0], 20_000))
    assert 1000 < len(kept) == Query(db, Filter()).histogram().total
    assert 1000 < len(eve.Reader([log.parent]).latest(None)) < 2000

    configure(db, keep_days=0.01)
    ingest.Ingest(db, Controller()).tidy()
    assert stored(db) == list(range(20_000 - 863, 20_000))  # those of the last 864 s
    assert 863 <= len(list(eve.every(log.parent))) < 1000


def test_a_log_that_nobody_stores_is_bounded_and_the_loss_is_counted(db, log, monkeypatch):
    monkeypatch.setattr(log_files, "UNREAD_MAX", 100_000)
    write(log, alert(0))
    stored(db)
    write(log, *map(alert, range(1, 5000)))
    log_files.bound()
    assert log.stat().st_blocks * 512 < 200_000
    assert stored(db)[-1] == 4999
    assert store.totals(db).bytes_lost > 500_000


def test_blocked_is_said_only_of_a_packet_that_was(db, log, monkeypatch):
    monkeypatch.setattr(sampler, "fail_open_periods", lambda *_: [(NOW - 60, NOW - 30)])
    write(log, alert(1, 0, "blocked"), alert(2, 40, "blocked"))
    write(log, alert(3, 0, "blocked", pkt_src="stream (flow timeout)"))
    write(log.with_name("step2-worker1.ids.jsonl"), alert(4, 0, "blocked"))
    stored(db)
    actions = {kind["sid"]: kind["action"] for kind in Query(db, Filter()).kinds.values()}
    assert actions == {1: "blocked", 2: "unconfirmed", 3: "allowed", 4: "allowed"}


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "\t=a", " =a"])
def test_a_formula_stays_text_in_csv(text):
    record = alert(acknowledged=False, chain='a",\nb')
    record["alert"]["signature"] = text
    [row] = csv.DictReader(io.StringIO(exports.csv_lines([record], header=True)))
    assert (row["signature"], row["chain"]) == (f"'{text}", 'a",\nb')


def test_a_packet_is_decoded_and_saved(tmp_path):
    frame = bytes(Flow(version=6).tcp(CLIENT, "PA", b"hello"))
    record = alert(packet=b64encode(frame).decode())
    layers = {each.layer: dict(each.fields) for each in exports.decoded(record).layers}
    assert list(layers) == ["Ethernet", "IP6", "TCP"]
    assert (layers["TCP"]["dport"], layers["TCP"]["flags"]) == ("80", "PUSH,ACK")
    (tmp_path / "a.pcap").write_bytes(exports.pcap(record))
    assert [each.data for each in read_pcap(tmp_path / "a.pcap")] == [frame]
    for length in range(len(frame)):
        assert (
            exports.decoded(alert(packet=b64encode(frame[:length]).decode())).packet
            == frame[:length].hex()
        )
