"""The last day of each chain's counters, from which its rates and charts are made.

A rate is only ever taken between two samples of one stretch. A stretch ends when the counters
cannot be read, start again from 0, or go unread for a while. A chart has a gap there.
"""

import logging
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter

from appliance.chain.drop_reasons import is_fault
from appliance.chain.plan import FRONT
from appliance.core import files, paths
from appliance.runtime.instance import SWITCH
from appliance.runtime.status import ChainStatus, Rates

FINE_SECONDS, COARSE_SECONDS = 3, 60
"""Between the points of the last hour, and of the last day."""
HOUR, DAY = 3600, 86400
UNREAD_SECONDS_MAX = 10
"""A longer time without a reading ends a stretch."""

_EARLY_SECONDS = 0.5
"""Readings come about once a second, so one that is this early is the nearest."""
_COUNTING_PROGRAMS = (FRONT, f"{FRONT}-guest", SWITCH)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Sample:
    time: float
    stretch: float
    """The time of its first sample."""
    counts: dict[str, int]
    """By their names in Rates."""
    flows: int


def _counts(status: ChainStatus) -> dict[str, int]:
    counts = Counter(
        packets_in=status.packets_in,
        packets_out=status.packets_out,
        bytes_in=status.bytes_in,
        dropped=sum(status.dropped.values()),
        ended=sum(count for reason, count in status.dropped.items() if not is_fault(reason)),
        inspected=0,
        bypassed=0,
    )
    if status.bytes_out is not None:
        counts["bytes_out"] = status.bytes_out
    by_path = status.paths.by_name() if status.paths else {}
    counts.update({f"{name}_bytes": each.bytes for name, each in by_path.items()})
    for step in status.steps:
        counts.update(step.charted())
    return dict(counts)


def _rates(before: Sample, after: Sample) -> Rates:
    """A count may fall within a stretch: a packet that waits in a step moves from the front end's
    path to the engine's, and an edit takes a step's counts away with the step."""
    seconds = max(after.time - before.time, 1e-3)
    each_second = {
        name: round(max(count - before.counts[name], 0) / seconds, 2)
        for name, count in after.counts.items()
        if name in before.counts
    }
    return Rates(time=after.time, seconds=round(seconds, 3), flows=after.flows, **each_second)


@dataclass
class History:
    """One chain's."""

    fine: deque[Sample] = field(default_factory=deque)
    coarse: deque[Sample] = field(default_factory=deque)
    _last: Sample | None = None
    """The latest reading, while its stretch goes on."""
    _sources: tuple[object, ...] = ()
    """What kept the counts of that reading."""

    def interrupt(self) -> None:
        """End the stretch, at the last of its fine samples."""
        if self.fine and (not self.coarse or self.coarse[-1].time < self.fine[-1].time):
            self.coarse.append(self.fine[-1])
        self._last = None

    def add(self, status: ChainStatus, now: float) -> None:
        if not status.has_counters:
            self.interrupt()
            return
        pids = (each.pid for each in status.processes if each.name in _COUNTING_PROGRAMS)
        sources = (*pids, status.bytes_out is None)  # the switch's counts are in or out
        if (last := self._last) and (
            sources != self._sources
            or status.bytes_in < last.counts["bytes_in"]  # a guest has restarted its front end
            or not 0 <= now - last.time <= UNREAD_SECONDS_MAX
        ):
            self.interrupt()
        stretch = self._last.stretch if self._last else now
        sample = Sample(now, stretch, _counts(status), status.flows.active)
        self._last, self._sources = sample, sources
        for samples, step, span in (
            (self.fine, FINE_SECONDS, HOUR),
            (self.coarse, COARSE_SECONDS, DAY),
        ):
            while samples and samples[-1].time > now:  # the clock was set back
                samples.pop()
            if stretch == now or now - samples[-1].time >= step - _EARLY_SECONDS:
                samples.append(sample)
            while samples[0].time < now - span - step:
                samples.popleft()

    def latest(self) -> Rates | None:
        """None until the present stretch has two samples."""
        if self._last and len(self.fine) > 1 and self.fine[-2].stretch == self._last.stretch:
            return _rates(self.fine[-2], self.fine[-1])
        return None

    def series(self, seconds: int, now: float) -> list[Rates]:
        samples = list(self.fine if seconds <= HOUR else self.coarse)
        if samples and self.fine and self.fine[-1].time > samples[-1].time:
            samples.append(self.fine[-1])
        return [
            _rates(before, after)
            for before, after in pairwise(samples)
            if before.stretch == after.stretch and after.time >= now - seconds
        ]


Samples = dict[str, tuple[list[Sample], list[Sample]]]
"""Each chain's fine and coarse ones."""


def _path() -> Path:
    return paths.state_dir() / "rates.json"


def save(samples: Samples) -> None:
    files.write(_path(), TypeAdapter(Samples).dump_json(samples), 0o600, durable=False)


def load() -> dict[str, History]:
    """What an earlier controller has saved."""
    try:
        saved = TypeAdapter(Samples).validate_json(_path().read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        _log.warning("%s cannot be read, so the charts start empty: %s", _path(), error)
        return {}
    found = {name: History(deque(fine), deque(coarse)) for name, (fine, coarse) in saved.items()}
    for history in found.values():
        history.interrupt()
    return found
