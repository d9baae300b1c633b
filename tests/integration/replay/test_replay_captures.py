"""What `replay` does with captures as they come."""

import gzip
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP, fragment
from scapy.layers.l2 import CookedLinux, Ether

import tunnels
from harness import TANDEM, inspect_step, tandem, write_chain
from packets import CLIENT, SERVER, Flow, Record, frames, read_pcap, timed, write_pcap
from wires import leftovers, until

IDS = {"inspect": {"mode": "ids", "rules": ["starter"]}}
IPS = {"inspect": {"mode": "ips", "rules": ["starter"]}}
REQUEST = b"GET /tandem-test-alert HTTP/1.1\r\nHost: a\r\n\r\n"
HTTP_RULE = 'alert http any any -> any any (http.uri; content:"/tandem-test-alert"; sid:1;)'
NOT_ETHERNET = {"file-linux-sll.pcap": 16, "file-raw-ip.pcap": 0}


def edge_captures():
    if not os.environ.get("TANDEM_CORPUS"):
        return [None]
    return sorted(each.name for each in Path(os.environ["TANDEM_CORPUS"], "edge").glob("*.pcap*"))


def tcp_payloads(records):
    packets = (Ether(record.data) for record in records)
    return b"".join(bytes(each[TCP].payload) for each in packets if TCP in each)


@pytest.mark.parametrize("name", edge_captures())
def test_edge_captures_cross_an_ids_chain_unchanged(corpus, replay, name):
    sent = read_pcap(corpus / "edge" / name)
    result = replay(corpus / "edge" / name, IDS)
    if name == "jumbo-9k.pcap":  # one UDP frame of 9,230 bytes
        assert (result.records, result.summary["dropped"]) == ([], {"too_long": 1})
        assert "1 other frames of over 9,216 bytes were dropped" in result.stderr
        return
    assert result.summary["dropped"] == {}
    if name in NOT_ETHERNET:
        assert [(each.time_ns, each.data[14:]) for each in result.records] == [
            (each.time_ns, each.data[NOT_ETHERNET[name] :]) for each in sent
        ]
    elif max(len(record.data) for record in sent) > 9216:
        remaining = iter(result.records)
        assert all(record in remaining for record in sent if len(record.data) <= 9216)
        assert tcp_payloads(result.records) == tcp_payloads(sent)
        assert "segments" in result.stderr
    else:
        assert result.records == sent


def test_edge_captures_add_up_behind_a_firewall_and_an_ips(corpus, replay):
    names = [name for name in edge_captures() if name not in NOT_ETHERNET]
    records = [record for name in names for record in read_pcap(corpus / "edge" / name)]
    result = replay(records, {"firewall": {"rules": ["deny tcp to any port 80"]}}, IPS)
    assert result.summary["packets_in"] >= len(records)
    assert {"firewall", "bad_checksum"} <= set(result.summary["dropped"])


def test_any_ethernet_frame_crosses_an_ids_chain(replay):
    start = bytes.fromhex("020000000002020000000001")
    sent = [
        start + kind + bytes(range(256)) * (size // 256) + bytes(size % 256)
        for kind in (b"\x08\x00", b"\x86\xdd", b"\x81\x00", b"\x89\x4f", b"\x88\x09", b"\x00\x26")
        for size in (0, 1, 45, 1500, 9202)
    ]
    assert replay(sent, IDS, IDS).records == timed(sent)


def as_pcapng(records, order):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + size + body + size

    nanoseconds = struct.pack(order + "HHB3xI", 9, 1, 9, 0)
    data = block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))
    data += block(1, struct.pack(order + "HHI", 1, 0, 0) + nanoseconds)
    for each in records:
        times = divmod(each.time_ns, 1 << 32)
        header = struct.pack(order + "5I", 0, *times, len(each.data), each.wire_len)
        data += block(6, header + each.data)
    return data


@pytest.mark.parametrize("form", ["pcapng<", "pcapng>", "gzip", "raw", "cooked"])
def test_every_form_of_a_capture_gives_the_same_result(replay, tmp_path, form):
    packets = Flow().whole(REQUEST)
    path = tmp_path / "a capture, é.cap"
    if form == "raw":
        write_pcap(path, [packet[IP] for packet in packets], 101)
    elif form == "cooked":
        write_pcap(path, [CookedLinux(proto=0x800) / packet[IP] for packet in packets], 113)
    elif form == "gzip":
        path.write_bytes(gzip.compress(write_pcap(path, packets).read_bytes()))
    else:
        path.write_bytes(as_pcapng(timed(packets), form[-1]))
    result = replay(path, IPS)
    assert result.sids == [9000002]
    assert result.summary["warnings"] == []
    assert [(each.time_ns, each.data[12:]) for each in result.records] == [
        (each.time_ns, each.data[12:]) for each in timed(packets)
    ]


def test_bad_checksums_are_named_dropped_by_an_ips_and_repairable(replay):
    good = Flow().whole(REQUEST)
    bad = [packet.copy() for packet in good]
    for packet in bad:
        packet[TCP].chksum = 0x1234
    result = replay(bad, IPS)
    assert result.summary["dropped"] == {"bad_checksum": 10}
    assert "10 of 10 packets have a bad checksum" in result.stderr
    assert "--fix-checksums" in result.stderr

    result = replay(bad, IPS, flags=["--fix-checksums"])
    assert (result.frames, result.sids) == (frames(good), [9000002])
    assert result.summary["warnings"] == []


