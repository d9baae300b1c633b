"""Reads every live chain's counters now and then, for rates and charts."""

import logging
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from appliance.core import log
from appliance.core.errors import TandemError
from appliance.runtime import fail_open
from appliance.runtime.instance import running
from appliance.runtime.status import ChainStatus, Rates
from appliance.service import health

PERIOD_SECONDS, COARSE_SECONDS = 3, 60
WAIT_SECONDS_MAX = 30
"""How long a packet may have waited for its verdict when its step fails open."""

Period = tuple[float, float]


@dataclass(frozen=True)
class _Sample:
    time: float
    counts: Counter[str]
    """By their names in Rates."""
    flows: int
    passed_open: dict[str, int]
    """By worker."""


@dataclass
class _History:
    fine: deque[_Sample] = field(default_factory=lambda: deque(maxlen=3600 // PERIOD_SECONDS))
    coarse: deque[_Sample] = field(default_factory=lambda: deque(maxlen=86400 // COARSE_SECONDS))
    failed_open: deque[tuple[str, Period]] = field(default_factory=lambda: deque(maxlen=10_000))
    """A worker, and when the packets came that its step may have passed with no verdict."""


_histories: dict[str, _History] = {}
_latest: list[ChainStatus] = []
_taken = float("-inf")
_lock = threading.Lock()


def _sample(status: ChainStatus) -> _Sample:
    counts = Counter(
        packets_in=status.packets_in,
        packets_out=status.packets_out,
        bytes_in=status.bytes_in,
        dropped=sum(status.dropped.values()),
        inspected=0,
        bypassed=0,
    )
    for step in status.steps:
        counts.update(step.charted())
    return _Sample(time.time(), counts, status.flows.active, fail_open.passed(status))


def _rates(before: _Sample, after: _Sample) -> Rates:
    """A count that has fallen is a new front end's."""
    seconds = max(after.time - before.time, 1e-3)
    old, new = before.counts, after.counts
    grown = {name: new[name] - (old[name] if new[name] >= old[name] else 0) for name in new}
    each_second = {name: round(count / seconds, 2) for name, count in grown.items()}
    return Rates(time=after.time, flows=after.flows, **each_second)


def _record(status: ChainStatus) -> None:
    history, sample = _histories.setdefault(status.name, _History()), _sample(status)
    last = history.fine[-1] if history.fine else _Sample(0, Counter(), 0, {})
    for worker, count in sample.passed_open.items():
        if count != last.passed_open.get(worker):
            history.failed_open.append((worker, (last.time - WAIT_SECONDS_MAX, sample.time)))
    for samples, seconds in ((history.fine, PERIOD_SECONDS - 1), (history.coarse, COARSE_SECONDS)):
        if not samples or sample.time - samples[-1].time >= seconds:
            samples.append(sample)
    if len(history.fine) > 1:
        status.rates = _rates(history.fine[-2], history.fine[-1])


def statuses(age_seconds: float = 1) -> list[ChainStatus]:
    """As `tandem status` gives them, with `rates` for each second."""
    global _latest, _taken
    with _lock:
        if time.monotonic() - _taken > age_seconds:
            found = []
            for instance in running():
                with suppress(FileNotFoundError):  # it has just gone down
                    found.append(health.of(instance))
            for status in (each for each in found if each.has_counters):
                _record(status)
            _latest, _taken = found, time.monotonic()
        return _latest


def series(chain: str, seconds: int) -> list[Rates]:
    with _lock:
        history = _histories.get(chain, _History())
        samples = list(history.fine if seconds <= 3600 else history.coarse)
    recent = [each for each in samples if each.time >= time.time() - seconds]
    return [_rates(*pair) for pair in pairwise(recent)]


def fail_open_periods(chain: str, worker: str) -> list[Period]:
    """When a drop in this worker's alerts is unconfirmed."""
    if any(each.record.name == chain and fail_open.is_possible(each) for each in running()):
        statuses(0)
    with _lock:
        history = _histories.get(chain, _History())
        seen = [period for name, period in history.failed_open if name == worker]
    return seen + ([(0, end)] if (end := fail_open.unconfirmed_until(chain).get(worker)) else [])


def start() -> None:
    def run() -> None:
        reading = log.Recurring(logging.getLogger(__name__), "reading the chains' counters")
        while True:
            try:
                statuses()
                reading.succeeded()
            except (TandemError, OSError) as error:
                reading.failed(error)
            time.sleep(PERIOD_SECONDS)

    threading.Thread(target=run, daemon=True).start()
