"""Data files beside rules, stubs and the causes of rejections, in the real engines."""

import base64
import hashlib
import json

import pytest

import harness
from appliance.rules import importing, sets
from appliance.service import rule_sets
from packets import CLIENT, Flow
from packing import pack

pytestmark = pytest.mark.usefixtures("own_state")
BODY = b"a listed file"


def encoded(*names):
    return b"".join(base64.b64encode(name.encode()) + b"\n" for name in names)


def rules(*options, first=1, header="http any any -> any any"):
    lines = (f"alert {header} ({each}; sid:{sid};)" for sid, each in enumerate(options, first))
    return "\n".join(lines).encode()


def request(host, port, server="203.0.113.1"):
    question = f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
    return Flow(client_port=port, hosts=("10.0.0.1", server)).whole(question, answer)


def checked(path, engine="suricata"):
    found = rule_sets.check(str(path), engine)
    return found, {each.line: each.reason for each in found.rejected}


def test_each_kind_of_data_file_matches_from_a_folder_an_archive_and_a_set(tmp_path, replay):
    many = encoded(*(f"{n}.example" for n in range(150_000)), "a.example")
    pack(
        tmp_path / "folder",
        {
            "rules/a.rules": rules(
                "http.host; dataset:isset,names",
                "http.host; dataset:isset,names,type string,load names.lst,memcap 1kb",
                "http.host; datarep:scores,>,5,load ../data/scores.csv,type string",
                "http.host; dataset:isset,j,type string,load j.json,format json,array_key a.b,"
                "value_key host,context_key threat",
                "filemd5:sums.md5",
                "filesha1:!sums.sha1",
                'flow:to_server; http.host; content:"."; iprep:dst,CnC,>,50',
            ),
            "rules/names.lst": many,
            "data/scores.csv": b"YS5leGFtcGxl,9\r\n\r\nYi5leGFtcGxl,1\r\n",
            "j.json": json.dumps({"a": {"b": [{"host": "a.example", "actor": "x"}]}}).encode(),
            "rules/sums.md5": f"# sums\n{hashlib.md5(BODY).hexdigest()}  file\n".encode("utf-16"),
            "rules/sums.sha1": hashlib.sha1(BODY).hexdigest().encode(),
            "iprep/categories.txt": b"1,CnC,Command and control\n2,Bot,Bots\n",
            "iprep/et.list": b"ip,category,score\n203.0.113.1,1,99\n203.0.113.0/24,1,10\n",
        },
    )
    for name, first in (("other.tar.gz", 11), ("stored.zip", 21)):
        text = rules("http.host; dataset:isset,names,type string,load names.lst", first=first)
        pack(tmp_path / name, {"a.rules": text, "names.lst": encoded(f"{name[0]}.example")})
    importing.add_file("set", tmp_path / "stored.zip", uploaded=True)
    (tmp_path / "stored.zip").unlink()
    sets.write_local(
        "set", rules("http.host; dataset:isset,x,type string,load names.lst", first=22)
    )
    packets = request("a.example", 1001)
    for port, host in enumerate(("b.example", "o.example", "s.example"), 1002):
        packets += request(host, port, "203.0.113.2")
    found = replay(packets, {"inspect": {"rules": ["folder", "other.tar.gz", "set"]}})
    assert "left out" not in found.stderr
    by_port = {port: set() for port in range(1001, 1005)}
    for each in found.alerts:
        by_port[max(each["src_port"], each["dest_port"])].add(each["alert"]["signature_id"])
    assert by_port == {1001: {1, 2, 3, 4, 5, 7}, 1002: {5}, 1003: {5, 11}, 1004: {5, 21, 22}}
    assert [each["alert"]["context"] for each in found.alerts if "context" in each["alert"]] == [
        {"threat": {"host": "a.example", "actor": "x"}}
    ]


