"""The benchmarks' own reasoning, without traffic."""

from collections import Counter

import pytest

import harness
from appliance.bench import mixes, offered_load
from appliance.core.errors import TandemError


def test_the_suites_are_named():
    names = harness.tandem("bench", "--only", "list").stdout.split()
    assert "failover" in names
    assert ", ".join(names) in harness.tandem("bench", "--only", "fast", status=2).stderr


def test_a_run_with_other_alerts_than_the_peers_is_void():
    mixes.require_same(Counter({1: 2}), Counter({1: 2}))
    for theirs in ({1: 1}, {1: 2, 7: 1}, {}):
        with pytest.raises(TandemError, match="void"):
            mixes.require_same(Counter({1: 2}), Counter(theirs))


def test_the_search_for_the_zero_loss_rate_never_overstates_it():
    assert offered_load.highest_passing(lambda rate: rate <= 4321, 6400) == 4300
    assert offered_load.highest_passing(lambda rate: False, 6400) == 0
