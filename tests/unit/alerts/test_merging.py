"""Several real alert stores, read as one."""

import json
import os
from itertools import islice
from unittest import mock

import pytest

import event_records
from appliance.alerts import questions, store
from appliance.alerts.filters import Filter
from appliance.alerts.merging import Stores
from appliance.core import database
from appliance.core.errors import NotFoundError

DAY = 86400


@pytest.fixture
def add(own_state):
    def to(member, *alerts):
        with on(member), store.connect() as db, database.transaction(db):
            store.add(db, [each | {"chain": "edge"} for each in alerts])

    return to


def on(member):
    suffix = "" if member == "b" else f"-{member}"
    return mock.patch.dict(os.environ, TANDEM_STATE_DIR=os.environ["TANDEM_STATE_DIR"] + suffix)


def stores(silent=()):
    def ask(member, question, arguments):
        if member in silent:
            return {"error": "no answer"}
        with on(member):
            return json.loads(json.dumps(questions.answer(question, arguments)))

    def ask_others(question, arguments):
        return {name: ask(name, question, each) for name, each in arguments.items()}

    return Stores("b", {"a": 1, "b": 2, "c": 3}, ask_others)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_pages_lose_and_repeat_nothing_when_times_are_equal_and_replies_are_cut(add, size):
    for member in "abc":
        add(member, *(event_records.alert(1, age=age) for age in (1, 1, 1, 2, 2, 3)))
    seen, before = [], None
    with mock.patch.object(questions, "PAGE_BYTES", 500):
        while page := list(islice(stores().latest(Filter(), size, before), size)):
            seen, before = seen + [place for place, _ in page], page[-1][0]
    assert seen == sorted(set(seen), reverse=True) and len(seen) == 18


def test_a_signature_that_is_second_on_each_member_is_first_in_all(add):
    for sid, member in enumerate("abc", 1):
        add(member, *[event_records.alert(sid)] * 3, *[event_records.alert(9)] * 2)
    [top] = stores().groups(Filter(), 1).groups
    assert (top.sid, top.count) == (9, 6)


def test_bars_of_weeks_and_of_months_are_counted_alike(add):
    add("a", event_records.alert(1, age=1000 * DAY))
    add("b", *(event_records.alert(1, age=days * DAY) for days in range(200)))
    found = stores().histogram(Filter())
    assert (found.seconds, found.total) == (30 * DAY, 201)
    assert max(count for _, count in found.bars) == 30


def test_acknowledging_a_filter_says_whose_alerts_it_has_not_reached(add):
    for member in "abc":
        add(member, event_records.alert(1))
    partial = stores(silent=["c"])
    assert (partial.acknowledge([], Filter(sid=1), True).counts, [*partial.silent]) == (
        [1, 1],
        ["c"],
    )
    assert [e["member"] for _, e in stores().latest(Filter(acknowledged=False), 9)] == ["c"]


def states():
    """Of each member's alerts in the order of their IDs: N for new, and A for acknowledged."""
    found = sorted(
        (e["member"], e["id"], e["acknowledged"]) for _, e in stores().latest(Filter(), 99)
    )
    return " ".join("".join("NA"[done] for m, _, done in found if m == name) for name in "abc")


def shown(silent=(), **given):
    return Filter(**given | stores(silent).groups(Filter(**given), 9).bounds.model_dump())


def test_acknowledging_stays_inside_the_filter(add):
    add("b", event_records.alert(1), event_records.alert(1))
    stores().acknowledge([1], None, True)
    assert sum(stores().acknowledge([], Filter(acknowledged=True), True).counts) == 0
    assert sum(stores().acknowledge([], Filter(acknowledged=False), False).counts) == 0
    assert states() == " AN "


def test_bounds_leave_out_what_came_later_and_the_members_that_were_silent(add):
    for count, member in enumerate("abc", 1):
        add(member, *[event_records.alert(1)] * count)
    wanted = shown(silent=["c"])
    for member in "abc":
        add(member, event_records.alert(1, age=60))  # stored later, though raised earlier
    assert stores().histogram(wanted).total == stores().groups(wanted, 1).groups[0].count == 3
    assert stores().acknowledge([], wanted, True).counts == [1, 2]
    assert states() == "AN AAN NNNN"


def test_bounds_keep_a_span_where_it_was(add):
    add("b", event_records.alert(1, age=1800))
    wanted = shown(since="1d")
    with mock.patch("time.time", return_value=event_records.NOW + 2 * DAY):
        assert stores().histogram(wanted).total == 1


def test_a_member_that_tells_no_bound_is_shown_but_is_sent_one_that_it_will_refuse(add):
    asked = {}

    def earlier_release(question, arguments):
        asked[question] = arguments["a"]["wanted"]
        return {"a": {"groups": [], "signatures": 0, "partial": False, "changed": 0}}

    mixed = Stores("b", {"a": 1, "b": 2}, earlier_release)
    wanted = Filter(up_to=mixed.groups(Filter(), 9).bounds.up_to)
    mixed.groups(wanted, 9)
    mixed.acknowledge([], wanted, True)
    assert ("up_to" in asked["groups"], "up_to" in asked["acknowledge"]) == (False, True)


def test_undo_restores_only_what_was_changed_and_can_wait_for_a_silent_member(add):
    for member in "abc":
        add(member, event_records.alert(1), event_records.alert(2))
    stores().acknowledge([], Filter(sid=1), True)
    undo = stores().acknowledge([], Filter(), True).undo
    partial = stores(silent=["c"])
    assert (partial.undo(undo), [*partial.silent], states()) == (2, ["c"], "AN AN AA")
    assert (stores().undo(undo), states()) == (1, "AN AN AN")
    with pytest.raises(NotFoundError, match="undone already"):
        stores().undo(undo)
