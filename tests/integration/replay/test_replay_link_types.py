"""Captures of serial lines and tunnel devices, and captures that hold next to no IP."""

import random
import struct

import pytest

from harness import inspect_step
from packets import CLIENT, Flow, frames, timed, write_pcap
from stock_suricata import stock

RULES = """\
alert http any any -> any any (http.uri; content:"/bad"; sid:1;)
alert pkthdr any any -> any any (decode-event:ppp.unsup_proto; sid:2;)
"""
PPP, CISCO_HDLC, GRE_DEVICE = 9, 104, 778
ECHO = b"\xff\x03\xc0\x21\x09\x01\x00\x08\0\0\0\0"
IPX = b"\xff\x03\x00\x2b" + bytes(30)
KEEPALIVE = b"\x8f\x00\x80\x35\0\0\0\2" + bytes(14)
HEADERS = {
    PPP: [(4, b"\xff\x03\x00\x21"), (4, b"\xff\x03\x21"), (4, b"\x00\x21"), (6, b"\x57")],
    CISCO_HDLC: [(4, b"\x0f\x00\x08\x00"), (6, b"\x0f\x00\x86\xdd")],
    GRE_DEVICE: [(4, b"")],
}
OTHERS = {PPP: [ECHO, IPX], CISCO_HDLC: [KEEPALIVE], GRE_DEVICE: []}


def line(link_type):
    """A request behind each form of header, and the line's own chatter."""
    packets = list(OTHERS[link_type])
    for number, (version, header) in enumerate(HEADERS[link_type]):
        flow = Flow(link_type + number + 2000, version=version)
        request = flow.whole(b"GET /bad HTTP/1.1\r\nHost: a\r\n\r\n")
        packets += [header + frame[14:] for frame in frames(request)]
    return packets


def write_pcapng(path, lines):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [block(1, struct.pack("<HHI", link_type, 0, 0)) for link_type in lines]
    interfaces = [index for index, packets in enumerate(lines.values()) for _ in packets]
    records = timed(packet for packets in lines.values() for packet in packets)
    for index, (time_ns, data, size) in zip(interfaces, records, strict=True):
        head = struct.pack("<5I", index, *divmod(time_ns // 1000, 1 << 32), size, size)
        blocks.append(block(6, head + data))
    path.write_bytes(b"".join(blocks))
    return path


def essence(alerts):
    return sorted((each["alert"]["signature_id"], each.get("src_port", 0)) for each in alerts)


def test_each_link_type_gives_the_alerts_of_stock_suricata(replay, tmp_path):
    lines = {link_type: line(link_type) for link_type in HEADERS}
    (rules := tmp_path / "stock.rules").write_text(RULES)
    expected = []
    for link_type, packets in lines.items():
        (folder := tmp_path / str(link_type)).mkdir()
        expected += stock(folder, write_pcap(folder / "in.pcap", packets, link_type), rules)[0]
    step = inspect_step(tmp_path, RULES, mode="ips")
    result = replay(write_pcapng(tmp_path / "in.pcapng", lines), step)
    assert len(expected) == 8
    assert essence(result.alerts) == essence(expected)
    assert result.summary["dropped"] == {}
    assert result.summary["capture"]["unrecognised"] == 2
    assert result.summary["warnings"] == []


NOISE = [random.Random(seed).randbytes(80) for seed in range(100)]
ONE_DATAGRAM = b"\x21" + bytes(Flow().udp(CLIENT, b"x"))[14:]


@pytest.mark.parametrize(
    ("link_type", "packets", "warnings"),
    [
        (101, NOISE, ["only 0 of 100 packets could be read as IP"]),
        (
            PPP,
            [*[ECHO] * 50, ONE_DATAGRAM, b"\xfd" + NOISE[0]],
            ["1 of 52 packets are PPP that is compressed"],
        ),
    ],
)
def test_what_cannot_be_inspected_is_a_warning(replay, tmp_path, link_type, packets, warnings):
    capture = write_pcap(tmp_path / "odd.pcap", packets, link_type)
    result = replay(capture, {"firewall": {}})
    assert len(result.summary["warnings"]) == len(warnings)
    assert all(warning in result.stderr for warning in warnings)
