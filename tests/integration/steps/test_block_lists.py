"""The blocklist step."""

from ipaddress import IPv4Address

import pytest
from scapy.layers.inet import ICMP, IP, fragment

from appliance.bench import lab
from appliance.chain import chainfile, step_files
from appliance.core.errors import BadInputError
from appliance.service import web_policy
from harness import tandem, write_chain
from packets import CLIENT, SERVER, Flow, frames
from wires import Wire, live, until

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


def test_a_reload_reads_the_list_again_and_stops_open_flows(tmp_path):
    (tmp_path / "bad.txt").write_text("192.0.2.1\n")
    path = write_chain(tmp_path, STEP, ports={"inside": "inside", "outside": "outside"})
    with lab.network(addressed=False) as network, live(network, path) as chain:
        inside, outside = Wire(network.client), Wire(network.server)
        packet, other = Flow().udp(CLIENT, b"x"), Flow(version=6).udp(CLIENT, b"x")
        inside.send([packet])
        assert outside.receive(1) == frames([packet])
        (tmp_path / "bad.txt").write_text(f"{packet[IP].dst}\n")
        chain.run("reload", path)
        inside.send([packet, other])
        assert outside.receive(1) == frames([other])
        until(lambda: chain.dropped() == {"blocklist": 1})
        assert "blocklist; networks" in chain.run("status").stdout


@pytest.mark.parametrize("line", ["10.0.0", "10.0.0.0/33", "0.0.0.0/0", "::/8", "a b", "é"])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "bad.txt").write_text(f"192.0.2.1\n{line}\n")
    assert "bad.txt:2: " in tandem("check", write_chain(tmp_path, STEP), status=2).stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\N{NO-BREAK SPACE}\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, end, encoding):
    (tmp_path / "bad.txt").write_bytes(f"# café{end}192.0.2.0/24{end}".encode(encoding))
    table = step_files.for_front(chainfile.load(write_chain(tmp_path, STEP)), 0)["table"].content
    assert table == bytes(10) + bytes([255, 255, 192, 0, 2, 0, 96 + 24])


def test_a_missing_file_is_named_and_the_web_ui_may_name_none(tmp_path):
    path = write_chain(tmp_path, STEP)
    assert "bad.txt is not a file" in tandem("check", path, status=2).stderr
    with pytest.raises(BadInputError, match="the web UI may not set"):
        web_policy.check(chainfile.load(path))
