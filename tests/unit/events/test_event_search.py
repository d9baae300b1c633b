"""Searches and timelines, through the API."""

import random
import re
from base64 import b64encode
from ipaddress import ip_address, ip_network

import pytest

from appliance import accounts
from appliance.alerts import store as alert_store
from appliance.daemon.event_ingest import EventIngest
from appliance.daemon.ingest import Ingest
from appliance.events import index, search, store
from appliance.events.search import EventFilter, Paging
from described import Description
from event_records import Controller, alert, ends, query, record, stamp, write
from webui.app import create_app

HOSTS = ["10.0.0.1", "10.0.0.130", "10.0.77.1", "10.200.0.1", "2001:db8::1", "2001:db8:0:1::2"]
NAMES = ["www.example.org", "example.com", "org.example.net", "badexample.org"]
INSIDE, OUTSIDE = ends(), ends("192.0.2.1", 61000)


@pytest.fixture
def catch_up(own_state):
    with store.connect() as events, alert_store.connect() as alerts:
        readers = Ingest(alerts, Controller()), EventIngest(events, alerts, Controller())

        def run():
            while any(each.turn() for each in readers):
                pass

        yield run


@pytest.fixture
def get(catch_up):
    client = create_app().test_client()
    accounts.add("someone", "viewer")
    token = {"Authorization": f"Bearer {accounts.issue('token', 'someone', None)}"}

    def run(path, status=200, **given):
        catch_up()
        response = client.get(f"/api/v1/{path}", query_string=given or None, headers=token)
        assert response.status_code == status, response.text
        return response.json

    return run


def random_record(chance, sides):
    flow, age = chance.randrange(len(sides)), chance.randrange(1000)
    head = {"flow_id": flow, "age": age, "side": chance.choice(sides[flow])}
    head["proto"] = chance.choice(["TCP", "UDP"])
    if len(sides[flow]) == 2 and chance.random() < 0.3:
        return record("nat", sides[flow][1], **head | {"side": sides[flow][0]})
    if chance.random() < 0.3:
        drop = {"reason": chance.choice(["firewall", "ids_rule"]), "step": chance.randrange(1, 3)}
        return record("drop", drop, **head)
    return query(chance.choice(NAMES), **head)


def test_searches_agree_with_a_plain_list(catch_up, monkeypatch):
    for name, value in {"FULL": 400, "LARGE": 200, "OPEN_MAX": 4}.items():
        monkeypatch.setattr(store, name, value)
    monkeypatch.setattr(store, "CLOCKS_DIFFER", 10**10)
    chance, model = random.Random(1), []
    sides = [
        [ends(chance.choice(HOSTS), 1000 + flow, chance.choice(HOSTS), chance.choice([53, 80]))]
        + [ends("192.0.2.1", 2000 + flow)] * (flow % 2)
        for flow in range(150)
    ]
    for _ in range(40):
        batch = [random_record(chance, sides) for _ in range(chance.choice([1, 5, 30, 30, 300]))]
        write("front", *batch, chain=(chain := chance.choice("ab")))
        model += [each | {"chain": chain} for each in batch]
        catch_up()
    told = {(each["chain"], each["flow_id"]) for each in model if "nat" in each}

    def known(each, *keys):
        both = sides[each["flow_id"]] if (each["chain"], each["flow_id"]) in told else [each]
        return [side[key] for side in both for key in keys]

    def has_text(each, text):
        name = each["dns"]["queries"][0]["rrname"] if "dns" in each else ""
        return re.search(rf"\b{re.escape(text.lower())}\b", name)

    tests = {
        "since": lambda each, value: each["timestamp"] >= value,
        "until": lambda each, value: each["timestamp"] < value,
        "event_type": lambda each, value: each["event_type"] in value.split(","),
        "chain": lambda each, value: each["chain"] == value,
        "flow_id": lambda each, value: each["flow_id"] == value,
        "proto": lambda each, value: each["proto"] == {"6": "TCP", "udp": "UDP"}[value],
        "reason": lambda each, value: each.get("drop", {}).get("reason") == value,
        "step": lambda each, value: each.get("drop", {}).get("step") == value,
        "text": has_text,
        "community_id": lambda each, value: value in known(each, "community_id"),
        "port": lambda each, value: value in known(each, "src_port", "dest_port"),
        "address": lambda each, value: any(
            ip_address(end) in ip_network(value) for end in known(each, "src_ip", "dest_ip")
        ),
    }
    times = [stamp(age) for age in (0, 10, 500, 990)]
    values = {"since": times, "until": times, "event_type": ["dns", "drop,nat", "tls"]}
    values |= {"chain": ["a"], "flow_id": [0, 7, 999], "proto": ["6", "udp"], "step": [1, 3]}
    values |= {"reason": ["firewall", "rate_limit"], "port": [53, 1007, 2007, 0]}
    values |= {"text": ["Example.org", "example", "org.example", "www.example.com"]}
    values |= {"community_id": [each["community_id"] for each in sides[7]]}
    values["address"] = [*HOSTS, "192.0.2.1", "10.0.0.0/25", "10.0.64.0/18", "10.0.0.0/9"]
    values["address"] += ["0.0.0.0/0", "::/0", "2001:db8::/64", "2001:db8::/127", "a00::/8"]
    with store.connect() as db:
        assert 5 < len(index.segments(db)) < 25
        for _ in range(200):
            names = chance.sample(list(values), chance.randrange(1, 4))
            given = {name: chance.choice(values[name]) for name in names}
            fits = [
                (each["timestamp"], number)
                for number, each in enumerate(model, 1)
                if all(tests[name](each, value) for name, value in given.items())
            ]
            listed, paging = [], Paging(limit=97)
            while paging:
                page = search.page(db, EventFilter(**given), paging)
                listed += [each["id"] for each in page["events"]]
                paging = page["next"] and Paging(limit=97, before=page["next"])
            assert listed == [number for _, number in sorted(fits, reverse=True)], given


