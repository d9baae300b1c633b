"""What the host does with the words of a guest that has been taken over."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from appliance.guests import sinks, untrusted, wire
from appliance.guests.agent import Agent
from appliance.guests.wire import PeerError, Wire

ALERT = {
    "timestamp": "2024-01-02T03:04:05.000006+0000",
    "event_type": "alert",
    "src_ip": "10.0.0.1",
    "alert": {"action": "allowed", "signature_id": 1, "signature": "<b>\n"},
}


def line(record):
    return json.dumps(record).encode() + b"\n"


@pytest.mark.parametrize(
    "bad",
    [
        b"[" * 100_000,
        b"\xff\xfe{",
        b"[1]",
        line(ALERT | {"timestamp": "yesterday"}),
        line(ALERT | {"timestamp": "2024-01-02T03:04:05"}),
        line(ALERT | {"src_ip": "\x1b[2J"}),
        line(ALERT | {"src_port": 65536}),
        line(ALERT | {"alert": {"action": "allowed"}}),
        line(ALERT | {"more": 1 << 70}),
        line(ALERT | {"more": float("nan")}),
        line(ALERT | {"more": json.loads("[" * 40 + "]" * 40)}),
    ],
    ids=range(11),
)
def test_a_bad_alert_costs_only_itself_and_is_counted(bad):
    assert untrusted.alerts(line(ALERT) + bad + b"\n" + line(ALERT)) == (2 * line(ALERT), 1)


def test_counters_hold_only_numbers_and_plain_words():
    assert untrusted.reply('{"received": 5}', "status", is_front=False) == {"received": 5}
    assert untrusted.reply('{"received": "<b>"}', "status", is_front=False) is None
    assert untrusted.reply('{"packets_in": 5}', "status", is_front=True) is None


POOL = {"used": 1, "limit": 2}


@pytest.mark.parametrize(
    ("report", "accepted"),
    [
        ({"memory": {"flows": POOL}, "skipped": {"gaps": 1}, "skipped_seconds_ago": {}}, True),
        ({"memory": dict.fromkeys("abcdef", POOL)}, True),
        ({"memory": dict.fromkeys("abcdefg", POOL)}, False),
        ({"memory": {"<b>": POOL}}, False),
        ({"memory": {"flows": {"used": 1}}}, False),
        ({"memory": {"flows": POOL | {"limit": "none"}}}, False),
        ({"memory": None}, False),
        ({"skipped": {"gaps": -1}}, False),
        ({"skipped": {"whim": 1}}, False),
        ({"skipped_seconds_ago": {"gaps": "long"}}, False),
    ],
)
def test_an_engines_statistics_have_their_shape(report, accepted):
    assert (untrusted.reply(json.dumps(report), "status", is_front=False) == report) == accepted


def test_a_log_is_bounded_and_cannot_drive_a_terminal(tmp_path):
    log = sinks.Log(tmp_path / "log")
    for _ in range(20):
        log.write(b"\x1b[2J\xc2\x9b" + b"x" * (1 << 20))
    content = (tmp_path / "log").read_bytes()
    assert len(content) <= sinks.LOG_MAX
    assert set(content) == set(b"?[2Jx")


@pytest.mark.parametrize(
    ("said", "message"),
    [
        (b"x" * (wire.LINE_MAX + (1 << 20)), "a line of over 4 MiB"),
        (b"{}\n" * 100_000, "not asked for"),
        (b"", "has not answered"),
    ],
    ids=["long", "chatty", "silent"],
)
def test_a_guest_cannot_keep_its_relay_waiting(said, message):
    ours, theirs = socket.socketpair()

    def talk():
        with suppress(OSError):
            theirs.sendall(said)

    with theirs, ThreadPoolExecutor(1) as thread, ours:
        thread.submit(talk)
        with pytest.raises(PeerError, match=message):
            Agent(Wire(ours), 60 if said else 0.05).hello()


def test_alerts_are_stored_once_when_a_relay_dies_in_mid_write(tmp_path, monkeypatch):
    files = [tmp_path / name for name in ("position", "log", "alerts")]
    first = sinks.Streams(*files)
    first.resume("boot")
    first.store(b"", line(ALERT))
    write = sinks._write

    def die(file, data):
        write(file, data[:20])
        if data:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(sinks, "_write", die)
        first.store(b"", line(ALERT))
    second = sinks.Streams(*files)
    second.resume("boot")
    assert second.position.alerts == len(line(ALERT))
    second.store(b"", line(ALERT))
    assert files[2].read_bytes() == 2 * line(ALERT)
    second.resume("another")
    assert second.position.alerts == 0


@pytest.mark.parametrize(
    ("command", "reply", "accepted"),
    [
        ("edit", {"refused": None}, True),
        ("edit", {"pending": True}, True),
        ("edit", {"refused": "step 2 (limit) is not valid"}, True),
        ("edit", {"refused": "\x1b[2J"}, False),
        ("block", {"refused": None, "more": "\x1b[2J"}, False),
        ("blocks", {"blocks": [{"address": "::1", "seconds": 5}], "next": None}, True),
        ("blocks", {"blocks": [{"address": "a host", "seconds": 5}], "next": None}, False),
    ],
)
def test_answers_to_edits_and_blocks_have_their_shapes(command, reply, accepted):
    assert (untrusted.reply(json.dumps(reply), command, is_front=True) == reply) == accepted
