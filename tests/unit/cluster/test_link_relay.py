"""Which port is set down for a lost link."""

from appliance.runtime.link_relay import decide
from appliance.runtime.lost_link import LostLink

PASSED_ON = LostLink(port="eth1", lowered="eth2")


def test_a_lost_link_is_passed_on_until_it_returns():
    assert decide({"eth1": True, "eth2": True}, None, set()) is None
    assert decide({"eth1": False, "eth2": True}, None, set()) == PASSED_ON
    assert decide({"eth1": False, "eth2": False}, PASSED_ON, set()) == PASSED_ON
    assert decide({"eth1": True, "eth2": False}, PASSED_ON, set()) is None


def test_the_port_that_has_just_been_set_up_does_not_take_the_other_down():
    assert decide({"eth1": True, "eth2": False}, None, {"eth2"}) == LostLink(port="eth2")


def test_neither_is_set_down_if_both_are_lost():
    assert decide({"eth1": False, "eth2": False}, None, set()) == LostLink(port="eth1")


def test_a_port_that_the_chain_has_given_up_is_released():
    assert decide({"eth1": True, "eth3": True}, PASSED_ON, set()) is None
    assert decide({}, PASSED_ON, set()) is None
