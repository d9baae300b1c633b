"""The captures and rules that engines are measured on: the corpus, or else made-up ones."""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_network
from itertools import chain
from pathlib import Path

import dpkt

from appliance.bench import browsing
from appliance.bench.measure import UnavailableError
from appliance.rules.sources import RuleSet
from appliance.service import synthetic

HOME_NET = [ip_network("10.0.0.0/8"), ip_network("2001:db8:1::/48")]
BULK_SHARE = 0.9
BULK_FLOWS = 64

_RULES = {"snort": "et-snort-2020-03.tar.gz", "suricata": "et-suricata-2024-04.tar.gz"}


@dataclass(frozen=True)
class Workload:
    capture: Path
    frames: int
    rules: Path

    def rule_set(self) -> RuleSet:
        return rule_set(self.rules)


def rule_set(path: Path) -> RuleSet:
    found = RuleSet()
    try:
        found.add(path.name, path.parent)
    except ValueError as error:
        raise UnavailableError(str(error)) from None
    return found


def corpus() -> Path | None:
    named = os.environ.get("TANDEM_CORPUS")
    return Path(named).absolute() if named else None


def _read(capture: Path) -> Iterator[bytes]:
    try:
        with capture.open("rb") as file:
            yield from (frame for _, frame in dpkt.pcap.UniversalReader(file))
    except (OSError, ValueError, dpkt.UnpackError) as error:
        raise UnavailableError(f"{capture} is unreadable ({error}). Check TANDEM_CORPUS") from None


def _write(path: Path, frames: Iterator[bytes]) -> int:
    count = 0
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file, snaplen=65535)
        for count, frame in enumerate(frames, 1):
            writer.writepkt(frame, 1_700_000_000 + count / 10_000)
    return count


def rules(folder: Path, engine: str, more_made_up: str = "") -> Path:
    """ET Open, if there is a corpus."""
    if found := corpus():
        return found / "rules" / _RULES[engine]
    path = folder / "made-up.rules"
    path.write_text("\n".join([*synthetic.rules(random.Random(1)), more_made_up]))
    return path


def mix(folder: Path, engine: str) -> Workload:
    if found := corpus():
        frames = sum(1 for _ in _read(found / "mix.pcap"))
        return Workload(found / "mix.pcap", frames, rules(folder, engine))
    capture = folder / "mix.pcap"
    frames = _write(capture, synthetic.mix(random.Random(2)))
    return Workload(capture, frames, rules(folder, engine))


def web(folder: Path, engine: str) -> Workload:
    """The traffic is the same with a corpus and without."""
    frames = _write(folder / "web.pcap", browsing.frames(random.Random(5)))
    return Workload(folder / "web.pcap", frames, rules(folder, engine, browsing.RULES))


def encrypted_bulk(folder: Path, engine: str) -> Workload:
    """The mix, with long TLS downloads added until they hold BULK_SHARE of the bytes."""
    plain = mix(folder, engine)
    each = int(sum(map(len, _read(plain.capture))) * BULK_SHARE / (1 - BULK_SHARE) / BULK_FLOWS)
    dice = random.Random(3)
    downloads = (synthetic.tls(dice, 60_000 + number, each) for number in range(BULK_FLOWS))
    frames = _write(folder / "bulk.pcap", chain(_read(plain.capture), *downloads))
    return Workload(folder / "bulk.pcap", frames, plain.rules)


def with_more_frames(folder: Path, workload: Workload, more: Iterator[bytes]) -> Workload:
    frames = _write(folder / "more.pcap", chain(_read(workload.capture), more))
    return Workload(folder / "more.pcap", frames, workload.rules)


def with_fewer_rules(folder: Path, workload: Workload, count: int) -> Workload | None:
    """A fixed sample of its rules, or None if it has no more than that."""
    enabled = [each.text for each in workload.rule_set().statements() if each.enabled]
    if len(enabled) <= count:
        return None
    path = folder / f"{count}.rules"
    path.write_text("".join(f"{rule}\n" for rule in random.Random(4).sample(enabled, count)))
    return Workload(workload.capture, workload.frames, path)
