"""Snort inline, without rules, on each of the six paths of Iurman's *Fast Service Chaining*."""

import ctypes
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

from appliance.bench import snort_setup, traffic
from appliance.bench.measure import (
    Options,
    Report,
    Run,
    UnavailableError,
    interleave,
    optional,
    ratio,
    require_programs,
    spread,
)
from appliance.bench.results import Measurement
from appliance.bench.traffic import SIDES, Contender, Wires
from appliance.chain import plan
from appliance.chain.model import Chain
from appliance.functions.engines.snort import install
from appliance.functions.fronts import click_package
from appliance.host import commands, facts
from appliance.host.processes import Process
from appliance.rules.sources import RuleSet
from appliance.runtime import dpdk

PEER = "af_packet"
SECONDS = 2
MANY_FLOWS = {"udp": 10_000, "tcp": 32}

_PIDFD_GETFD, _SO_RCVBUFFORCE = 438, 33

_TAP_CLICK = """
inside :: KernelTap(192.0.2.1/32, DEV_NAME tap0, BURST 32);
outside :: KernelTap(192.0.2.2/32, DEV_NAME tap1, BURST 32);
FromDPDKDevice(0, PROMISC false) -> inside -> ToDPDKDevice(0, BLOCKING false);
FromDPDKDevice(1, PROMISC false) -> outside -> ToDPDKDevice(1, BLOCKING false);
Script(print "forwarding");
"""


def _snort(wires: Wires, *daq: str) -> AbstractContextManager[Process]:
    command = [*snort_setup.command(wires.folder, RuleSet(), "ips", stock=True), *daq]
    return traffic.daemon(wires, wires.network.middle, "snort", command, "Commencing packet")


def _stock_snort(wires: Wires, daq: str, *more: str) -> AbstractContextManager[Process]:
    return _snort(wires, "--daq-dir", snort_setup.STOCK_DAQS, "--daq", daq, "-P", "1518", *more)


@contextmanager
def _af_packet(wires: Wires) -> Iterator[Contender]:
    with _stock_snort(wires, "afpacket", "-i", ":".join(SIDES)) as snort:
        yield Contender(wires, [snort])


def _deepen_sockets(process: Process) -> None:
    """The NFQ module leaves its socket room for 256 packets. An operator would raise the host's
    net.core.rmem_default; this does the same for one process."""
    handle = os.pidfd_open(process.pid)
    for entry in Path(f"/proc/{process.pid}/fd").iterdir():
        if str(entry.readlink()).startswith("socket:"):
            copy = ctypes.CDLL(None).syscall(_PIDFD_GETFD, handle, int(entry.name), 0)
            with socket.socket(fileno=copy) as theirs:
                theirs.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 32 << 20)
    os.close(handle)


@contextmanager
def _nfq(wires: Wires) -> Iterator[Contender]:
    require_programs("iptables-legacy")
    steps = [
        "ip link add br0 up type bridge nf_call_iptables 1",
        *(f"ip link set {side} master br0" for side in SIDES),
        "test -d /proc/sys/net/bridge",
        "iptables-legacy -A FORWARD -j NFQUEUE",
    ]
    with optional():
        for step in steps:
            commands.run(*wires.network.within(wires.network.middle, *step.split()))
    with _stock_snort(wires, "nfq", "--daq-var", "queue_len=8192") as snort:
        _deepen_sockets(snort)
        yield Contender(wires, [snort])


@contextmanager
def _dpdk(wires: Wires) -> Iterator[Contender]:
    variables = {
        "dpdk": " ".join(wires.dpdk_arguments(128)),
        "ports": ",".join(wires.dpdk_devices()),
    }
    more = [word for pair in variables.items() for word in ("--daq-var", "=".join(pair))]
    with _snort(
        wires, "--daq-dir", str(install.module().parent), "--daq", "tandem", *more
    ) as snort:
        yield Contender(wires, [snort])


