"""The API of a real server, with real chains. The tests share both, in order."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from appliance.bench import lab
from harness import frozen
from served import served
from wires import PORTS, until, within

BLOCK = b"GET /tandem-test-block HTTP/1.1\r\n\r\n"
STEP = {"inspect": {"rules": ["starter"], "on_failure": "open"}}
CHAIN = {"name": "edge", "ports": PORTS, "steps": [STEP]}


def save(server, status=200, based_on=None, **changes):
    if based_on is None:
        found = server.api("GET", "/chains")["chains"]
        based_on = found[0]["version"] if found else 0
    body = {"document": CHAIN | changes, "based_on": based_on}
    return server.api("PUT", "/chains/edge", body, status)


def apply(server, **changes):
    return server.api("POST", "/chains/edge/apply", {"version": save(server, **changes)["version"]})


def status(server):
    return next(iter(server.api("GET", "/status")["chains"]), {"state": "down"})


def pid(server, name):
    return next(each["pid"] for each in status(server)["processes"] if each["name"] == name)


def actions(server, sid=9000001):
    return [each["alert"]["action"] for each in server.api("GET", f"/alerts?sid={sid}")["alerts"]]


@pytest.fixture(scope="module")
def edge(server):
    assert apply(server)["state"] == "done"
    until(lambda: status(server)["state"] == "up")
    return server


def test_only_the_controller_is_root(server):
    children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children")
    users = [Path(f"/proc/{each}").stat().st_uid for each in children.read_text().split()]
    statuses = [Path(f"/proc/{each}/status").read_text() for each in children.read_text().split()]
    assert len(users) == 3  # the web UI, the stores' writer and the forwarder
    assert not any("Uid:\t0" in each or "NoNewPrivs:\t0" in each for each in statuses)


def test_an_upload_replaces_its_earlier_edition_and_a_rejected_rule_says_why(server):
    text = b"alert udp any any -> any any (sid:1;)\nalert udp any any -> any any (colour:1; sid:2;)"
    server.upload("/rule-sets/dated/uploads", "a-2026-01.rules", text)
    result = server.upload("/rule-sets/dated/uploads", "a-2026-02.rules", text)["result"]
    assert (result["replaced"], result["enabled"]) == ("a-2026-01.rules", 1)
    [rule] = server.api("GET", "/rule-sets/dated/rules?state=rejected")["rules"]
    assert "colour" in rule["refusals"][0]["reason"]
    assert server.api("GET", "/rule-sets/dated?engine=snort")["enabled"] == 2
    assert not server.api("POST", "/rule-sets/dated/keep-off", role="operator")["changed"]
    server.api("DELETE", "/rule-sets/dated")


def test_sets_and_lists_go_to_files_and_back(server):
    text = "version: 1\n\nsources:\n  - built_in: starter\n"
    loaded = server.upload("/rule-sets/filed/file", "a.yaml", text.encode())["result"]
    assert (loaded["based_on"], loaded["change"]["version"]) == (0, 1)
    exception = {"sid": 9000001, "ip": "10.0.0.7"}
    server.api("POST", "/rule-sets/filed/exceptions", exception, role="operator")
    text += "\nexceptions:\n  - sid: 9000001\n    ip: [10.0.0.7]\n"
    assert server.api("GET", "/rule-sets/filed/file", role="viewer")["yaml"] == text
    refused = server.upload("/lists/named/file", "a.yaml", b"kind: urls\nsources:\n- path: a.txt")
    assert refused["error"].startswith("a.yaml:3: sources[0].path: the web UI may only keep")
    server.upload("/lists/named/file", "a.yaml", b"kind: ports\nlocal: 80")
    assert server.api("GET", "/lists/named/file")["yaml"].endswith("local:\n  - 80\n")
    for path in ("/rule-sets/filed", "/lists/named"):
        server.api("DELETE", path)


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"steps": [{"inspect": {"rules": ["/etc/hostname"]}}]}, ["inspect", "rules", 0]),
        (
            {"steps": [{"inspect": {"rules": [], "options": {"threshold-file": "/x"}}}]},
            ["threshold-file"],
        ),
        ({"front": "fastclick", "steps": [{"click": {"elements": "x"}}]}, ["click"]),
        ({"ports": {"inside": "vhost-user:/run/x", "outside": "b"}}, ["ports", "inside"]),
        ({"steps": [{"record": {"folder": "/etc"}}]}, ["record", "folder"]),
        ({"steps": [{"monitor": {"module": "../web/x.so"}}]}, ["monitor", "module"]),
        ({"name": 'a"\nb: c'}, ["name"]),
    ],
)
def test_the_web_ui_cannot_name_a_file_of_the_hosts(server, changes, place):
    [problem] = server.api("POST", "/composer/validate", {"document": CHAIN | changes})["problems"]
    assert problem["location"][-len(place) :] == place
    save(server, 422, **changes)


def test_the_composer_reports_a_misspelt_option(server):
    steps = [{"inspect": {"rules": ["starter"], "options": {"stream.midstrem": True}}}]
    found = server.api("POST", "/composer/validate", {"document": CHAIN | {"steps": steps}})
    [problem] = found["problems"]
    assert "Did you mean stream.midstream?" in problem["message"]


def test_text_stays_text_in_generated_configurations(server):
    value = "'\"; $(x) # <b>: {"
    step = {"inspect": {"rules": ["starter"], "options": {"vars.port-groups.ODD": value}}}
    found = server.api("POST", "/composer/generated", {"document": CHAIN | {"steps": [step]}})
    assert list(found) == ["Switch rules", "Front end", "Click", "Step 1, suricata"]
    assert yaml.safe_load(found["Step 1, suricata"])["vars"]["port-groups"]["ODD"] == value


def test_two_editors_cannot_overwrite_each_other(edge):
    version = save(edge, max_flows=2000)["version"]
    error = save(edge, 409, based_on=version - 1)["error"]
    assert error == f"admin1 has saved version {version} of edge meanwhile"
    assert edge.api("GET", "/chains/edge")["unapplied"] == [f"version {version} of the chain"]
    assert "+max_flows: 2000" in edge.api("GET", "/chains/edge/difference")["lines"]
    assert edge.api("POST", "/chains/edge/apply", {"version": version - 1})["state"] == "failed"


def test_a_change_that_fails_leaves_the_chain_as_it_was(edge):
    job = apply(edge, ports={"inside": "absent", "outside": "outside"})
    assert "there is no interface absent" in job["error"]
    assert until(lambda: status(edge).get("ports")) == PORTS
    newest = edge.api("GET", "/chains/edge")["version"]
    edge.api("POST", "/chains/edge/rollback", {"version": 1, "based_on": newest})
    found = edge.api("GET", "/chains/edge")
    assert (found["applied"], found["unapplied"]) == (newest + 1, [])


def test_a_step_is_added_and_an_address_is_blocked_without_a_restart(edge):
    front = pid(edge, "front")
    assert apply(edge, steps=[{"firewall": {}}, STEP])["result"]["added"] == [1]
    assert edge.api("GET", "/chains/edge/difference?version=1")["effect"] == "live"
    edge.api("POST", "/chains/edge/blocks", {"address": lab.CLIENT[4]})
    assert not edge.reaches_server(b"plain")
    assert edge.api("GET", "/chains/edge/blocks")["blocks"][0]["address"] == lab.CLIENT[4]
    edge.api("DELETE", f"/chains/edge/blocks?address={lab.CLIENT[4]}")
    assert edge.delivers(b"plain")
    assert pid(edge, "front") == front


def test_alerts_are_stored_once_across_a_restart_and_exported(edge):
    assert not edge.reaches_server(BLOCK)
    until(lambda: actions(edge) == ["blocked"])
    edge.stop()
    assert not edge.reaches_server(BLOCK)
    edge.start()
    until(lambda: len(actions(edge)) > 1)
    assert actions(edge) == ["blocked"] * 2
    eve = edge.request("GET", "/api/v1/alerts/export", role="viewer").data.splitlines()
    assert [json.loads(each)["chain"] for each in eve] == ["edge"] * 2
    assert BLOCK in edge.request("GET", "/api/v1/alerts/1/pcap").data
    assert edge.api("GET", "/rule-sets/starter/rules?q=9000001")["rules"][0]["hits"] == 2
    metrics = edge.request("GET", "/metrics", role="viewer").data.decode()
    assert 'tandem_dropped_total{chain="edge",reason="ids_rule"} 2.0' in metrics
    edge.api("POST", "/alerts/acknowledge", {"filter": {"signature_id": 5}}, 422)
    assert edge.api("POST", "/alerts/acknowledge", {"filter": {"sid": 9000001}})["changed"] == 2
    assert edge.api("GET", "/alerts/groups?acknowledged=false")["groups"] == []


def test_a_packet_that_passed_while_its_worker_hung_is_not_called_blocked(edge):
    rule = 'drop udp any any -> any any (content:"LATE"; sid:5;)'
    assert edge.upload("/rule-sets/starter/uploads", "late.rules", rule.encode())["state"] == "done"
    edge.api("POST", "/rule-sets/starter/apply")
    near, far = (
        within(end, lambda: socket.socket(type=socket.SOCK_DGRAM))
        for end in (edge.network.client, edge.network.server)
    )
    far.bind((lab.SERVER[4], 0))
    far.settimeout(60)
    assert edge.delivers(b"warm")
    with near, far, frozen(pid(edge, "step1-worker1")):
        near.sendto(b"LATE", far.getsockname())
        assert far.recv(10) == b"LATE"
    assert until(lambda: actions(edge, 5)) == ["unconfirmed"]


def test_an_applied_chain_comes_back_after_a_reboot(edge):
    pids = [each["pid"] for each in status(edge)["processes"]]
    edge.api("PUT", "/rule-sets/starter/rules/9000001", {"action": "off"})
    assert "Review it again" in edge.api("POST", "/rule-sets/starter/apply?version=1")["error"]
    edge.stop()
    for each in reversed(pids):
        os.kill(each, signal.SIGKILL)
    edge.start()
    until(lambda: status(edge)["state"] == "up")
    assert status(edge)["unapplied"] == ["version 2 of starter"]
    assert edge.api("POST", "/chains/edge/stop")["state"] == "done"
    assert not (edge.state / "chains/edge.yaml").exists()


def test_schemathesis_finds_no_server_error_and_no_response_that_is_not_described(
    server, in_lab, tmp_path
):
    """In a namespace with no way out, so that no address that it makes up leads anywhere."""
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.name" = "edge"\n"path.number" = 1\n'
        '[[operations]]\ninclude-tag = "rules"\nparameters = { "path.name" = "starter" }\n'
    )
    checks = ["not_a_server_error", "status_code_conformance", "content_type_conformance"]
    checks += ["response_schema_conformance"]
    examples = os.environ.get("TANDEM_FUZZ_EXAMPLES", "8")
    result = subprocess.run(
        [
            *(
                Path(sys.executable).with_name("schemathesis"),
                "run",
                f"{server.url}/api/v1/openapi.json",
            ),
            *("--checks", ",".join(checks), "--phases", "fuzzing", "--seed", "1"),
            *("--max-examples", examples, "--suppress-health-check", "all"),
            *("--header", f"Authorization: Bearer {server.token('admin')}"),
        ],
        cwd=tmp_path,
        env={"PATH": os.defpath},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, "\n".join(line[:300] for line in result.stdout.splitlines())
    assert "Traceback" not in server.log.read_text()


def test_off_loopback_it_speaks_only_tls(tmp_path):
    with served(tmp_path / "state", host="0.0.0.0") as server:
        context = ssl.create_default_context(cafile=server.state / "tls/own.crt")
        plain = within(
            server.network.middle, lambda: socket.create_connection(("127.0.0.1", server.port))
        )
        with context.wrap_socket(plain, server_hostname="localhost") as secure:
            secure.sendall(b"GET /login HTTP/1.0\r\n\r\n")
            assert b"; Secure;" in secure.makefile("rb").read()
        assert server.url.startswith("https://")
