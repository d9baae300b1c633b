"""Which of an engine's statistics degrade a chain, and what the operator is told."""

from types import SimpleNamespace

import pytest

from appliance.chain.model import Chain
from appliance.chain.replies import Account
from appliance.runtime import engine_health


def running(report, runtime="process", is_replay=False, **settings):
    """A chain's instance and its account, as far as they are read here."""
    chain = Chain.model_validate({"name": "test", "steps": [{"inspect": {"rules": []} | settings}]})
    record = SimpleNamespace(chain=chain, runtime=runtime)
    worker = {"name": "step1-worker1", "up": True, "engine": report}
    step = {"kind": "inspect", "inspected": 0, "bypassed": 0, "replaced": 0, "workers": [worker]}
    return SimpleNamespace(record=record, is_replay=is_replay), Account(steps=[step])


def skipped(cause, seconds_ago):
    return {"skipped": {cause: 1200}, "skipped_seconds_ago": {cause: seconds_ago}}


def filled(used, limit):
    return {"memory": {"reassembly": {"used": used, "limit": limit}}}


@pytest.mark.parametrize(
    ("cause", "settings", "cure"),
    [
        ("memory", {}, "memory_mb, or add workers"),
        ("memory", {"runtime": "vm"}, "memory_mb and guest_memory_mb"),
        ("memory", {"options": {"flow.memcap": "1mb"}}, "raise those too: flow.memcap"),
        ("flows_evicted", {}, "max_flows"),
        ("gaps", {}, "add workers"),
        ("alerts_lost", {}, "packet-alert-max"),
        ("alerts_lost", {"engine": "snort"}, "config.event_queue"),
    ],
)
def test_a_skip_is_a_problem_for_a_minute(cause, settings, cure):
    [problem] = engine_health.add_problems(*running(skipped(cause, 59), **settings))
    assert problem.startswith("step1-worker1 ")
    assert "(1,200 times, last 59 s ago)" in problem
    assert cure in problem
    assert engine_health.add_problems(*running(skipped(cause, 60), **settings)) == []


def test_a_nearly_full_pool_is_a_problem():
    [problem] = engine_health.add_problems(*running(filled(91, 100)))
    assert problem.startswith("step1-worker1 has used 91% of its memory for reassembly. Raise")


@pytest.mark.parametrize(
    "report",
    [None, {}, filled(90, 100), filled(5, 0), skipped("depth", 0), skipped("parser_errors", 0)],
)
def test_these_are_no_problem(report):
    assert engine_health.add_problems(*running(report)) == []
    assert engine_health.warnings(*running(report, is_replay=True)) == []


def test_a_replay_warns_of_a_skip_however_old():
    [warning] = engine_health.warnings(*running(skipped("gaps", 600), is_replay=True))
    assert "(1,200 times). Unless memory ran out, the capture lacks them" in warning


def test_status_shows_memory_and_every_skip():
    _, account = running(filled(64 << 20, 256 << 20) | skipped("depth", 600))
    assert list(account.steps[0].details())[-2:] == [
        ("memory", "reassembly 25% of 256 MB"),
        ("not inspected", "1,200 streams past the depth limit"),
    ]
