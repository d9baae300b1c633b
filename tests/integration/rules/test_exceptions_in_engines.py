"""Exceptions in the real engines. What a rule does without them is taken from the engine too."""

import json
import random
from ipaddress import ip_address, ip_network
from itertools import count, permutations

import pytest

import harness
from appliance.rules import sets
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import RateFilter, Threshold
from packets import CLIENT, SERVER, Flow, write_pcap

pytestmark = pytest.mark.usefixtures("own_state")

HOSTS = (
    ("10.0.0.7", "10.0.0.8", "10.9.0.1", "203.0.113.1", "198.51.100.9"),
    ("2001:db8:1::7", "2001:db8:1::8", "2001:db8:2::1"),
)
GROUPS = (
    *("any", "any", "$HOME_NET", "$EXTERNAL_NET", "!$HOME_NET", "$MINE", "10.0.0.7", "!10.0.0.8"),
    *("[10.0.0.0/24,203.0.113.0/24]", "[$HOME_NET,!10.9.0.0/16]", "![10.0.0.7,2001:db8:1::7]"),
    *("[2001:db8::/32,!2001:db8:1::8]", "0.0.0.0/0", "0.0.0.0/1", "[$MINE,198.51.100.9]"),
)
EXCEPTED = (
    *("10.0.0.7", "10.0.0.7", "10.0.0.0/24", "10.0.0.0/7", "203.0.113.1", "0.0.0.0/0"),
    *("0.0.0.0/2", "2001:db8:1::7", "2001:db8:1::/64", "2001:db8::/32", "::/0"),
)
MINE = "[10.0.0.0/29,2001:db8:1::/112]"
SPARED, OTHER, SERVER_HOST = "10.0.0.7", "10.0.0.8", "203.0.113.1"


@pytest.fixture(params=["suricata", "snort"])
def engine(request):
    harness.require(request.param)
    return request.param


def step(engine, **settings):
    name = "vars.MINE" if engine == "snort" else "vars.address-groups.MINE"
    return {"inspect": {"engine": engine, "rules": ["set"], "options": {name: MINE}} | settings}


def store(*rules):
    sets.write_local("set", "\n".join(rules).encode())


def spares(exception, source, destination):
    ends = {"by_src": [source], "by_dst": [destination], "by_either": [source, destination]}
    networks = list(map(ip_network, exception.ip))
    return any(ip_address(end) in each for end in ends[exception.track] for each in networks)


def seen(result):
    return {
        (each["alert"]["signature_id"], each["src_ip"], each["dest_ip"], each["src_port"])
        for each in result.alerts
    }


def tidy(found):
    return {(sid, str(ip_address(a)), str(ip_address(b)), port) for sid, a, b, port in found}


@pytest.mark.parametrize("seed", [1])
def test_an_exception_spares_its_hosts_and_no_others_whatever_the_header(replay, engine, seed):
    """Each rule has a port of its own, and sets a bit that a second packet shows."""
    chance, ports = random.Random(seed), count(10_000)
    rules, exceptions, probes = [], {}, []
    for sid in range(1001, 1031):
        source, destination = chance.choices(GROUPS, k=2)
        arrow, own = chance.choice(["->", "<>"]), chance.choice(['content:"first"; ', ""])
        bits = f"flowbits:set,b{sid}; flowbits:set,other; " if own else ""
        action = chance.choice(["drop", "drop", "alert"] if own else ["drop"])
        rules += [
            f"{action} udp {source} any {arrow} {destination} {sid} ({own}{bits}sid:{sid};)",
            f'alert udp any any -> any any (content:"next"; flowbits:isset,b{sid}; sid:1{sid};)',
        ][: 2 if own and action == "alert" else 1]
        exceptions[sid] = [
            RuleException(sid=sid, ip=chance.sample(EXCEPTED, chance.randint(1, 2)), track=track)
            for track in chance.sample(["by_src", "by_dst", "by_either"], chance.choice([1, 1, 2]))
        ]
        for hosts in (pair for version in HOSTS for pair in permutations(version, 2)):
            for end in (CLIENT, SERVER) if arrow == "<>" else (CLIENT,):
                flow = Flow(sid, next(ports), hosts=hosts)
                probes += [flow.udp(end, b"first")] + [flow.udp(end, b"next")] * (action == "alert")
    probes = list(map(bytes, probes))
    store(*rules)
    before = replay(probes, step(engine))
    assert "left out" not in before.stderr
    everything = [each for own in exceptions.values() for each in own]
    sets.change("set", "", lambda _, recipe: recipe.but(exceptions=everything))
    after = replay(probes, step(engine))
    assert "left out" not in after.stderr

    was = tidy(seen(before))
    spared = {e for e in was if any(spares(x, *e[1:3]) for x in exceptions.get(e[0], []))}
    assert len(spared) > 30
    assert len(was - spared) > 100
    assert tidy(seen(after)) == was - spared
    assert len(after.alerts) == len(was - spared)
    blocked = sum(each["alert"]["action"] == "blocked" for each in after.alerts)
    assert after.summary["dropped"] == {"ids_rule": blocked}


def talk(client, port, *words, server=SERVER_HOST):
    flow = Flow(port, hosts=(client, server))
    return flow.open() + [packet for word in words for packet in flow.say(CLIENT, word)]


def passed(result, packets):
    return set(map(bytes, packets)) <= set(result.frames)


