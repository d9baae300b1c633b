"""What a review says of the open connections that a change ends."""

import json

import pytest

from appliance.chain.deployment import Deployment
from appliance.chain.replies import FlowEntry
from appliance.service.change import connections
from appliance.service.change.diff import diff
from typed_lists import keep_list

ALLOW = {"firewall": {}}
NAT = {"nat": {"to": "192.0.2.1"}}
BALANCE = {"address": "192.0.2.9", "port": 80, "backends": ["10.0.0.1", "10.0.0.2"]}


def deployed(*steps, **more):
    return Deployment(text=json.dumps({"name": "edge", "steps": steps} | more))


def risks(before, after):
    return " ".join(connections.risks(before, after, diff(before, after)))


def flow(source="10.0.0.5", destination="198.51.100.7", port=22, **more):
    ends = {"src_ip": source, "src_port": 40000, "dest_ip": destination, "dest_port": port}
    usual = {"proto": 6, "vlan": [], "state": "established", "from": "inside"}
    return FlowEntry.model_validate(ends | usual | {"packets": 1, "bytes": 1, "idle": 0} | more)


def causes(before, after, *flows):
    found = connections.cut(before, after, diff(before, after), flows)
    return [(each.dest_port, each.cause) for each in found.first]


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ([ALLOW], [{"firewall": {"rules": ["deny tcp"]}}], "those that it denies or rejects end"),
        ([ALLOW], [{"firewall": {"default": "reject"}}], "those that it denies or rejects end"),
        ([ALLOW], [ALLOW, {"blocklist": {"files": ["a"]}}], "an address that it lists end"),
        ([ALLOW, NAT], [ALLOW], "The removed `nat` step: the connections that it translates end"),
        ([NAT], [{"nat": {"to": "192.0.2.2"}}], "the connections that it translates end"),
        (
            [{"balance": BALANCE}],
            [{"balance": BALANCE | {"backends": ["10.0.0.1"]}}],
            "back end 10.0.0.2:80 are reset",
        ),
        ([ALLOW], [ALLOW, {"divert": {"to": "eth3", "match": "tcp"}}], "sends to eth3"),
        ([ALLOW], [ALLOW, {"inspect": {"rules": "a", "resume": False}}], "may reset"),
        ([{"inspect": {"rules": "a"}}], [{"inspect": {"rules": "b"}}], "new rules drops it"),
    ],
)
def test_a_change_that_ends_connections_says_which(before, after, said):
    assert said in risks(deployed(*before), deployed(*after))


@pytest.mark.parametrize(
    "added",
    [
        {"firewall": {"rules": "allow tcp"}},
        {"record": {}},
        {"inspect": {"rules": "a", "mode": "ids"}},
    ],
)
def test_a_harmless_change_keeps_all(added):
    wall = {"firewall": {"default": "deny"}}
    assert risks(deployed(wall), deployed(wall, added)) == ""


def test_a_restart_judges_all_again():
    wall = {"firewall": {"rules": "deny ip to home"}}
    assert "judged again" in risks(deployed(wall), deployed(wall, home_net="192.0.2.0/24"))


def test_rules_judge_a_flow_in_the_direction_in_which_it_was_opened():
    rules = ["allow outbound tcp to any port 22", "deny vlan 7 ip", "deny tcp to any port 20-30"]
    after = deployed({"firewall": {"rules": rules}})
    flows = flow(), flow(**{"from": "outside"}), flow(port=80), flow(port=81, vlan=[7])
    closed, six = flow(port=23, state="closed"), flow("fc00::1", "2001:db8::1", 25)
    assert causes(deployed(ALLOW), after, *flows, closed, six) == [
        (22, f"rule 3: {rules[2]}"),
        (81, f"rule 2: {rules[1]}"),
        (25, f"rule 3: {rules[2]}"),
    ]


def test_a_step_judges_only_the_flows_that_it_sees():
    after = deployed({"firewall": {"default": "deny", "match": "tcp to any port 80"}})
    assert causes(deployed(ALLOW), after, flow(), flow(port=80)) == [(80, "default: deny")]


def test_a_firewall_outside_a_nat_sees_the_translated_address():
    wall = {"firewall": {"rules": "deny ip from 192.0.2.1"}}
    ends = {"src_ip": "192.0.2.1", "src_port": 1, "dest_ip": "198.51.100.7", "dest_port": 22}
    assert causes(deployed(NAT), deployed(NAT, wall), flow(translated=ends))
    assert not causes(deployed(NAT), deployed(wall, NAT), flow(translated=ends))


def test_a_block_list_cuts_the_flows_of_its_networks(tmp_path):
    (path := tmp_path / "bad.txt").write_text("198.51.100.0/25\n2001:db8::/32\n203.0.113.9\n")
    after = deployed({"blocklist": {"files": [str(path)]}})
    flows = flow(), flow(destination="198.51.100.200", port=1), flow("fc00::1", "2001:db8::1", 25)
    assert causes(deployed(ALLOW), after, *flows) == [(22, f"file {path}"), (25, f"file {path}")]


def test_a_new_version_of_a_list_cuts_what_it_adds_but_no_exempt_host(own_state):
    keep_list("bad", "addresses", ["203.0.113.1"])
    keep_list("bad", "addresses", ["198.51.100.0/24"], exempt=["10.0.0.6"])
    flows = flow(), flow(source="10.0.0.6", port=23), flow(destination="203.0.113.1", port=24)
    blocking = deployed({"blocklist": {"lists": "bad"}}).with_set("bad", 1)
    assert causes(blocking, blocking.with_set("bad", 2), *flows) == [(22, "list bad")]
    denying = deployed({"firewall": {"rules": "deny ip to @bad"}}).with_set("bad", 1)
    assert [port for port, _ in causes(denying, denying.with_set("bad", 2), *flows)] == [22, 23]
