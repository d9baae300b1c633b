"""Several real alert stores, read as one."""

import json
import os
from itertools import islice
from unittest import mock

import pytest

import event_records
from appliance.alerts import questions, store
from appliance.alerts.merging import Stores
from appliance.alerts.queries import Filter
from appliance.core import database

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
    assert (partial.acknowledge([], Filter(sid=1), True), [*partial.silent]) == ([1, 1], ["c"])
    assert [e["member"] for _, e in stores().latest(Filter(acknowledged=False), 9)] == ["c"]
