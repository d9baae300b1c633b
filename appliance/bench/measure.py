"""What every benchmark shares: runs, their interleaving, and their summary."""

import shutil
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from appliance.core.errors import TandemError
from appliance.service.replay import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    rounds: int
    packets: int
    progress: Progress
    alerts: int = 5_000_000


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


@dataclass
class Report:
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each could not run."""

    def add_rate(self, name: str, about: str, runs: list[Run], peer: list[Run] | None) -> None:
        rates = [run.per_cpu_second for run in runs]
        self.results[name] = {
            "description": f"packets for each CPU-second, {about}",
            "value": spread(rates),
            "packets_per_second": spread(run.per_second for run in runs),
            "packets_delivered": [run.delivered for run in runs],
            "cpu_microseconds_per_packet": {
                process: spread(1e6 * run.cpu_seconds[process] / run.delivered for run in runs)[
                    "median"
                ]
                for process in runs[0].cpu_seconds
            },
        }
        if peer:
            self.results[name]["ratio"] = ratio(rates, (run.per_cpu_second for run in peer))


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


def spread(values: Iterable[float]) -> dict[str, float]:
    ordered = sorted(values)
    figures = {"median": statistics.median(ordered), "min": ordered[0], "max": ordered[-1]}
    return {name: round(value, 3) for name, value in figures.items()}


def ratio(ours: Iterable[float], theirs: Iterable[float]) -> dict[str, float]:
    """Round by round."""
    return spread(a / b for a, b in zip(ours, theirs, strict=True))
