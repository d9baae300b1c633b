"""The status of a chain, from a front end's reply to JSON, text and metrics."""

import json
import logging
import re
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import appliance
from appliance.chain.deployment import Deployment
from appliance.chain.steps import KINDS
from appliance.cli import render
from appliance.core.models import to_json
from appliance.guests import untrusted
from appliance.runtime import counters, fail_open
from appliance.runtime.instance import Instance, Record
from appliance.runtime.status import ChainStatus, Flow
from sample_status import FIRST_RELEASE
from webui.api import metrics

TOP = Path(appliance.__file__).parents[1]
ONE_WORKER = {"workers": [{"up": True}]}
SENT = {"sent": 1200, "missed": 3}
BACKEND = {"address": "10.0.0.1", "port": 80, "weight": 1, "up": True, "draining": True}
MONITORED = {"flows": 2, "flows_refused": 0, "bytes_missing": 5, "lines": 0, "lines_lost": 0}

# Each step, the least that any release reports of it, and its line.
STEPS = [
    (
        {"firewall": {"rules": ["deny udp"]}},
        {"rule_hits": [4], "default_hits": 0},
        "firewall; decisions: 4 by rule 1",
    ),
    (
        {"blocklist": {"files": "bad.txt"}},
        {"networks": 1000, "dropped": 0},
        "blocklist; networks: 1,000; packets: none",
    ),
    (
        {"inspect": {"rules": [], "mode": "ids"}},
        {"inspected": 7, "bypassed": 1, "replaced": 0} | ONE_WORKER,
        f"as an IDS; engine: suricata\n{'':12}rules: none\n"
        f"{'':12}packets: 7 inspected, 1 bypassed\n{'':12}workers: 1 of 1 up",
    ),
    (
        {"nat": {"to": "192.0.2.1"}},
        {"outbound": 2, "inbound": 1, "hairpinned": 0, "bindings": 1, "ports_exhausted": 9},
        "nat to 192.0.2.1; 1 bindings; packets: 2 outbound, 1 inbound; 9 ports exhausted",
    ),
    (
        {"balance": {"address": "192.0.2.2", "port": 80, "backends": "10.0.0.1"}},
        {"backends": [BACKEND | {"active": 1, "connections": 2}]},
        f"balance tcp 192.0.2.2:80\n{'':12}10.0.0.1:80 is draining; weight 1; "
        "connections: 1 active, 2 in all",
    ),
    ({"mark": {"name": "bulk"}}, {"flows_marked": 3}, "mark bulk; 3 flows"),
    (
        {"limit": {"rate": "1mbit"}},
        {"passed": 5, "delayed": 2, "dropped": 0},
        "limit to 1mbit; packets: 5 passed, 2 delayed",
    ),
    (
        {"divert": {"to": "eth3", "match": "udp"}},
        SENT,
        "divert to eth3; packets: 1,200 sent, 3 missed",
    ),
    ({"mirror": {"interface": "tap0"}}, SENT, "mirror to tap0; packets: 1,200 sent, 3 missed"),
    (
        {"mirror": {"folder": "/kept"}},
        SENT | ONE_WORKER | {"kind": "record"},
        "mirror to /kept; packets: 1,200 sent, 3 missed",
    ),
    ({"record": {}}, SENT | ONE_WORKER, "record to /kept; packets: 1,200 sent, 3 missed"),
    (
        {"monitor": {"module": "flow-log"}},
        MONITORED | ONE_WORKER | {"counters": {"resets": 1}},
        "monitor flow-log; 2 flows; resets 1; 5 bytes missing",
    ),
    (
        {"click": {"elements": "input => output"}},
        {"entered": 3, "passed": 2, "dropped": 1, "made": 0, "held": 0},
        "click; packets: 3 entered, 2 passed, 1 dropped",
    ),
]
each_step = pytest.mark.parametrize(
    ("step", "counted", "line"), STEPS, ids=[next(iter(step)) for step, *_ in STEPS]
)
INSPECT, INSPECTED, _ = STEPS[2]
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


def front_reply(step, counted):
    return FIRST_RELEASE | {"steps": [{"kind": next(iter(step))} | deepcopy(counted)]}


def live(step, reply, engine=None):
    """A chain of one step, whose front end and worker say so."""
    text = yaml.safe_dump({"name": "test", "front": "fastclick", "steps": [step]})
    record = Record(name="test", deployment=Deployment(text=text))
    settings = record.chain.steps[0].settings
    record.steps = [settings.shown() | ({"folder": "/kept"} if settings.recorder() else {})]
    instance = Instance(Path("test"), record)
    instance.ask = lambda function, _: reply if function == "front" else engine
    return instance


def status_of(instance):
    return ChainStatus.around(counters.front(instance), HEALTH)


def is_taken_from_a_guest(reply):
    return untrusted.reply(json.dumps(reply), "status", is_front=True) == reply


