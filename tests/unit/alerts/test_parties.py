"""Which of an alert's addresses is the outside party."""

from pathlib import Path

import pytest
import yaml

from appliance.alerts import parties
from appliance.alerts.parties import Surroundings
from appliance.chain import chainfile
from appliance.events.records import side
from event_records import ends

PUBLIC, FAR, HIDDEN = "203.0.113.9", "198.51.100.7", "100.64.0.2"
NAT = {"nat": {"to": PUBLIC, "gateway": "100.64.0.1", "via": "203.0.113.1", "bridge": "none"}}


def roles(src, dest, sides=(), **settings):
    text = yaml.safe_dump({"name": "edge", "steps": [NAT]} | settings)
    around = Surroundings.of(chainfile.load(Path("edge"), text.encode()).chain)
    found = parties.of({"src_ip": src, "dest_ip": dest}, sides, around)
    return [(each.address, each.role) for each in found]


@pytest.mark.parametrize("order", [1, -1])
def test_the_outside_party_is_first_at_either_end(order):
    assert roles(*["10.0.0.1", FAR][::order]) == [(FAR, "outside"), ("10.0.0.1", "protected")]


def test_the_chains_own_home_network_decides():
    found = roles("2001:0db8:0:0:0:0:0:1", "fd00::1", home_net=["2001:db8::/32"])
    assert found == [("fd00::1", "outside"), ("2001:db8::1", "protected")]


@pytest.mark.parametrize("seen", [(PUBLIC, FAR), (FAR, PUBLIC), (HIDDEN, FAR)])
def test_a_host_behind_the_nat_is_protected_and_the_public_address_is_the_chains_own(seen):
    sides = side(ends(HIDDEN)), side(ends(PUBLIC))
    assert roles(*seen, sides) == [(FAR, "outside"), (HIDDEN, "protected"), (PUBLIC, "own")]


def test_neither_the_router_nor_a_broadcast_is_an_outside_party():
    assert [role for _, role in roles("203.0.113.1", "255.255.255.255")] == ["router", "shared"]
    assert roles(None, "nonsense") == []
