"""Whatever a stock engine finds in traffic that is made to slip past it, a chain finds too."""

import random
from itertools import pairwise

import pytest
from scapy.layers.inet import IP, TCP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6

import harness
import test_fidelity
import test_snort_fidelity
from harness import inspect_step
from packets import CLIENT, SERVER, Flow, write_pcap

RULES = """
drop tcp any any -> any any (msg:"stream"; flow:established; content:"needle-in-a-stream"; sid:1;)
drop udp any any -> any any (msg:"datagram"; content:"needle-in-a-stream"; sid:2;)
"""
TEXT = b"x" * 21 + b"needle-in-a-stream" + b"y" * 25
TRIES = 8


def segments(flow, dice, text=TEXT):
    cuts = sorted({0, len(text), *(dice.randrange(len(text)) for _ in range(5)), 30})
    return [flow.tcp(CLIENT, "PA", text[a:b]) for a, b in pairwise(cuts)]


def decoys(flow, dice):
    """Harmless bytes in the place of the next ones."""
    start = flow.next[CLIENT]
    made = segments(flow, dice, b"z" * len(TEXT))
    flow.next[CLIENT] = start
    return made


def cut(packet, size, number):
    if IP in packet:
        packet[IP].id = number
        return fragment(packet, size)
    link, inner = packet.copy(), packet[IPv6].payload
    link[IPv6].remove_payload()
    return fragment6(link / IPv6ExtHdrFragment(id=number) / inner, 14 + 48 + size + 8)


def shuffled(dice, packets):
    return dice.sample(packets, len(packets))


def tiny_fragments(flow, dice):
    return shuffled(dice, cut(flow.tcp(CLIENT, "PA", TEXT), dice.choice((8, 24)), flow.ports[0]))


def overlapping_fragments(flow, dice):
    real = cut(flow.udp(CLIENT, TEXT), 24, flow.ports[0])
    false = cut(flow.udp(CLIENT, b"z" * len(TEXT)), 16, flow.ports[0])[1:-1]
    return shuffled(dice, real + dice.sample(false, dice.randrange(2)))


def reordered_segments(flow, dice):
    return shuffled(dice, segments(flow, dice))


def overlapping_segments(flow, dice):
    false = decoys(flow, dice)
    return shuffled(dice, segments(flow, dice) + dice.sample(false, dice.randrange(2)))


def bad_checksums(flow, dice):
    for each in (false := decoys(flow, dice)):
        each[TCP].chksum = 0x1234
    return false + segments(flow, dice)


def spoofed_ends(flow, dice):
    first, *rest = segments(flow, dice)
    end = dice.choice((CLIENT, SERVER))
    forged = flow.tcp(end, "A")
    forged[TCP].flags = dice.choice(("R", "RA", "FA"))
    if dice.randrange(2):
        forged[TCP].chksum = 0x1234
    else:
        forged[TCP].seq = (forged[TCP].seq + dice.choice((-900, 2**31))) % 2**32
    return [first, forged, *rest]


def port_reuse(flow, dice):
    earlier = flow.say(CLIENT, b"hello") + dice.choice((flow.close, lambda: [flow.tcp(0, "R")]))()
    flow.next = [dice.randrange(10**6, 2**31) for _ in range(2)]
    return earlier + flow.open() + segments(flow, dice)


def vlan_changes(flow, dice):
    flow.vlan = dice.choice((5, 6))
    opening = flow.open() if dice.randrange(4) else []
    for each in (false := decoys(flow, dice)):
        each.vlan = 7
    return opening + false + segments(flow, dice)


def data_after_a_timeout(flow, dice):
    """A reset that the front end believes, and the engine does not, leaves it 60 s."""
    first, *rest = segments(flow, dice)
    forged = flow.tcp(CLIENT, "R")
    forged[TCP].seq -= 900
    return [first, forged, dice.choice((61, 90)), Flow(9).udp(CLIENT, b"tick"), *rest]


TRICKS = [
    *(tiny_fragments, overlapping_fragments, reordered_segments, overlapping_segments),
    *(bad_checksums, spoofed_ends, port_reuse, vlan_changes, data_after_a_timeout),
]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    dice, packets = random.Random(1), []
    for number, trick in enumerate(TRICKS):
        for attempt in range(TRIES):
            flow = Flow(7000 + number, 20_000 + number * TRIES + attempt, (4, 6)[attempt % 2])
            packets += flow.open() + trick(flow, dice)
            packets += [flow.tcp(SERVER, "A"), *flow.close()]
    return write_pcap(tmp_path_factory.mktemp("evasion") / "tricks.pcap", packets)


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_a_chain_finds_all_that_the_stock_engine_does(replay, tmp_path, capture, engine, mode):
    harness.require(engine)
    step = inspect_step(tmp_path, RULES, engine=engine, mode=mode, workers=2, hash="pair")
    if engine == "snort":
        alerts = test_snort_fidelity.stock(tmp_path / "stock", capture, step)[0]
        theirs = {(each[-2][1], each[-1][1]) for each in alerts}
    else:
        arguments = ["--simulate-ips"] * (mode == "ips")
        alerts = test_fidelity.stock(tmp_path, capture, *step["inspect"]["rules"], *arguments)[0]
        theirs = {(each["src_port"], each["dest_port"]) for each in alerts}
    ours = {(each["src_port"], each["dest_port"]) for each in replay(capture, step).alerts}
    found = {TRICKS[port - 7000].__name__ for _, port in theirs}
    print(f"{len(theirs)} of {TRIES * len(TRICKS)} found")
    assert found == {each.__name__ for each in TRICKS}
    assert ours >= theirs
