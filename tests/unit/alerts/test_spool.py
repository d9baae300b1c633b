"""unified2 becomes EVE once, whole and in order, wherever the reader meets the writer."""

import os
import random
from base64 import b64decode
from datetime import datetime

import pytest

from appliance.alerts import losses, spool
from community_ids import reference
from harness import read_alerts
from packets import CLIENT, START, Flow
from unified2_logs import event, record


@pytest.fixture
def log(tmp_path):
    return tmp_path / "step1-worker1.ips.jsonl"


def test_a_record(log):
    flow = Flow(version=6, vlan=7)
    packets = [flow.tcp(CLIENT, "A", b"nee"), flow.tcp(CLIENT, "A", b"dle")]
    spool.prepare(log, {"1:5": ["older", "A class"]})
    folder = spool.prepare(log, {"1:9": ["newer", ""]})
    others = event(6, gid=2) + record(110, bytes(30)) + event(7, gid=116, proto=1, blocked=2)
    (folder / "alerts.u2.1").write_bytes(event(5, *packets, version=6, blocked=1) + others)
    spool.finish(folder)
    first, second = read_alerts(log)
    assert datetime.fromisoformat(first.pop("timestamp")).timestamp() == START + 42e-6
    assert [b64decode(first.pop(key)) for key in ("packet", "payload")] == [
        bytes(packets[0]),
        b"needle",
    ]
    assert first.pop("community_id") == reference(first)
    assert first == {
        "event_type": "alert",
        "vlan": [7],
        "src_ip": "2001:0db8:0001:0000:0000:0000:0000:0001",
        "dest_ip": "2001:0db8:0002:0000:0000:0000:0000:0001",
        "proto": "TCP",
        "src_port": 8,
        "dest_port": 80,
        "alert": {
            "action": "blocked",
            "gid": 1,
            "signature_id": 5,
            "rev": 3,
            "signature": "older",
            "category": "A class",
            "severity": 2,
        },
        "stream": 1,
        "packet_info": {"linktype": 1},
    }
    assert (second["icmp_type"], second["alert"]["action"]) == (8, "allowed")
    assert second["alert"]["signature"] == "Snort event 116:7"
    assert not folder.exists()


def test_an_event_waits_for_its_flow_id_until_it_is_overdue(log):
    folder, data = spool.prepare(log, {}), event(1, flow_id=1 << 50 | 7) + event(2) + event(3)
    (folder / "alerts.u2.1").write_bytes(data)
    spool.drain(folder, len(data), 0)
    assert [each["flow_id"] for each in read_alerts(log)] == [1 << 50 | 7]
    spool.drain(folder, len(data), len(data))
    assert [each.get("flow_id") for each in read_alerts(log)] == [1 << 50 | 7, None, None]


def test_reading_while_it_is_written_and_rotated(log):
    chance = random.Random(1)
    packet = bytes(Flow().udp(CLIENT, b"x"))
    folder, size = spool.prepare(log, {}), 0
    for file in range(3):
        data = b"".join(event(1500 * file + n, packet) for n in range(1500))
        with (folder / f"alerts.u2.{START + file}").open("wb", buffering=0) as output:
            while data:
                cut = chance.choice([1, 7, 68, 147, 2000, 200_000 if file else 1])
                data = data[output.write(data[:cut]) :]
                size = spool.drain(folder, size)
    assert len(read_alerts(log)) == 4499  # the last one's packets might still be coming
    spool.drain(folder, size)
    assert len(list(folder.glob("*.u2.*"))) == 1
    with (folder / f"alerts.u2.{START + 2}").open("ab") as output:
        output.write(event(9999)[:30])  # the worker was killed here
    spool.finish(folder)
    alerts = read_alerts(log)
    assert [each["alert"]["signature_id"] for each in alerts] == list(range(4500))
    assert all(b64decode(each["packet"]) == packet for each in alerts)


def test_a_batch_is_on_the_disk_before_the_position_passes_it(tmp_path, monkeypatch):
    log = tmp_path / "step1-worker1.ips.jsonl"
    folder, synced = spool.prepare(log, {}), []
    (folder / "alerts.u2.1").write_bytes(event(5))

    def sync(file):
        synced.append((len(log.read_text().splitlines()), (folder / "position.json").exists()))

    monkeypatch.setattr(os, "fdatasync", sync)
    spool.drain(folder, None)
    assert synced == [(1, False)]
    assert (folder / "position.json").exists()


def test_a_storm_keeps_to_the_size_and_what_is_given_up_is_counted(log, monkeypatch):
    for name, value in {"BATCH": 50, "WAITING_MAX": 200_000, "FREED_BYTES": 10_000}.items():
        monkeypatch.setattr(spool, name, value)
    folder, packet = spool.prepare(log, {}), bytes(Flow().udp(CLIENT, bytes(900)))
    (file := folder / "alerts.u2.1").write_bytes(b"".join(event(n, packet) for n in range(1000)))
    spool.drain(folder, file.stat().st_size)
    assert file.stat().st_blocks * 512 < 30_000
    [loss] = losses.of(log.parent)
    kept = [each["alert"]["signature_id"] for each in read_alerts(log)]
    assert (loss.lost, kept) == (800, [*range(50), *range(850, 1000)])

    with file.open("ab") as output:
        output.write(event(1000, packet))
    (folder / "position.json").unlink()  # as a power cut may
    spool.finish(folder)
    assert [each["alert"]["signature_id"] for each in read_alerts(log)] == [*kept, 1000]
