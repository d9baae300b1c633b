"""Stored lists in inspect steps, replayed through the real engines."""

import hashlib
import json
import random
from collections import defaultdict

import pytest
from scapy.layers.inet import ICMP, TCP
from scapy.layers.l2 import Ether

from appliance.rules import step_lists
from harness import inspect_step, require, tandem, write_chain
from listed_traffic import (
    asking,
    download,
    http2_request,
    query,
    quic_hello,
    request,
    tls_hello,
)
from packets import CLIENT, SERVER, Flow
from typed_lists import keep_list

pytestmark = pytest.mark.usefixtures("own_state")

EXEMPT, LAN = "10.0.0.77", "10.0.0.1"
NAMES = {
    "bad.example": True,
    "BaD.Example": True,
    "a.b.c.d.e.f.g.h.bad.example": True,
    "bad.example.": True,
    "notbad.example": False,
    "bad.example.org": False,
    "example": False,
    "good.bad.example": False,
    "www.good.bad.example": False,
    "notgood.bad.example": True,
}
WAYS = {
    "DNS": lambda flow, name: [flow(53).udp(CLIENT, query(name))],
    "DNS over TCP": lambda flow, name: asking(flow(53), len(q := query(name)).to_bytes(2) + q),
    "TLS": lambda flow, name: asking(flow(443), tls_hello(name)),
    "QUIC": lambda flow, name: [flow(443).udp(CLIENT, quic_hello(name))],
    "HTTP": lambda flow, name: asking(flow(80), request(name)),
    "HTTP with a port": lambda flow, name: asking(flow(8080), request(f"{name}:8080")),
    "HTTP/2": lambda flow, name: asking(flow(80), http2_request(f"{name}:80")),
    "proxy": lambda flow, name: asking(flow(3128), request(name, f"http://{name}/")),
    "CONNECT": lambda flow, name: asking(flow(3128), request(name, f"{name}:443", "CONNECT")),
}


class Cases:
    """Conversations, each from a port of its own."""

    def __init__(self):
        self.packets, self._labels, self._own, self.wanted = [], {}, {}, {}

    def add(self, label, list_name, make, *arguments, **ends):
        port = 20000 + len(self._labels)
        self._own[label] = make(lambda to: Flow(to, port, **ends), *arguments)
        self.packets += self._own[label]
        self._labels[port] = label
        if list_name:
            self.wanted[label] = {list_name}

    def alerts(self, result):
        found = defaultdict(list)
        for alert in result.alerts:
            found[self._labels.get(alert["src_port"]) or self._labels[alert["dest_port"]]] += [
                alert
            ]
        return found

    def matched(self, result):
        """The lists that each conversation's alerts name."""
        return {
            label: {each["alert"]["signature"].split()[2].rstrip(":") for each in alerts}
            for label, alerts in self.alerts(result).items()
        }

    def cut(self, result):
        """The conversations that lost a packet."""
        passed = set(result.frames)
        return {k for k, own in self._own.items() if not passed.issuperset(map(bytes, own))}


def lists_step(*names, **settings):
    return {"inspect": {"lists": list(names)} | settings}


def test_a_listed_domain_is_blocked_wherever_it_is_named(replay):
    keep_list("bad", "domains", ["bad.example"], allowed=["good.bad.example"], exempt=[EXEMPT])
    cases = Cases()
    for way, make in WAYS.items():
        for name, is_listed in NAMES.items():
            cases.add((way, name), is_listed and "bad", make, name)
        cases.add((way, "IPv6"), "bad", make, "bad.example", version=6)
        cases.add((way, "from exempt"), None, make, "bad.example", hosts=(EXEMPT, "192.0.2.1"))
        cases.add((way, "to exempt"), None, make, "bad.example", hosts=(LAN, EXEMPT))
    result = replay(cases.packets, lists_step("bad"))
    assert cases.matched(result) == cases.wanted
    assert cases.cut(result) == cases.wanted.keys()
    assert set(result.sids) == set(step_lists.sids("bad")[:5])
    seen = {way: cases.alerts(result)[way, "notgood.bad.example"][0] for way in WAYS}
    assert seen["DNS"]["alert"]["metadata"] == {"tandem_list": ["bad"]}
    assert {
        seen["DNS"]["dns"]["queries"][0]["rrname"],
        seen["TLS"]["tls"]["sni"],
        seen["QUIC"]["quic"]["sni"],
        seen["HTTP"]["http"]["hostname"],
    } == {"notgood.bad.example"}


