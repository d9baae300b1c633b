"""Makes a chain run as its file says, with as little disturbance as the change allows."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance import editing, service
from appliance.runtime.instance import Instance


def apply(path: Path, live: Instance | None, may_restart: bool = True) -> dict[str, Any]:
    """A chain that is up is stopped only once its successor has been checked."""
    warnings = []
    if live:
        with suppress(*([editing.NeedsRestartError] if may_restart else [])):
            return editing.apply(path) | {"how": "has been changed without stopping"}
        service.check(path)
        warnings = service.down(live.record.name)["warnings"]
    result = service.up(path)
    return {
        "name": result["name"],
        "warnings": warnings + result["warnings"],
        "how": f"is up, in the {result['runtime']} runtime",
    }
