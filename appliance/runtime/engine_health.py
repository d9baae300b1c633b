"""What an engine's own statistics mean for the operator: what it skipped, why, and the cure.

dataplane/lib/link/engine_stats.h defines the statistics. A worker need not report them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from appliance.chain.replies import Account
from appliance.chain.steps.inspect import Inspect
from appliance.chain.steps.status import EngineReport, Worker
from appliance.functions.engines import ENGINES
from appliance.runtime.instance import Instance

RECENT_SECONDS = 60
NEARLY_FULL = 0.9

_HARMFUL = {
    "memory": "ran out of memory, so traffic was dropped or not inspected",
    "flows_evicted": "forgot open connections to make room for new ones",
    "gaps": "skipped parts of TCP streams that it did not receive or could not keep",
    "alerts_lost": "lost alerts, because too many rules matched one packet",
}
"""The other counts, `depth` and `parser_errors`, rise with ordinary traffic on a sound chain."""


@dataclass(frozen=True)
class _Cures:
    """For the workers of one inspect step."""

    settings: Inspect
    instance: Instance

    def _own_limits(self) -> str:
        """An option that sets a limit takes the place of the one that follows from memory_mb."""
        options = self.settings.options.items()
        keys = [key for key, value in options if "memcap" in f"{key} {value}"]
        return (
            f". The step's options set limits of their own, so raise those too: {', '.join(keys)}"
            if keys
            else ""
        )

    def of(self, cause: str) -> str:
        in_guests = self.instance.record.runtime == "vm"
        sizes = "memory_mb and guest_memory_mb" if in_guests else "memory_mb"
        more_memory = f"its step's {sizes}, or add workers{self._own_limits()}"
        if cause == "memory":
            return f"Raise {more_memory}"
        if cause == "flows_evicted":
            return f"Raise the chain's max_flows or {more_memory}"
        if cause == "alerts_lost":
            return f"Raise {ENGINES[self.settings.engine].ALERT_QUEUE} in its step's options"
        if self.instance.is_replay:
            return "Unless memory ran out, the capture lacks them or an earlier step dropped them"
        return (
            "Check that every packet of a connection crosses the chain, and add workers if the "
            "step is overloaded"
        )


def _workers(instance: Instance, account: Account) -> Iterator[tuple[Worker, _Cures]]:
    for index, step in instance.record.chain.inspect_steps():
        yield from ((worker, _Cures(step, instance)) for worker in account.steps[index].workers)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _problems(name: str, report: EngineReport, cures: _Cures) -> Iterator[str]:
    skipped, ages = report.skipped, report.skipped_seconds_ago
    for cause, harm in _HARMFUL.items():
        if skipped.get(cause) and ages.get(cause, RECENT_SECONDS) < RECENT_SECONDS:
            when = f"{_times(skipped[cause])}, last {ages[cause]} s ago"
            yield f"{name} {harm} ({when}). {cures.of(cause)}"
    for pool, size in report.memory.items():
        if size.limit and size.used > NEARLY_FULL * size.limit:
            share = size.used / size.limit
            yield f"{name} has used {share:.0%} of its memory for {pool}. {cures.of('memory')}"


def add_problems(instance: Instance, account: Account) -> list[str]:
    """Gives each inspecting worker of a live chain its `problems`, and returns them all."""
    found = []
    for worker, cures in _workers(instance, account):
        worker.problems = list(_problems(worker.name, worker.engine or EngineReport(), cures))
        found += worker.problems
    return found


def warnings(instance: Instance, account: Account) -> list[str]:
    """For a replay, where it does not matter how long ago an engine skipped something."""
    return [
        f"{worker.name} {harm} ({_times(count)}). {cures.of(cause)}"
        for worker, cures in _workers(instance, account)
        for cause, harm in _HARMFUL.items()
        if worker.engine and (count := worker.engine.skipped.get(cause))
    ]
