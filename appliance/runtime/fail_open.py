"""Tells when a drop is unconfirmed: a worker said to drop a packet, but its step may have failed
open and passed the packet before that verdict came."""

import json
import logging
import time
from pathlib import Path

from appliance.chain.replies import Account
from appliance.core import files, paths
from appliance.runtime import counters
from appliance.runtime.instance import Instance

_log = logging.getLogger(__name__)


def is_possible(instance: Instance) -> bool:
    record = instance.record
    return bool(record.steps) and any(step.settings.fails_open() for step in record.chain.steps)


def passed(account: Account) -> dict[str, int]:
    """For each worker whose step has failed open, the packets that the step has passed so."""
    return {
        worker.name: count
        for step in account.steps
        if (count := step.passed_open())
        for worker in step.workers
    }


def _path(chain: str) -> Path:
    return paths.state_dir() / "doubts" / f"{chain}.json"


def unconfirmed_until(chain: str) -> dict[str, float]:
    """For each worker of the chain's earlier runs, the time up to which its drops are so."""
    try:
        return dict(json.loads(_path(chain).read_text()))
    except FileNotFoundError:  # it has never failed open
        return {}
    except ValueError as error:
        _log.warning("%s is damaged, and is ignored: %s", _path(chain), error)
        return {}


def keep(instance: Instance) -> None:
    """Before a chain stops, and its counters with it. Its last alerts may not be stored yet."""
    if not is_possible(instance) or not (account := counters.front(instance)):
        return
    name = instance.record.name
    if ends := dict.fromkeys(passed(account), time.time()):
        try:
            _path(name).parent.mkdir(parents=True, exist_ok=True)
            files.write(_path(name), json.dumps(unconfirmed_until(name) | ends))
        except OSError as error:  # a full disk must not keep a chain from stopping
            _log.warning(
                "the last alerts of %s may show unconfirmed drops as sure: %s", name, error
            )
