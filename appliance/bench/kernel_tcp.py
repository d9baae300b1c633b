"""Downloads between veth ports: Tandem with its defaults, stock Suricata, and a plain bridge."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from ipaddress import ip_network
from pathlib import Path

from appliance.bench import downloads, lab, mixes, peers, traffic, workloads
from appliance.bench.measure import (
    Options,
    Report,
    Run,
    UnavailableError,
    interleave,
    optional,
    ratio,
    spread,
)
from appliance.bench.results import Measurement
from appliance.bench.traffic import SIDES, Contender, Wires
from appliance.core.errors import TandemError
from appliance.host import commands

FLOWS = 4
SEGMENT_BYTES = 1448
"""A round carries as many bytes as --packets full segments would."""
WARM_UP_BYTES = 32 << 20
HOME_NET = [ip_network(lab.CLIENT[4])]

_MADE_UP_RULES = f"""
alert tcp any any -> any any (msg:"end"; content:"{downloads.LAST_WORDS.decode()}"; sid:9001;)
alert tls any any -> any any (msg:"name"; tls.sni; content:"{downloads.SERVER_NAME}"; sid:9002;)
"""


@contextmanager
def _bridge(wires: Wires) -> Iterator[Contender]:
    ip = ("ip", "-n", wires.network.middle, "link")
    with optional():
        commands.run(*ip, "add", "br0", "up", "type", "bridge")
    for side in SIDES:
        commands.run(*ip, "set", side, "master", "br0")
    yield Contender(wires, [])


def _host_cpu_seconds() -> float:
    """From an arbitrary start. Linux times idleness exactly, and only samples the other states."""
    lines = Path("/proc/stat").read_text().splitlines()
    total, *cores = (line.split() for line in lines if line.startswith("cpu"))
    idle, waiting = total[4:6]
    return len(cores) * time.monotonic() - (int(idle) + int(waiting)) / os.sysconf("SC_CLK_TCK")


def _measure(contender: Contender, everyone: list[Contender], size: int) -> Run:
    """With the whole host's CPU, less what the other contenders use while they wait."""
    waiting = [process for each in everyone if each is not contender for process in each.processes]

    def host() -> float:
        return _host_cpu_seconds() - sum(each.cpu_seconds() for each in waiting)

    host_before, ends_before = host(), time.process_time()
    run = contender.measure(size, FLOWS)
    used = run.cpu_seconds | {"ends": time.process_time() - ends_before}
    rest = max(host() - host_before - sum(used.values()), 0)
    return replace(run, cpu_seconds=used | {"rest": rest})


def _measurement(about: str, runs: list[Run], peer: list[Run] | None) -> Measurement:
    def seconds(process: str) -> float:
        return spread(1e9 * run.cpu_seconds[process] / run.delivered for run in runs).median

    rates = [run.per_cpu_second for run in runs]
    return Measurement(
        description=f"bytes for each CPU-second of the host, {about}",
        value=spread(rates),
        gigabits_per_second=spread(8e-9 * run.per_second for run in runs),
        cpu_seconds_per_gigabyte={each: seconds(each) for each in runs[0].cpu_seconds},
        ratio=ratio(rates, (run.per_cpu_second for run in peer)) if peer else None,
    )


def _compare(name: str, about: str, tls: bool, options: Options, report: Report) -> None:
    peer, bridge = f"{name}_peer", f"{name}_bridge"
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tandem-")))
        rules = workloads.rules(scratch, "suricata", _MADE_UP_RULES)
        chain = partial(
            traffic.chain, step={"rules": [str(rules)]}, home_net=list(map(str, HOME_NET))
        )
        stock = partial(
            peers.stock_suricata,
            rules=workloads.rule_set(rules),
            options=mixes.BYPASS if tls else {},
            home_net=HOME_NET,
        )
        rows: dict[str, tuple[str, Callable[[Wires], AbstractContextManager[Contender]]]] = {
            name: ("Tandem between veth ports", chain),
            peer: (f"stock Suricata inline on AF_PACKET{', with its bypass' * tls}", stock),
            bridge: ("a Linux bridge, which inspects nothing", _bridge),
        }
        contenders = {}
        for row, (label, start) in rows.items():
            options.progress(f"Starting {label}", 0, None)
            # Inline on AF_PACKET, Suricata cannot forward an offloaded frame.
            wires = stack.enter_context(downloads.wires(tls, offloads=row != peer))
            try:
                contenders[row] = stack.enter_context(start(wires))
            except UnavailableError as error:
                if row != bridge:
                    raise
                report.skipped[row] = str(error)
            else:
                contenders[row].measure(WARM_UP_BYTES, FLOWS)
        everyone, size = list(contenders.values()), options.packets * SEGMENT_BYTES
        sends = {row: partial(_measure, each, everyone, size) for row, each in contenders.items()}
        runs = interleave(about, options, sends)
        alerts = {row: each.finish() for row, each in contenders.items()}
    mixes.require_same(alerts[name], alerts[peer])
    if alerts[name].total() < FLOWS * (options.rounds + 1):
        raise TandemError("a download did not raise its alert, so the run is void")
    for row in contenders:
        beside = None if row == peer else runs[peer]
        result = _measurement(f"{about}: {rows[row][0]}", runs[row], beside)
        report.results[row] = result.model_copy(update={"alerts": alerts[row].total()})


def tls_download(options: Options, report: Report) -> None:
    _compare("tls_download", "TLS downloads", True, options, report)


def tcp_inspected(options: Options, report: Report) -> None:
    _compare("tcp_inspected", "plain downloads", False, options, report)