@contextmanager
def _tap(wires: Wires) -> Iterator[Contender]:
    with optional():
        program = click_package.find().program
    command = [str(program), "--dpdk", *wires.dpdk_arguments(512), "--", "-e", _TAP_CLICK]
    middle = wires.network.middle
    with traffic.daemon(wires, middle, "click", command, "forwarding") as click:
        for tap in ("tap0", "tap1"):
            commands.run("ip", "-n", middle, "link", "set", tap, "txqueuelen", "4096")
        with _stock_snort(wires, "afpacket", "-i", "tap0:tap1") as snort:
            yield Contender(wires, [click, snort], spinning=click)


def _rings(wires: Wires, metadata: bool) -> AbstractContextManager[Contender]:
    snort_setup.find(hooked=metadata)
    with optional():
        click_package.find()
    step = {"engine": "snort", "link": "ring", "metadata": metadata}
    chain = Chain.model_validate({"name": "bench", "steps": [{"inspect": step | {"rules": []}}]})
    sizes_mb = [function.memory_mb for function in plan.live(chain).functions]
    if not dpdk.choose_memory(sizes_mb, facts.free_hugepages()).page_mb:
        pages = 2 * dpdk.pages_needed(sizes_mb, 2)
        raise UnavailableError(f"the two rows on rings need {pages} free hugepages of 2 MB")
    return traffic.chain(wires, step, front="fastclick")


_ROWS: dict[str, tuple[str, Callable[[Wires], AbstractContextManager[Contender]]]] = {
    PEER: ("alone on AF_PACKET", _af_packet),
    "nfq": ("alone on NFQ", _nfq),
    "dpdk": ("alone on DPDK", _dpdk),
    "tap": ("behind FastClick on a tap", _tap),
    "rings": ("behind FastClick on rings", partial(_rings, metadata=False)),
    "metadata": ("behind FastClick on rings, with metadata", partial(_rings, metadata=True)),
}


def _start(stack: ExitStack, protocol: str, row: str, packets: int) -> Callable[[int], Run]:
    """Returns what measures a number of flows, for about SECONDS."""
    with ExitStack() as own:
        on_dpdk = row not in (PEER, "nfq")
        wires = own.enter_context(traffic.udp(on_dpdk) if protocol == "udp" else traffic.tcp())
        contender = own.enter_context(_ROWS[row][1](wires))
        amount = 5 * MANY_FLOWS["udp"] if protocol == "udp" else 1
        first = contender.measure(amount, MANY_FLOWS[protocol], traffic.WARM_UP_TRIES)
        stack.push(own.pop_all())
    amount = min(packets, int(SECONDS * first.per_second)) if protocol == "udp" else SECONDS
    return partial(contender.measure, amount)


def _measure(protocol: str, options: Options, report: Report) -> None:
    megabits = 8e-6 * (64 if protocol == "udp" else 1)
    with ExitStack() as stack:
        options.progress(f"Starting Snort on each path for {protocol.upper()}", 0, None)
        rows = {}
        for row in _ROWS:
            try:
                rows[row] = _start(stack, protocol, row, options.packets)
            except UnavailableError as error:
                report.skipped[f"snort_{protocol}_{row}"] = str(error)
                if row == PEER:
                    return
        for label, flows in (("one", 1), ("many", MANY_FLOWS[protocol])):
            workload = f"{flows:,} {protocol.upper()} flow{'s' * (flows > 1)}"
            sends = {row: partial(each, flows) for row, each in rows.items()}
            runs = interleave(workload, options, sends)
            speeds = {row: [run.per_second for run in each] for row, each in runs.items()}
            costs = {row: [run.per_cpu_second for run in each] for row, each in runs.items()}
            for row in rows:
                ours = row != PEER
                report.results[f"snort_{protocol}_{label}_{row}"] = Measurement(
                    description=f"Mbit/s, {workload}: Snort {_ROWS[row][0]}",
                    value=spread(speed * megabits for speed in speeds[row]),
                    ratio=ratio(speeds[row], speeds[PEER]) if ours else None,
                    ratio_for_each_cpu_second=ratio(costs[row], costs[PEER]) if ours else None,
                )


def run(options: Options, report: Report) -> None:
    snort_setup.find(hooked=False)
    for protocol in MANY_FLOWS:
        _measure(protocol, options, report)
