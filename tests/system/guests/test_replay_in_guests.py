"""A replay gives the same results in either runtime."""

import os
from pathlib import Path

import starter_traffic
from appliance.alerts import event_logs
from harness import inspect_step
from stock_suricata import KINDS, assert_same_records

RULES = """
alert tcp any any -> any any (msg:"get"; flow:established,to_server; content:"GET "; sid:1;)
alert udp any any -> any 53 (msg:"query"; content:"|00 01 00 00 00 00|"; sid:2;)
drop tcp any any -> any any (msg:"post"; flow:established,to_server; content:"POST "; sid:3;)
alert tcp any any -> any 443 (msg:"hello"; flow:established; content:"|16 03|"; depth:2; sid:4;)
"""


def outcome(replayed):
    keys = ("timestamp", "src_ip", "src_port", "dest_ip", "dest_port", "alert")
    alerts = sorted(repr([each.get(key) for key in keys]) for each in replayed.alerts)
    return alerts, replayed.summary["dropped"], len(replayed.frames)


def test_guests_give_the_alerts_of_processes(replay, tmp_path, pairing):
    """On the mix, or without the corpus on generated traffic."""
    corpus = os.environ.get("TANDEM_CORPUS")
    capture = Path(corpus, "mix.pcap") if corpus else starter_traffic.benign()
    log = [kind for kind in KINDS if kind != "flow" and pairing[1] == "suricata"]
    step = inspect_step(tmp_path, RULES, log=log)
    on_host = replay(capture, step, flags=["--runtime", "process"])
    records = list(event_logs.read(tmp_path / "out/events.jsonl"))
    in_guests = replay(capture, step, flags=["--runtime", "vm"])
    assert (on_host.summary["runtime"], in_guests.summary["runtime"]) == ("process", "vm")
    assert 1 in on_host.sids
    assert outcome(in_guests) == outcome(on_host)
    if log:
        assert_same_records(event_logs.read(tmp_path / "out/events.jsonl"), records, log)
    drops = event_logs.read(tmp_path / "out/drops.jsonl")
    assert sum(each["drop"]["packets"] for each in drops) == sum(
        on_host.summary["dropped"].values()
    )
    assert in_guests.summary["steps"][0]["workers"][0]["engine"]["vouched"] > 0