def test_each_kind_is_summed_up_and_found_by_its_text(get):
    http = {"hostname": "shop.example.org", "http_port": 8080, "url": "/a/b.php?x=1"}
    http |= {"http_method": "GET", "status": 200, "http_user_agent": "curl/8.5.0"}
    answer = {"type": "response", "queries": [{"rrname": "q.test", "rrtype": "A"}]}
    drop = {"reason": "firewall", "packets": 2, "step": 1, "kind": "firewall", "rule": 3}
    flow = {"pkts_toserver": 3, "pkts_toclient": 2, "bytes_toserver": 1500, "state": "closed"}
    write(
        "front",
        record("http", http),
        record("dns", answer | {"answers": [{"rdata": "203.0.113.9"}]}),
        record("tls", {"sni": "bücher.test", "version": "TLS 1.3"}),
        record("ssh", {"client": {"software_version": "OpenSSH_9.2"}}),
        record("fileinfo", {"filename": "/set\nup.exe", "size": 1, "sha256": "ab" * 32}),
        record("drop", drop | {"line": "deny tcp to any port 23"}),
        record("flow", flow, app_proto="http"),
        record("nat", ends("2001:0db8:0000:0000:0000:0000:0000:0001", dest="::2")),
    )
    assert [each["summary"] for each in get("events")["events"]][::-1] == [
        "GET shop.example.org:8080/a/b.php?x=1 200 (curl/8.5.0)",
        "answer A q.test: 203.0.113.9",
        "TLS 1.3 bücher.test",
        "client OpenSSH_9.2",
        f"/set\\nup.exe, 1 byte, SHA-256 {'ab' * 32}",
        "firewall: 2 packets at step 1 (firewall), rule 3: deny tcp to any port 23",
        "http, 5 packets, 1,500 bytes, closed",
        "translated to [2001:db8::1]:40000 > [::2]:80",
    ]
    texts = {"http://shop.example.org:8080/a/b.php": "http", "example.org/a": "http"}
    texts |= {"curl": "http", "203.0.113.9": "dns", "BÜCHER": "tls", "openssh": "ssh"}
    texts |= {"up.exe": "fileinfo", "AB" * 32: "fileinfo", "port 23": "drop", "' OR 1": None}
    texts |= {"curl example.org": "http", "23 port": "drop", '"23 port"': None}
    for text, kind in texts.items():
        found = [each["event_type"] for each in get("events", text=text)["events"]]
        assert found == ([kind] if kind else []), text


