"""Which path traffic takes, from a front end's reply to JSON, text, rates and metrics."""

import json
from types import SimpleNamespace

import pytest

from appliance.chain.replies import Account
from appliance.cli import render
from appliance.core.models import to_json
from appliance.daemon.rate_history import History
from appliance.guests import untrusted
from appliance.runtime.instance import Instance, Record
from appliance.runtime.status import Flow
from appliance.service import health
from sample_status import FIRST_RELEASE
from webui.api import metrics

OFFLOAD = {"flows": 2, "max": 4096, "started": 5, "refused": 0, "taken_back": 1, "problem": None}


def reply(engine=0, front=0, switch=0, kernel=0, **offload):
    sizes = {"engine": engine, "front": front, "switch": switch, "kernel": kernel}
    paths = {name: {"packets": size // 100, "bytes": size} for name, size in sizes.items()}
    more = {"bytes_in": sum(sizes.values()), "paths": paths, "offload": OFFLOAD | offload}
    return FIRST_RELEASE | more


@pytest.fixture
def status_of(tmp_path, monkeypatch):
    def make(answer):
        found = health._Findings(Account.model_validate(answer))
        monkeypatch.setattr(health, "_examine", lambda _: found)
        return health.of(Instance(tmp_path, Record(name="test", ready=True)))

    return make


def printed(show, value):
    with render.out.capture() as captured:
        show(value)
    return captured.get()


def series(status):
    found = [*metrics._of_paths([status]), *metrics._of_offloads([status])]
    lines = metrics.generate_latest(SimpleNamespace(collect=lambda: found)).decode().splitlines()
    return [line for line in lines if not line.startswith("#")]


def test_status_gives_each_paths_share_of_the_bytes(status_of):
    status = status_of(answer := reply(engine=250_000, front=100, kernel=749_900))
    assert json.loads(to_json(status)).items() > answer.items()
    assert printed(render.status, status).splitlines()[-2:] == [
        "  paths     25% engine, under 0.1% front end, 75% kernel, of 1,000,000 bytes",
        "  offloaded 2 flows now (room for 4,096), 5 since the start; 1 taken back",
    ]
    assert "over 99.9% switch" in printed(render.status, status_of(reply(engine=1, switch=10**6)))
    assert {
        'tandem_path_bytes_total{chain="test",path="kernel"} 749900.0',
        'tandem_path_packets_total{chain="test",path="switch"} 0.0',
        'tandem_offload_flows{chain="test"} 2.0',
        'tandem_offload_up{chain="test"} 1.0',
    } < set(series(status))


def test_an_earlier_front_end_is_shown_without_paths(status_of):
    status = status_of(FIRST_RELEASE)
    assert not json.loads(to_json(status)).keys() & {"paths", "offload"}
    assert "paths" not in printed(render.status, status)
    assert series(status) == []


def test_a_path_that_cannot_be_used_is_a_warning(status_of):
    status = status_of(reply(front=100, problem="no BPF\x1b[2J"))
    assert (status.state, status.traffic, len(status.warnings)) == ("up", "passes", 1)
    assert "warning   flows cannot be offloaded: no BPF\\x1b[2J." in printed(render.status, status)
    assert 'tandem_offload_up{chain="test"} 0.0' in series(status)


def test_rates_tell_a_restart_from_packets_that_moved_to_the_engines_path(status_of):
    def each_second(*replies):
        history = History()
        for number, each in enumerate(replies):
            history.add(status_of(each), 4.0 * number)
        rates = history.latest()
        return rates and (rates.engine_bytes, rates.front_bytes, rates.kernel_bytes)

    assert each_second(reply(100, 900), reply(300, 800, kernel=600)) == (50, 0, 150)
    assert each_second(reply(100, 900), reply(200, 40)) is None
    assert each_second(reply(100, 900), reply(200, 40), reply(600, 120)) == (100, 20, 0)


@pytest.mark.parametrize(
    "wrong",
    [{"kernel": -1}, {"flows": "many"}, *({"problem": each} for each in (7, "\x1b", "a" * 257))],
)
def test_a_guest_must_give_paths_in_their_form(wrong):
    def is_taken(answer):
        return untrusted.reply(json.dumps(answer), "status", is_front=True) == answer

    assert is_taken(reply(problem="the kernel's BPF refused the program (Operation not permitted)"))
    assert not is_taken(reply(**wrong))


def test_flows_show_their_paths():
    flow = {"chain": "test", "src_ip": "::1", "dest_ip": "::2", "proto": 6, "vlan": []}
    flow |= {"state": "open", "packets": 1, "bytes": 62, "idle": 0}
    flows = [Flow.model_validate(flow | more) for more in ({"path": "kernel"}, {})]
    head, *rows = map(str.split, printed(render.flows, flows).splitlines())
    assert [row[head.index("PATH")] for row in rows] == ["kernel", "-"]
