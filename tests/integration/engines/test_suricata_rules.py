"""No rule is lost in silence, and compiled rules are kept."""

import os
import time

import pytest

import harness
from appliance.bench import lab
from appliance.chain import chainfile
from appliance.core import paths
from appliance.functions import inspection
from appliance.functions.engines import hyperscan
from harness import inspect_step, write_chain
from wires import PORTS, live

pytestmark = pytest.mark.usefixtures("own_state")


def rule(sid, options, header="alert tcp any any -> any any"):
    return f"{header} ({options} sid:{sid};)\n"


def test_each_rule_that_suricata_skips_is_reported(tmp_path):
    fingerprint = f'ja3.hash; content:"{"a" * 32}";'
    cases = [
        (rule(1, 'content:"x";'), None),
        (rule(2, "requires: version >= 99;"), "`requires` is not met"),
        (rule(3, "requires: feature teleport;"), "teleport"),
        (rule(4, "requires: version >= 8;"), None),
        (rule(5, fingerprint), "ja3 support is not enabled"),
        (rule(6, fingerprint), "ja3 support is not enabled"),
        (rule(7, "app-layer-event:http.no_such_event;"), "no_such_event"),
        (rule(8, 'ssh.softwareversion:"x";'), "ssh.softwareversion"),
        (rule(9, 'http.uri; luaxform:a.lua; content:"x";'), "run code"),
        (rule(10, "", "accept:hook tcp:all any any -> any any"), "firewall mode"),
        (rule(11, f"metadata:a {'b' * 8000}; nonsense;"), "nonsense"),
        (rule(12, 'content:"x"; metadata:a ;').replace("a ;", f"a {'b' * 8125};"), None),
    ]
    options = {"app-layer.protocols.tls.ja3-fingerprints": False}
    step = inspect_step(tmp_path, "".join(text for text, _ in cases), options=options)
    file = chainfile.load(write_chain(tmp_path, step))
    report = inspection.try_out(file, 0, inspection.prepare(file)[0])
    reasons = {each.line: each.reason for each in report.rejected}
    expected = {line: why for line, (_, why) in enumerate(cases, 1) if why}
    assert reasons.keys() == expected.keys()
    assert all(why in reasons[line] for line, why in expected.items()), reasons
    assert (report.loaded, report.errors, report.notes) == (3, [], [])


def test_the_cache_keeps_what_was_used_last(own_state, monkeypatch):
    monkeypatch.setattr(hyperscan, "SIZE_MAX", 25)
    folder = hyperscan.folder("any")
    for name, size, days in (("a", 10, 0), ("b", 10, 1), ("c", 10, 2), ("d", 0, 31)):
        (folder / name).write_bytes(bytes(size))
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    hyperscan.tidy("any")
    assert sorted(each.name for each in folder.iterdir()) == ["a", "b"]
    assert folder.parent.stat().st_mode & 0o077 == 0
    monkeypatch.setattr(hyperscan, "FREE_MIN", 1 << 62)
    assert hyperscan.folder("any") is None


@pytest.mark.usefixtures("own_state")
def test_workers_fill_the_cache_mend_it_and_only_read_it_in_a_reload(tmp_path):
    harness.require("suricata")
    folder = hyperscan.place("suricata")
    options = {"vars.port-groups.MINE": "4000"}
    text = rule(1, 'content:"first";', "alert udp any any -> any $MINE")
    step = inspect_step(tmp_path, text, workers=2, options=options)
    path = write_chain(tmp_path, step, ports=PORTS)
    harness.tandem("check", path)
    assert not folder.exists()

    def contents():
        return {each.name: each.stat().st_size for each in folder.iterdir()}

    with lab.network() as network:
        with live(network, path):
            whole = contents()
        assert whole
        for name, size in whole.items():
            os.truncate(folder / name, size // 2)
        with live(network, path) as chain:
            assert contents() == whole
            (tmp_path / "0.rules").write_text(
                text + text.replace("first", "next").replace(":1", ":2")
            )
            chain.run("reload", path)
            said = (paths.run_dir() / "test/step1-worker1.log").read_text()
            assert "2 rules successfully loaded" in said  # so it still knows the variable
            assert contents() == whole
