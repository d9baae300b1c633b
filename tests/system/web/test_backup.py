"""A backup, restored where nothing was, gives the same chains and the same alerts."""

import gzip
import io
import json
import tarfile

import pytest

from harness import read_alerts, tandem
from packets import Flow, write_pcap
from served import served
from wires import PORTS, until

RULE = b'drop tcp any any -> any any (msg:"mine"; content:"needle"; sid:7;)'
CHAIN = {"name": "edge", "ports": PORTS, "steps": [{"inspect": {"rules": ["starter", "mine"]}}]}


def move_to(patch, folder):
    patch.setenv("TANDEM_STATE_DIR", str(folder / "state"))
    patch.setenv("TANDEM_SETTINGS", str(folder / "etc/settings.yaml"))
    return folder / "state"


def replayed(state):
    capture = write_pcap(state.parent / "in.pcap", Flow().whole(b"a needle"))
    (chain := state.parent / "edge.yaml").write_text(json.dumps(CHAIN))
    tandem("replay", chain, capture, "--out", state.parent / "out")
    found = read_alerts(state.parent / "out/alerts.jsonl")
    return [(each["timestamp"], each["alert"]) for each in found]


def views(server):
    paths = ("/chains/edge", "/rule-sets/mine/rules", "/users", "/settings/alerts")
    found = {path: server.api("GET", path) for path in paths}
    targets = server.api("GET", "/settings/forwarding")["targets"]
    found["targets"] = {each["name"]: each["settings"] for each in targets}
    return found | {"/settings/alerts": found["/settings/alerts"]["settings"]}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A host that has been used, and its backups with and without alerts."""
    folder = tmp_path_factory.mktemp("old")
    (folder / "etc/chains").mkdir(parents=True)
    (folder / "etc/chains/local.rules").write_bytes(RULE)
    with pytest.MonkeyPatch.context() as patch, served(move_to(patch, folder)) as server:
        assert server.upload("/rule-sets/mine/uploads", "mine.rules", RULE)["state"] == "done"
        server.api("PUT", "/settings/alerts", {"keep_days": 3650})
        server.api("PUT", "/settings/forwarding/copy", {"protocol": "file", "kinds": ["alert"]})
        server.api("PUT", "/chains/edge", {"document": CHAIN, "based_on": 0})
        assert server.api("POST", "/chains/edge/apply", {"version": 1})["state"] == "done"
        assert not server.reaches_server(b"a needle")
        server.alerts = until(lambda: server.api("GET", "/alerts")["alerts"])
        server.views, server.replayed, server.folder = views(server), replayed(server.state), folder
        tandem("backup", folder / "all.tar.gz", "--alerts")
        tandem("backup", folder / "lean.tar.gz")
        assert "Stop it first" in tandem("restore", folder / "all.tar.gz", status=1).stderr
    return server


def test_a_fresh_host_becomes_the_old_one(old, tmp_path, monkeypatch):
    state = move_to(monkeypatch, tmp_path)
    assert (old.folder / "all.tar.gz").stat().st_mode & 0o77 == 0
    tandem("restore", old.folder / "all.tar.gz")
    assert (tmp_path / "etc/chains/local.rules").read_bytes() == RULE
    assert replayed(state) == old.replayed != []
    with served(state) as server:
        server.tokens = old.tokens
        until(lambda: [c["state"] for c in server.api("GET", "/status")["chains"]] == ["up"])
        assert views(server) == old.views
        assert not server.reaches_server(b"a needle")
        until(lambda: len(server.api("GET", "/alerts")["alerts"]) > 1)
        assert server.api("GET", "/alerts")["alerts"][1:] == old.alerts
        copy = state / "forwarded/copy.eve.jsonl"
        until(lambda: copy.exists() and f'"id": {len(old.alerts) + 1}}}' in copy.read_text())


def test_what_is_there_is_set_aside_only_when_asked_and_alerts_stay(old, tmp_path, monkeypatch):
    state = move_to(monkeypatch, tmp_path)
    tandem("restore", old.folder / "all.tar.gz")
    (local := tmp_path / "etc/chains/local.rules").write_text("mine")
    assert "--replace" in tandem("restore", old.folder / "lean.tar.gz", status=2).stderr
    assert local.read_text() == "mine"
    tandem("restore", old.folder / "lean.tar.gz", "--replace")
    assert next(state.glob("before-restore-*/settings/chains/local.rules")).read_text() == "mine"
    assert local.read_bytes() == RULE
    assert len(json.loads(tandem("alerts", "--json").stdout)) == len(old.alerts)


def with_manifest(manifest):
    buffer, text = io.BytesIO(), json.dumps(manifest).encode()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        (about := tarfile.TarInfo("manifest.json")).size = len(text)
        tar.addfile(about, io.BytesIO(text))
    return buffer.getvalue()


ESCAPE = {"format": 1, "files": {"state/chains/../../x": {"size": 0, "sha256": ""}}}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda good: good[: len(good) // 2], "cut short"),
        (lambda good: gzip.decompress(good).replace(b"needle", b"noodle"), "damaged"),
        (lambda good: b"<html>", "not a backup"),
        (lambda good: with_manifest({"format": 2, "files": []}), "later release"),
        (lambda good: with_manifest(ESCAPE), "Do not trust it"),
    ],
)
def test_a_bad_backup_changes_nothing(old, tmp_path, monkeypatch, spoil, said):
    state = move_to(monkeypatch, tmp_path)
    (tmp_path / "bad").write_bytes(spoil((old.folder / "all.tar.gz").read_bytes()))
    assert said in tandem("restore", tmp_path / "bad", status=2).stderr
    assert [each.name for each in state.iterdir()] == ["serving"]
    assert not (tmp_path / "etc").exists()
