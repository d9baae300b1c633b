"""Which of the host's devices on top of a port keep a chain from having it."""

import json

import pytest

from appliance.host import facts, stacked
from appliance.runtime import port_checks

PORT = facts.Interface("eth1", 3, 1500, True, True, True, None, [])
ADDRESS = {"addr_info": [{"local": "192.0.2.1", "scope": "global"}]}
VLAN = {"info_kind": "vlan", "info_data": {"protocol": "802.1Q", "id": 100}}


@pytest.mark.parametrize(
    ("device", "vlans", "cause"),
    [
        ({"linkinfo": VLAN} | ADDRESS, [], "the host uses VLAN 100 of eth1, through upper"),
        (
            {"linkinfo": VLAN, "master": "br0"},
            [100],
            "the host uses VLAN 100 of eth1, through upper",
        ),
        ({"linkinfo": VLAN} | ADDRESS, [0, 10], None),
        ({"linkinfo": VLAN, "addr_info": [{"local": "fe80::1", "scope": "link"}]}, [], None),
        ({"linkinfo": VLAN, "link": "eth2"} | ADDRESS, [], None),
        ({"linkinfo": {"info_kind": "macvtap"}}, [10], "the host uses eth1, through upper"),
        ({"linkinfo": {"info_kind": "veth"}} | ADDRESS, [], None),
    ],
)
def test_a_device_in_use_keeps_what_it_is_on(device, vlans, cause):
    listing = json.dumps([{"ifname": "upper", "link": "eth1", "addr_info": []} | device])
    found = port_checks.unfit(PORT, stacked.parse(listing), vlans)
    assert (found and found.cause) == cause
