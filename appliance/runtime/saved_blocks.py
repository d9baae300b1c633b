"""Keeps a chain's timed blocks from its stop to its next start. Their time runs on meanwhile."""

import json
import time
from pathlib import Path

from appliance.chain.steps.inspect import BLOCK_SECONDS_MAX
from appliance.core import files, paths
from appliance.core.errors import TandemError
from appliance.runtime import blocking
from appliance.runtime.instance import Instance


def _folder() -> Path:
    return paths.state_dir() / "blocks"


def _path(instance: Instance) -> Path:
    """A chain that comes up in another namespace is on other wires."""
    return _folder() / f"{instance.record.name}.{instance.record.network}.json"


def forget(chain: str) -> None:
    for path in _folder().glob(f"{chain}.*"):
        path.unlink()


def keep(instance: Instance) -> list[str]:
    """While the front end still runs. Returns warnings."""
    try:
        now = time.time()
        if ends := {e["address"]: now + e["seconds"] for e in blocking.blocks_of(instance)}:
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            files.write(_path(instance), json.dumps(ends))
    except (TandemError, OSError) as error:
        return [f"any timed blocks of {instance.record.name} are lifted: {error}"]
    return []


def bring_back(instance: Instance) -> None:
    """Before the chain gets its ports."""
    if _path(instance).exists():
        for address, end in json.loads(_path(instance).read_text()).items():
            if (seconds := round(end - time.time())) > 0:
                blocking.set_on(instance, address, min(seconds, BLOCK_SECONDS_MAX))
