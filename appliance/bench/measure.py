"""What every benchmark shares: runs, their interleaving, and their summary."""

import shutil
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from appliance.bench.results import Measurement, Spread
from appliance.core.errors import TandemError
from appliance.core.progress import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    rounds: int
    packets: int
    progress: Progress
    alerts: int = 5_000_000
    records: int = 5_000_000


class UnavailableError(TandemError):
    """This host lacks something that a measurement needs."""


@dataclass(frozen=True)
class Run:
    delivered: int
    """Packets or bytes."""
    seconds: float
    cpu_seconds: dict[str, float]

    @property
    def per_second(self) -> float:
        return self.delivered / self.seconds

    @property
    def per_cpu_second(self) -> float:
        return self.delivered / max(sum(self.cpu_seconds.values()), 0.01)


@dataclass(frozen=True)
class Costs:
    memory_mb: int
    start_seconds: float


@dataclass
class Report:
    results: dict[str, Measurement] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each could not run."""

    def add(
        self, name: str, description: str, values: Iterable[float], ratio: Spread | None = None
    ) -> None:
        self.results[name] = Measurement(description=description, value=spread(values), ratio=ratio)

    def add_rate(
        self,
        name: str,
        about: str,
        runs: list[Run],
        peer: list[Run] | None,
        costs: Costs | None = None,
        *,
        idle_share: float | None = None,
        alerts: int | None = None,
        sent_each_round: int | None = None,
    ) -> None:
        def microseconds(process: str) -> float:
            return spread(1e6 * run.cpu_seconds[process] / run.delivered for run in runs).median

        rates = [run.per_cpu_second for run in runs]
        self.results[name] = Measurement(
            description=f"packets for each CPU-second, {about}",
            value=spread(rates),
            packets_per_second=spread(run.per_second for run in runs),
            packets_delivered=[run.delivered for run in runs],
            cpu_microseconds_per_packet={each: microseconds(each) for each in runs[0].cpu_seconds},
            ratio=ratio(rates, (run.per_cpu_second for run in peer)) if peer else None,
            memory_mb=costs.memory_mb if costs else None,
            start_seconds=costs.start_seconds if costs else None,
            idle_share_of_a_core=idle_share,
            alerts=alerts,
            packets_sent_each_round=sent_each_round,
        )

    def add_beside(self, name: str, of: str, runs: list[Run], peer: list[Run], label: str) -> None:
        """The result `of`, which has these runs, with its ratio to another peer."""
        result = self.results[of]
        beside = ratio(*([run.per_cpu_second for run in each] for each in (runs, peer)))
        changes = {"description": f"{result.description}; beside {label}", "ratio": beside}
        self.results[name] = result.model_copy(update=changes)


def require_programs(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        raise UnavailableError(f"{' and '.join(missing)} is not installed")


@contextmanager
def optional() -> Iterator[None]:
    """For looking up a program that the operator may not have supplied."""
    try:
        yield
    except TandemError as error:
        raise UnavailableError(str(error)) from None


def interleave(
    title: str, options: Options, contenders: Mapping[str, Callable[[], T]]
) -> dict[str, list[T]]:
    """Each round runs every contender once, and every other round backwards."""
    runs: dict[str, list[T]] = {name: [] for name in contenders}
    for done in range(options.rounds):
        options.progress(f"Measuring {title}", done, options.rounds)
        for name in list(contenders)[:: -1 if done % 2 else 1]:
            runs[name].append(contenders[name]())
    return runs


def spread(values: Iterable[float]) -> Spread:
    ordered = sorted(values)
    median, low, high = statistics.median(ordered), ordered[0], ordered[-1]
    return Spread(median=round(median, 3), min=round(low, 3), max=round(high, 3))


def ratio(ours: Iterable[float], theirs: Iterable[float]) -> Spread:
    """Round by round."""
    return spread(a / b for a, b in zip(ours, theirs, strict=True))
