"""Reads every live chain's counters now and then, for rates and charts."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from appliance.core.errors import TandemError
from appliance.runtime import fail_open
from appliance.service import chains, health

PERIOD_SECONDS, COARSE_SECONDS = 3, 60
DOUBT_SECONDS = 30
"""How long before it is passed unjudged a packet may have arrived."""

Status = dict[str, Any]


@dataclass
class _History:
    fine: deque[Status] = field(default_factory=lambda: deque(maxlen=3600 // PERIOD_SECONDS))
    coarse: deque[Status] = field(default_factory=lambda: deque(maxlen=86400 // COARSE_SECONDS))
    doubts: deque[tuple[str, float, float]] = field(default_factory=lambda: deque(maxlen=10_000))
    """A worker, and the times between which its step may have let packets pass unjudged."""


_histories: dict[str, _History] = {}
_latest: list[Status] = []
_taken = float("-inf")
_lock = threading.Lock()


def _sample(status: Status) -> Status:
    inspecting = [step for step in status["steps"] if "inspected" in step]
    return {
        "time": time.time(),
        "counts": {
            "packets_in": status["packets_in"],
            "packets_out": status["packets_out"],
            "bytes_in": status["bytes_in"],
            "dropped": sum(status["dropped"].values()),
            **{name: sum(step[name] for step in inspecting) for name in ("inspected", "bypassed")},
        },
        "flows": status["flows"]["active"],
        "unjudged": fail_open.unjudged(status),
    }


def _rates(before: Status, after: Status) -> Status:
    """A count that has fallen is a new front end's."""
    seconds = max(after["time"] - before["time"], 1e-3)
    old, new = before["counts"], after["counts"]
    grown = {name: new[name] - (old[name] if new[name] >= old[name] else 0) for name in new}
    return {"time": after["time"], "flows": after["flows"]} | {
        name: round(count / seconds, 2) for name, count in grown.items()
    }


def _record(status: Status) -> None:
    history, sample = _histories.setdefault(status["name"], _History()), _sample(status)
    last: Status = history.fine[-1] if history.fine else {"time": 0, "unjudged": {}}
    for worker, count in sample["unjudged"].items():
        if count and count != last["unjudged"].get(worker):
            history.doubts.append((worker, last["time"] - DOUBT_SECONDS, sample["time"]))
    for samples, seconds in ((history.fine, PERIOD_SECONDS - 1), (history.coarse, COARSE_SECONDS)):
        if not samples or sample["time"] - samples[-1]["time"] >= seconds:
            samples.append(sample)
    if len(history.fine) > 1:
        status["rates"] = _rates(history.fine[-2], history.fine[-1])


def statuses(age_seconds: float = 1) -> list[Status]:
    """As `tandem status` gives them, with `rates` for each second."""
    global _latest, _taken
    with _lock:
        if time.monotonic() - _taken > age_seconds:
            found = []
            for instance in chains.running():
                with suppress(FileNotFoundError):  # it has just gone down
                    found.append(health.of(instance))
            for status in (each for each in found if "packets_in" in each):
                _record(status)
            _latest, _taken = found, time.monotonic()
        return _latest


def series(chain: str, seconds: int) -> list[Status]:
    with _lock:
        history = _histories.get(chain, _History())
        samples = list(history.fine if seconds <= 3600 else history.coarse)
    recent = [each for each in samples if each["time"] >= time.time() - seconds]
    return [_rates(*pair) for pair in pairwise(recent)]


def doubtful_times(chain: str, worker: str) -> list[tuple[float, float]]:
    if any(each.record.name == chain and fail_open.fails_open(each) for each in chains.running()):
        statuses(0)
    with _lock:
        seen = [each[1:] for each in _histories.get(chain, _History()).doubts if each[0] == worker]
    return seen + ([(0, end)] if (end := fail_open.kept(chain).get(worker)) else [])


def start() -> None:
    def run() -> None:
        while True:
            with suppress(TandemError, OSError):
                statuses()
            time.sleep(PERIOD_SECONDS)

    threading.Thread(target=run, daemon=True).start()
