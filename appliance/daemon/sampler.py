"""Keeps the latest status of every live chain, and its counters for rates and charts."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from appliance.core import log
from appliance.core.errors import TandemError
from appliance.daemon import rate_history
from appliance.daemon.rate_history import History
from appliance.runtime import fail_open
from appliance.runtime.instance import Instance, Record, running
from appliance.runtime.status import ChainStatus, Rates
from appliance.service import health

LOOK_SECONDS = 1
"""Between the starts of two looks at a chain, whether or not the first has ended."""
LOOKS_MAX = 4
"""At one chain at once."""
SAVE_SECONDS = 300
"""So much of the charts is lost if the controller is killed."""
WAIT_SECONDS_MAX = 30
"""How long a packet may have waited for its verdict when its step fails open."""

Period = tuple[float, float]


@dataclass
class _Openings:
    """When a chain's steps have failed open."""

    time: float = 0
    passed: dict[str, int] = field(default_factory=dict)
    """By worker, as last read at that time."""
    periods: deque[tuple[str, Period]] = field(default_factory=lambda: deque(maxlen=10_000))
    """A worker, and when the packets came that its step may have passed with no verdict."""

    def add(self, passed: dict[str, int], now: float) -> None:
        for worker, count in passed.items():
            if count != self.passed.get(worker):
                self.periods.append((worker, (self.time - WAIT_SECONDS_MAX, now)))
        self.time, self.passed = now, passed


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


_histories: dict[str, History] = {}
_openings: dict[str, _Openings] = {}
_watches: dict[str, _Watch] = {}
_lock = threading.Condition()
_logger = logging.getLogger(__name__)


def _record(status: ChainStatus) -> None:
    status.time = now = time.time()
    history = _histories.setdefault(status.name, History())
    history.add(status, now)
    if rates := history.latest():
        status.rates = rates
    if status.has_counters:
        _openings.setdefault(status.name, _Openings()).add(fail_open.passed(status), now)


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
                if status:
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
            _histories.get(name, History()).interrupt()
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
        return _histories.get(chain, History()).series(seconds, time.time())


def fail_open_periods(chain: str, worker: str) -> list[Period]:
    """When a drop in this worker's alerts is unconfirmed."""
    began = time.monotonic()
    for instance in running():
        if instance.record.name == chain and fail_open.is_possible(instance):
            with _lock:
                (watch := _watch(chain)).looks += 1
            _look(instance, watch, began)
    with _lock:
        openings = _openings.get(chain, _Openings())
        seen = [period for name, period in openings.periods if name == worker]
    return seen + ([(0, end)] if (end := fail_open.unconfirmed_until(chain).get(worker)) else [])


def save() -> None:
    """Keep the charts for the next controller, but for those of chains that are long gone."""
    oldest = time.time() - rate_history.DAY
    with _lock:
        samples = {
            name: (list(each.fine), list(each.coarse))
            for name, each in _histories.items()
            if each.fine and each.fine[-1].time >= oldest
        }
    try:
        rate_history.save(samples)
    except OSError as error:
        _logger.warning("the charts' history cannot be saved: %s", error)


def start() -> None:
    def run() -> None:
        reading = log.Recurring(_logger, "listing the chains")
        saved = time.monotonic()
        while True:
            try:
                look_at_all()
                reading.succeeded()
            except (TandemError, OSError) as error:
                reading.failed(error)
            if time.monotonic() - saved >= SAVE_SECONDS:
                save()
                saved = time.monotonic()
            time.sleep(LOOK_SECONDS)

    with _lock:
        _histories.update(rate_history.load())
    threading.Thread(target=run, daemon=True).start()
