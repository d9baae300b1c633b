"""The search of a flow table, where the front end does not filter."""

from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from appliance.chain.flow_filter import FlowFilter
from appliance.core.errors import BadInputError
from appliance.service import live_flows

FLOWS, PAGE = 1000, 128


def entry(number):
    ends = {"src_ip": f"10.0.{number >> 8}.{number & 255}", "dest_ip": "198.51.100.7"}
    flow = ends | {"vlan": [], "packets": 1, "bytes": 60, "idle": 0, "state": "answered"}
    if number % 2:
        return flow | {"proto": 1}
    ports = {"src_port": 40000 + number, "dest_port": 53}
    outside = ends | ports | {"src_ip": "203.0.113.9", "src_port": 5000 + number}
    return flow | ports | {"proto": 17, "translated": outside}


@pytest.fixture(autouse=True)
def first_release(monkeypatch):
    def ask(_function, _command, cursor, **_ignored):
        end = min(cursor + PAGE, FLOWS)
        return {"flows": list(map(entry, range(cursor, end))), "next": end if end < FLOWS else None}

    record = SimpleNamespace(name="edge", ready=True, max_flows=FLOWS)
    monkeypatch.setattr(live_flows, "running", lambda _: [SimpleNamespace(record=record, ask=ask)])


@pytest.mark.parametrize(
    ("given", "count"),
    [
        ({"address": "10.0.3.231"}, 1),
        ({"address": "10.0.1.9/24"}, 256),
        ({"address": "203.0.113.9"}, 500),
        ({"address": "::/0"}, 0),
        ({"port": 5998}, 1),
        ({"port": 0}, 0),
        ({"proto": "ICMP"}, 500),
        ({"proto": "17", "address": "10.0.0.0/30"}, 2),
        ({"state": "closed"}, 0),
    ],
)
def test_the_whole_table_is_searched(given, count):
    assert len(list(live_flows.every("edge", FlowFilter(**given)))) == count


@pytest.mark.parametrize(
    "given", [{"flow_id": 0}, {"path": "engine"}, {"community_id": f"1:{27 * 'A'}="}]
)
def test_a_key_that_the_front_end_lacks_is_refused(given):
    with pytest.raises(BadInputError, match=f"earlier release.* no {next(iter(given))}"):
        live_flows.search("edge", FlowFilter(**given), 10, 0)


def test_a_search_that_runs_out_of_time_can_go_on(monkeypatch):
    monkeypatch.setattr(live_flows, "SEARCH_SECONDS", -1)
    cursor, answers = 0, []
    while cursor is not None:
        answers.append(live_flows.search("edge", FlowFilter(port=53), 100, cursor))
        cursor = answers[-1].next
    assert len(answers) == 8
    assert [flow.src_port for each in answers for flow in each.flows] == [*range(40000, 41000, 2)]


@pytest.mark.parametrize(("limit", "more"), [(499, True), (500, False)])
def test_it_says_whether_more_fit(limit, more):
    found = live_flows.search("edge", FlowFilter(port=53), limit, 0)
    assert (len(found.flows), found.more, found.next) == (limit, more, None)


@pytest.mark.parametrize(
    "given", [{"address": "host"}, {"port": 65536}, {"proto": "256"}, {"community_id": "abc"}]
)
def test_a_bad_value_is_refused(given):
    with pytest.raises(ValidationError, match=next(iter(given))):
        FlowFilter(**given)
