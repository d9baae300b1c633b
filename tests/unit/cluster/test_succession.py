"""The order in which an active member and its successor change places."""

import pytest

from appliance.cluster.succession import Contact, Standing, Term, latest, role

OF_B = Term(member="b", number=7)


def standing(role, **more):
    return Standing(role=role, term=OF_B, **{"inspects": True, "is_fit": True} | more)


def test_the_highest_number_holds():
    assert latest([Term(), OF_B, Term(member="a", number=3)]) == OF_B


def test_on_plain_ports_the_old_member_stops_before_the_new_one_starts():
    assert role("b", standing("standby"), {"a": standing("active")}, True) == "standby"
    assert role("a", standing("active"), {"b": standing("standby")}, True) == "standby"
    assert role("b", standing("standby"), {"a": standing("standby")}, True) == "active"


def test_in_a_bundle_the_old_member_stays_until_the_new_one_is_used():
    old = standing("active", watched=True)
    assert role("b", standing("standby"), {"a": old}, True) == "active"
    assert role("a", old, {"b": standing("active", state="out")}, True) == "active"
    assert role("a", old, {"b": standing("active", state="in")}, True) == "standby"


@pytest.mark.parametrize(
    ("inspects", "others", "may_overlap"),
    [
        (False, {"b": standing("active")}, True),
        (True, {"b": standing("active")}, False),
        (True, {}, True),
    ],
    ids=["it cannot inspect", "it has waited too long", "it does not hear its successor"],
)
def test_the_old_member_does_not_stay_if(inspects, others, may_overlap):
    old = standing("active", watched=True, inspects=inspects)
    assert role("a", old, others, may_overlap) == "standby"


def test_the_holder_stays_active_when_it_hears_nobody_or_a_stale_rival():
    assert role("b", standing("active"), {}, True) == "active"
    assert role("b", standing("active"), {"a": standing("active")}, True) == "active"


@pytest.mark.parametrize(
    ("before", "after", "is_regained"),
    [
        pytest.param(("a", []), ("b", []), True, id="replaced, as etcd says"),
        pytest.param(("a", []), ("b", ["b"]), True, id="replaced, as the successor says"),
        pytest.param(("b", []), ("b", ["b"]), True, id="heard again"),
        pytest.param(("a", ["b"]), ("b", ["b"]), False, id="handed over"),
        pytest.param(("b", ["b"]), ("b", []), False, id="silent"),
        pytest.param(("b", ["b"]), ("b", ["b", "c"]), False, id="another standby is back"),
    ],
)
def test_only_a_member_that_was_out_of_touch_must_catch_up(before, after, is_regained):
    contact = Contact(before[0])
    contact.is_regained(*before)
    assert contact.is_regained(*after) == is_regained
    assert not contact.is_regained(*after)
