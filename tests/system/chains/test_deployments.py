"""Whoever changes a chain, it runs what was asked for, or else what it ran before."""

import json
import shutil
import signal
import socketserver
import sqlite3
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
import yaml

import harness
from appliance.bench import lab
from appliance.core import paths
from appliance.rules import sets
from appliance.service import feed_health
from appliance.sets import versions
from harness import frozen, inspect_step, tandem, write_chain
from packets import Flow, write_pcap
from served import served
from wires import PORTS, Live, until

ALLOW, DENY = {"firewall": {}}, {"firewall": {"default": "deny"}}
MISTYPED = PORTS | {"inside": "insde"}


def rule(*sids):
    return "".join(f'alert udp any any -> any any (content:"m{n}."; sid:{n};)\n' for n in sids)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployments")
    (folder / "chains").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TANDEM_STATE_DIR", str(folder / "state"))
        with served(folder / "state", "--chains", folder / "chains") as made:
            made.folder = folder / "chains"
            yield made


class Site(Live):
    """A chain with a name of its own, from the command line and through the API."""

    def __init__(self, server, folder):
        super().__init__(server.network, f"c{abs(hash(folder)) % 10**8}")
        self.server, self.folder = server, folder

    def write(self, *steps, folder=None, **settings):
        settings = {"name": self.name, "ports": PORTS, "max_flows": 1024} | settings
        self.path = write_chain(folder or self.folder, *steps, **settings)
        return self.path

    def up(self, *steps, **settings):
        self.run("up", self.write(*steps, **settings))

    def api(self, method, path="", *rest, **more):
        return self.server.api(method, f"/chains/{self.name}{path}", *rest, **more)

    def save(self, *steps, based_on=None, status=200, **settings):
        chain = {"name": self.name, "ports": PORTS, "max_flows": 1024, "steps": steps} | settings
        based_on = self.api("GET")["version"] if based_on is None else based_on
        document = {"home_net": harness.HOME_NET} | chain
        return self.api("PUT", "", {"document": document, "based_on": based_on}, status)

    def apply(self, *steps, **settings):
        return self.api("POST", "/apply", {"version": self.save(*steps, **settings)["version"]})

    def is_up(self):
        found = json.loads(self.run("status", "--json").stdout)["chains"]
        return [each["state"] for each in found if each["name"] == self.name] == ["up"]

    def kinds(self):
        return [step["kind"] for step in self.status()["steps"]]

    def rules(self):
        return [step["rules"]["loaded"] for step in self.status()["steps"] if "rules" in step]

    def rescan(self):
        """Returns once the controller has been through all its chains."""
        (last := self.server.folder / "zz.yaml").write_text("name: [")
        for _ in range(2):  # the second look begins when the first is over
            seen = self.server.log.read_text().count(str(last))
            self.server.process.send_signal(signal.SIGHUP)
            until(lambda seen=seen: self.server.log.read_text().count(str(last)) > seen)
        last.unlink()


@pytest.fixture
def site(server, tmp_path):
    yield (made := Site(server, tmp_path))
    for path in server.folder.iterdir():
        path.unlink()
    until(lambda: subprocess.run(server.network.tandem("down", made.name)).returncode == 0)
    server.request("DELETE", f"/api/v1/chains/{made.name}")


def test_the_difference_and_the_trial_start_from_what_runs(site, tmp_path):
    (tmp_path / "list").write_text("203.0.113.1\n")
    site.up({"blocklist": {"files": "list"}})
    site.write({"mark": {"name": "never-applied"}})
    (tmp_path / "list").write_text("192.0.2.1\n")
    assert site.api("GET", "/difference")["lines"] == []
    assert [line.split()[-1] for line in site.api("GET", "/difference")["warnings"]] == [
        "too.",
        "reload`.",
    ]
    site.save(ALLOW)
    removed = [line for line in site.api("GET", "/difference")["lines"] if line[0] == "-"]
    assert removed[0] == "-- blocklist:"
    capture = write_pcap(tmp_path / "a.pcap", Flow().open()).read_bytes()
    trial = site.server.upload(f"/chains/{site.name}/try", "a.pcap", capture)["result"]
    assert trial["dropped"] == {"blocklist": {"before": 3, "after": 0}}


