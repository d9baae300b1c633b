"""The CPU time of giving a live chain ten other rules, beside a cold start of the stock engine."""

import random
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from appliance.bench import peers, snort_setup, traffic, workloads
from appliance.bench.measure import Options, Report, UnavailableError, interleave, ratio
from appliance.bench.traffic import Contender, Wires
from appliance.rules.sources import RuleSet
from appliance.rules.syntax import Rule

CHANGED = 10
SETTLE_SECONDS = 0.5
"""An engine may free its old rules after it has said that it is done."""

_SET = "bench"
_HOME_NET = list(map(str, workloads.HOME_NET))

Cost = dict[str, float]
"""CPU-seconds, by process."""


@contextmanager
def _idle_wires() -> Iterator[Wires]:
    with traffic.place(addressed=False) as (folder, network):
        yield Wires(folder, network, {}, lambda *_: None)


def _editions(rules: RuleSet) -> Iterator[bytes]:
    """One file after another. Each lacks five rules of the last, and has five that that lacked."""
    statements, dice = list(rules.statements()), random.Random(5)
    enabled = [each for each in statements if each.enabled and each.identity]
    absent: list[Rule] = []
    while True:
        drawn = dice.sample(enabled, CHANGED)
        absent = [each for each in drawn if each not in absent][: CHANGED // 2]
        left_out = set(map(id, absent))
        lines = (
            f"{each.text}\n" if each.enabled else f"#{each.text}\n"
            for each in statements
            if id(each) not in left_out
        )
        yield "".join(lines).encode()


def _used(chain: Contender) -> Cost:
    """`command` is all that this process has started and waited for, with what they have."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    running = {each.name: each.cpu_seconds() for each in chain.processes}
    return running | {"command": usage.ru_utime + usage.ru_stime}


def _cost(chain: Contender, apply: Callable[[], None]) -> Cost:
    before = _used(chain)
    apply()
    time.sleep(SETTLE_SECONDS)
    return {name: seconds - before[name] for name, seconds in _used(chain).items()}


@contextmanager
def _changing(engine: str, rules: RuleSet, stored: bool) -> Iterator[Callable[[], Cost]]:
    """A live chain with these rules in a file, or in a stored set. Yields what changes them."""
    with _idle_wires() as wires:
        (folder := wires.folder / "rules").mkdir()
        for name, tables in rules.tables.items():
            (folder / name).write_bytes(b"\n".join(tables))
        editions, path = _editions(rules), folder / "all.rules"
        path.write_bytes(next(editions))
        step = {"engine": engine, "mode": "ips", "rules": [] if stored else [str(folder)]}
        with traffic.chain(wires, step, home_net=_HOME_NET) as chain:
            if stored:
                chain.command("rules", "import", _SET, folder)
                chain.reload([{"inspect": step | {"rules": [_SET]}}])

            def change() -> Cost:
                path.write_bytes(next(editions))
                if not stored:
                    return _cost(chain, partial(chain.reload, [{"inspect": step}]))
                chain.command("rules", "update", _SET)
                return _cost(chain, partial(chain.command, "rules", "apply", _SET))

            yield change


def _cold_start(engine: str, rules: RuleSet) -> Cost:
    with _idle_wires() as wires, peers.STOCK[engine](wires, rules, {}) as peer:
        return {each.name: each.cpu_seconds() for each in peer.processes}


def _measure(engine: str, ways: dict[str, bool], options: Options, report: Report) -> None:
    """`ways` has the name of each result, and whether its rules are stored. The first leads."""
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        rules = workloads.rule_set(workloads.rules(Path(scratch), engine))
    peer, title = f"{next(iter(ways))}_peer", engine.title()
    with ExitStack() as stack:
        options.progress(f"Starting Tandem with {title}", 0, None)
        runs = {name: stack.enter_context(_changing(engine, rules, ways[name])) for name in ways}
        runs[peer] = partial(_cold_start, engine, rules)
        costs = interleave(f"a change to {title}'s rules", options, runs)
    totals = {name: [sum(cost.values()) for cost in each] for name, each in costs.items()}
    for name, stored in ways.items():
        command = "rules apply" if stored else "reload"
        about = f"CPU-seconds for `tandem {command}` of {CHANGED} changed rules, with {title}"
        report.add(name, about, totals[name], ratio(totals[peer], totals[name]))
        own = (cost["command"] for cost in costs[name])
        report.add(f"{name}_command", "of those, the command's and its validation's", own)
    report.add(peer, f"CPU-seconds for a cold start of stock {title}", totals[peer])


def run(options: Options, report: Report) -> None:
    """A ratio says how many such changes cost as much as one cold start."""
    _measure("suricata", {"rule_change": False, "rule_change_stored": True}, options, report)
    try:
        snort_setup.find(hooked=False)
    except UnavailableError as error:
        report.skipped["rule_change_snort"] = str(error)
    else:
        _measure("snort", {"rule_change_snort": False}, options, report)
