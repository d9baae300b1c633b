"""Spooled alerts outlast a crash and a full disk."""

from contextlib import suppress

import pytest

import harness
from appliance.alerts import spool
from appliance.bench import lab
from appliance.core import paths
from appliance.host import commands
from harness import inspect_step, write_chain
from packets import CLIENT, Flow
from unified2_logs import event
from wires import PORTS, Wire, live, until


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
