"""What the model says of the steps, and how edits place them."""

import pytest

from appliance.chain import chainfile, layout, plan
from appliance.chain.deployment import Deployment
from appliance.chain.model import Chain
from appliance.core.errors import BadInputError
from appliance.runtime import choice
from appliance.service.change.diff import Effect, diff
from harness import REPOSITORY, write_chain

NAT = {"to": "192.0.2.1"}
BALANCE = {"address": "192.0.2.2", "port": 80, "backends": ["10.0.0.1"]}
INSPECT = {"rules": "starter"}


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("nat", {"to": "2001:db8::1"}, "nat.to: '2001:db8::1' is not an IPv4 address"),
        ("nat", {"to": "224.0.0.1"}, "Use a unicast address"),
        ("nat", NAT | {"via": "192.0.2.9"}, "nat.via: without `gateway`"),
        ("nat", NAT | {"ports": "9-3"}, "nat.ports: '9-3' is not a port"),
        ("nat", NAT | {"forwards": [{"port": 1, "to": "10.0.0.1"}] * 2}, "forwarded twice"),
        ("nat", NAT | {"forwards": [{"port": 1, "to": "10.0.0.1:0"}]}, "'0' is not a port"),
        ("nat", NAT | {"forwards": [{"prot": "udp"}]}, "Did you mean"),
        ("balance", BALANCE | {"backends": ["10.0.0.1", "10.0.0.1:80"]}, "listed twice"),
        ("balance", BALANCE | {"health": {"intervl_ms": 1}}, "Did you mean interval_ms"),
        ("limit", {"rate": "2MBps"}, "limit.rate: '2MBps' is not a rate"),
        ("limit", {"rate": 100}, "Write one like 500kbit"),
        ("limit", {"rate": "1kbit"}, "from 8kbit"),
        ("limit", {"rate": "1mbit", "mark": "bulk"}, "limit.mark: nothing sets the mark bulk"),
        ("limit", {"rate": "1mbit", "match": "tcp port 80"}, "match[0]: 'port' is out of place"),
        ("mark", {"name": "a", "match": "ip from ::1 to 10.0.0.1"}, "mixes IPv4 and IPv6"),
        ("divert", {"to": "eth3"}, "it would take all traffic"),
        ("mirror", {}, "either `interface:` or `folder:`"),
        ("mirror", {"interface": "eth1"}, "eth1 is one of the chain's own ports"),
        ("inspect", INSPECT | {"on_match": [{"sids": 1}]}, "give it `mark: NAME`"),
        (
            "inspect",
            INSPECT | {"mode": "ids", "on_match": [{"sids": 1, "block": "client"}]},
            "on_match[0].block: an ids step drops nothing",
        ),
    ],
)
def test_a_fault_is_named(tmp_path, kind, settings, message):
    path = write_chain(tmp_path, {kind: settings}, ports={"inside": "eth1", "outside": "eth2"})
    with pytest.raises(BadInputError) as error:
        chainfile.load(path)
    assert message in str(error.value)


def test_a_span_port_takes_only_steps_that_listen(tmp_path):
    with pytest.raises(BadInputError, match=r"only listens\. Set `mode: ids`"):
        chainfile.load(write_chain(tmp_path, {"inspect": INSPECT}, ports={"span": "eth1"}))


def test_the_composer_has_a_description_of_everything():
    schema = Chain.model_json_schema()
    for name, model in [("Chain", schema), *schema["$defs"].items()]:
        assert model["description"]
        assert name == "Step" or all(each["description"] for each in model["properties"].values())


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("examples/*.yaml")), ids=str)
def test_the_examples_load(path):
    assert plan.live(chainfile.load(path).chain).functions


def test_cpus_go_to_the_switch_then_the_shards_then_the_workers(tmp_path):
    steps = {"record": {}}, {"inspect": INSPECT}
    chain = chainfile.load(write_chain(tmp_path, *steps, front_cores=3, switch_cores=2)).chain
    names = ["switch", "switch-poller1", "front", "front-shard1", "front-shard2", "step2-worker1"]
    assert choice.pollers(chain, plan.live(chain)) == names


def test_a_step_keeps_its_slot_while_its_identity_lasts(tmp_path):
    def deployed(*steps):
        return Deployment(text=write_chain(tmp_path, *steps).read_text())

    def slots(before, *steps):
        change = diff(before, wanted := deployed(*steps))
        if change.effect != Effect.LIVE:
            return None
        found = layout.arrange(wanted.chain, layout.arrange(before.chain), change.kept)
        return [(each.slot, each.serial) for each in found]

    steps = [{"inspect": INSPECT}, {"nat": NAT}, {"firewall": {}}]
    first = deployed(*steps)
    strict, more = {"firewall": {"default": "deny"}}, {"inspect": INSPECT | {"workers": 3}}
    assert slots(first, strict, more, *steps[1:]) == [(3, 4), (0, 1), (1, 2), (2, 3)]
    assert slots(first, steps[1], steps[0]) == [(1, 2), (3, 4)]
    assert slots(first, {"nat": {"to": "192.0.2.7"}}) == [(3, 4)]
    assert slots(first, *[{"record": {}}] * 6) is None
    assert {slot for slot, _ in slots(first, *[{"mark": {"name": "a"}}] * 8)} == set(range(8))
