"""How long traffic pauses while a live chain takes a large firewall, or a long block list."""

import random
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_network
from itertools import cycle
from pathlib import Path

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, interleave
from appliance.bench.traffic import Contender, Outcome, Steps

RULES, ADDRESSES = 5_000, 2_000_000
FLOWS = 900_000
"""Nearly a full table, since each flow is judged again after a change."""
RATE = 10_000
MARGIN_SECONDS = 0.5
"""Of traffic before a change, and after it while the old steps are freed."""
SECONDS_MAX = 3600


def mixed_rules(amount: int, seed: int) -> list[str]:
    """With networks of many sizes in both versions of IP. None stops the generator's packets."""
    dice = random.Random(seed)

    def network(v6: bool) -> str:
        if v6:
            address, length = 0x2001 << 112 | dice.getrandbits(112), dice.choice((32, 48, 64, 128))
        else:
            address, length = dice.randrange(1 << 24, 224 << 24), dice.choice((8, 12, 16, 24, 32))
        return "any" if dice.random() < 0.1 else str(ip_network((address, length), strict=False))

    def rule() -> str:
        v6, port = dice.random() < 0.25, dice.randrange(10, 60_000)
        protocol, ports = dice.choice(("tcp", "udp")), f"{port}-{port + dice.randrange(5000)}"
        return f"deny {protocol} from {network(v6)} to {network(v6)} port {ports}"

    return [rule() for _ in range(amount)]


def _firewall(folder: Path, seed: int) -> Steps:
    return [{"firewall": {"rules": mixed_rules(RULES, seed)}}]


def _blocklist(folder: Path, seed: int) -> Steps:
    numbers = random.Random(seed).sample(range(11 << 24, 198 << 24), ADDRESSES)
    path = folder / f"list-{seed}.txt"
    path.write_text("\n".join(socket.inet_ntoa(number.to_bytes(4)) for number in numbers))
    return [{"blocklist": {"files": [path.name]}}]


_CASES: dict[str, tuple[str, Callable[[Path, int], Steps]]] = {
    "live_change_rules": (f"{RULES:,} mixed rules", _firewall),
    "live_change_list": (f"a list of {ADDRESSES:,} addresses", _blocklist),
}


def _watch(chain: Contender, meanwhile: Callable[[], None]) -> Outcome:
    """Steady traffic through a full flow table, for as long as `meanwhile` takes."""
    chain.measure(FLOWS, FLOWS, traffic.WARM_UP_TRIES)
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(chain.wires.order, RATE * SECONDS_MAX, FLOWS, RATE)
        try:
            time.sleep(MARGIN_SECONDS)
            meanwhile()
            time.sleep(MARGIN_SECONDS)
        finally:
            chain.wires.cut_short()
        return watching.result()


def _measure(name: str, options: Options, report: Report) -> None:
    about, make = _CASES[name]
    options.progress(f"Making {about}", 0, None)
    with traffic.udp(on_dpdk=True, flows=FLOWS) as wires:
        versions = cycle([make(wires.folder, seed) for seed in (1, 2)])
        durations: list[float] = []
        with traffic.chain(wires, {}, steps=next(versions)) as chain:

            def change() -> None:
                began = time.monotonic()
                chain.reload(next(versions))
                durations.append(time.monotonic() - began)

            runs = {
                name: partial(_watch, chain, change),
                f"{name}_unchanged": partial(_watch, chain, lambda: time.sleep(durations[-1])),
            }
            found = interleave(f"a change to {about}", options, runs)
    for row, when in zip(found, (f"a change to {about}", "as long without one"), strict=True):
        pauses = (each.silence_ns / 1e6 for each in found[row])
        report.add(row, f"milliseconds of the longest pause in {when}", pauses)
        pauses = (each.unanswered_ns / 1e6 for each in found[row])
        report.add(f"{row}_while_sending", "the same, less the generator's own stalls", pauses)
    lost = (each.sent - each.delivered for each in found[name])
    report.add(f"{name}_lost", f"packets lost in a change to {about}", lost)
    report.add(f"{name}_seconds", f"seconds that `tandem reload` takes for {about}", durations)


def run(options: Options, report: Report) -> None:
    for name in _CASES:
        _measure(name, options, report)
