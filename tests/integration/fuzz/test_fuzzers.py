"""Runs each fuzzer from fixed seeds: briefly, or for TANDEM_FUZZ_SECONDS."""

import gzip
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment
from scapy.layers.l2 import ARP, Ether
from scapy.utils import PcapNgWriter

from appliance.chain import plan
from appliance.chain.model import Chain
from appliance.host import native
from harness import REPOSITORY
from packets import CLIENT, SERVER, Flow, chain_header, write_pcap

BUILT = REPOSITORY / "build/fuzz/fuzz"
SECONDS = int(os.environ.get("TANDEM_FUZZ_SECONDS", 0))
PUBLIC, VIRTUAL = "203.0.113.9", "10.0.0.80"
pytestmark = pytest.mark.timeout(SECONDS + 600)

# LeakSanitizer does not follow pointers from the heap of DPDK.
SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=0", "UBSAN_OPTIONS": "halt_on_error=1"}

STEPS = {
    "packets": [
        {"firewall": {"rules": ["deny tcp to any port 23"]}},
        {"monitor": {"module": "changed-retransmissions"}},
        {"inspect": {"rules": [], "workers": 2, "on_failure": "open"}},
        {"balance": {"address": VIRTUAL, "port": 80, "backends": ["203.0.113.1:80"]}},
        {"limit": {"rate": "1mbit", "match": "udp"}},
        {"nat": {"to": PUBLIC}},
    ],
    "header": [
        {"inspect": {"rules": [], "on_match": [{"sids": "1-9", "mark": "seen"}]}},
        {"nat": {"to": PUBLIC}},
    ],
}


def conversations():
    flow, six = Flow(), Flow(version=6, vlan=5)
    datagram = flow.udp(CLIENT, b"x" * 100)
    with_options = datagram.copy()
    with_options[IP].options = [IPOption_NOP()] * 4
    yield flow.whole()
    yield six.whole(bytes(300))
    yield Flow(hosts=("10.0.0.1", VIRTUAL)).whole()
    yield [*fragment(datagram, 48), with_options]
    yield [six.ip(CLIENT) / IPv6ExtHdrDestOpt() / IPv6ExtHdrFragment(nh=17, m=1) / bytes(16)]
    yield [flow.ip(CLIENT) / ICMP(), Ether() / ARP(psrc="203.0.113.1", pdst=PUBLIC)]
    translated = Flow(hosts=(PUBLIC, "203.0.113.1"))
    quote = bytes(translated.udp(CLIENT, b"x")[IP])
    yield [datagram, translated.ip(SERVER) / ICMP(type=3, code=3) / quote]


def packet_seeds(folder):
    for packets in conversations():
        yield b"".join(
            struct.pack("!HB", len(each) - 1, 2 | each.src.endswith("02")) + bytes(each)
            for each in packets
        )


def header_seeds(folder):
    frame = bytes(Flow().udp(CLIENT, b"hello"))
    bodies = {1: frame, 2: bytes(52), 5: frame, 6: frame, 10: struct.pack("!I", 3)}
    verdicts = [(4, struct.pack("!BBH", action, 1, 9)) for action in range(5)]
    messages = [
        chain_header(0x100, 254, kind) + rest for kind, rest in [*bodies.items(), *verdicts]
    ]
    yield from messages
    entries = (struct.pack("!H", len(each) - 62) + each[26:] for each in messages)
    yield chain_header(0x100, 254, 9) + b"".join(entries)


def capture_seeds(folder):
    packets = Flow().whole()
    for link_type in (1, 9, 50, 51, 101, 104, 113, 204, 276):
        yield write_pcap(folder / "seed", packets, link_type).read_bytes()
    with PcapNgWriter(str(folder / "seed")) as writer:
        writer.write(packets[:3])
    yield (folder / "seed").read_bytes()
    yield gzip.compress((folder / "seed").read_bytes(), mtime=0)


def agent_seeds(folder):
    health = {"uptime": 1, "memory_free_mb": 1, "spool_free_mb": 1, "read_only": True}
    counts = dict.fromkeys(("packets_in", "packets_made", "packets_out", "in_flight"), 1)
    table = dict.fromkeys(("active", "max", "created", "evicted", "refused"), 1)
    step = {"kind": "firewall", "rule_hits": [1], "default_hits": 2}
    rule = {"action": "blocked", "signature_id": 1, "signature": "text"}
    messages = [
        {"protocol": 1, "boot": "0123456789abcdef", "started": True},
        {"log": "QUJD", "alerts": "", "status": None, "health": health},
        {"reply": "{}", "error": "it broke"},
        {"refused": "too big"},
        {"blocks": [{"address": "::1", "seconds": 5}], "next": None},
        counts | {"dropped": {"firewall": 1}, "flows": table, "steps": [step]},
        {"timestamp": "2024-01-02T03:04:05.000006+0000", "event_type": "alert", "alert": rule},
    ]
    return (json.dumps(each).encode() for each in messages)


def front_config(name):
    chain = Chain.model_validate({"name": "fuzz", "max_flows": 1024, "steps": STEPS[name]})
    config = plan.live(chain).functions[0].config
    for step in (each for each in config["steps"] if each["kind"] == "monitor"):
        step["module"] = str(native.path("monitors/changed-retransmissions.so"))
    dpdk = "--no-huge --no-shconf --no-pci --no-telemetry -m 400 --lcores"
    return config | {"dpdk": [*dpdk.split(), f"0@({','.join(map(str, os.sched_getaffinity(0)))})"]}


@pytest.mark.parametrize(
    ("name", "seeds", "runs"),
    [
        ("packets", packet_seeds, 30_000),
        ("header", header_seeds, 50_000),
        ("capture", capture_seeds, 5_000),
        ("agent", agent_seeds, 5_000),
    ],
)
def test_a_fuzzer_finds_nothing(tmp_path, name, seeds, runs):
    command = [BUILT / f"fuzz-{name}"]
    if name == "agent":
        command = [sys.executable, Path(__file__).with_name("agent.py")]
    (corpus := tmp_path / "corpus").mkdir()
    for number, seed in enumerate(seeds(tmp_path)):
        (corpus / str(number)).write_bytes(seed)
    (tmp_path / "chain.json").write_text(json.dumps(name in STEPS and front_config(name)))
    # Weighing the inputs by their entropy takes almost half the time of a brief run.
    length = [f"-max_total_time={SECONDS}"] if SECONDS else [f"-runs={runs}", "-entropic=0"]
    result = subprocess.run(
        [*command, "-seed=1", "-timeout=60", *length, corpus],
        cwd=tmp_path,
        env=os.environ | SANITIZERS | {"TANDEM_FUZZ_CHAIN": "chain.json", "RUNTIME_DIRECTORY": "."},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, f"its input is in {tmp_path}\n{result.stderr[-6000:]}"
    [done] = [line for line in result.stderr.splitlines() if "DONE" in line]
    print(f"{name}: {done}")