def test_a_resolver_loses_only_its_listed_queries(replay):
    keep_list("bad", "domains", ["bad.example", "worse.example"])
    udp, tcp = Flow(53), Flow(53, 40001)
    listed = [udp.udp(CLIENT, query(name)) for name in ("bad.example", "worse.example")]
    innocent = [
        [udp.udp(CLIENT, query(name, 2)), udp.udp(SERVER, query(name, 2, answer=True))]
        for name in ("one.example", "two.example")
    ]
    opening, over_tcp = tcp.open(), query("bad.example")
    packets = [listed[0], *innocent[0], listed[1], listed[0], *innocent[1], *opening]
    packets += [tcp.tcp(CLIENT, "PA", len(over_tcp).to_bytes(2) + over_tcp)]
    result = replay(packets, lists_step("bad"))
    assert result.frames[:-2] == [bytes(each) for each in (*innocent[0], *innocent[1], *opening)]
    resets = [Ether(frame)[TCP] for frame in result.frames[-2:]]
    assert {each.dport for each in resets if each.flags.R} == {53, 40001}
    names = [each["dns"]["queries"][0]["rrname"] for each in result.alerts]
    assert names == ["bad.example", "worse.example", "bad.example", "bad.example"]


def _fingerprints(cipher):
    ja3 = hashlib.md5(f"771,{cipher},0-43-13,,".encode()).hexdigest()
    fields = (f"{cipher:04x}", "000d,002b_0403")
    parts = (hashlib.sha256(each.encode()).hexdigest()[:12] for each in fields)
    return ja3, "13d010300_{}_{}".format(*parts)


def test_urls_fingerprints_and_files_are_blocked(replay):
    urls = ["a.example/x.exe", "b.example/get?id=1", "c.example/", "d.example/a%20b+c"]
    keep_list("urls", "urls", urls, allowed=["a.example/x.exe?safe"])
    keep_list("ja3", "ja3", [_fingerprints(0x1302)[0]])
    keep_list("ja4", "ja4", [start + _fingerprints(0x1303)[1] for start in "tq"])
    sizes = {"md5": 300, "sha1": 5000, "sha256": 1_200_000}
    files = {name: random.Random(size).randbytes(size) for name, size in sizes.items()}
    keep_list("files", "hashes", [hashlib.new(k, body).hexdigest() for k, body in files.items()])
    cases = Cases()
    for host, target, is_listed in (
        ("a.example", "/x.exe", True),
        ("A.Example.:8080", "/x.exe", True),
        ("a.example", "/%78.exe", True),
        ("a.example", "/x.exe?any", True),
        ("a.example", "/x.exe?safe", False),
        ("a.example", "/x.exe.txt", False),
        ("a.example", "/", False),
        ("b.example", "/x.exe", False),
        ("b.example", "/get?id=1", True),
        ("b.example", "/get?id=12", False),
        ("c.example", "/", True),
        ("c.example", "/other", False),
        ("d.example", "/a%20b+c", True),
    ):
        for way, data in {
            "direct": request(host, target),
            "proxy": request(host, f"http://{host}{target}"),
            "HTTP/2": http2_request(host, target),
        }.items():
            cases.add(
                (way, host, target), is_listed and "urls", lambda f, d: asking(f(80), d), data
            )
    for cipher, name in ((0x1301, None), (0x1302, "ja3"), (0x1303, "ja4")):
        tls, quic = tls_hello("a.example", cipher), quic_hello("a.example", cipher)
        cases.add(("TLS", name), name, lambda flow, data: asking(flow(443), data), tls)
        cases.add(("QUIC", name), name, lambda flow, data: [flow(443).udp(CLIENT, data)], quic)
    for name, body in (files | {None: files["sha1"][1:]}).items():
        cases.add(("file", name), name and "files", lambda f, data: download(f(80), data), body)
    result = replay(cases.packets, lists_step("urls", "ja3", "ja4", "files"))
    assert cases.matched(result) == cases.wanted
    assert cases.cut(result) == cases.wanted.keys()
    seen = {label: each for label, [each] in cases.alerts(result).items()}
    assert seen["TLS", "ja3"]["tls"]["ja3"]["hash"] == _fingerprints(0x1302)[0]
    assert seen["TLS", "ja4"]["tls"]["ja4"] == "t" + _fingerprints(0x1303)[1]
    assert seen["file", "md5"]["files"][0]["md5"] == hashlib.md5(files["md5"]).hexdigest()


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_listed_addresses_are_matched_and_the_lan_is_spared(replay, engine):
    require(engine)
    bogons = ["0.0.0.0/8", "10.0.0.0/8", "::/8"]
    listed = [*bogons, "192.0.2.9", "198.51.100.0/24", "2001:db8:bad::/48"]
    keep_list("nets", "addresses", listed, allowed=["198.51.100.5"], exempt=[EXEMPT])
    keep_list("watch", "addresses", ["203.0.113.1"], "alert")
    cases = Cases()
    for hosts, name in {
        (LAN, "192.0.2.9"): "nets",
        ("192.0.2.9", LAN): "nets",
        (LAN, "198.51.100.200"): "nets",
        ("2001:db8:1::1", "2001:db8:bad::1"): "nets",
        (LAN, "203.0.113.1"): "watch",
        (LAN, "192.0.2.10"): None,
        (LAN, "198.51.100.5"): None,
        (LAN, "10.0.0.2"): None,
        (EXEMPT, "192.0.2.9"): None,
        ("2001:db8:1::1", "2001:db8:600d::1"): None,
    }.items():
        cases.add(("TCP", hosts), name, lambda flow: flow(7000).whole(), hosts=hosts)
        talk = lambda flow: [flow(7000).udp(n % 2, b"data") for n in range(10)]  # noqa: E731
        cases.add(("UDP", hosts), name, talk, hosts=hosts)
    ping = Flow(hosts=(LAN, "192.0.2.9")).ip(CLIENT) / ICMP()
    result = replay([*cases.packets, ping], lists_step("nets", "watch", engine=engine))
    assert result.alerts.pop()["proto"] == "ICMP" and bytes(ping) not in result.frames
    assert cases.matched(result) == cases.wanted
    assert cases.cut(result) == {k for k, names in cases.wanted.items() if names == {"nets"}}
    assert not [frame for frame in result.frames if bytes([198, 51, 100, 200]) in frame]
    assert max(len(cases.alerts(result)[way, (LAN, "203.0.113.1")]) for way in ("TCP", "UDP")) == 2


