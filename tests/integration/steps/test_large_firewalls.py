"""Whatever `check` accepts, the front end loads."""

from scapy.layers.inet import TCP
from scapy.layers.l2 import Ether

from harness import tandem, write_chain
from large_firewalls import CLOSED_PORT, largest
from packets import CLIENT, Flow, frames


def test_eight_firewalls_at_the_limits(replay):
    passing = [*Flow().whole(), *Flow(version=6).whole()]
    refused = Flow(port=CLOSED_PORT).tcp(CLIENT, "S")
    result = replay([*passing, refused], *[largest()] * 8)  # YAML's aliases keep it within 1 MiB
    *passed, answer = (record.data for record in result.records)
    assert passed == frames(passing)
    assert Ether(answer)[TCP].flags == "RA"
    steps = result.summary["steps"]
    assert [(step["default_hits"], step["rule_hits"][-1]) for step in steps] == [
        (2, 1),
        *[(2, 0)] * 7,
    ]
    assert "rule 5000: 1 decided: the last of many" in result.stdout


def test_check_and_replay_give_the_same_warnings(replay, tmp_path):
    step = {"firewall": {"default": "deny", "match": "tcp", "rules": ["deny ip", "allow tcp"]}}
    for said in (tandem("check", write_chain(tmp_path, step)), replay(Flow().open(), step)):
        text = " ".join(said.stderr.split())
        assert "steps[0].firewall.match: traffic that does not fit" in text
        assert "steps[0].firewall.rules[1]: rule 2 never decides" in text
