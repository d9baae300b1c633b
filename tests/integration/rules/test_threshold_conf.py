"""An imported threshold.conf has the effect that it has in stock Suricata."""

from collections import Counter

import pytest

import harness
from appliance.rules import importing, sets
from packets import CLIENT, Flow, write_pcap
from sample_rules import UDP
from stock_suricata import stock

pytestmark = pytest.mark.usefixtures("own_state")

OWN = {2: "threshold:type limit, track by_src, count 1, seconds 60; ", 6: "gid:2; "}
THRESHOLDS = """\
threshold gen_id 1, sig_id 0, type limit, track by_dst, count 5, seconds 60
threshold gen_id 1, sig_id 0, type limit, track by_dst, count 7, seconds 60
event_filter gen_id 0, sig_id 0, type threshold, track by_dst, count 4, seconds 60
threshold gen_id 1,sig_id 2,type limit,\\
    track by_flow,count2,seconds60
threshold gen_id 1, sig_id 3, type limit, track by_src, count 1, seconds 60
threshold gen_id 1, sig_id 3, type both, track by_rule, count 3, seconds 60
suppress gen_id 1, sig_id 4, track by_either, ip [10.0.0.7,[10.0.0.8/32, ::1]]
suppress gen_id 1, sig_id 5, track by_src, ip 10.0.0.7,10.0.0.9
"""
PACKETS = [Flow(hosts=(f"10.0.0.{n}", "203.0.113.1")).udp(CLIENT, b"X") for n in (7, 8, 9) * 4]


@pytest.fixture
def rules(tmp_path):
    lines = (f'{UDP}(content:"X"; {OWN.get(sid, "")}sid:{sid};)\n' for sid in range(1, 7))
    (path := tmp_path / "a.rules").write_text("".join(lines))
    importing.add_file("set", path)
    return path


def test_the_alerts_are_stock_suricatas(rules, replay, tmp_path):
    capture = write_pcap(tmp_path / "a.pcap", PACKETS)
    (file := tmp_path / "threshold.config").write_text(THRESHOLDS)
    alerts, _ = stock(tmp_path, capture, rules, "--set", f"threshold-file={file}")
    sets.import_lists("set", {file.name: file.read_bytes()})
    found = replay(capture, {"inspect": {"rules": ["set"]}})
    expected = Counter(each["alert"]["signature_id"] for each in alerts)
    assert Counter(found.sids) == expected == {1: 5, 2: 6, 3: 1, 4: 4, 5: 4, 6: 3}


@pytest.mark.parametrize(
    ("engine", "line"),
    [
        ("suricata", "suppress gen_id 1, sig_id 1, track by_src, ip !10.0.0.7"),
        (
            "suricata",
            "rate_filter gen_id 1, sig_id 1, track by_src, count 1, seconds 9, new_action drop, "
            "timeout 9, apply_to 10.0.0.7",
        ),
        ("snort", "threshold gen_id 1, sig_id 1, type limit, track by_flow, count 1, seconds 9"),
    ],
)
def test_a_form_of_the_other_engine_is_reported_and_costs_only_itself(rules, replay, engine, line):
    harness.require(engine)
    sets.import_lists("set", {"threshold.conf": f"{line}\nsuppress gen_id 1, sig_id 3".encode()})
    found = replay(PACKETS, {"inspect": {"engine": engine, "rules": ["set"]}})
    assert (found.sids.count(1), found.sids.count(3)) == (12, 0)
    assert "filters:1" in found.stderr
