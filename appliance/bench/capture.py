"""What a rolling capture costs: the same chain with one and without."""

import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from appliance.bench import downloads, kernel_tcp, mixes, traffic, workloads
from appliance.bench.measure import Options, Report, Run, interleave, ratio
from appliance.bench.traffic import Contender, Wires
from appliance.service import watching

_SETTINGS: dict[str, dict[str, Any]] = {"on": {"capture": {"size_mb": 512}}, "off": {}}
_SHARE_OF_PACKETS = 0.25


def _compare(
    about: str,
    make_wires: Callable[[], AbstractContextManager[Wires]],
    make_chain: Callable[..., AbstractContextManager[Contender]],
    amounts: list[tuple[int, int]],
    options: Options,
) -> tuple[dict[str, list[Run]], float]:
    """The runs of the last of `amounts`, which the others warm up for, and the share missed."""
    with ExitStack() as stack:
        chains = {}
        for key, settings in _SETTINGS.items():
            options.progress(f"Starting Tandem with the capture {key}", 0, None)
            wires = stack.enter_context(make_wires())
            chains[key] = stack.enter_context(make_chain(wires, **settings))
            for amount in amounts[:-1]:
                chains[key].measure(*amount, traffic.WARM_UP_TRIES)
        plays = {key: partial(each.measure, *amounts[-1]) for key, each in chains.items()}
        runs = interleave(about, options, plays)
        [status] = watching.status(chains["on"].name)
        mixes.require_same(chains["on"].finish(), chains["off"].finish())
    assert status.capture
    return runs, status.capture.missed / (status.capture.packets + status.capture.missed)


def _mix(scratch: Path, options: Options, report: Report) -> None:
    workload, home_net = workloads.mix(scratch, "suricata"), list(map(str, workloads.HOME_NET))
    step = {"rules": [str(workload.rules)], "options": mixes.OPTIONS["suricata"]}
    copies = max(1, round(options.packets * _SHARE_OF_PACKETS / workload.frames))
    runs, missed = _compare(
        "the mix with a capture",
        partial(traffic.capture, True, workload.capture, home_net),
        partial(traffic.chain, step=step, shared_state=scratch, home_net=home_net),
        [(0, 0), (1, 0), (copies, 0)],
        options,
    )
    report.add_rate("capture", "the mix: with a capture, beside none", runs["on"], runs["off"])
    report.add_rate("capture_off", "the mix: without a capture", runs["off"], None)
    report.add("capture_missed", "percent of the mix's packets that were missed", [100 * missed])


def _download(scratch: Path, options: Options, report: Report) -> None:
    """Without rules, and with no offloading, so that the capture must keep up with the most."""
    size = round(options.packets * _SHARE_OF_PACKETS) * kernel_tcp.SEGMENT_BYTES
    runs, missed = _compare(
        "downloads with a capture",
        partial(downloads.wires, tls=False, offloads=True),
        partial(traffic.chain, step={}, shared_state=scratch, fast_path="off"),
        [(kernel_tcp.WARM_UP_BYTES, kernel_tcp.FLOWS), (size, kernel_tcp.FLOWS)],
        options,
    )
    on, off = ([8e-9 * run.per_second for run in runs[key]] for key in ("on", "off"))
    report.add("capture_download", "Gbit/s of downloads: captured, beside not", on, ratio(on, off))
    report.add("capture_download_off", "Gbit/s of downloads: not captured", off)
    about = "percent of the downloads' packets that were missed"
    report.add("capture_download_missed", about, [100 * missed])


def run(options: Options, report: Report) -> None:
    for measure in (_mix, _download):
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            measure(Path(scratch), options, report)
