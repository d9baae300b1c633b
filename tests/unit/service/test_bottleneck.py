"""Which stage `status` names, from its pollers' loads to text and metrics."""

import pytest
from prometheus_client import generate_latest

from appliance.chain.model import Chain
from appliance.chain.replies import Account
from appliance.cli import render
from appliance.runtime import bottleneck
from appliance.runtime.instance import Instance, Record, switch_pollers
from appliance.runtime.status import PollerLoad
from appliance.service import health
from sample_status import FIRST_RELEASE
from webui.api import metrics

IDLE, BRISK, BEHIND = (5, 0), (97, 3), (100, 98)


def find(switch=(IDLE,), front=(IDLE,), workers=(IDLE,), cpus=128, **inspect):
    step = {"inspect": {"rules": ["starter"], **inspect}}
    cores = {"switch_cores": len(switch), "front_cores": len(front)}
    chain = Chain.model_validate({"name": "test", "steps": [step], **cores})
    stages = (
        ("switch", None, switch_pollers(32), switch),
        ("front", None, ["front", *(f"front-shard{n}" for n in range(1, 32))], front),
        ("workers", 1, [f"step1-worker{n}" for n in range(1, 9)], workers),
    )
    pollers = [
        PollerLoad(name=name, stage=stage, step=step, busy_percent=busy, backlog_percent=backlog)
        for stage, step, names, loads in stages
        for name, (busy, backlog) in zip(names, loads, strict=False)
    ]
    return bottleneck.find(chain, pollers, cpus)


def test_pollers_that_are_busy_and_keep_up_are_no_bottleneck():
    assert find([BRISK], [BRISK], [BRISK]) is None


@pytest.mark.parametrize(
    ("loads", "stage", "poller", "cure"),
    [
        ({"switch": [BEHIND]}, "switch", None, "Raise `switch_cores`"),
        ({"front": [BEHIND, BRISK]}, "front", None, "Raise `front_cores`"),
        ({"front": [BEHIND], "workers": [BEHIND]}, "workers", None, "Raise `workers` in step 1"),
        ({"front": [IDLE, BEHIND]}, "front", "front-shard1", "One thread handles all of a flow"),
        ({"front": [BEHIND, IDLE]}, "front", "front", "It receives for other shards too"),
        (
            {"switch": [IDLE, BEHIND]},
            "switch",
            "switch-poller1",
            "One poller handles all of a flow",
        ),
        (
            {"workers": [BEHIND, IDLE], "hash": "pair"},
            "workers",
            "step1-worker1",
            "All traffic between two",
        ),
        ({"front": [BEHIND] * 32}, "front", None, "`front_cores` is at its limit"),
        ({"front": [BEHIND], "cpus": 2}, "front", None, "Raise `front_cores`, on a host with more"),
    ],
)
def test_the_cure_fits_the_stage_and_how_evenly_it_is_loaded(loads, stage, poller, cure):
    found = find(**loads)
    assert (found.stage, found.poller) == (stage, poller)
    assert found.cure.startswith(cure)


def status_of(answer, folder, monkeypatch):
    monkeypatch.setattr(health, "_examine", lambda _: health._Findings(Account(**answer)))
    record = Record(name="test", ready=True, text="name: test\nsteps: [firewall: {}]")
    return health.of(Instance(folder, record))


def test_it_is_in_the_text_and_the_metrics_and_degrades_nothing(tmp_path, monkeypatch, own_state):
    shards = [{"packets": 9, "load": {"busy_percent": 99, "backlog_percent": 90}}]
    status = status_of(FIRST_RELEASE | {"shards": shards}, tmp_path, monkeypatch)
    assert status.state == "up"
    with render.out.capture() as captured:
        render.status(status)
    assert "front end 99%\n  bottleneck the front end cannot keep up. Raise" in captured.get()

    class Loads:
        def collect(self):
            return metrics._of_loads([status])

    text = generate_latest(Loads()).decode()
    assert 'tandem_bottleneck{chain="test",stage="front",step=""} 1.0' in text
    assert 'backlog_ratio{chain="test",poller="front",stage="front",step=""} 0.9' in text


def test_a_chain_of_an_earlier_release_has_no_loads(tmp_path, monkeypatch, own_state):
    status = status_of(FIRST_RELEASE, tmp_path, monkeypatch)
    assert (status.pollers, status.bottleneck) == ([], None)
