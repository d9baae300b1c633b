"""Logs the drops that the switch counts. It keeps no packet of those, so they have no addresses."""

import fcntl
import json
import logging
import os
import time
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from appliance.alerts import event_logs
from appliance.core import log, paths
from appliance.runtime import counters, survey
from appliance.runtime.instance import SWITCH, Instance

PERIOD_SECONDS = 5

_logger = logging.getLogger(__name__)


class _Logged(BaseModel):
    """The switch's counts when they were last read."""

    time: datetime | None = None
    switch: list[int] = []
    """Its process ID."""
    counts: dict[str, int] = {}


def _eve_time(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def _record(reason: str, packets: int, since: datetime, now: datetime) -> str:
    drop = {"reason": reason, "packets": packets, "end": _eve_time(now), "left_out": True}
    return json.dumps({"timestamp": _eve_time(since), "event_type": "drop", "drop": drop}) + "\n"


def growth(before: dict[str, int], now: dict[str, int], restarted: bool) -> Counter[str]:
    """A count falls when a port is removed, or when a new switch starts it again from 0."""
    kept = {name: n for name, n in before.items() if not restarted or n <= now.get(name, 0)}
    return Counter(now) - Counter(kept)


def _append(chain: str, lines: str) -> None:
    folder = paths.events_dir() / chain
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = event_logs.log_path(folder, SWITCH)
    with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(lines)


def log_new(instance: Instance) -> None:
    """Those since the last call, by whichever process. Raises OSError."""
    with (instance.folder / "edge-drops.json").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not (switch := survey.ask_switch_counters(instance)):
            return
        file.seek(0)
        try:
            last = _Logged.model_validate_json(file.read())
        except ValidationError:  # it is new
            last = _Logged()
        now, counts = datetime.now(UTC), counters.edge_drops(instance, switch)
        pids = [each.pid for each in instance.processes(SWITCH)]
        grown = growth(last.counts, counts, restarted=pids != last.switch)
        if grown and instance.record.chain.drop_log:
            records = (_record(*each, last.time or now, now) for each in grown.items())
            _append(instance.record.name, "".join(records))
        file.truncate(0)
        file.write(_Logged(time=now, switch=pids, counts=counts).model_dump_json())


def log_last(instance: Instance) -> list[str]:
    """As a chain stops. Returns warnings."""
    try:
        log_new(instance)
    except OSError as error:
        return [f"the switch's last drops are not in the drop log: {error}"]
    return []


def keep_logging(folder: Path) -> None:
    logging_drops = log.Recurring(_logger, "logging the switch's drops")
    while True:
        time.sleep(PERIOD_SECONDS)
        try:
            log_new(Instance.open(folder))
        except Exception as error:  # nothing would start this thread again
            logging_drops.failed(error)
        else:
            logging_drops.succeeded()
