"""`tandem events`, on a host where `tandem serve` has never run."""

import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone

from click.testing import CliRunner

from appliance.alerts import losses
from appliance.cli import tandem
from appliance.service import watching
from event_records import NOW, alert, ends, query, record, write

COMMAND = [sys.executable, "-P", "-m", "appliance", "events"]
INSIDE, OUTSIDE = ends(), ends("192.0.2.1", 61000)


def events(*arguments, status=0):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def test_a_search_and_a_timeline(own_state, monkeypatch):
    drop = {"reason": "ids_rule", "packets": 1, "step": 2, "kind": "inspect", "rule": 7}
    write("front", record("nat", OUTSIDE, age=60), record("drop", drop, age=1, side=OUTSIDE))
    write("step2-worker1", query("a\x1b[2J\n\u202e[red].test", age=5, side=OUTSIDE, proto="\a"))
    write("step2-worker1", alert(7, age=2, side=OUTSIDE))
    monkeypatch.setenv("TZ", "EAST-9")
    since = f"{datetime.fromtimestamp(NOW - 7, timezone(timedelta(hours=9))):%F %T}"
    filters = ("--address", "10.0.0.0/8", "-t", "dns,drop", "-t", "nat", "--since", since)
    found = json.loads(events("edge", *filters, "--json"))
    assert [each["event_type"] for each in found] == ["dns", "drop"]

    lines = events("--connection", INSIDE["community_id"]).splitlines()
    assert all(each.isprintable() for each in lines)
    assert lines[0].startswith("arrived as TCP 10.0.0.1:40000 > 198.51.100.7:80  1:")
    assert lines[1].startswith("left as    TCP 192.0.2.1:61000 >")
    assert [each.split()[3] for each in lines[2:6]] == ["nat", "dns", "alert", "drop"]
    assert lines[3].endswith(r"query A a\x1b[2J\n\u202e[red].test  [1]")
    assert lines[5].endswith("ids_rule: 1 packet at step 2 (inspect), SID 7  [1]")
    assert lines[7].startswith("ids_rule: ")
    assert "an exception" in lines[8]
    assert events("--connection", "1").splitlines() == lines
    assert "--port cannot be used" in events("--host", "10.0.0.1", "--port", "80", status=2)


def test_a_loss_shows_in_status_after_its_chain_is_down(own_state, monkeypatch):
    monkeypatch.setattr(watching, "status", lambda _: [])
    losses.add(write("step1-worker1", alert(1)), losses.Cause.TRIMMED, 1200)
    [warning] = json.loads(CliRunner().invoke(tandem, ["status", "--json"]).output)["warnings"]
    assert warning.startswith("edge: 1,200 alerts are lost")


def test_following_a_host_behind_a_nat(own_state):
    write("front", query("first.test"))
    command = [*COMMAND, "--host", "10.0.0.1", "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert "first.test" in child.stdout.readline()
            write("step2-worker1", query("other.test", flow_id=3, side=ends("10.0.0.2")))
            write("step2-worker1", alert(7, flow_id=2, side=OUTSIDE))
            write("front", record("nat", OUTSIDE, flow_id=2))
            types = {json.loads(child.stdout.readline())["event_type"] for _ in range(2)}
            assert types == {"alert", "nat"}
        finally:
            child.terminate()
        assert child.stdout.read() == ""


def test_a_drop_by_a_firewalls_default_says_so_once(own_state):
    decision = {"step": 1, "kind": "firewall", "rule": "default", "line": "default: deny"}
    write("front", record("drop", {"reason": "firewall", "packets": 1} | decision))
    assert "firewall: 1 packet at step 1 (firewall), default: deny  [" in events()
