"""Looks at rule sets, with what only the engines and the chains can tell of them."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance.chain.steps.inspect import Inspect
from appliance.core.errors import BadInputError, TandemError
from appliance.functions import inspection, programs
from appliance.functions.engines import ENGINES
from appliance.functions.engines.report import RefusalError
from appliance.rules import browsing, flowbits, screening, store, syntax, tables, tuning
from appliance.rules.recipe import Recipe
from appliance.rules.sources import RuleFile, RuleSet
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.service import usage
from appliance.supported import DEFAULT_ENGINE, EngineName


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
    for step in loaded_rules.inspect_steps(instance):
        path = instance.engine_folder(step) / ENGINES[instance.record.steps[step]["engine"]].RULES
        sid = identity.partition(":")[2].encode()
        lines = b"\n".join(line for line in path.read_bytes().split(b"\n") if sid in line)
        found = tuning.tune(Recipe(), syntax.read(lines, ""), tables.merged(RuleSet().tables))
        if identity in found.rules:
            return browsing.described(found, identity) | {"set": None}
    return None


def check_local(name: str) -> dict[str, Any]:
    recipe = store.version(name).recipe
    return _judge(
        RuleSet([RuleFile("local", recipe.local.encode())]), recipe.engine or DEFAULT_ENGINE
    )


def difference(name: str, old: int | None = None, new: int | None = None) -> dict[str, Any]:
    """By default from the version that runs, or else from the one before, to the newest."""
    new = store.version(name, new).number
    old = min(usage.running(name), default=max(new - 1, 0)) if old is None else old
    return browsing.difference(name, old, new)
