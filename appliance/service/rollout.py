"""Takes a new version of a rule set to the live chains that use it, or previews that."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from appliance.core.errors import BadInputError, ConflictError, TandemError
from appliance.functions import inspection
from appliance.rules import importing, store
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.service import chains, comparison, health
from appliance.service.change import reloading
from appliance.service.replay import Progress


def users(name: str) -> list[Instance]:
    return [each for each in chains.running() if loaded_rules.versions_of(each, name)]


def _chain_file(instance: Instance) -> Path:
    assert instance.record.source
    return instance.record.source


def _give(instance: Instance, name: str, number: int, seconds: float | None) -> dict[str, Any]:
    """Its other sets stay at the versions that it runs."""
    with store.as_of(loaded_rules.sets_of(instance) | {name: number}):
        return reloading.reload(_chain_file(instance), seconds)


def apply(
    name: str, timeout_seconds: float | None = None, reviewed: int | None = None
) -> dict[str, Any]:
    """To each live chain that uses the set. One that fails keeps its rules."""
    number = store.version(name).number
    if reviewed not in (None, number):
        raise ConflictError(f"{name} has changed since version {reviewed}. Review it again")
    applied, failed = [], {}
    for instance in users(name):
        try:
            applied.append(_give(instance, name, number, timeout_seconds))
        except TandemError as error:
            failed[instance.record.name] = str(error)
    return {"name": name, "version": number, "applied": applied, "failed": failed}


@contextmanager
def _trial_chain(name: str, chain: Path | None) -> Iterator[Path]:
    if chain := chain or next(map(_chain_file, users(name)), None):
        yield chain
        return
    step = {"rules": [name], "engine": store.version(name).recipe.engine or "suricata"}
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        path = Path(scratch) / "a typical chain.yaml"
        path.write_text(json.dumps({"name": "preview", "steps": [{"inspect": step}]}))
        yield path


def effect(
    change: dict[str, Any], capture: Path, chain: Path | None, fix_sums: bool, progress: Progress
) -> dict[str, Any]:
    """Replays a capture with each of the two versions of a difference()."""
    outcomes = []
    running = next(map(loaded_rules.sets_of, [] if chain else users(change["name"])), {})
    with _trial_chain(change["name"], chain) as path:
        if not inspection.uses(path, change["name"]):
            raise BadInputError(f"{path} does not use {change['name']}. Add that to its rules")
        for number in (change["from"], change["to"]):
            with store.as_of(running | {change["name"]: number}):
                outcomes.append(comparison.outcome(path, capture, fix_sums, progress))
    return comparison.compare(*outcomes)


def update_due() -> Iterator[dict[str, Any]]:
    """A change that waits for someone's review is never applied along with a feed's."""
    for name, source, applies in importing.due():
        result = importing.update(name, only=source)
        result["applied"] = []
        number = result["version"]
        for instance in users(name) if applies and result["changed"] else []:
            waiting = health.unapplied(instance), loaded_rules.versions_of(instance, name)
            if waiting != ([f"version {number} of {name}"], {number - 1}):
                continue
            try:
                result["applied"].append(_give(instance, name, number, None))
            except TandemError as error:
                result["failed"][instance.record.name] = str(error)
        yield result
