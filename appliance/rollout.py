"""Takes a rule set to the engines: checks it, previews it, and applies it to live chains."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance import comparison, editions, health, inspection, programs, reloading, service
from appliance.engines import ENGINES
from appliance.engines.report import RefusalError
from appliance.errors import BadInputError, ConflictError, TandemError
from appliance.model import Inspect
from appliance.replay import Progress
from appliance.rules import browsing, flowbits, importing, screening, store, syntax, tables, tuning
from appliance.rules.recipe import EngineName, Recipe
from appliance.rules.sources import RuleFile, RuleSet
from appliance.runtime.instance import Instance


def _judge(rules: RuleSet, engine: EngineName) -> dict[str, Any]:
    statements = list(rules.statements())
    found = {"disabled": sum(not each.enabled for each in statements), "engine_checked": True}
    by_identity = {
        each.identity or "": each for each in sorted(statements, key=lambda e: e.enabled)
    }
    rules.notes += tuning.noted(
        "these are commented out, and other rules need their flowbits. A stored set would "
        "run them silently",
        flowbits.resolve(by_identity)[0],
    )
    step = Inspect(engine=engine, rules=[])
    try:
        judge = ENGINES[engine](step, programs.typical().chain.home_net, rules, Path())
    except BadInputError:
        raise
    except TandemError as error:
        kept, rejected = screening.screen(statements, None, lambda _: None, later_wins=True)
        return found | {
            "enabled": sum(not each.is_filter for each in kept),
            "rejected": list(map(asdict, rules.rejected + rejected)),
            "engine_checked": False,
            "warnings": [f"only the rules' form was checked: {error}"],
        }
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        try:
            report = judge.try_out(Path(scratch) / "engine")
        except RefusalError as error:
            raise TandemError(f"{engine} refuses these rules: {'; '.join(error.reasons)}") from None
    return found | {
        "enabled": report.loaded,
        "rejected": asdict(report)["rejected"],
        "warnings": report.errors + report.notes,
    }


def check(source: str, engine: EngineName) -> dict[str, Any]:
    """Have an engine, with its default settings, load a source or a stored set."""
    rules = RuleSet()
    try:
        inspection.add_source(rules, source, Path(), engine)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return _judge(rules, engine)


def check_set(name: str, engine: EngineName) -> dict[str, Any]:
    store.add_to(rules := RuleSet(), name, engine)
    return _judge(rules, engine)


def running_rule(instance: Instance, identity: str) -> dict[str, Any] | None:
    """One that a live chain has from a file."""
    for step in editions.inspect_steps(instance):
        path = instance.engine_folder(step) / ENGINES[instance.record.steps[step]["engine"]].RULES
        sid = identity.partition(":")[2].encode()
        lines = b"\n".join(line for line in path.read_bytes().split(b"\n") if sid in line)
        found = tuning.tune(Recipe(), syntax.read(lines, ""), tables.merged(RuleSet().tables))
        if identity in found.rules:
            return browsing.described(found, identity) | {"set": None}
    return None


def check_local(name: str) -> dict[str, Any]:
    recipe = store.version(name).recipe
    return _judge(RuleSet([RuleFile("local", recipe.local.encode())]), recipe.engine or "suricata")


def users(name: str) -> list[Instance]:
    return [each for each in service.running() if editions.versions_of(each, name)]


def _chain_file(instance: Instance) -> Path:
    assert instance.record.source
    return instance.record.source


def _give(instance: Instance, name: str, number: int, seconds: float | None) -> dict[str, Any]:
    """Its other sets stay at the versions that it runs."""
    with store.as_of(editions.sets_of(instance) | {name: number}):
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


def difference(name: str, old: int | None = None, new: int | None = None) -> dict[str, Any]:
    """By default from the version that runs, or else from the one before, to the newest."""
    new = store.version(name, new).number
    old = min(editions.versions_in_use(name), default=max(new - 1, 0)) if old is None else old
    return browsing.difference(name, old, new)


def effect(
    change: dict[str, Any], capture: Path, chain: Path | None, fix_sums: bool, progress: Progress
) -> dict[str, Any]:
    """Replays a capture with each of the two versions of a difference()."""
    outcomes = []
    running = next(map(editions.sets_of, [] if chain else users(change["name"])), {})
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
            waiting = health.unapplied(instance), editions.versions_of(instance, name)
            if waiting != ([f"version {number} of {name}"], {number - 1}):
                continue
            try:
                result["applied"].append(_give(instance, name, number, None))
            except TandemError as error:
                result["failed"][instance.record.name] = str(error)
        yield result
