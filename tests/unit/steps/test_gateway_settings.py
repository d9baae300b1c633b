"""The settings of a nat step that is a gateway, and of a balancer beside it."""

import pytest

from appliance.chain import chainfile, first_release, plan
from appliance.core.errors import BadInputError
from appliance.runtime import saved_flows
from harness import write_chain

PLAIN = {"to": "203.0.113.9", "gateway": "10.0.0.1", "via": "203.0.113.1"}
TEN, TWENTY = {"id": 10, "gateway": "10.0.10.1/24"}, {"id": 20, "gateway": "10.0.20.1/24"}
TAGGED = {"to": "203.0.113.9", "vlans": [TEN, TWENTY]}
FORWARD = {"port": 80, "to": "10.0.10.5"}
BALANCE = {"address": "203.0.113.80", "port": 80, "backends": ["10.0.20.5"]}
EDGES = {"inside": "a", "outside": "b"}


def load(folder, *steps, **settings):
    return chainfile.load(write_chain(folder, *steps, **settings)).chain


def configs(chain):
    return plan.live(chain).functions[0].config["steps"]


@pytest.mark.parametrize(
    ("settings", "bridged", "warned"),
    [
        (PLAIN, (True, True), True),
        (PLAIN | {"bridge": "all"}, (True, True), False),
        (PLAIN | {"bridge": "none"}, (False, False), False),
        (PLAIN | {"bridge": "ipv6"}, (True, False), False),
        (TAGGED, (False, False), False),
        (TAGGED | {"bridge": "other"}, (False, True), False),
        ({"to": "203.0.113.9"}, (True, True), False),
    ],
)
def test_what_is_bridged_unasked_draws_a_warning(tmp_path, settings, bridged, warned):
    chain = load(tmp_path, {"nat": settings})
    [config] = configs(chain)
    assert (config["bridge_ipv6"], config["bridge_others"]) == bridged
    warnings = chain.steps[0].settings.warnings(chain)
    assert ["Add `bridge: none`" in text for _, text in warnings] == [True] * warned


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"to": "203.0.113.9", "bridge": "none"}, "nat.bridge: without `gateway`"),
        (PLAIN | {"vlans": [TEN]}, "add a VLAN with id 0"),
        (PLAIN | {"outside_vlan": 5}, "it needs `vlans`"),
        (PLAIN | {"forwards": [FORWARD | {"vlan": 10}]}, "it needs `vlans`"),
        (TAGGED | {"vlans": [TEN, TWENTY | {"id": 10}]}, "listed twice"),
        (TAGGED | {"vlans": [TEN | {"id": 4095}]}, "4094"),
        (TAGGED | {"vlans": [TEN | {"gateway": "10.0.10.1"}]}, "like 10.0.10.1/24"),
        (TAGGED | {"vlans": [TEN | {"gateway": "10.0.10.0/24"}]}, "Use one like 10.0.10.1"),
        (TAGGED | {"vlans": [TEN | {"gateway": "fd00::1/16"}]}, "not an IPv4 address"),
        (TAGGED | {"via": "10.0.10.9"}, "which is outside"),
        (TAGGED | {"forwards": [FORWARD | {"to": "10.0.30.5"}]}, "in no network"),
        (TAGGED | {"forwards": [FORWARD | {"vlan": 20}]}, "in no network"),
        (TAGGED | {"forwards": [FORWARD | {"to": "10.0.20.1"}]}, "the step's own address"),
        (TAGGED | {"vlans": [TEN, TEN | {"id": 11}], "forwards": [FORWARD]}, "Add `vlan`"),
    ],
)
def test_bad_settings(tmp_path, settings, message):
    with pytest.raises(BadInputError, match=message):
        load(tmp_path, {"nat": settings})


def test_the_first_release_is_not_given_what_it_would_ignore(tmp_path):
    def planned(settings):
        chain = load(tmp_path, {"nat": settings})
        return first_release.plan_for(chain, plan.live(chain))

    assert planned(PLAIN).functions[0].config["steps"][0]["gateway"] == PLAIN["gateway"]
    for settings in (TAGGED, PLAIN | {"bridge": "none"}):
        with pytest.raises(first_release.TooNewError):
            planned(settings)


def test_a_forward_finds_its_vlan(tmp_path):
    forwards = [FORWARD, {"port": 81, "to": "10.0.20.5"}]
    [config] = configs(load(tmp_path, {"nat": TAGGED | {"forwards": forwards}}))
    assert [each["vlan"] for each in config["forwards"]] == [10, 20]


def test_the_ports_must_take_every_vlan_of_the_step(tmp_path):
    with pytest.raises(BadInputError, match="Add 0, 20 there"):
        load(tmp_path, {"nat": TAGGED}, ports=EDGES | {"vlans": [10]})
    load(tmp_path, {"nat": TAGGED | {"outside_vlan": 5}}, ports=EDGES | {"vlans": [5, 10, 20]})


def test_two_nat_steps_know_each_other_and_agree_on_tags(tmp_path):
    second = {"to": "203.0.113.10", "vlans": [{"id": 30, "gateway": "10.0.30.1/24"}]}
    found = configs(load(tmp_path, {"nat": TAGGED}, {"nat": second}))
    assert [each["routers"] for each in found] == [["203.0.113.10"], ["203.0.113.9"]]
    with pytest.raises(BadInputError, match="another nat step leaves VLAN tags"):
        load(tmp_path, {"nat": PLAIN}, {"nat": second})


def test_a_back_end_beside_a_gateway_is_on_one_link(tmp_path):
    backends = ["10.0.0.5", "172.16.0.5", "203.0.113.5"]
    config, _ = configs(
        load(tmp_path, {"balance": BALANCE | {"backends": backends}}, {"nat": PLAIN})
    )
    assert [each["side"] for each in config["backends"]] == ["inside", "inside", "outside"]

    balance = {"balance": BALANCE | {"health": {"vlan": 20}}}
    assert configs(load(tmp_path, balance, {"nat": TAGGED}))[0]["beside"]["retags"]
    for steps, message in [
        (({"balance": BALANCE}, {"nat": TAGGED}), "to the back ends' VLAN"),
        (({"balance": BALANCE | {"health": {"vlan": 10}}}, {"nat": TAGGED}), "in no network"),
        (({"nat": TAGGED}, balance), "List this one first"),
    ]:
        with pytest.raises(BadInputError, match=message):
            load(tmp_path, *steps)


def test_a_killed_front_ends_journal_is_kept_without_its_holes(tmp_path, own_state):
    (old := tmp_path / "old/edge").mkdir(parents=True)
    (new := tmp_path / "new/edge").mkdir(parents=True)
    with (old / saved_flows.JOURNAL).open("wb") as journal:
        journal.write(b"entries" * 1000)
        journal.truncate(saved_flows.journal_bytes(1_000_000))
    (old / saved_flows.FLOWS).write_bytes(b"cut short")
    assert saved_flows.keep(old, 1, 1_000_000) == []
    saved_flows.bring_back(new, 1)
    kept = (new / saved_flows.JOURNAL).read_bytes()
    assert kept.rstrip(b"\0") == b"entries" * 1000
    assert len(kept) <= 2 << 20