def test_rules_apply_changes_its_set_and_nothing_else(site, tmp_path):
    for name in ("one.rules", "two.rules"):
        (tmp_path / name).write_text(rule(100 if name == "one.rules" else 200))
    sets.write_local(site.name, rule(1).encode())
    site.up({"inspect": {"rules": [site.name, "one.rules"]}})
    spoilers = [
        lambda: site.write({"inspect": {"rules": [site.name, "one.rules", "two.rules"]}}),
        lambda: (tmp_path / "one.rules").write_text(rule(100, 101, 102)),
        lambda: site.path.write_text("name: ["),
        lambda: [path.unlink() for path in tmp_path.iterdir()],
    ]
    for count, spoil in enumerate(spoilers, 2):
        spoil()
        sets.write_local(site.name, rule(*range(1, count + 1)).encode())
        site.run("rules", "apply", site.name)
        assert site.rules() == [count + 1]
    assert site.status()["unapplied"] == [
        f"a change to {path}" for path in (site.path, tmp_path / "one.rules")
    ]


def test_without_a_copy_a_changed_file_is_not_taken_along(site, tmp_path):
    (tmp_path / "one.rules").write_text(rule(100))
    sets.write_local(site.name, rule(1).encode())
    site.up({"inspect": {"rules": [site.name, "one.rules"]}})
    shutil.rmtree(paths.copies_dir())
    (tmp_path / "one.rules").rename(tmp_path / "two.rules")
    sets.write_local(site.name, rule(1, 2).encode())
    assert "one.rules has changed" in site.run("rules", "apply", site.name, status=1).stderr

    site.write({"inspect": {"rules": [site.name, "two.rules"]}})
    with frozen(site.pid("step1-worker1")):
        error = site.run("reload", site.path, "--timeout", 0.5, status=1).stderr
    assert "failed too" not in error
    until(site.is_up)
    site.run("reload", site.path)
    assert site.rules() == [3]


class Feed(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path.endswith(".rules") else 404)
        self.send_header("Content-Length", len(self.server.rules))
        self.end_headers()
        self.wfile.write(self.server.rules.encode())


def test_a_scheduled_feed_reaches_the_chain_or_says_why_not(site, monkeypatch):
    def update(*sids):
        feed.rules = rule(*sids)
        with closing(sqlite3.connect(paths.state_dir() / "rules.db")) as db, db:
            db.execute("UPDATE feeds SET checked = 0")
        return tandem("rules", "update", "--due").stderr

    monkeypatch.setenv("no_proxy", "*")
    with socketserver.TCPServer(("127.0.0.1", 0), Feed) as feed, frozen(site.server.process.pid):
        feed.rules, url = rule(1), f"http://127.0.0.1:{feed.server_address[1]}/a.rules"
        threading.Thread(target=feed.serve_forever, args=[0.01], daemon=True).start()
        tandem("rules", "import", site.name, url, "--every", 24, "--apply")
        site.up({"inspect": {"rules": [site.name]}})
        site.path.write_text("name: [")
        update(1, 2)
        assert site.rules() == [2]
        # As for a chain that was starting when the update came.
        tandem("rules", "rollback", site.name, "--no-apply")
        versions.mark_automatic(site.name, 3)
        assert f"has not reached {site.name}" in feed_health.problems()[site.name]["a.rules"]
        update(1, 2, 4)
        assert (site.rules(), feed_health.problems()[site.name]) == ([3], {"a.rules": ""})
        sets.write_local(site.name, rule(9).encode())
        assert f"{site.name} does not get this update: it has version 4" in update(1, 2, 3)
        assert site.rules() == [3]
        feed.shutdown()


def test_reload_changes_steps_through_the_api_too(site):
    site.up(ALLOW)
    site.write(ALLOW, {"mark": {"name": "m"}})
    assert site.api("POST", "/reload").get("error") is None
    assert site.kinds() == ["firewall", "mark"]


