"""No rule is lost in silence."""

import pytest

from appliance.chain import chainfile
from appliance.functions import inspection
from harness import inspect_step, write_chain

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
