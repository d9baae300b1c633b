"""Which of the host's devices on top of a port the guard lets through, and warns of."""

import json

import pytest

from appliance.host import stacked
from appliance.runtime import port_checks

UP = {"flags": ["UP"]}
MAC = "02:00:00:00:00:01"
ADDRESS = {"addr_info": [{"local": "192.0.2.1", "scope": "global"}]}
VLAN = {"info_kind": "vlan", "info_data": {"protocol": "802.1Q", "id": 100}}


def devices(device):
    plain = {"ifname": "upper", "link": "eth1", "address": MAC, "flags": [], "addr_info": []}
    return stacked.parse(json.dumps([plain | device]))


@pytest.mark.parametrize(
    ("device", "vlans", "where"),
    [
        ({"linkinfo": VLAN} | ADDRESS, [], "VLAN 100 of eth1"),
        ({"linkinfo": VLAN, "master": "br0"}, [100], "VLAN 100 of eth1"),
        ({"linkinfo": VLAN} | UP, [], "VLAN 100 of eth1"),
        ({"linkinfo": VLAN} | ADDRESS, [0, 10], None),
        ({"linkinfo": VLAN, "addr_info": [{"local": "fe80::1", "scope": "link"}]}, [], None),
        ({"linkinfo": VLAN, "link": "eth2"} | ADDRESS, [], None),
        ({"linkinfo": {"info_kind": "macvtap"}} | UP, [10], "eth1"),
        ({"linkinfo": {"info_kind": "veth"}} | ADDRESS, [], None),
    ],
)
def test_a_way_to_the_host_beside_the_chain_is_named(device, vlans, where):
    found = port_checks.host_use("eth1", devices(device), vlans)
    cause = f"the host can be reached on {where} through upper, whatever the steps say"
    assert (found and found.cause) == (where and cause)


@pytest.mark.parametrize(
    ("kind", "details", "needs"),
    [
        ("vlan", {"id": 0}, {"vlan": 0}),
        ("macvlan", {"mode": "bridge"}, {"mac": MAC}),
        ("macvtap", {"mode": "passthru"}, {}),
        ("macsec", {}, {}),
        ("ipvlan", {"mode": "l2"}, {}),
        ("ipvlan", {"mode": "l3s"}, {"is_routed": True}),
    ],
)
def test_a_device_needs_only_the_frames_that_can_be_told_for_its_own(kind, details, needs):
    found = devices({"linkinfo": {"info_kind": kind, "info_data": details}} | UP)
    assert found == [stacked.Device("upper", "eth1", **needs)]
