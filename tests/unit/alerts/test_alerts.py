import json

from appliance.alerts import eve
from appliance.core.text import printable


def record(second, **more):
    time = f"2026-01-01T00:{second // 60:02}:{second % 60:02}.000000+0000"
    alert = {"action": "blocked", "signature_id": second}
    return json.dumps({"timestamp": time, "event_type": "alert", "alert": alert} | more) + "\n"


def sids(found):
    return [each["alert"]["signature_id"] for each in found]


def test_workers_logs_are_merged_by_time_and_read_from_the_end(tmp_path):
    for worker, mode in enumerate(("ips", "ids")):
        lines = (record(second, payload="x" * 999) for second in range(worker, 600, 2))
        eve.log_path(tmp_path, f"w{worker}", mode).write_text("".join(lines))
    assert sids(eve.every(tmp_path)) == list(range(600))
    reader = eve.Reader([tmp_path])
    assert sids(reader.latest(None)) == list(range(600))
    assert [
        (each["alert"]["signature_id"], each["alert"]["action"]) for each in reader.latest(2)
    ] == [
        (598, "blocked"),
        (599, "allowed"),
    ]


def test_a_half_written_record_costs_no_other(tmp_path):
    log = eve.log_path(tmp_path, "w", "ips")
    log.write_text(record(1) + record(2)[:30] + record(3) + record(4)[:30])
    reader = eve.Reader([tmp_path])
    assert sids(reader.latest(None)) == [1, 3]
    following = reader.follow()
    with log.open("a") as file:
        file.write(record(4)[30:])
    assert sids([next(following)]) == [4]
    log.write_text(record(5))  # as copytruncate leaves it
    assert sids([next(following)]) == [5]


def test_text_from_rules_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\rb é") == "a\\x1b[2J\\rb é"