def test_own_rules_name_lists_that_are_off(replay, tmp_path):
    keep_list("names", "domains", ["bad.example"], "off", allowed=["good.bad.example"])
    keep_list("nets", "addresses", ["198.51.100.0/24"], "off")
    keep_list("hosts", "addresses", ["198.51.100.1"], "off")
    keep_list("idle", "ja3", [32 * "a"], "off")
    tests = (
        "dns.query; dataset:isset,names;",
        "dns.query; dotprefix; dataset:isset, names, type string, match subdomain;",
        "iprep:dst,nets,>,50;",
        "ip.dst; dataset:isset,hosts,type ipv4;",
        "dns.query; dataset:set,names;",
        "ip.dst; dataset:isset,nets,type ip;",
    )
    rules = "".join(
        f'alert udp any any -> any any (msg:"m"; {each} sid:{sid};)\n'
        for sid, each in enumerate(tests, 1)
    )
    names = ("bad.example", "www.bad.example", "good.bad.example", "notbad.example")
    packets = [Flow(53, 1000 + n).udp(CLIENT, query(name)) for n, name in enumerate(names)]
    packets += [Flow(53, 2000, hosts=(LAN, "198.51.100.1")).udp(CLIENT, query("a.example"))]
    result = replay(
        packets, inspect_step(tmp_path, rules, lists=["names", "nets", "hosts", "idle"])
    )
    found = sorted((each["src_port"], each["alert"]["signature_id"]) for each in result.alerts)
    assert found == [(1000, 1), (1000, 2), (1001, 1), (1001, 2), (2000, 3), (2000, 4)]
    assert "use only isset or isnotset" in result.stderr
    assert "nets holds networks, and a dataset cannot" in result.stderr
    assert result.stderr.count("is off, and no rule names it") == 1


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_lists_hold_no_flow(tmp_path, engine):
    require(engine)
    samples = {"addresses": "192.0.2.1"}
    rules = ""
    if engine == "suricata":
        samples |= {"domains": "a.example", "urls": "a.example/", "hashes": 32 * "a"}
        samples |= {"ja3": 32 * "a", "ja4": "t" + _fingerprints(1)[1]}
        rules = "alert dns any any -> any any (dns.query; dataset:set,seen,type string; sid:1;)"
    for kind, entry in samples.items():
        keep_list(kind, kind, [entry], exempt=[EXEMPT])
    keep_list("empty", "addresses", [])
    step = inspect_step(tmp_path, rules, lists=[*samples, "empty"], engine=engine)
    [checked] = json.loads(tandem("check", write_chain(tmp_path, step), "--json").stdout)["steps"]
    assert checked["rules"]["rejected"] == []
    assert checked["holding_rules"] == {"count": 0, "rules": []}


def test_a_list_that_cannot_be_matched_is_an_error(tmp_path):
    def refusal(step):
        return tandem("check", write_chain(tmp_path, step), status=2).stderr

    keep_list("prints", "ja3", [32 * "a"])
    off = {"app-layer.protocols.tls.ja3-fingerprints": "false"}
    assert "lists[0]: the engine cannot load prints" in refusal(lists_step("prints", options=off))
    taken = f"alert ip any any -> any any (sid:{step_lists.sids('prints')[3]};)"
    assert "belong to prints" in refusal(inspect_step(tmp_path, taken, lists=["prints"]))
    keep_list("ports", "ports", ["80"])
    assert "ports holds ports" in refusal(lists_step("ports"))
    for name in "ab":
        keep_list(name, "urls", [f"a.example/{n}" for n in range(20_000)])
    assert "Raise memory_mb" in refusal(lists_step("a", "b", memory_mb=256))
    require("snort")
    assert "`engine: suricata`" in refusal(lists_step("prints", engine="snort"))
    for name in ("x-y", "x__y"):
        keep_list(name, "addresses", ["192.0.2.1"])
    assert "one variable for x__y and x-y" in refusal(lists_step("x-y", "x__y", engine="snort"))
