"""Makes a chain run as its file says, with as little disturbance as the change allows."""

from pathlib import Path
from typing import Any

from appliance import chainfile, inspection, reloading, service
from appliance.model import Chain
from appliance.runtime.instance import Instance


def restarts(live: Instance, chain: Chain) -> bool:
    return live.record.fixed != inspection.fixed_settings(chain)


def apply(path: Path, live: Instance | None) -> dict[str, Any]:
    """A chain that is up is stopped only once its successor has been checked."""
    if live and not restarts(live, chainfile.load(path).chain):
        return reloading.reload(path) | {"how": "has reloaded its rules"}
    warnings = []
    if live:
        service.check(path)
        warnings = service.down(live.record.name)["warnings"]
    result = service.up(path)
    return {
        "name": result["name"],
        "warnings": warnings + result["warnings"],
        "how": f"is up, in the {result['runtime']} runtime",
    }
