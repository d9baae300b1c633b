"""Rates are true, and an outage of any kind leaves a gap between them."""

import logging

import pytest

from appliance.daemon import rate_history
from appliance.daemon.rate_history import DAY, HOUR, History
from appliance.runtime.status import ChainStatus
from sample_status import FIRST_RELEASE

HEALTH = {
    "name": "test",
    "state": "up",
    "problems": [],
    "unapplied": [],
    "runtime": "process",
    "accelerator": "none",
    "hugepages": False,
    "cpus": {},
    "ports": {},
    "processes": [],
    "guests": [],
}
NO_COUNTERS = ChainStatus.model_validate(HEALTH)


def reading(second, front=1, switch=2, **changes):
    """Of a chain that gets ten packets each second, drops six, consumes one and delivers three."""
    processes = [
        {"name": name, "pid": pid, "alive": True, "restarts": 0}
        for name, pid in {"front": front, "switch": switch}.items()
    ]
    counts = {
        "packets_in": 10 * second,
        "packets_out": 3 * second,
        "bytes_in": 1000 * second,
        "bytes_out": 300 * second,
        "dropped": {"firewall": 6 * second, "consumed": second},
        "processes": processes,
    }
    return ChainStatus.model_validate(HEALTH | FIRST_RELEASE | counts | changes)


def read(history, start, end, every=1, since=0, **changes):
    for second in range(start, end + 1, every):
        history.add(reading(second - since, **changes), float(second))
    return history


def covered(points):
    """The periods that a chart draws."""
    periods = []
    for point in points:
        start = point.time - point.seconds
        if periods and periods[-1][1] == start:
            start = periods.pop()[0]
        periods.append((start, point.time))
    return periods


def test_what_is_received_is_told_from_what_is_delivered():
    rates = read(History(), 0, 3).latest()
    assert (rates.packets_in, rates.packets_out, rates.dropped, rates.ended) == (10, 3, 7, 1)
    assert (rates.bytes_in, rates.bytes_out) == (1000, 300)


@pytest.mark.parametrize("span", [HOUR, DAY])
@pytest.mark.parametrize(
    "after",
    [{"front": 3}, {"switch": 3}, {"since": 91}, {"bytes_out": None}],
    ids=["new front end", "new switch", "counters reset", "silent switch"],
)
def test_other_counters_leave_a_gap_and_no_spike(after, span):
    history = read(read(History(), 0, 90), 91, 91, **after)
    assert history.latest() is None
    points = read(history, 92, 190, **after).series(span, 190)
    assert covered(points) == [(0, 90), (91, 190)]
    assert {each.packets_in for each in points} == {10}


def test_a_front_end_that_does_not_answer_leaves_a_gap():
    history = read(History(), 0, 9)
    history.add(NO_COUNTERS, 10)
    assert history.latest() is None
    assert covered(read(history, 14, 20).series(HOUR, 20)) == [(0, 9), (14, 20)]


def test_a_time_without_readings_leaves_a_gap():
    history = read(read(History(), 0, 9), 40, 49)
    assert covered(history.series(HOUR, 49)) == [(0, 9), (40, 49)]


def test_a_clock_that_is_set_back_leaves_the_points_in_order():
    history = read(read(History(), 0, 30), 10, 19)
    assert covered(history.series(HOUR, 19)) == [(0, 9), (10, 19)]


def test_only_an_hour_is_kept_in_detail():
    history = read(History(), 0, 2 * HOUR, every=10)
    assert covered(history.series(HOUR, 2 * HOUR)) == [(HOUR, 2 * HOUR)]
    assert covered(history.series(DAY, 2 * HOUR)) == [(0, 2 * HOUR)]


def test_the_next_controller_has_the_history_and_a_gap(own_state):
    own_state.mkdir()
    before = read(History(), 0, 90)
    rate_history.save({"test": (list(before.fine), list(before.coarse))})
    after = read(rate_history.load()["test"], 93, 99)
    for span in (HOUR, DAY):
        assert covered(after.series(span, 99)) == [(0, 90), (93, 99)]


def test_a_damaged_file_costs_only_the_charts(own_state, caplog):
    own_state.mkdir()
    (own_state / "rates.json").write_text('{"test": [')
    with caplog.at_level(logging.WARNING):
        assert rate_history.load() == {}
    assert "the charts start empty" in caplog.text
