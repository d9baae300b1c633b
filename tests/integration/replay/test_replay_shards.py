"""One, two and four shards find the same in a capture."""

from collections import Counter
from itertools import zip_longest

from scapy.layers.inet import ICMP, IP, fragment

import starter_traffic
from harness import inspect_step
from packets import CLIENT, SERVER, Flow

FIELDS = ("timestamp", "proto", "src_ip", "src_port", "dest_ip", "dest_port")
RULES = """
drop udp any any -> any any (msg:"across fragments"; content:"FIRST"; content:"LAST"; sid:1;)
alert udp any any -> any any (msg:"answer"; flow:to_client; content:"ANSWER"; sid:2;)
alert icmp any any -> any any (msg:"error"; itype:3; sid:3;)
"""
FLOWS = 24


def alike_with_any_shards(replay, capture, *steps, **settings):
    """Returns the result with one."""

    def findings(result):
        alerts = Counter(
            (each["alert"]["signature_id"], each["alert"]["action"], *map(each.get, FIELDS))
            for each in result.alerts
        )
        return alerts, Counter(result.summary["dropped"]), Counter(result.frames)

    one = replay(capture, *steps, front_cores=1, **settings)
    for shards in (2, 4):
        several = replay(capture, *steps, front_cores=shards, **settings)
        for found, wanted in zip(findings(several), findings(one), strict=True):
            added, missed = found - wanted, wanted - found
            assert not (added or missed), f"{shards} shards add {added}, and miss {missed}"
        shares = [each["packets"] for each in several.summary["shards"]]
        print(f"{shards} shards: {len(several.alerts)} alerts, packets {shares}")
        assert (len(shares), sum(shares)) == (shards, one.summary["packets_in"])
        assert min(shares) > sum(shares) / shards / 4
    return one


def fragments_and_errors(number):
    """Every second datagram's fragments come last first."""
    flow = Flow(port=5000, client_port=30000 + number)
    long = flow.udp(CLIENT, b"FIRST" + bytes(3000) + b"LAST")
    long[IP].id = number
    question = flow.udp(CLIENT, b"question")
    error = flow.ip(SERVER) / ICMP(type=3, code=3) / bytes(question[IP])
    pieces = fragment(long, 1200)[:: -1 if number % 2 else 1]
    return [question, flow.udp(SERVER, b"ANSWER"), error, *pieces]


def test_attacks_fragments_and_errors_that_are_shuffled_together(replay, tmp_path):
    flows = [attack() for attack in starter_traffic.ATTACKS.values()]
    flows += [starter_traffic.benign(), *map(fragments_and_errors, range(FLOWS))]
    packets = [bytes(each) for turn in zip_longest(*flows) for each in turn if each is not None]
    step = inspect_step(tmp_path, RULES)
    step["inspect"]["rules"].append("starter")
    found = Counter(alike_with_any_shards(replay, packets, step, max_flows=4096).sids)
    assert found.keys() >= starter_traffic.ATTACKS.keys()
    assert [found[sid] for sid in (1, 2, 3)] == [FLOWS] * 3


def test_the_mix_with_et_open(replay, corpus):
    step = {"inspect": {"rules": [str(corpus / "rules/et-suricata-2024-04.tar.gz")]}}
    assert len(alike_with_any_shards(replay, corpus / "mix.pcap", step).alerts) > 40
