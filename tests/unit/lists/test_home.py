"""A list of addresses does not cut the LAN off."""

import random
from ipaddress import ip_address, ip_network, summarize_address_range

import pytest

from appliance.core import networks
from appliance.lists import home

BOGONS = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "224.0.0.0/3", "8000::/1"]


def judged(entries, home_net=("10.1.0.0/16",), own=(), allowed=()):
    """A test for whether an address is blocked, and the warnings."""
    found = home.overlap(entries, home.needs(map(ip_network, home_net), own), allowed)
    kept = [ip_network(each) for each in found.spare(entries)]
    return lambda text: any(ip_address(text) in each for each in kept), [*found.warnings("it")]


def test_bogons_spare_home_and_what_a_lan_needs_and_nothing_else():
    blocked, (warning,) = judged(BOGONS, own=["100.64.0.2"])
    needed = ["10.1.0.0", "10.1.255.255", "0.0.0.0", "255.255.255.255", "224.0.0.251"]
    needed += ["169.254.1.1", "fe80::1", "ff02::1:ff00:1", "100.64.0.2"]
    assert not any(map(blocked, needed))
    assert all(map(blocked, ["10.0.255.255", "10.2.0.0", "0.0.0.1", "240.0.0.1", "100.64.0.3"]))
    assert "10.0.0.0/8 (home_net), 100.64.0.0/10 (the chain's address 100.64.0.2)" in warning


def test_a_part_of_home_is_blocked_and_announced_even_beside_an_entry_for_all_of_it():
    blocked, warnings = judged(["10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "10.1.128.0/17"])
    assert [*map(blocked, ["10.1.2.3", "10.1.200.1", "10.1.2.4"])] == [True, True, False]
    assert warnings[1].endswith("inside home_net, which are blocked: 10.1.2.3, 10.1.128.0/17")


def test_home_is_spared_when_it_is_covered_in_pieces():
    blocked, _ = judged(["10.1.0.0/17", "10.1.128.0/17", "10.1.2.3"])
    assert [*map(blocked, ["10.1.2.3", "10.1.200.1", "10.1.2.4"])] == [True, False, False]


def test_allowing_one_host_does_not_get_the_rest_of_home_blocked():
    pieces = map(str, ip_network("10.0.0.0/8").address_exclude(ip_network("10.1.0.9/32")))
    blocked, warnings = judged(list(pieces), allowed=["10.1.0.9"])
    assert [*map(blocked, ["10.1.0.8", "10.1.200.1", "10.2.0.1"])] == [False, False, True]
    assert [each.split(": ")[1] for each in warnings] == [
        "10.1.0.0/16 in pieces (home_net). Those parts are not blocked"
    ]


def test_a_subnet_that_is_listed_on_purpose_leaves_the_gateway_to_the_other_hosts():
    blocked, warnings = judged(["10.1.0.0/24"], own=["10.1.0.1"])
    assert (blocked("10.1.0.1"), blocked("10.1.0.2"), len(warnings)) == (False, True, 2)


def test_a_list_of_strangers_is_left_as_it_is():
    assert judged(["192.0.2.1", "11.0.0.0/8", "2001:db8::/32", "10.0.0.1"])[1] == []


@pytest.mark.parametrize("version", [4, 6])
def test_a_range_is_written_as_the_standard_library_would(version):
    rng, (low, high) = random.Random(version), networks.ADDRESSES[version]
    kind = type(ip_address("::" if version == 6 else "0.0.0.0"))
    for first, last in [
        (low, high),
        *(sorted(rng.randint(low, high) for _ in "ab") for _ in "x" * 20),
    ]:
        expected = summarize_address_range(kind(first - low), kind(last - low))
        assert [*map(ip_network, networks.texts((first, last)))] == list(expected)
