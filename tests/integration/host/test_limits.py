"""Input past a stated limit is refused by name, within a cap on memory and on CPU time."""

import gzip
import io
import json
import re
import struct
import subprocess
import tarfile
from resource import RLIMIT_CPU, RLIMIT_DATA

import pytest

from harness import tandem

CAPPED = {RLIMIT_DATA: 600 << 20, RLIMIT_CPU: 30}
MANY = ",".join(f"10.0.{n}.1" for n in range(150))


def chain(*steps, **settings):
    return json.dumps({"name": "big", "steps": list(steps or [{"firewall": {}}])} | settings)


def inspect(**settings):
    return {"inspect": {"rules": ["starter"]} | settings}


def click(text):
    return chain({"click": {"elements": text}}, front="fastclick")


CHAINS = {
    "size": ("#" * (1 << 20) + "\n" + chain(), "1 MiB"),
    "nesting": ("name: " + "[" * 100_000, "16 deep"),
    "values": (
        "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)).replace("*a0", "x"),
        "50,000 values",
    ),
    "version": (chain(version=2), "later release"),
    "steps": (chain(*[{"firewall": {}}] * 9), "at most 8"),
    "home_net": (chain(home_net=MANY.split(",")), "at most 128"),
    "max_flows": (chain(max_flows=16_000_001), "at most 16,000,000"),
    "workers": (chain(inspect(workers=65)), "at most 64"),
    "firewall rules": (chain({"firewall": {"rules": ["deny ip"] * 5001}}), "at most 5000 items"),
    "combinations": (chain({"firewall": {"rules": [f"deny ip from {MANY} to {MANY}"]}}), "20,000"),
    "patterns": (chain(inspect(match=["tcp"] * 257)), "at most 256 items"),
    "match": (chain(inspect(match=f"ip from {MANY} to {MANY}")), "2,000"),
    "forwards": (
        chain({"nat": {"to": "1.2.3.4", "forwards": [{"port": 1, "to": "10.0.0.1"}] * 257}}),
        "at most 256 items",
    ),
    "back ends": (
        chain({"balance": {"address": "1.2.3.4", "port": 1, "backends": MANY.split(",")[:65]}}),
        "at most 64 items",
    ),
    "block time": (
        chain(inspect(on_match=[{"sids": 1, "block": "client", "seconds": 2_592_001}])),
        "at most 2,592,000",
    ),
    "list files": (chain({"blocklist": {"files": ["a"] * 65}}), "at most 64 items"),
    "list size": (chain({"blocklist": {"files": ["huge"]}}), "256 MiB"),
    "rules size": (chain(inspect(rules=["huge"])), "256 MiB"),
    "monitor size": (chain({"monitor": {"module": "./huge"}}), "64 MiB"),
    "click nesting": (click("input -> A" + "(" * 33 + ")" * 33 + " -> output"), "over 32 deep"),
}


def refusal(*arguments):
    said = tandem(*arguments, status=2, limits=CAPPED).stderr
    assert len(said) < 2000
    return said


@pytest.fixture
def huge(tmp_path):
    subprocess.run(["truncate", "--size=10G", tmp_path / "huge"], check=True)
    return tmp_path / "huge"


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain(tmp_path, huge, name):
    text, said = CHAINS[name]
    (tmp_path / "chain.yaml").write_text(text)
    assert said in refusal("check", tmp_path / "chain.yaml")


def test_the_networks_of_a_blocklist(tmp_path):
    lines = (f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}\n" for n in range(2_000_001))
    (tmp_path / "list").write_text("".join(lines))
    (tmp_path / "chain.yaml").write_text(chain({"blocklist": {"files": ["list"]}}))
    assert "2,000,000" in refusal("check", tmp_path / "chain.yaml")


def archive(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members:
            (about := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(about, io.BytesIO(content))
    return path


def test_the_files_of_a_rule_archive(tmp_path):
    path = archive(tmp_path / "many.tar.gz", ((f"{n}.rules", b"") for n in range(10_001)))
    assert "10,000" in refusal("rules", "check", path, "--engine", "suricata")


def test_a_record_of_a_capture(tmp_path):
    (tmp_path / "chain.yaml").write_text(chain())
    head = struct.pack("<IHHIIIIIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1, 0, 0, 1 << 31, 1 << 31)
    (tmp_path / "in.pcap.gz").write_bytes(gzip.compress(head + bytes(1000)))
    arguments = (tmp_path / "chain.yaml", tmp_path / "in.pcap.gz", "--out", tmp_path)
    assert re.search(r"in\.pcap\.gz: .*longer than 1 MiB", refusal("replay", *arguments))


@pytest.mark.parametrize(
    ("files", "size", "said"), [(20_001, 1, "20,000 files"), (1, 1 << 60, "Make room")]
)
def test_a_backup(tmp_path, own_state, files, size, said):
    entries = {f"state/chains/{n}": {"size": size, "sha256": ""} for n in range(files)}
    manifest = json.dumps({"format": 1, "files": entries}).encode()
    assert said in refusal("restore", archive(tmp_path / "b.tar.gz", [("manifest.json", manifest)]))
