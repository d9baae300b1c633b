"""How much of Snort's gain each part is: chains on the mix, each with one part more."""

import os
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from appliance.bench import mixes, snort_setup, traffic, workloads
from appliance.bench.measure import Options, Report, UnavailableError, interleave, ratio
from appliance.functions.engines.snort import config
from appliance.functions.engines.snort.install import Install

SHARE_OF_PACKETS = 0.15
SLOW_SHARE_OF_PACKETS = 0.05
"""Without the address index, a packet costs several times more."""
WORKER = "step1-worker1"


@dataclass(frozen=True)
class Stage:
    label: str
    method: str
    metadata: bool
    without: str
    """The module's TANDEM_SNORT_WITHOUT."""


STAGES = {
    "snort_parts_none": Stage("as stock, with ac-split", "ac-split", False, "index,version4"),
    "snort_parts_hyperscan": Stage("with Hyperscan", "hyperscan", False, "index,version4"),
    "snort_parts_index": Stage("and the address index", "hyperscan", False, "version4"),
    "snort_parts_metadata": Stage("and the metadata", "hyperscan", True, "version4"),
    "snort_parts_version4": Stage("and the hooks of version 4", "hyperscan", True, ""),
}


@contextmanager
def _supplying(folder: Path, real: Install, without: str) -> Iterator[None]:
    """Meanwhile, commands get an install of Snort that runs the real one with that variable."""
    (folder / "bin").mkdir(parents=True)
    (folder / "lib").symlink_to(real.prefix / "lib")
    line = f'TANDEM_SNORT_WITHOUT={without} exec {shlex.quote(str(real.program))} "$@"'
    (folder / "bin/snort").write_text(f"#!/bin/sh\n{line}\n")
    (folder / "bin/snort").chmod(0o755)
    before = os.environ.copy()
    os.environ["TANDEM_SNORT"] = str(folder)
    try:
        yield
    finally:
        del os.environ["TANDEM_SNORT"]
        os.environ.update(before)


def run(options: Options, report: Report) -> None:
    """Each ratio is of the worker's CPU time without any part, to its time with those so far."""
    real = snort_setup.find(hooked=True)
    if not real.joins_searches:
        raise UnavailableError(f"{real.program} was built with older hooks")
    home_net = list(map(str, workloads.HOME_NET))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tandem-")))
        mix = workloads.mix(scratch, "snort")
        (state := scratch / "state").mkdir()
        chains, copies = {}, {}
        for name, stage in STAGES.items():
            options.progress(f"Starting Snort {stage.label}", 0, None)
            step = {"engine": "snort", "rules": [str(mix.rules)], "metadata": stage.metadata}
            step["options"] = mixes.OPTIONS["snort"] | {config.METHOD: stage.method}
            share = SLOW_SHARE_OF_PACKETS if "index" in stage.without else SHARE_OF_PACKETS
            copies[name] = max(1, round(options.packets * share / mix.frames))
            wires = stack.enter_context(traffic.capture(True, mix.capture, home_net))
            with _supplying(scratch / name, real, stage.without):
                chains[name] = stack.enter_context(
                    traffic.chain(wires, step, state, home_net=home_net)
                )
            chains[name].measure(0, 0, traffic.WARM_UP_TRIES)
            chains[name].measure(copies[name], 0)
        plays = {name: partial(each.measure, copies[name], 0) for name, each in chains.items()}
        runs = interleave("Snort's parts", options, plays)
        alerts: dict[int, Counter[int]] = {}
        for name, each in chains.items():
            found = each.finish()
            mixes.require_same(found, alerts.setdefault(copies[name], found))
    costs = {
        name: [1e6 * max(run.cpu_seconds[WORKER], 0.01) / run.delivered for run in runs[name]]
        for name in STAGES
    }
    first = next(iter(STAGES))
    for name, stage in STAGES.items():
        description = f"Snort's microseconds of CPU for a packet of the mix: {stage.label}"
        gain = None if name == first else ratio(costs[first], costs[name])
        report.add(name, description, costs[name], gain)
