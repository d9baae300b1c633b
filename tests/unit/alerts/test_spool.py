"""unified2 becomes EVE once, whole and in order, wherever the reader meets the writer."""

import random
import struct
from base64 import b64decode
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address

import pytest

import harness
from appliance.alerts import spool
from appliance.bench import lab
from appliance.core import paths
from appliance.host import commands
from harness import inspect_step, read_alerts, write_chain
from packets import CLIENT, HOSTS, START, Flow
from wires import PORTS, Wire, live, until


def record(kind, body):
    return struct.pack("!II", kind, len(body)) + body


def event(number, *packets, version=4, gid=1, proto=6, blocked=0):
    body = struct.pack("!9I", 0, number, START, 42, number, gid, 3, 0, 2)
    body += b"".join(ip_address(each).packed for each in HOSTS[version])
    body += struct.pack("!HHBBBBIHH", 8, 80, proto, 0, 0, blocked, 0, 7, 0)
    heads = (struct.pack("!7I", 0, number, START, START, 0, 1, len(each)) for each in packets)
    return record(104 if version == 4 else 105, body) + b"".join(
        record(2, head + bytes(each)) for head, each in zip(heads, packets, strict=True)
    )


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


def test_up_converts_what_a_crash_has_left(tmp_path):
    log = paths.alerts_dir() / "crashed/step3-worker2.ids.jsonl"
    log.parent.mkdir(parents=True)
    (spool.prepare(log, {}) / "alerts.u2.1").write_bytes(event(5))
    path = write_chain(tmp_path, {"firewall": {}}, name="crashed", ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        assert [each["alert"]["signature_id"] for each in chain.json("alerts")] == [5]


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    commands.run("mount", "-t", "tmpfs", "-o", "size=64m,mode=0755", "disk", str(disk))
    monkeypatch.setenv("TANDEM_STATE_DIR", str(disk / "state"))
    yield disk
    commands.run("umount", "--lazy", str(disk))


def test_snort_outlasts_a_full_disk_and_its_alerts_wait(tmp_path, small_disk):
    harness.require("snort")
    rule = 'alert udp any any -> any any (msg:"m"; content:"x"; sid:1;)'
    path = write_chain(tmp_path, inspect_step(tmp_path, rule, engine="snort"), ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        files = until(lambda: list(paths.alerts_dir().glob("*/*.spool/*.u2.*")))
        until(lambda: files[0].stat().st_blocks * 512 >= spool.RESERVE_BYTES)
        with (small_disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 16))
        far = Wire(network.server)
        Wire(network.client).send([Flow().udp(CLIENT, b"x" * 1000)] * 200)
        assert len(far.receive(200)) == 200
        assert chain.json("alerts") == []
        (small_disk / "filler").unlink()
        until(lambda: len(chain.json("alerts", "-n", 0)) == 200)
        assert {each["restarts"] for each in chain.status()["processes"]} == {0}