def test_it_costs_nothing_else(replay, engine):
    store(
        'reject tcp $HOME_NET any -> any 1 (content:"bad"; sid:1;)',
        'drop tcp any any -> any 2 (content:"bad"; flowbits:set,seen; sid:2;)',
        'alert tcp any any -> any 2 (content:"then"; flowbits:isset,seen; sid:20;)',
        'drop tcp any any -> any 3 (content:"bad"; sid:3;)',
        'drop tcp any any -> any 3 (content:"bad"; sid:30;)',
        'alert tcp any any -> any 4 (content:"bad"; sid:4;)',
        "drop tcp any any -> any 5 (flowbits:set,opened; sid:5;)",
        'alert tcp any any -> any 5 (content:"bad"; flowbits:isset,opened; sid:50;)',
    )
    often = RateFilter(sid=4, track="by_src", count=1, seconds=60, new_action="drop", timeout=60)
    sets.add_filter("set", often)
    for sid in (1, 2, 3, 4, 5):
        sets.add_exception("set", RuleException(sid=sid, ip=SPARED))
    talks = {
        (host, port): talk(host, port, b"bad", *[b"then", b"bad", b"bad"] * (port in (2, 4)))
        for host in (SPARED, OTHER)
        for port in (1, 2, 3, 4, 5)
    }
    found = replay([packet for each in talks.values() for packet in each], step(engine))
    assert {key for key, packets in talks.items() if passed(found, packets)} == {
        (SPARED, port) for port in (1, 2, 4, 5)
    }
    assert {sid for sid, source, *_ in seen(found) if source == SPARED} == {20, 30, 50}
    assert {sid for sid, source, *_ in seen(found) if source == OTHER} >= {1, 2, 4, 5}


def test_a_copy_sets_off_blocks_and_obeys_filters_as_its_rule_does(replay, engine):
    store('alert udp 10.0.0.0/8 any <> any 53 (content:"bad"; sid:1;)')
    sets.add_filter("set", Threshold(sid=1, track="by_dst", count=1, seconds=60))
    sets.add_exception("set", RuleException(sid=1, ip=SPARED, track="by_src"))
    spared = [Flow(53, n, hosts=(SPARED, SERVER_HOST)).udp(CLIENT, b"bad") for n in (1, 2)]
    attacks = [Flow(53, hosts=(f"10.1.0.{n}", SPARED)).udp(CLIENT, b"bad") for n in (1, 2)]
    blocking = step(engine, on_match=[{"sids": 1, "block": "client"}])
    found = replay([*spared, 1, *attacks], blocking)
    assert [(each["src_ip"], each["alert"]["signature_id"]) for each in found.alerts] == [
        ("10.1.0.1", 1)
    ]
    assert passed(found, spared)
    assert found.summary["steps"][0]["blocks"] == 1


def test_a_preview_shows_only_the_alerts_that_an_exception_takes_away(tmp_path):
    store('alert udp 10.0.0.0/8 any <> any 53 (content:"bad"; sid:1;)')
    sets.add_exception("set", RuleException(sid=1, ip=SPARED, track="by_src"))
    ends = (SPARED, SERVER_HOST), (OTHER, SPARED)
    capture = write_pcap(tmp_path / "a.pcap", [Flow(53, hosts=e).udp(CLIENT, b"bad") for e in ends])
    said = harness.tandem("rules", "diff", "set", "--capture", capture, "--json")
    effect = json.loads(said.stdout)["effect"]
    assert effect["appear"] == []
    assert [(each["gid"], each["alerts"]) for each in effect["vanish"]] == [(1, 1)]


def test_an_ip_only_rule_still_alerts_once_for_a_flow(replay):
    store("alert ip any any -> 203.0.113.0/24 any (sid:1;)")
    sets.add_exception("set", RuleException(sid=1, ip=[SPARED, "2001:db8:1::7"]))
    packets = talk(OTHER, 80, b"one", b"two") + talk(SPARED, 80, b"one")
    assert [each["src_ip"] for each in replay(packets, step("suricata")).alerts] == [OTHER]


def test_a_transactional_rule_spares_the_client_or_the_server(replay):
    request, response = 'http.uri; content:"/bad";', 'http.stat_code; content:"200";'
    bodies = [f"{request} {response}"] * 3 + [f"{request} {response} fast_pattern;"]
    store(
        *(
            f"drop http any any => any any ({b} sid:{n};)".replace("bad", f"bad{n}")
            for n, b in enumerate(bodies, 1)
        )
    )
    for sid, track in enumerate(["by_src", "by_dst", "by_either", "by_src"], 1):
        sets.add_exception("set", RuleException(sid=sid, ip=SPARED, track=track))
    ends = {"client": (SPARED, OTHER), "server": (OTHER, SPARED), "neither": (OTHER, SERVER_HOST)}
    talks = {
        (sid, role): Flow(80, 40_000 + sid, hosts=hosts).whole(
            b"GET /bad%d HTTP/1.1\r\nHost: a\r\n\r\n" % sid,
            b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
        )
        for sid in (1, 2, 3, 4)
        for role, hosts in ends.items()
    }
    found = replay([packet for each in talks.values() for packet in each], step("suricata"))
    assert {key for key, packets in talks.items() if passed(found, packets)} == {
        *((1, "client"), (2, "server"), (3, "client"), (3, "server")),
        *((4, "client"), (4, "server")),
    }
    assert "the exceptions to 1:4 apply to both source and destination" in found.stderr