@each_step
def test_the_json_has_just_the_keys_that_were_reported(step, counted, line):
    reply = front_reply(step, counted | {"newer": 1}) | {"shards": [{"packets": 9}]}
    instance = live(step, deepcopy(reply))
    found = json.loads(to_json(status_of(instance)))
    assert json.loads(to_json(ChainStatus.model_validate(found))) == found
    for worker in found["steps"][0].get("workers", []):
        assert (worker.pop("name")[:6], worker.pop("engine")) == ("step1-", None)
    assert found == HEALTH | reply | {"steps": [reply["steps"][0] | instance.record.steps[0]]}


@each_step
def test_status_shows_its_line(step, counted, line):
    with render.out.capture() as printed:
        render.status(status_of(live(step, front_reply(step, counted))))
    assert printed.get().endswith(f"{line}\n")


@each_step
def test_a_guest_must_give_each_counter_as_a_count(step, counted, line):
    assert is_taken_from_a_guest(front_reply(step, counted))
    for name in counted.keys() - {"kind", "workers"}:
        without = {key: value for key, value in counted.items() if key != name}
        assert not is_taken_from_a_guest(front_reply(step, without))
        for value in (-1, 1 << 64, 1.5, True, "7", None):
            assert not is_taken_from_a_guest(front_reply(step, counted | {name: value}))


def test_a_front_end_cannot_say_what_the_host_knows():
    lies = {"name": "other", "state": "fine", "rates": 1, "warnings": ["none"]}
    reply = front_reply(INSPECT, INSPECTED | {"mode": "ips"}) | lies
    found = status_of(live(INSPECT, reply)).model_dump()
    assert (found["name"], found["state"], found["steps"][0]["mode"]) == ("test", "up", "ids")
    assert not found.keys() & {"rates", "warnings"}


@pytest.mark.parametrize("change", [{"workers": []}, {"kind": "mark", "flows_marked": 0}])
def test_a_front_end_with_other_steps_does_not_count_as_answering(change):
    assert counters.front(live(INSPECT, front_reply(INSPECT, INSPECTED | change))) is None


def test_a_reply_that_is_not_well_formed_is_logged(caplog):
    with caplog.at_level(logging.WARNING):
        assert counters.front(live(INSPECT, front_reply(INSPECT, {"inspected": "many"}))) is None
    assert "the reply of front is not well formed: steps.0.inspect.inspected" in caplog.text


def test_a_flow_keeps_its_keys():
    flow = {"chain": "test", "src_ip": "::1", "dest_ip": "::2", "proto": 58, "from": "inside"}
    flow |= {"vlan": [], "state": "open", "packets": 1, "bytes": 62, "idle": 0}
    assert json.loads(to_json(Flow.model_validate(Flow.model_validate(flow).given()))) == flow


@pytest.mark.parametrize(
    ("settings", "passed"),
    [({"on_failure": "open"}, {"step1-worker1": 4}), ({"on_overload": "open"}, {}), ({}, {})],
)
def test_only_a_step_that_fails_open_leaves_drops_unconfirmed(settings, passed, own_state):
    step = {"inspect": {"rules": []} | settings}
    instance = live(step, front_reply(step, INSPECTED | {"uninspected": 4}))
    assert fail_open.passed(counters.front(instance)) == passed
    fail_open.keep(instance)
    assert list(fail_open.unconfirmed_until("test")) == list(passed)
    assert (own_state / "doubts/test.json").exists() == bool(passed)


def test_a_step_gives_its_own_metrics():
    engine = {"memory": {"flows": {"used": 1, "limit": 2}}, "skipped": {"gaps": 5}}
    status = status_of(live(INSPECT, front_reply(INSPECT, INSPECTED), engine))
    collector = SimpleNamespace(collect=lambda: metrics._of_steps([status]))
    lines = metrics.generate_latest(collector).decode().splitlines()
    worker = 'step="1",worker="step1-worker1"'
    assert [line for line in lines if not line.startswith("#")] == [
        'tandem_step_packets_total{chain="test",how="inspected",step="1"} 7.0',
        'tandem_step_packets_total{chain="test",how="bypassed",step="1"} 1.0',
        'tandem_step_packets_total{chain="test",how="uninspected",step="1"} 0.0',
        f'tandem_engine_skipped_total{{chain="test",reason="gaps",{worker}}} 5.0',
        f'tandem_engine_memory_used_bytes{{chain="test",pool="flows",{worker}}} 1.0',
        f'tandem_engine_memory_limit_bytes{{chain="test",pool="flows",{worker}}} 2.0',
    ]


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"inspect"}))  # engines have to know that
def test_no_module_outside_the_steps_knows_a_kind(kind):
    homes = ["appliance/chain/steps/", "appliance/bench/"]
    homes += ["appliance/functions/fronts/"] if kind == "click" else []
    knows = re.compile(
        rf"steps\.{kind}\b|\bstep\.{kind}\b|kind\W* (==|!=|in) [^:\n]*[\"']{kind}[\"']"
    )
    sources = (path for package in ("appliance", "webui") for path in (TOP / package).rglob("*.py"))
    found = (str(path.relative_to(TOP)) for path in sources if knows.search(path.read_text()))
    assert [path for path in found if not path.startswith(tuple(homes))] == []
