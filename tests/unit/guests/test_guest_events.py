"""EVE records other than alerts, from the real agent's file to the host's."""

import importlib
import json
import os
from pathlib import Path

import pytest

from appliance.alerts import event_logs
from appliance.guests import sinks, untrusted
from harness import REPOSITORY

DNS = {"timestamp": "2024-01-02T03:04:05.000006+0000", "event_type": "dns", "dns": {"id": 0}}
RULE = {"action": "allowed", "signature_id": 1, "signature": "forged"}


def line(record):
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


def numbered(count):
    return b"".join(line(DNS | {"dns": {"id": number}}) for number in range(count))


@pytest.mark.parametrize(
    "bad",
    [
        b"[" * 100_000,
        b"\xff\xfe{",
        line(DNS | {"event_type": "alert", "alert": RULE}),
        line(DNS | {"alert": RULE}),
        line(DNS | {"event_type": "drop", "drop": {}}),
        line(DNS | {"event_type": ["dns"]}),
        line(DNS | {"dns": "text"}),
        line(DNS | {"timestamp": "yesterday"}),
        line(DNS | {"src_ip": "\x1b[2J"}),
        line(DNS | {"flow_id": "1"}),
        line(DNS | {"dns": {"name": "x" * untrusted.EVENT_BYTES_MAX}}),
        line(DNS | {"more": json.loads("[" * 40 + "]" * 40)}),
    ],
    ids=range(12),
)
def test_a_bad_record_costs_only_itself_and_is_counted(bad):
    assert untrusted.events(line(DNS) + bad + b"\n" + line(DNS), ["dns"]) == (2 * line(DNS), 1)


def test_the_time_is_put_first():
    backwards = {"event_type": "dns", "dns": DNS["dns"], "timestamp": DNS["timestamp"]}
    assert untrusted.events(line(backwards), ["dns"]) == (line(DNS), 0)


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "vm-images/guest")
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # the folder goes into the images
    monkeypatch.setattr("agent.events.PIECE", 1 << 12)
    monkeypatch.setattr("agent.events.CHUNK", 1 << 13)
    monkeypatch.setattr("agent.events.WAITING_MAX", 1 << 15)
    return importlib.import_module("agent.events")


def relay(folder, events=None, boot="boot"):
    files = (folder / "position", folder / "log", None, events or folder / "host.jsonl")
    streams = sinks.Streams(*files, ["dns"])
    streams.resume(boot)
    return streams


def drain(guest, streams):
    while piece := guest.lines(streams.position.events, ended=False):
        streams.store_events(piece, guest.lost)


def test_records_are_stored_once_when_a_relay_dies_in_mid_write(agent, tmp_path, monkeypatch):
    (tmp_path / "guest").write_bytes(numbered(300))
    guest, first, write = agent.Events(tmp_path / "guest"), relay(tmp_path), sinks._write
    first.store_events(guest.lines(0, ended=False), 0)

    def die(file, data):
        write(file, data[:200])
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sinks, "_write", die)
        drain(guest, first)
    drain(guest, relay(tmp_path))
    assert (tmp_path / "host.jsonl").read_bytes() == numbered(300)


def test_a_flood_is_bounded_and_each_record_is_stored_or_counted(agent, tmp_path):
    (tmp_path / "guest").write_bytes(numbered(5000))
    guest, streams = agent.Events(tmp_path / "guest"), relay(tmp_path)
    guest.lines(0, ended=False)  # offered to a relay that never stored them
    guest.shed()
    with (tmp_path / "guest").open("rb") as file:
        kept = file.seek(0, os.SEEK_END) - file.seek(0, os.SEEK_DATA)
    assert kept < 2 * agent.WAITING_MAX
    drain(guest, streams)
    stored = [each["dns"]["id"] for each in event_logs.read(tmp_path / "host.jsonl")]
    assert stored == sorted(set(stored))
    assert (stored[0], stored[-1]) == (0, 4999)
    assert relay(tmp_path, boot="next").position.events_lost == 5000 - len(stored) > 4000


def test_a_full_disk_costs_records_and_not_the_relay(tmp_path):
    streams = relay(tmp_path, Path("/dev/full"))
    streams.store_events(numbered(3) + b"junk\n", 0)
    assert (streams.position.events_lost, streams.position.events_refused) == (3, 1)
