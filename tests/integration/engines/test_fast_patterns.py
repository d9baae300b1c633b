"""The plug-in's search for fast patterns gives stock Suricata's candidates.

Each rule has one content, so an alert shows that it was a candidate for that very packet.
"""

import gzip
import random

import pytest
from scapy.layers.inet import TCP

from harness import inspect_step
from packets import CLIENT, SERVER, Flow, write_pcap
from test_fidelity import essence, stock

LETTERS = b"aAbB@`[{\x00\xc1\xe1"
"""Pairs that differ as cases do, and are not all letters."""
FILLING = b"0123456789"
SIZES = (2, 3, 5, 5, 6, 6, 8, 9, 20, 64, 65, 150)
BUFFERS = {
    "stream": "alert tcp any any -> any any (flow:established;",
    "payload": "alert tcp-pkt any any -> any any (",
    "datagram": "alert udp any any -> any any (",
    "download": "alert http any any -> any any (flow:to_client; file.data;",
    "upload": "alert http any any -> any any (http.request_body;",
}
RULES_EACH = 60


def rule(dice, buffer, word, sid):
    options = [f'content:"|{word.hex(" ")}|";']
    if dice.random() < 0.4:
        options.append(f"offset:{dice.randrange(dice.choice((4, 70, 1500)))};")
    if dice.random() < 0.5:
        options.append(f"depth:{len(word) + dice.randrange(dice.choice((1, 70, 1500)))};")
    if dice.random() < 0.5:
        options.append("nocase;")
    if len(word) > 8 and dice.random() < 0.3:
        options.append(f"fast_pattern:{dice.randrange(4)},5;")
    return f"{BUFFERS[buffer]} {' '.join(options)} sid:{sid};)\n"


def text(dice, words, size):
    """Now and then a word, among bytes that no rule has."""
    data = b""
    while len(data) < size:
        word = dice.choice(words)
        data += dice.choice((word, word, word.swapcase(), word[1:]))
        data += bytes(dice.choices(FILLING, k=dice.choice((0, 3, 300, 3000))))
    return data


def segments(dice, flow, end, data, lossy):
    """Some come twice, late, or again with other bytes. If `lossy`, some never come."""
    late = []
    while data:
        before_word = len(data) - len(data.lstrip(FILLING))
        within_word = min(before_word + dice.randrange(1, dice.choice((6, 70))), 1400)
        size = dice.choice((1, 60, 1400, 1400, within_word, within_word))
        segment, data = flow.tcp(end, "PA", data[:size]), data[size:]
        fate = dice.choices(("plain", "twice", "late", "changed", "lost"), (14, 2, 2, 1, lossy))[0]
        if fate == "late":
            late.append(segment)
        elif fate != "lost":
            yield from [segment] * (2 if fate == "twice" else 1)
            if fate == "changed":
                forged = segment.copy()
                forged[TCP].load = segment[TCP].load[::-1]
                yield forged
            if dice.random() < 0.4:
                yield from [*late, flow.tcp(1 - end, "A")]
                late = []
    yield from [*late, flow.tcp(1 - end, "A")]


def connection(dice, words, number):
    flow = Flow(80 if number % 2 else 5000, client_port=40000 + number)
    question, answer = text(dice, words, 6000), text(dice, words, dice.choice((9000, 70_000)))
    if number % 2:
        coding = b""
        if number % 4 == 1:
            coding, answer = b"Content-Encoding: gzip\r\n", gzip.compress(answer, mtime=0)
        head = b"%sContent-Length: %d\r\n\r\n"
        question = b"POST / HTTP/1.1\r\nHost: a\r\n" + head % (b"", len(question)) + question
        answer = b"HTTP/1.1 200 OK\r\n" + head % (coding, len(answer)) + answer
    yield from flow.open()
    yield from segments(dice, flow, CLIENT, question, lossy=number % 3 == 0)
    yield from segments(dice, flow, SERVER, answer, lossy=number % 3 == 0)
    yield from flow.close()
    yield from (flow.udp(CLIENT, text(dice, words, 100)[:1400]) for _ in range(10))


def interleaved(dice, connections):
    while connections:
        chosen = dice.choice(connections)
        if packet := next(chosen, None):
            yield packet
        else:
            connections.remove(chosen)


@pytest.mark.parametrize(
    ("seed", "mode", "contexts"), [(1, "ips", "auto"), (2, "ips", "full"), (3, "ids", "auto")]
)
def test_random_rules_alert_on_the_same_packets_as_in_stock(replay, tmp_path, seed, mode, contexts):
    dice = random.Random(seed)
    words = [bytes(dice.choices(LETTERS, k=size)) for size in SIZES * 2]
    rules = "".join(
        rule(dice, buffer, dice.choice(words), 100 * kind + number)
        for kind, buffer in enumerate(BUFFERS, 1)
        for number in range(RULES_EACH)
    )
    packets = interleaved(dice, [connection(dice, words, number) for number in range(12)])
    capture = write_pcap(tmp_path / "random.pcap", list(packets))
    options = {"packet-alert-max": "300", "detect.sgh-mpm-context": contexts}
    # Nothing is dropped, so that both see the same packets.
    options |= {"exception-policy": "ignore", "stream.drop-invalid": "false"}
    step = inspect_step(tmp_path, rules, mode=mode, options=options, strictness="strict")
    arguments = [word for pair in options.items() for word in ("--set", "=".join(pair))]
    arguments += ["--no-random", *(["--simulate-ips"] if mode == "ips" else [])]
    alerts, _ = stock(tmp_path, capture, step["inspect"]["rules"][0], *arguments)
    fired = {alert["alert"]["signature_id"] for alert in alerts}
    assert len(fired) > 100
    assert len({sid // 100 for sid in fired}) == len(BUFFERS)

    result = replay(capture, step)
    assert essence(result.alerts) == essence(alerts)
    engine = result.summary["steps"][0]["workers"][0]["engine"]
    print(len(alerts), "alerts;", engine["bytes_scanned"], "of", engine["bytes_searched"], "bytes")
    if mode == "ips":
        assert engine["bytes_scanned"] < engine["bytes_searched"] / 2
