"""What the hooks save Snort itself: metadata in instructions, and Hyperscan in CPU time."""

import json
import os
import re
import shlex
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from appliance.bench import snort_setup, workloads
from appliance.bench.measure import Options, Report, interleave, ratio, require_programs
from appliance.core import settings
from appliance.core.errors import TandemError
from appliance.host.processes import Process
from appliance.rules.sources import RuleFile, RuleSet

COUNTED_PACKETS = 50_000

# The generator's first flow: 64 bytes on the wire, from 10.0.0.1 to 198.18.0.1.
_FRAME = bytes.fromhex(
    "020000000002 020000000001 0800 4500002e 00000000 4011aaab 0a000001 c6120001 9c400009 001a935c"
).ljust(60, b"\0")

# Literal addresses in the header, and nothing to look for in the packet.
_ADDRESS_LIST = re.compile(rb"^\w+ \w+ [^(\n]*\d+\.\d+\.\d+\.\d+(?!.*(content|pcre):).*\n", re.M)

# Card numbers, mail addresses and passwords, as rules against data loss look for them.
_EXPRESSIONS = (r"/\b4\d{3}(?:[ -]\d{4}){3}\b/", r"/\w+@\w+\.(?:com|org)\b/", r"/pass\w*=\S{8}/i")


def _counting_prefix(folder: Path) -> Path:
    """An install of Snort whose workers run under Valgrind, which counts only per-packet work."""
    real = snort_setup.find(hooked=True)
    valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/count"]
    valgrind += [f"--toggle-collect={name}" for name in ("inspect", "tdm_metadata_expect")]
    run = f'{shlex.quote(str(real.program))} "$@"'
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(real.prefix / "lib")
    (folder / "bin/snort").write_text(
        f'#!/bin/sh\ncase "$*" in *" replay") exec {shlex.join(valgrind)} {run};; esac\n'
        f"exec {run}\n"
    )
    (folder / "bin/snort").chmod(0o755)
    return folder


def _instructions(folder: Path, with_metadata: bool) -> float:
    step = {"engine": "snort", "rules": [], "metadata": with_metadata}
    # Valgrind has too little address space for DPDK on hugepages.
    chain = {"name": "bench", "hugepages": False, "steps": [{"inspect": step}]}
    (folder / "chain.json").write_text(json.dumps(chain))
    # Nor can it work in a worker's jail, which this setting does away with.
    (folder / "settings.yaml").write_text(f"{settings.UNSAFE_RULES}: true")
    result = subprocess.run(
        [sys.executable, "-P", "-m", "appliance", "replay", "chain.json", "in.pcap", "--out", "."],
        cwd=folder,
        env=os.environ | {"TANDEM_SNORT": str(folder), "TANDEM_SETTINGS": "settings.yaml"},
        capture_output=True,
        text=True,
    )
    total = not result.returncode and re.search(
        r"^totals: (\d+)", (folder / "count").read_text(), re.M
    )
    if not total or not int(total[1]):
        raise TandemError(f"Valgrind counted nothing: {result.stderr[-300:]}")
    return int(total[1]) / COUNTED_PACKETS


def metadata(options: Options, report: Report) -> None:
    """A count does not vary, so there is one round."""
    require_programs("valgrind")
    options.progress("Counting Snort's instructions", 0, None)
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        folder = _counting_prefix(Path(scratch))
        with (folder / "in.pcap").open("wb") as file:
            file.write(struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
            for number in range(COUNTED_PACKETS):
                file.write(struct.pack("<IIII", 1_700_000_000, number, 60, 60) + _FRAME)
        counts = {on: _instructions(folder, on == "on") for on in ("off", "on")}
    about = "Snort's instructions a packet, one UDP flow: metadata"
    off, on = [counts["off"]], [counts["on"]]
    report.add("metadata_peer", f"{about} off", off)
    report.add("metadata", f"{about} on", on, ratio(off, on))


def _read_file(command: list[str]) -> tuple[float, list[str]]:
    """Snort's CPU time from its first packet to its last, and its alerts."""
    times, alerts = [], []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as child:
        assert child.stdout
        process = Process.of("snort", child.pid)
        for line in child.stdout:
            if line.startswith(("Commencing packet", "Run time for packet")):
                times.append(process.cpu_seconds())
            elif "[**]" in line:
                alerts.append(line)
    if child.returncode != 0 or len(times) != 2:
        raise TandemError(f"Snort failed on the mix: {shlex.join(command)}")
    return times[1] - times[0], sorted(alerts)


@contextmanager
def _mix() -> Iterator[workloads.Workload]:
    snort_setup.find(hooked=True)
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        yield workloads.mix(Path(scratch), "snort")


def _beside_stock(name: str, about: str, rules: RuleSet, options: Options, report: Report) -> None:
    options.progress("Compiling Snort's rules", 0, None)
    source = ["--daq-dir", snort_setup.STOCK_DAQS, "-H", "-A", "console"]
    with _mix() as mix, tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        source += ["-r", str(mix.capture)]
        reads = {
            each: partial(
                _read_file, snort_setup.command(Path(scratch), rules, "ids", each != name) + source
            )
            for each in (f"{name}_peer", name)
        }
        runs = interleave(about, options, reads)
    if len({tuple(alerts) for each in runs.values() for _, alerts in each}) != 1:
        raise TandemError("Hyperscan and stock Snort raised different alerts, so the run is void")
    seconds = {each: [run[0] for run in found] for each, found in runs.items()}
    for each, label in zip(seconds, ("stock, ac-split", "Hyperscan"), strict=True):
        description = f"Snort's CPU-seconds on the mix, {about}: {label}"
        beside = ratio(*seconds.values()) if each == name else None
        report.add(each, description, seconds[each], beside)


def hyperscan(options: Options, report: Report) -> None:
    with _mix() as mix:
        rules = mix.rule_set()
    left_out = sum(len(_ADDRESS_LIST.findall(file.content)) for file in rules.files)
    rules.files = [
        replace(file, content=_ADDRESS_LIST.sub(b"", file.content)) for file in rules.files
    ]
    _beside_stock("snort_hyperscan", f"less {left_out:,} address rules", rules, options, report)


def pcre(options: Options, report: Report) -> None:
    """The rules have no content, so the search method plays no part."""
    lines = [
        f'alert tcp any any -> any any (pcre:"{expression}"; sid:{sid};)\n'
        for sid, expression in enumerate(_EXPRESSIONS, 1)
    ]
    rules = RuleSet([RuleFile("expressions", "".join(lines).encode())])
    _beside_stock("snort_pcre", f"{len(lines)} pcre rules", rules, options, report)
