"""What a list of a million domains costs: to import, and in the mix's packet rate."""

import random
import string
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from appliance.bench import mixes, traffic, workloads
from appliance.bench.measure import Options, Report, Run, interleave, ratio
from appliance.bench.traffic import Contender
from appliance.bench.workloads import Workload
from appliance.core.errors import TandemError
from appliance.host import commands
from appliance.rules import step_lists
from appliance.service import synthetic

DOMAINS = 1_000_000
PROBES = 10
"""So many of them, from all over the list, are asked for in each copy of the mix."""

_LIST = "domains"
_SHARE_OF_PACKETS = 0.25
_ENDINGS = ("com", "net", "org", "info", "xyz", "top", "co.uk", "com.br")
_PEAK_KB = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
"""A child's peak includes its parent's size, so a small parent stands between."""


def _write_domains(path: Path) -> list[str]:
    """Returns those to ask for."""
    dice, probed = random.Random(6), []
    with path.open("w") as file:
        for number in range(DOMAINS):
            word = "".join(dice.choices(string.ascii_lowercase, k=dice.randint(5, 14)))
            name = f"{dice.choice(('', '', 'cdn.'))}{word}{number:x}.{dice.choice(_ENDINGS)}"
            file.write(f"{name}\n")
            if (number + 1) % (DOMAINS // PROBES) == 0:
                probed.append(name)
    return probed


def _import(path: Path, state: Path, report: Report) -> None:
    tandem = ("env", f"TANDEM_STATE_DIR={state}", sys.executable, "-P", "-m", "appliance")
    began = time.monotonic()
    peak_kb = commands.run(
        sys.executable, "-c", _PEAK_KB, *tandem, "lists", "import", _LIST, str(path)
    )
    seconds, about = time.monotonic() - began, f"`tandem lists import` of {DOMAINS:,} domains"
    report.add("domain_list_import", f"seconds for {about}", [seconds])
    report.add("domain_list_import_mb", f"peak MB of {about}", [int(peak_kb) >> 10])


def _queries(listed: list[str]) -> Iterator[bytes]:
    """For a subdomain of each, and for a name that only ends like it."""
    names = (start + name for name in listed for start in ("www.", "not"))
    for number, name in enumerate(names, 60_000):
        labels = b"".join(bytes([len(each)]) + each.encode() for each in name.split("."))
        question = struct.pack("!HHH6x", number, 0x0100, 1) + labels + b"\0\0\1\0\1"
        yield synthetic.Flow(number, 53).udp(synthetic.CLIENT, question)


def _joined(one: Run, other: Run) -> Run:
    cpu_seconds = {name: spent + other.cpu_seconds[name] for name, spent in one.cpu_seconds.items()}
    return Run(one.delivered + other.delivered, one.seconds + other.seconds, cpu_seconds)


def _measure(chains: dict[str, Contender], copies: int, options: Options) -> dict[str, list[Run]]:
    for each in chains.values():
        each.measure(1, 0)
    plays = {key: partial(each.measure, copies, 0) for key, each in chains.items()}
    return interleave("the mix with a list of domains", options, plays)


def _compare(workload: Workload, state: Path, options: Options, report: Report) -> None:
    """Two chains get different cores, which matters more than the list does. So halfway through
    the list changes chains, and a round is a run from each half."""
    home_net = list(map(str, workloads.HOME_NET))
    plain = {"rules": [str(workload.rules)], "options": mixes.OPTIONS["suricata"]}
    steps = {"without": plain, "with": plain | {"lists": [_LIST]}}
    copies = max(1, round(options.packets * _SHARE_OF_PACKETS / workload.frames))
    with ExitStack() as stack:
        chains = {}
        for key, step in steps.items():
            options.progress(f"Starting Tandem {key} the list", 0, None)
            wires = stack.enter_context(traffic.capture(True, workload.capture, home_net))
            chains[key] = stack.enter_context(traffic.chain(wires, step, state, home_net=home_net))
            chains[key].measure(0, 0, traffic.WARM_UP_TRIES)
        first = _measure(chains, copies, options)
        costs = {key: each.costs() for key, each in chains.items()}
        options.progress("Moving the list to the other chain", 0, None)
        chains = {"without": chains["with"], "with": chains["without"]}
        for key, each in chains.items():
            each.reload([{"inspect": steps[key]}])
        second = _measure(chains, copies, options)
        alerts = [each.finish() for each in chains.values()]
    mixes.require_same(*alerts)
    matched = sum(each[sid] for each in alerts for sid in step_lists.sids(_LIST))
    if matched != (asked := 2 * PROBES * (1 + copies * options.rounds)):
        raise TandemError(f"the list matched {matched} times for {asked} names, so the run is void")
    runs = {key: list(map(_joined, first[key], second[key])) for key in steps}
    about = f"the mix: with a list of {DOMAINS:,} domains, beside none"
    report.add_rate(
        "domain_list", about, runs["with"], runs["without"], costs["with"], alerts=matched
    )
    report.add_rate("domain_list_off", "the mix: no list", runs["without"], None, costs["without"])
    ours, theirs = ([run.per_second for run in runs[key]] for key in ("with", "without"))
    report.add("domain_list_by_clock", f"packets a second, {about}", ours, ratio(ours, theirs))


def run(options: Options, report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="tandem-") as name:
        scratch = Path(name)
        options.progress(f"Importing {DOMAINS:,} domains", 0, None)
        probed = _write_domains(scratch / "domains.txt")
        _import(scratch / "domains.txt", scratch / "state", report)
        mix = workloads.mix(scratch, "suricata")
        workload = workloads.with_more_frames(scratch, mix, _queries(probed))
        _compare(workload, scratch / "state", options, report)