@pytest.mark.parametrize("nat_comes_first", [True, False])
def test_either_side_of_a_nat_leads_to_all_of_a_connection(get, catch_up, nat_comes_first):
    def translate():
        write("front", record("nat", OUTSIDE, age=9, side=INSIDE))

    def inspect():
        write("step2-worker1", record("http", {"url": "/"}, age=5, side=OUTSIDE))
        write("step2-worker1", alert(7, age=5, side=OUTSIDE))
        write("front", record("drop", {"reason": "ids_rule"}, age=4, side=OUTSIDE))

    neighbour = ends("192.0.2.1", 61001)
    write("step2-worker1", alert(8, flow_id=2, side=neighbour))
    write("step2-worker1", alert(9, side=neighbour), chain="other")
    for step in (translate, inspect) if nat_comes_first else (inspect, translate):
        step()
        catch_up()

    def types(path, **given):
        return [each["event_type"] for each in get(path, **given)["events"]]

    whole = ["drop", "alert", "http", "nat"]
    assert types("connections/edge/1") == types("hosts/10.0.0.1") == whole
    assert types("hosts/192.0.2.1", chain="edge") == ["alert", *whole]
    assert types("hosts/10.0.0.1", event_type="alert,nat", until=stamp(6)) == ["nat"]
    connection = get("connections/edge/1")
    assert connection["sides"] == [each | {"proto": "TCP"} for each in (INSIDE, OUTSIDE)]
    check = Description(get("openapi.json")).check
    check("GET", "/api/v1/connections/edge/1", 200, connection)
    for side in (INSIDE, OUTSIDE):
        for given in ({"port": side["src_port"]}, {"community_id": side["community_id"]}):
            assert types("events", **given) == ["drop", "http", "nat"]
    for given in (
        {"flow_id": 1, "chain": "edge"},
        {"community_id": INSIDE["community_id"]},
        {"community_id": OUTSIDE["community_id"], "address": "10.0.0.0/8"},
        {"address": "10.0.0.1"},
    ):
        assert [each["alert"]["signature_id"] for each in get("alerts", **given)["alerts"]] == [7]
        assert get("alerts/histogram", **given)["total"] == 1
    paged, page = [], {"next": None}
    for _ in whole:
        page = get("hosts/10.0.0.1", limit=1, **{"before": page["next"]} if paged else {})
        paged += page["events"]
    assert (paged, page["next"]) == (connection["events"], None)


def test_bad_parameters_are_errors(get):
    cases = {"colour": "red", "event_type": "dnss", "port": "70000", "address": "10.0.0"}
    cases |= {"proto": "tpc", "reason": "firewal", "text": "...", "since": "soon", "step": "0"}
    cases |= {"community_id": "1:a", "flow_id": "-1", "before": "x", "limit": "501"}
    for name, value in cases.items():
        assert get("events", 422, **{name: value})["error"].startswith(f"{name}: ")
    assert "chain" in get("events?chain=a&chain=b", 422)["error"]
    assert "port" in get("hosts/10.0.0.1?port=80", 422)["error"]
    assert "address" in get("hosts/example.org", 422)["error"]
    assert get("connections/edge/5")["sides"] == []


def test_a_record_may_hold_anything(get):
    chance = random.Random(1)
    keys = ["queries", "answers", "rdata", "hostname", "url", "ja3", "client", "size", "packets"]
    keys += ["reason", "step", "rule", "src_ip", "src_port", "community_id", "pkts_toserver"]

    def anything(depth):
        if depth and chance.random() < 0.5:
            found = {key: anything(depth - 1) for key in chance.sample(keys, 6)}
            return chance.choice([found, found, list(found.values())])
        return chance.choice([None, True, -1, 10**30, 1.5, "", "\x1b[2J\0", "é" * 2000])

    made = [
        record(kind, anything(3), side={key: anything(1) for key in INSIDE}, proto=anything(1))
        | {chance.choice(["nat", "http", "flow_id"]): anything(2)}
        for kind in search.TYPES * 50
    ]
    write("front", *made)
    found = get("events", limit=500)["events"]
    assert len(found) == len(made)
    assert all(each["summary"].isprintable() and len(each["summary"]) <= 300 for each in found)
    assert get("connections/edge/1")["sides"]


def test_an_alert_on_a_timeline_shows_the_request_in_its_packet(get):
    frame = bytes(53) + b"XGET /evil.exe HTTP/1.1\r\nhost: example.org\r\n\r\n"
    write("step1-worker1", alert(7, packet=b64encode(frame).decode()))
    [found] = get("connections/edge/1")["events"]
    assert found["summary"] == "blocked: Rule 7 (SID 7): GET example.org/evil.exe"
    assert "packet" not in found


def test_a_hosts_alerts_and_records_are_searched_by_the_same_text(get):
    write("step1-worker1", query("a.example.org"), query("b.example.net"))
    write("step1-worker1", alert(1, tls={"sni": "a.example.org"}), alert(2))
    found = get("hosts/10.0.0.1", text="org example")["events"]
    assert [each["event_type"] for each in found] == ["alert", "dns"]
    assert get("hosts/10.0.0.1", 422, text="...")["field"] == "text"
    assert get("hosts/10.0.0.1", 422, since="1h", until="2h")["field"] == "until"