@pytest.mark.parametrize("how", ["down", "stop"])
def test_a_chain_that_is_stopped_by_name_stays_down(site, how):
    assert site.apply(ALLOW, based_on=0)["state"] == "done"
    site.run("down")
    site.rescan()
    assert site.is_up()
    site.run("down", site.name) if how == "down" else site.api("POST", "/stop")
    site.rescan()
    assert (site.is_up(), site.api("GET")["applied"]) == (False, None)


def test_a_stopped_chain_of_the_folder_starts_when_its_file_changes(site):
    site.write(ALLOW, folder=site.server.folder)
    site.rescan()
    assert "Change or remove that file" in site.api("POST", "/stop")["error"]
    site.write(ALLOW, ALLOW, folder=site.server.folder)
    site.run("down", site.name)
    site.rescan()
    assert not site.is_up()
    assert "Change or remove that file" in site.api("POST", "/apply", {"version": 1})["error"]
    assert "Change or remove that file" in site.api("DELETE", status=409)["error"]
    site.write(DENY, folder=site.server.folder)
    site.rescan()
    assert site.is_up()


def test_steps_and_rules_change_together_or_not_at_all(site, tmp_path):
    site.up(step := inspect_step(tmp_path, rule(1)))
    site.write(DENY, step)
    (tmp_path / "0.rules").write_text("alert nonsense\n")
    assert "none of these rules" in site.run("reload", site.path, status=2).stderr
    assert site.kinds() == ["inspect"]

    (tmp_path / "0.rules").write_text(rule(1, 2))
    with frozen(site.pid("step1-worker1")):
        error = site.run("reload", site.path, "--timeout", 0.5, status=1).stderr
    assert "has not finished its reload" in error
    until(site.is_up)
    assert (site.kinds(), site.rules()) == (["inspect"], [1])
    assert site.server.delivers(b"still allowed")

    site.run("reload", site.path)
    assert (site.kinds(), site.rules(), site.status()["unapplied"]) == (
        ["firewall", "inspect"],
        [2],
        [],
    )


def test_the_first_edit_of_a_chain_from_a_file_can_be_rolled_back(site, tmp_path):
    (tmp_path / "list").write_text("192.0.2.1\n")
    site.up({"blocklist": {"files": "list"}})
    assert site.apply(DENY)["state"] == "done"
    (tmp_path / "list").write_text("192.0.2.1\n192.0.2.2\n")
    undone = site.api("POST", "/rollback", {"version": 1, "based_on": site.api("GET")["version"]})
    assert (undone["state"], site.kinds()) == ("done", ["blocklist"])
    assert site.api("POST", "/reload")["state"] == "done"
    assert site.status()["steps"][0]["networks"] == 1  # root never applied the second
    site.run("down")
    site.rescan()
    assert (site.is_up(), site.api("GET")["file"]) == (True, None)

    site.apply(DENY)
    shutil.rmtree(paths.copies_dir())
    again = site.api("POST", "/rollback", {"version": 1, "based_on": site.api("GET")["version"]})
    assert "list has changed since this version ran" in again["error"]


def test_a_chain_from_a_file_can_be_stopped_and_started_in_the_web_ui(site):
    site.up(ALLOW)
    site.api("POST", "/stop")
    assert site.name in [each["name"] for each in site.server.api("GET", "/chains")["chains"]]
    site.api("POST", "/apply", {"version": 1})
    assert site.is_up()


def test_a_new_chain_cannot_take_the_name_of_one_from_a_file(site):
    site.up(ALLOW)
    assert "already a chain" in site.save(DENY, based_on=0, status=409)["error"]
    assert site.api("GET")["unapplied"] == []


def test_a_rollback_that_fails_leaves_no_version(site):
    site.save(ALLOW, based_on=0, ports=MISTYPED)
    site.apply(ALLOW)
    assert site.api("POST", "/rollback", {"version": 1, "based_on": 2})["state"] == "failed"
    found = site.api("GET")
    assert (found["version"], found["applied"], found["unapplied"]) == (2, 2, [])