def test_a_bad_data_file_costs_only_its_rule(tmp_path, replay):
    files = {
        "plain": (b"bad.example\n", "type string", "plain:1 is not in base64"),
        "mixed": (b"YQ==\nYg==,3\n", "type string", "mixed:2: give every line a score"),
        "score": (b"YQ==,70000\n", "type string", "a score is a number"),
        "nets": (b"192.0.2.0/24\n", "type ipv4", "nets:1 is not an IPv4 address"),
        "binary": (b"\1\2\3\4\0\0\xff", "type md5", "not text"),
        "page": (b"<html>\n", "type sha256", "no usable entry"),
        "cut": (b'[{"k":', "type string,format json,value_key k,context_key c", "not JSON"),
        "number": (b'{"k":1}', "type string,format ndjson,value_key k,context_key c", "string"),
    }
    cases = {f"dataset:isset,{n},{how},load {n}": why for n, (_, how, why) in files.items()} | {
        "dataset:isset,a,type string,load absent": "absent is not found",
        "dataset:isnotset,a,type string": "its dataset is not loaded",
        "dataset:isnotset,b,type string,load empty": "would match every value",
        "dataset:isset,c,type string,load ../secret": "outside",
        "dataset:isset,d,type string,load link": "leads out of its source",
        f"dataset:isset,e,type string,load good,load {tmp_path}/secret": "allow_unsafe_rules",
        "dataset:set,f,type string,load good,save good": "allow_unsafe_rules",
        f"filemd5:{tmp_path}/secret": "allow_unsafe_rules",
        'content:"a"; iprep:src,None,>,1': "has the category None",
    }
    text = rules(*(f"http.host; {each}" for each in [*cases, 'content:"a"']))
    contents = {name: content for name, (content, *_) in files.items()}
    pack(tmp_path / "rules", contents | {"a.rules": text, "empty": b"", "good": encoded("a")})
    (tmp_path / "secret").write_bytes(encoded("a.example"))
    (tmp_path / "rules/link").symlink_to(tmp_path / "secret")
    found = replay(request("a.example", 1001), {"inspect": {"rules": ["rules"]}})
    assert found.sids == [len(cases) + 1]
    rejected = found.summary["steps"][0]["rules"]["rejected"]
    assert len(rejected) == len(cases)
    for each, why in zip(rejected, cases.values(), strict=True):
        assert why in each["reason"]


def test_a_script_beside_its_rule_is_found_once_it_is_allowed(tmp_path, monkeypatch):
    script = b"function init() return {payload='true'} end\nfunction match() return 1 end\n"
    text = rules("lua:a.lua", header="ip any any -> any any")
    pack(tmp_path / "a.tar.gz", {"r/a.rules": text, "r/a.lua": script})
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "settings.yaml"))
    assert "allow_unsafe_rules" in checked(tmp_path / "a.tar.gz")[1][1]
    (tmp_path / "settings.yaml").write_text("allow_unsafe_rules: true")
    assert checked(tmp_path / "a.tar.gz")[0].enabled == 1


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_a_stub_never_matches_everything(tmp_path, replay, engine):
    harness.require(engine)
    lines = [
        "drop udp any any -> any any (sid:1; gid:3; metadata:engine shared, soid 3|1;)",
        "drop udp any any -> any any (sid:2; metadata:soid 3|2;)",
        "drop udp any any -> any any (sid:3; gid:3; flowbits:isnotset,a;)",
        "alert (sid:4; gid:119; rev:1; metadata:rule-type preproc;)",
        'alert udp any any -> any any (content:"own"; sid:5; gid:1000001;)',
    ]
    if engine == "suricata":
        lines.append("drop ip any any -> any any (sid:6; gid:116;)")
    step = harness.inspect_step(tmp_path, "\n".join(lines), engine=engine)
    found = replay([Flow().udp(CLIENT, b"own")], step)
    assert (found.sids, found.summary["dropped"]) == ([5], {})
    rejected = found.summary["steps"][0]["rules"]["rejected"]
    assert [each["line"] for each in rejected] == [1, 2, 3, *[4, 6] * (engine == "suricata")]
    assert all("stub" in each["reason"] for each in rejected)


def test_snorts_rejections_name_their_causes(tmp_path):
    harness.require("snort")
    cases = {
        'http.uri; content:"a"': "it is written for Suricata: Snort 2.9 does not take `http.uri`",
        "flow:sideways": "Unknown Flow Option: 'sideways'",
        'pcre:"abc"': 'unable to parse pcre regex "abc"',
    }
    (tmp_path / "a.rules").write_bytes(rules(*cases, header="tcp any any -> any any"))
    assert list(checked(tmp_path / "a.rules", "snort")[1].values()) == list(cases.values())


def test_suricatas_rejections_name_their_causes(tmp_path):
    cases = {
        "geoip:src,AQ": "GeoIP",
        "geoip:dst,AQ": "GeoIP",
        'http.host; content:"Bad"': "uppercase",
        'http.host; content:"a"; nocase': "nocase",
        "classtype:unheard-of; dsize:1; ttl:999; window:1": "refuses `ttl:999`",
        "flags:Q": "refuses `flags:Q`",
        'http.uri; content:"a"; bsize:x': "refuses `bsize:x`",
    }
    (tmp_path / "a.rules").write_bytes(rules(*cases, header="tcp any any -> any any"))
    reasons = checked(tmp_path / "a.rules")[1]
    for line, why in enumerate(cases.values(), 1):
        assert why in reasons[line]
