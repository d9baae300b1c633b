"""Keeps the latest status of every live chain, and its counters for rates and charts."""

import logging
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import pairwise

from appliance.chain.replies import Paths
from appliance.core import log
from appliance.core.errors import TandemError
from appliance.runtime import fail_open
from appliance.runtime.instance import Instance, Record, running
from appliance.runtime.status import ChainStatus, Rates
from appliance.service import health

LOOK_SECONDS = 1
"""Between the starts of two looks at a chain, whether or not the first has ended."""
LOOKS_MAX = 4
"""At one chain at once."""
FINE_SECONDS, COARSE_SECONDS = 3, 60
"""Between the points of the charts."""
WAIT_SECONDS_MAX = 30
"""How long a packet may have waited for its verdict when its step fails open."""

_PATH_BYTES = {path: f"{path}_bytes" for path in Paths.model_fields}
"""Their names in Rates."""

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
    fine: deque[_Sample] = field(default_factory=lambda: deque(maxlen=3600 // FINE_SECONDS))
    coarse: deque[_Sample] = field(default_factory=lambda: deque(maxlen=86400 // COARSE_SECONDS))
    failed_open: deque[tuple[str, Period]] = field(default_factory=lambda: deque(maxlen=10_000))
    """A worker, and when the packets came that its step may have passed with no verdict."""


@dataclass
class _Watch:
    """The looks at one chain, which have threads of their own so that no other chain waits."""

    log: log.Recurring
    latest: ChainStatus | None = None
    began: float = float("-inf")
    record: Record | None = None
    """When the look began that gave `latest`, or found the chain gone, and what it went by."""
    looks: int = 0
    """Those that have not ended."""


_histories: dict[str, _History] = {}
_watches: dict[str, _Watch] = {}
_lock = threading.Condition()
_logger = logging.getLogger(__name__)


def _sample(status: ChainStatus) -> _Sample:
    counts = Counter(
        packets_in=status.packets_in,
        packets_out=status.packets_out,
        bytes_in=status.bytes_in,
        dropped=sum(status.dropped.values()),
        inspected=0,
        bypassed=0,
    )
    paths = status.paths.by_name() if status.paths else {}
    counts.update({_PATH_BYTES[name]: each.bytes for name, each in paths.items()})
    for step in status.steps:
        counts.update(step.charted())
    return _Sample(time.time(), counts, status.flows.active, fail_open.passed(status))


def _rates(before: _Sample, after: _Sample) -> Rates:
    """A count that has fallen is a new front end's. But a packet that waits in a step moves from
    the front end's path to the engine's when it gets there, so the paths go by their sum."""
    seconds = max(after.time - before.time, 1e-3)
    old, new = before.counts, after.counts
    grown = {name: new[name] - (old[name] if new[name] >= old[name] else 0) for name in new}
    is_same = new["bytes_in"] >= old["bytes_in"]
    for name in new.keys() & _PATH_BYTES.values():
        grown[name] = max(new[name] - old[name], 0) if is_same else new[name]
    each_second = {name: round(count / seconds, 2) for name, count in grown.items()}
    return Rates(time=after.time, flows=after.flows, **each_second)


def _record(status: ChainStatus) -> None:
    history, sample = _histories.setdefault(status.name, _History()), _sample(status)
    last = history.fine[-1] if history.fine else _Sample(0, Counter(), 0, {})
    for worker, count in sample.passed_open.items():
        if count != last.passed_open.get(worker):
            history.failed_open.append((worker, (last.time - WAIT_SECONDS_MAX, sample.time)))
    for samples, seconds in ((history.fine, FINE_SECONDS), (history.coarse, COARSE_SECONDS)):
        if not samples or sample.time - samples[-1].time >= seconds - LOOK_SECONDS / 2:
            samples.append(sample)
    if len(history.fine) > 1:
        status.rates = _rates(history.fine[-2], history.fine[-1])


def _watch(name: str) -> _Watch:
    if name not in _watches:
        _watches[name] = _Watch(log.Recurring(_logger, f"reading the status of {name}"))
    return _watches[name]


def _status(instance: Instance, watch: _Watch) -> ChainStatus | None:
    try:
        status = health.of(instance)
    except Exception as error:
        if not Instance.open(instance.folder).record.ready:  # it has just gone down
            return None
        watch.log.failed(error)
        return health.unreadable(instance, error)
    watch.log.succeeded()
    return status


def _look(instance: Instance, watch: _Watch, began: float) -> None:
    """`began` is from before the instance's record was read."""
    status = None
    try:
        status = _status(instance, watch)
    finally:
        with _lock:
            watch.looks -= 1
            _lock.notify_all()
            if began > watch.began:
                watch.latest, watch.began, watch.record = status, began, instance.record
                if status and status.has_counters:
                    _record(status)


def _begin_look(instance: Instance, watch: _Watch, began: float) -> None:
    if watch.looks < LOOKS_MAX:
        watch.looks += 1
        threading.Thread(target=_look, args=(instance, watch, began), daemon=True).start()


def look_at_all() -> None:
    """Does not wait for what the looks find."""
    began = time.monotonic()
    live = {each.record.name: each for each in running()}
    with _lock:
        for name in _watches.keys() - live.keys():
            del _watches[name]
        for name, instance in live.items():
            _begin_look(instance, _watch(name), began)


def statuses() -> list[ChainStatus]:
    """As `tandem status` gives them, with `rates` for each second. Only a chain that is new or has
    been changed since the last look is waited for, so a change that has ended shows at once."""
    began, live = time.monotonic(), running()
    with _lock:
        watches = [_watch(each.record.name) for each in live]
        awaited = []
        for instance, watch in zip(live, watches, strict=True):
            if watch.latest is None or watch.record != instance.record:
                _begin_look(instance, watch, began)
                awaited.append(watch)
        _lock.wait_for(lambda: all(each.began >= began or not each.looks for each in awaited))
        return [each.latest for each in watches if each.latest]


def series(chain: str, seconds: int) -> list[Rates]:
    with _lock:
        history = _histories.get(chain, _History())
        samples = list(history.fine if seconds <= 3600 else history.coarse)
    recent = [each for each in samples if each.time >= time.time() - seconds]
    return [_rates(*pair) for pair in pairwise(recent)]


def fail_open_periods(chain: str, worker: str) -> list[Period]:
    """When a drop in this worker's alerts is unconfirmed."""
    began = time.monotonic()
    for instance in running():
        if instance.record.name == chain and fail_open.is_possible(instance):
            with _lock:
                (watch := _watch(chain)).looks += 1
            _look(instance, watch, began)
    with _lock:
        history = _histories.get(chain, _History())
        seen = [period for name, period in history.failed_open if name == worker]
    return seen + ([(0, end)] if (end := fail_open.unconfirmed_until(chain).get(worker)) else [])


def start() -> None:
    def run() -> None:
        reading = log.Recurring(_logger, "listing the chains")
        while True:
            try:
                look_at_all()
                reading.succeeded()
            except (TandemError, OSError) as error:
                reading.failed(error)
            time.sleep(LOOK_SECONDS)

    threading.Thread(target=run, daemon=True).start()