def test_alerts_inside_tunnels_need_their_checksums_repaired(replay, tmp_path):
    options = {"vars.port-groups.VXLAN_PORTS": f"[4789,{tunnels.OWN_VXLAN_PORT}]"}
    step = inspect_step(tmp_path, HTTP_RULE, mode="ids", options=options)
    good, bad = (tunnels.conversations(REQUEST, spoilt) for spoilt in (False, True))
    pieces = fragment(Flow().udp(CLIENT, bytes(2000)), 1000)

    result = replay([*bad, *pieces], step)
    assert (result.frames, result.sids) == (frames([*bad, *pieces]), [])
    [warning] = result.summary["warnings"]
    assert warning.startswith(
        f"{len(bad)} of {len(bad)} packets inside tunnels have a bad checksum"
    )
    assert "--fix-checksums" in warning

    result = replay([*bad, *pieces], step, flags=["--fix-checksums"])
    assert result.frames == frames([*good, *pieces])
    alerting = {tunnels.name_of(alert["src_port"]) for alert in result.alerts}
    assert alerting == set(tunnels.WRAPPERS)
    [warning] = result.summary["warnings"]
    assert f"3 of {len(bad) + 3} packets could not all be checked or repaired" in warning


def test_frames_cut_short_and_a_truncated_file_are_named(replay, tmp_path):
    records = [Record(time, data[:60], size) for time, data, size in timed(Flow().whole(REQUEST))]
    path = write_pcap(tmp_path / "cut.pcap", records)
    path.write_bytes(path.read_bytes()[:-5])
    result = replay(path, IDS)
    assert result.records == records[:-1]
    assert "2 of 9 frames were cut short" in result.stderr
    assert "ends inside packet 10" in result.stderr


def test_long_tcp_frames_are_segmented_and_other_misfits_counted(replay):
    flow = Flow()
    body = bytes(range(256)) * 80
    packets = [*flow.open(), *flow.say(SERVER, body), flow.udp(CLIENT, bytes(9500)), b"runt"]
    result = replay(packets, IPS)
    assert result.summary["dropped"] == {"too_long": 1, "too_short": 1}
    assert "1 offloaded TCP frames of over 9,216 bytes were cut into 15 segments" in result.stderr
    assert max(map(len, result.frames)) == 1514
    assert tcp_payloads(result.records) == body


def test_an_engine_that_runs_out_of_memory_is_named(replay, tmp_path):
    flows = [Flow(client_port=port) for port in range(40000, 40200)]
    unfinished = b"GET / HTTP/1.1\r\n" + b"Name: value\r\n" * 650
    packets = [each for flow in flows for each in (*flow.open(), flow.tcp(CLIENT, "A", unfinished))]
    step = inspect_step(
        tmp_path, HTTP_RULE, mode="ids", options={"stream.reassembly.memcap": "1mb"}
    )
    result = replay(packets, step)
    assert result.frames == frames(packets)
    assert "step1-worker1 ran out of memory" in result.stderr
    assert result.summary["steps"][0]["workers"][0]["engine"]["skipped"]["memory"] > 0


def test_an_empty_capture(replay):
    result = replay([], IPS)
    assert (result.records, result.alerts, result.summary["packets_in"]) == ([], [], 0)
    assert "no packets" in result.stderr


HEADER = struct.pack("<IHHIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"name: not a capture\n", "not a pcap or pcapng file"),
        (HEADER[:10], "ends inside its header"),
        (HEADER + struct.pack("<5I", 105, 0, 0, 4, 4) + b"wifi", "link type 105"),
        (HEADER + struct.pack("<5I", 1, 0, 0, 1 << 30, 4), "longer than 1 MiB"),
    ],
)
def test_a_bad_capture_is_refused_before_anything_starts(tmp_path, content, message):
    capture = tmp_path / "bad.pcap"
    if content is not None:
        capture.write_bytes(content)
    out = tmp_path / "out"
    result = tandem("replay", write_chain(tmp_path, IDS), capture, "--out", out, status=2)
    assert str(capture) in result.stderr
    assert message in result.stderr
    assert not out.exists()


def test_results_never_replace_the_capture(tmp_path):
    capture = write_pcap(tmp_path / "forwarded.pcap", Flow().whole())
    result = tandem("replay", write_chain(tmp_path, IDS), capture, "--out", tmp_path, status=2)
    assert "would replace" in result.stderr
    assert len(read_pcap(capture)) == 10


@pytest.fixture(scope="module")
def long_capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.pcap"
    return write_pcap(path, [bytes(Flow().udp(CLIENT, b"x"))] * 1_000_000)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_replay_leaves_nothing(tmp_path, private_folders, long_capture, how):
    out = tmp_path / "out"
    out.mkdir()
    (out / "summary.json").write_text("from an earlier run")
    command = [*TANDEM, "replay", write_chain(tmp_path, IPS), long_capture, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        assert "Replaying\n" in child.stderr
        child.send_signal(how)
        assert "Traceback" not in child.stderr.read()
    if how == signal.SIGKILL:
        until(lambda: leftovers(private_folders) == [str(private_folders / "run")])
        tandem("down")
    else:
        assert child.returncode == 1
        assert [each.name for each in out.iterdir()] == ["summary.json"]
    assert leftovers(private_folders) == []
    assert (out / "summary.json").read_text() == "from an earlier run"