def test_a_mistyped_port_is_refused_before_the_chain_stops(site):
    site.apply(ALLOW, based_on=0)
    front = site.pid("front")
    assert "there is no interface insde" in site.apply(ALLOW, ports=MISTYPED)["error"]
    assert site.pid("front") == front


def test_timed_blocks_outlast_a_restart(site):
    site.apply(ALLOW, based_on=0)
    site.run("block", lab.CLIENT[4], site.name, "--seconds", 5000)
    front = site.pid("front")
    assert site.apply(ALLOW, max_flows=2048)["state"] == "done"
    assert site.pid("front") != front
    [block] = site.json("blocks")
    assert (block["address"], 4000 < block["seconds"] <= 5000) == (lab.CLIENT[4], True)


def test_a_changed_block_list_is_listed_as_unapplied(site, tmp_path):
    (tmp_path / "list").write_text("192.0.2.1\n")
    site.up({"blocklist": {"files": "list"}})
    (tmp_path / "list").write_text("192.0.2.1\n192.0.2.9\n")
    assert site.status()["unapplied"] == [f"a change to {tmp_path / 'list'}"]
    site.run("reload", site.path)
    assert (site.status()["unapplied"], site.status()["steps"][0]["networks"]) == ([], 2)


@pytest.mark.parametrize("program", ["snort", "fastclick"])
def test_a_live_chain_knows_where_the_operators_programs_are(site, monkeypatch, program):
    harness.require(program)
    engine, front = ("snort", "builtin") if program == "snort" else ("suricata", program)
    sets.write_local(site.name, rule(1).encode())
    site.up(step := {"inspect": {"engine": engine, "rules": [site.name]}}, front=front)
    monkeypatch.delenv(f"TANDEM_{program.upper()}")
    sets.write_local(site.name, rule(1, 2).encode())
    site.run("rules", "apply", site.name)
    site.run("reload", site.write(ALLOW, step, front=front))
    assert (site.kinds(), site.rules()) == (["firewall", "inspect"], [2])


def test_a_reload_that_is_killed_is_shown_and_cleared_up(site, tmp_path):
    site.up(ALLOW)
    site.write(DENY, inspect_step(tmp_path, rule(1)))
    run = paths.run_dir() / site.name
    with frozen(site.server.process.pid):
        with frozen(site.pid("front")):
            command = subprocess.Popen(site.network.tandem("reload", site.path))
            until((run / "front.next.json").exists)
            command.kill()
            command.wait()
        worker = site.pid("step2-worker1")
        assert "interrupted, and has left step2-worker1" in str(site.status()["problems"])
    until(site.is_up)
    assert (site.kinds(), Path(f"/proc/{worker}/exe").exists()) == (["firewall"], False)
    assert site.server.delivers(b"allowed again")


def test_sighup_leaves_an_unchanged_chain_alone(site, tmp_path):
    path = site.write(inspect_step(tmp_path, rule(1)), folder=site.server.folder)
    site.rescan()
    log = paths.run_dir() / site.name / "step1-worker1.log"
    path.write_text("# only a comment\n" + yaml.safe_dump(yaml.safe_load(path.read_text())))
    site.rescan()
    assert "rule reload" not in log.read_text()
    (tmp_path / "0.rules").write_text(rule(1, 2))
    site.rescan()
    assert (log.read_text().count("rule reload complete"), site.rules()) == (1, [2])


@pytest.mark.parametrize("state", ["saved", "stopped"])
def test_a_set_that_a_chain_needs_cannot_be_deleted(site, state):
    sets.write_local(site.name, rule(1).encode())
    step = {"inspect": {"rules": [site.name]}}
    if state == "saved":
        site.save(step, based_on=0)
    else:
        site.up(step)
        site.run("down", site.name)
    refusal = site.run("rules", "delete", site.name, "--yes", status=2).stderr
    assert f"`tandem forget {site.name}`" in refusal
    site.run("forget", site.name)
    site.run("rules", "delete", site.name, "--yes")
