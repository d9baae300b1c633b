"""Makes a chain run as its file says, with as little disturbance as the change allows."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.core.errors import TandemError
from appliance.rules import store
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.runtime.loaded_rules import Applied
from appliance.service import chains
from appliance.service.change import editing
from tandem_ovs.switch import SwitchError


def start_as_before(before: Applied, error: Exception) -> TandemError:
    """Returns the error to show."""
    assert before.source
    with store.as_of(before.sets):
        name = chains.up(before.source, text=before.text or None)["name"]
    return TandemError(f"{error}\n{name} has been started again as it was")


def apply(path: Path, live: Instance | None, may_restart: bool = True) -> dict[str, Any]:
    """A chain that is up is stopped only once its successor has been checked, and comes back if
    that does not start."""
    warnings, before = [], None
    if live:
        with suppress(*([editing.NeedsRestartError] if may_restart else [])):
            return editing.apply(path) | {"how": "has been changed without stopping"}
        chains.check(path)
        record = live.record
        before = Applied(source=record.source, text=record.text, sets=loaded_rules.sets_of(live))
        warnings = chains.down(record.name)["warnings"]
    try:
        result = chains.up(path)
    except (TandemError, SwitchError) as error:
        if before and before.source:
            raise start_as_before(before, error) from None
        raise
    return {
        "name": result["name"],
        "warnings": warnings + result["warnings"],
        "how": f"is up, in the {result['runtime']} runtime",
    }
