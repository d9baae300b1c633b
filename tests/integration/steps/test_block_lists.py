"""The blocklist step."""

import json
from ipaddress import IPv4Address

import pytest
from scapy.layers.inet import ICMP, IP, fragment

from appliance.chain import chainfile
from appliance.core.errors import BadInputError
from appliance.service import web_policy
from harness import tandem, write_chain
from packets import CLIENT, SERVER, Flow, frames
from typed_lists import keep_list

STEP = {"blocklist": {"files": "bad.txt"}}


def test_a_million_addresses_stop_exactly_their_own_packets(replay, tmp_path, front):
    first = IPv4Address("100.64.0.0")
    lines = [f"100.{64 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in range(0, 2_000_000, 2)]
    lines += ["# networks", "", "192.0.2.77/28 ; a note\r", "2001:db8:bad::/48", lines[0]]
    (tmp_path / "bad.txt").write_text("\n".join(lines))
    listed = [first, first + 1_999_998, "192.0.2.64", "192.0.2.79", "2001:db8:bad::1"]
    others = [first + 1, first + 2_000_000, "192.0.2.63", "192.0.2.80", "2001:db8:bac::1"]

    def talk(far):
        flow = Flow(hosts=("2001:db8:1::1" if ":" in str(far) else "10.0.0.1", str(far)))
        return [*flow.whole(), flow.udp(SERVER, b"x")]

    passed = [packet for far in others for packet in talk(far)]
    stopped = [packet for far in listed for packet in talk(far)]
    stopped += fragment(Flow(hosts=("10.0.0.1", str(first))).udp(SERVER, bytes(200)), 80)
    stopped += [Flow(hosts=("10.0.0.1", str(first))).ip(SERVER) / ICMP(type=11) / passed[0][IP]]
    result = replay(passed + stopped, STEP, front=front)
    assert result.frames == frames(passed)
    assert result.summary["dropped"]["blocklist"] == len(stopped)
    assert result.summary["steps"][0]["networks"] == 1_000_002


@pytest.mark.parametrize(
    "line", ["10.0.0", "10.0.0.0/33", "0.0.0.0/0", "::ffff:0:0/96", "a b", "é"]
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "bad.txt").write_text(f"192.0.2.1\n{line}\n")
    assert "bad.txt:2: " in tandem("check", write_chain(tmp_path, STEP), status=2).stderr


def test_a_missing_file_is_named_and_the_web_ui_may_name_none(tmp_path):
    path = write_chain(tmp_path, STEP)
    assert "bad.txt is not a file" in tandem("check", path, status=2).stderr
    with pytest.raises(BadInputError, match="the web UI may not set"):
        web_policy.check(chainfile.load(path))


def udp(source, destination):
    return Flow(hosts=(source, destination)).udp(CLIENT, b"x")


def test_bogons_leave_the_lan_alone_and_each_drop_names_its_list(replay, tmp_path, own_state):
    bogons = ["0.0.0.0/8", "10.0.0.0/8", "224.0.0.0/3", "::/8", "8000::/1", "198.51.100.0/24"]
    keep_list(
        "bogons", "addresses", [*bogons, "10.1.0.66"], allowed=["10.1.0.9"], exempt=["10.1.0.7"]
    )
    keep_list("second", "addresses", ["198.51.100.2", "192.0.2.1"], exempt=["10.1.0.8"])
    (tmp_path / "bad.txt").write_text("192.0.2.1\n")
    passed = [
        udp("0.0.0.0", "255.255.255.255"),
        udp("::", "ff02::1:ff00:1"),
        udp("fe80::1", "ff02::1"),
        udp("10.1.0.1", "224.0.0.251"),
        udp("10.1.0.1", "203.0.113.1"),
        udp("10.1.0.7", "198.51.100.1"),
        udp("198.51.100.3", "10.1.0.7"),
    ]
    stopped = [
        (udp("10.1.0.1", "10.2.0.1"), "list bogons"),
        (udp("10.1.0.66", "203.0.113.1"), "list bogons"),
        (udp("fe80::1", "::2"), "list bogons"),
        (udp("10.1.0.1", "198.51.100.2"), "list bogons"),
        (udp("10.1.0.7", "198.51.100.2"), "list second"),
        (udp("10.1.0.1", "192.0.2.1"), "list second"),
        (udp("10.1.0.8", "192.0.2.1"), "file bad.txt"),
    ]
    step = {"blocklist": {"lists": ["bogons", "second"], "files": "bad.txt"}}
    packets = passed + [packet for packet, _ in stopped]
    result = replay(packets, step, home_net="10.1.0.0/16")
    assert result.frames == frames(passed)
    drops = map(json.loads, (tmp_path / "out/drops.jsonl").read_text().splitlines())
    assert [each["drop"]["line"] for each in drops] == [line for _, line in stopped]
    spared, inside = (each for each in result.summary["warnings"] if "the list bogons" in each)
    assert "0.0.0.0/8 (DHCP)" in spared
    assert inside.endswith("inside home_net, which are blocked: 10.1.0.66")


def test_home_is_blocked_for_those_who_ask(replay, tmp_path):
    (tmp_path / "bad.txt").write_text("10.0.0.0/8\n")
    step = {"blocklist": {"files": "bad.txt", "block_home": True}}
    assert replay([udp("10.0.0.1", "203.0.113.1")], step).summary["dropped"] == {"blocklist": 1}
