"""When a worker's word that it dropped a packet may be wrong, because its step failed open."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.core import paths
from appliance.runtime import counters
from appliance.runtime.instance import Instance


def _is_open(step: dict[str, Any]) -> bool:
    """A packet that passes for overload never reaches the worker, so it raises no doubt."""
    return step.get("on_failure") == "open"


def fails_open(instance: Instance) -> bool:
    return any(map(_is_open, instance.record.steps))


def unjudged(account: dict[str, Any]) -> dict[str, int]:
    """For each worker of a step that fails open, the packets that the step has let pass so."""
    return {
        worker["name"]: step["uninspected"]
        for step in account["steps"]
        if _is_open(step)
        for worker in step["workers"]
    }


def _file(chain: str) -> Path:
    return paths.state_dir() / "doubts" / f"{chain}.json"


def kept(chain: str) -> dict[str, float]:
    """For each worker, the time up to which alerts that are not yet stored are in doubt."""
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(_file(chain).read_text()))
    return {}


def keep(instance: Instance) -> None:
    """Before a chain stops, and its counters with it."""
    if not fails_open(instance) or not (account := counters.front(instance)):
        return
    if found := {name: time.time() for name, count in unjudged(account).items() if count}:
        with suppress(OSError):  # a full disk must not keep a chain from stopping
            (path := _file(instance.record.name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(kept(instance.record.name) | found))
