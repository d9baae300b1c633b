"""How long traffic pauses while a live chain takes a large firewall, or a long block list."""

import math
import random
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from ipaddress import ip_network
from itertools import count
from pathlib import Path

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, interleave
from appliance.bench.traffic import Contender, Outcome, Steps
from appliance.core.errors import TandemError

RULES, ADDRESSES = 5_000, 2_000_000
FLOWS = 900_000
"""Nearly a full table, since each flow is judged again after a change."""
RATE = 10_000
LEAD_SECONDS = 0.3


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


def _watch(chain: Contender, seconds: int, change: Callable[[], None] | None) -> Outcome:
    """Steady traffic for so long, within which the whole change must fall."""
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(chain.wires.order, RATE * seconds, FLOWS, RATE)
        ends = time.monotonic() + seconds
        if change:
            time.sleep(LEAD_SECONDS)
            change()
            if time.monotonic() > ends - LEAD_SECONDS:
                raise TandemError("a change outlasted its traffic. Try a quiet machine")
        return watching.result()


def _measure(name: str, options: Options, report: Report) -> None:
    about, make = _CASES[name]
    options.progress(f"Making {about}", 0, None)
    with (
        traffic.udp(on_dpdk=True, flows=FLOWS) as wires,
        traffic.chain(wires, {}, steps=[{"firewall": {}}]) as chain,
    ):
        versions, turns = [make(wires.folder, seed) for seed in (1, 2)], count()

        def change() -> None:
            chain.reload(versions[next(turns) % 2])

        chain.measure(FLOWS, FLOWS, traffic.WARM_UP_TRIES)
        began = time.monotonic()
        change()
        seconds = math.ceil(2 * (time.monotonic() - began) + 1)
        runs = {
            name: partial(_watch, chain, seconds, change),
            f"{name}_unchanged": partial(_watch, chain, seconds, None),
        }
        found = interleave(f"a change to {about}", options, runs)
    for row, when in zip(found, (f"a change to {about}", "as long without one"), strict=True):
        pauses = (each.silence_ns / 1e6 for each in found[row])
        report.add(row, f"milliseconds of the longest pause in {when}", pauses)
        report.results[row] = report.results[row].model_copy(
            update={
                "packets_delivered": [each.delivered for each in found[row]],
                "packets_sent_each_round": RATE * seconds,
            }
        )


def run(options: Options, report: Report) -> None:
    for name in _CASES:
        _measure(name, options, report)
