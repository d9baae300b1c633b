"""On seeded random rules and streams, the hooks' shortcuts give stock Snort's alerts."""

import random

import pytest

import harness
from appliance.functions.engines.snort import install
from harness import inspect_step
from packets import CLIENT, SERVER, Flow, write_pcap
from test_snort_fidelity import essence, stock

PORTS = (80, 25, 4444)
LETTERS = b"aAbBcdz[{\0\xe1"
PAGE_PARTS = (
    b"<script>",
    b"<ScRiPt language=javascript>",
    b"<script type=" + b"x" * 70 + b" vbscript>",
    b"<scrip",
    b"</script>",
    b'unescape("%6e%65%65%64%6c%65")',
)


@pytest.fixture(autouse=True)
def hooked():
    harness.require("snort", hooks=True)


def text(dice, least, most, dots=0):
    return bytes(dice.choices(LETTERS + b"." * dots, k=dice.randint(least, most)))


def content(dice, first):
    pattern = text(dice, 3, 4) if first else text(dice, 1, 3)
    start, reach = dice.randrange(40), len(pattern) + dice.randrange(300)
    bounds = ["", "", f"offset:{start};", f"offset:{start}; depth:{reach};"]
    bounds += [] if first else [f"distance:{start - 9};", f"distance:0; within:{reach};"] * 2
    negation = "!" if dice.random() < 0.1 else ""
    case = dice.choice(["", "nocase;"])
    return f'content:{negation}"|{pattern.hex(" ")}|"; {case} {dice.choice(bounds)}'


def rules(dice):
    """Fewer than Snort can report for one packet."""
    yield 'alert tcp any 80 -> any any (msg:"script"; file_data; content:"needle"; sid:1;)'
    for sid in range(2, 90):
        port = dice.choice(PORTS)
        ends = dice.choice([f"any -> any {port}", f"{port} -> any any", "any -> any any"])
        flow = dice.choice(["", "flow:to_server;", "flow:to_client,established;"])
        options = [content(dice, number == 0) for number in range(dice.randint(1, 3))]
        options.insert(dice.choice([0, 0, len(options)]), flow)
        buffer = dice.choice(["", "", "", "file_data;"])
        yield f'alert tcp any {ends} (msg:"random"; {buffer} {" ".join(options)} sid:{sid};)'


def messages(dice, port):
    dots = dice.choice([0, 25, 25])  # a segment keeps its hits only if they are few
    if port == 25:
        yield SERVER, b"220 " + text(dice, 0, 200) + b"\r\n"
        for command in (b"HELO a", b"MAIL FROM:<a>", b"RCPT TO:<b>", b" " * 90 + b"DATA"):
            yield from [(CLIENT, command + b"\r\n"), (SERVER, b"250 " + b"." * 90 + b"\r\n")]
        yield (
            CLIENT,
            b"X: " + text(dice, 70, 300) + b"\r\n\r\n" + text(dice, 0, 3000) + b"\r\n.\r\n",
        )
    for _ in range(dice.randint(1, 2) if port != 25 else 0):
        page = b"".join(text(dice, 0, 1500, dots) + dice.choice(PAGE_PARTS) for _ in range(12))
        yield CLIENT, b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" if port == 80 else text(dice, 1, 2500)
        yield SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(page) + page


def unruly_segments(dice, flow, end, data):
    """Some are late, repeated, lost, or overlapped by other bytes, and ACKs come now and then."""
    start, at, late = flow.next[end], 0, []
    while at < len(data):
        size = dice.choice([40, 500, 1400, 1400])
        fate = dice.random()
        flow.next[end] = start + at
        segment = flow.tcp(end, "PA", data[at : at + size])
        at += size
        if fate < 0.15:
            late += [segment] * (fate > 0.01)
        if fate > 0.1:
            yield segment
        if fate > 0.92:
            flow.next[end] = start + dice.randrange(min(at, len(data)))
            yield flow.tcp(end, "PA", text(dice, 1, min(900, start + len(data) - flow.next[end])))
        if dice.random() < 0.3:
            yield from late
            late.clear()
            flow.next[end] = start + min(at, len(data))
            yield flow.tcp(1 - end, "A")
    flow.next[end] = start + len(data)
    yield from [*late, flow.tcp(1 - end, "A")]


def traffic(dice):
    for port in PORTS:  # enough bytes for each joint search to be compiled
        flow = Flow(port, 30000)
        yield from flow.open()
        for end in (CLIENT, SERVER):
            for _ in range(16):
                yield from flow.say(end, b"." * 9000)
            yield from [bytes(flow.tcp(end, "PA", b"." * 9000))] * 120
    for number in range(45):
        flow = Flow(PORTS[number % len(PORTS)], 40000 + number)
        yield from flow.open()
        for end, data in messages(dice, flow.ports[SERVER]):
            yield from unruly_segments(dice, flow, end, data)
        yield from flow.close()


@pytest.mark.parametrize(("seed", "mode"), [(1, "ips"), (2, "ids")])
def test_random_rules_on_unruly_streams(replay, tmp_path, seed, mode):
    dice = random.Random(seed)
    step = inspect_step(tmp_path, "\n".join(rules(dice)), engine="snort", mode=mode)
    capture = write_pcap(tmp_path / "in.pcap", list(traffic(dice)))
    alerts, passed = stock(tmp_path / "stock", capture, step)
    sids = {alert[3] for alert in alerts}
    assert 1 in sids and len(sids) > 30
    result = replay(capture, step)
    assert essence(result.alerts) == alerts
    assert result.frames == passed
    scans = result.summary["steps"][0]["workers"][0]["engine"]["joint_scans"]
    assert (scans > 0) == install.find().joins_searches
