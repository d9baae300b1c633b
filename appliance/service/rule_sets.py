"""Changes and looks at rule sets, with what only the engines and the chains can tell of them."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Concatenate, ParamSpec

from appliance.chain.steps.inspect import Inspect
from appliance.core import progress
from appliance.core.errors import BadInputError, TandemError
from appliance.functions import inspection, programs
from appliance.functions.engines import ENGINES, dialects
from appliance.functions.engines.report import RefusalError
from appliance.rules import (
    browsing,
    flowbits,
    importing,
    screening,
    sets,
    store,
    syntax,
    tables,
    tuning,
)
from appliance.rules.recipe import Recipe
from appliance.rules.results import (
    ChainRule,
    ListedSet,
    SetChange,
    SetCheck,
    SetDetails,
    SetDifference,
    SetUpdate,
)
from appliance.rules.sources import RuleFile, RuleSet
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.service import usage
from appliance.supported import DEFAULT_ENGINE, EngineName

_Arguments = ParamSpec("_Arguments")
_Change = Callable[Concatenate[str, _Arguments], SetChange]


def _pruning(change: _Change[_Arguments]) -> _Change[_Arguments]:
    """A change to the set that is named first, after which its old versions go."""

    def changed(name: str, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> SetChange:
        result = change(name, *args, **kwargs)
        if result.changed:
            sets.prune(name, usage.needed(name))
        return result

    return changed


create = _pruning(sets.create)
choose = _pruning(sets.choose)
keep_off = _pruning(sets.keep_off)
override = _pruning(sets.override)
add_filter = _pruning(sets.add_filter)
add_exception = _pruning(sets.add_exception)
forget = _pruning(sets.forget)
import_lists = _pruning(sets.import_lists)
roll_back = _pruning(sets.roll_back)
add_built_in = _pruning(importing.add_built_in)
add_file = _pruning(importing.add_file)
add_feed = _pruning(importing.add_feed)
remove_source = _pruning(importing.remove)
write_local = _pruning(sets.write_local)

history = sets.history


def update(name: str, force: bool = False, only: str | None = None) -> SetUpdate:
    """Read its sources again, or only one."""
    before = store.version(name)
    changed, failed = importing.update(name, force, only)
    news = store.notes(store.version(name)).since(store.notes(before)) if changed else []
    if changed:
        sets.prune(name, usage.needed(name))
    return SetUpdate(
        **dict(show(name)), changed=changed, new_notes=news, newly_rejected=0, failed=failed
    )


def delete(name: str) -> None:
    store.version(name)  # which refuses an unknown name
    usage.refuse_deletion(name)
    sets.delete(name)


def listing() -> list[ListedSet]:
    return [sets.listed(name, usage.running(name)) for name in sets.names()]


def show(name: str, number: int | None = None) -> SetDetails:
    return sets.show(name, number, usage.running(name))


def _judge(rules: RuleSet, engine: EngineName) -> SetCheck:
    statements = list(rules.statements())
    disabled = sum(not each.enabled for each in statements)
    by_identity = {
        each.identity or "": each for each in sorted(statements, key=lambda e: e.enabled)
    }
    rules.notes += tuning.noted(
        "these are commented out, and other rules need their flowbits. A stored set would "
        "run them silently",
        flowbits.resolve(by_identity)[0],
    )
    if foreign := dialects.mismatch(rules.enabled(), engine):
        rules.notes.insert(0, foreign.text)
    step = Inspect(engine=engine, rules=[])
    try:
        judge = ENGINES[engine](step, programs.typical().chain.home_net, rules, Path())
    except BadInputError:
        raise
    except TandemError as error:
        kept, rejected = screening.screen(statements, None, lambda _: None, later_wins=True)
        return SetCheck(
            enabled=sum(not each.is_filter for each in kept),
            disabled=disabled,
            rejected=rules.rejected + rejected,
            engine_checked=False,
            warnings=[
                f"only the rules' form was checked: {error}",
                *([foreign.text] if foreign else []),
            ],
        )
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        progress.stage(f"Loading the rules into {engine}")
        try:
            report = judge.try_out(Path(scratch) / "engine")
        except RefusalError as error:
            raise TandemError(f"{engine} refuses these rules: {'; '.join(error.reasons)}") from None
    return SetCheck(
        enabled=report.loaded,
        disabled=disabled,
        rejected=report.rejected,
        engine_checked=True,
        warnings=report.errors + report.notes,
    )


def check(source: str, engine: EngineName) -> SetCheck:
    """Have an engine, with its default settings, load a source or a stored set."""
    rules = RuleSet()
    try:
        inspection.add_source(rules, source, Path(), engine)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return _judge(rules, engine)


def check_set(name: str, engine: EngineName) -> SetCheck:
    store.add_to(rules := RuleSet(), name, engine)
    return _judge(rules, engine)


def running_rule(instance: Instance, identity: str) -> ChainRule | None:
    """One that a live chain has from a file."""
    for step in loaded_rules.inspect_steps(instance):
        path = instance.engine_folder(step) / ENGINES[instance.record.steps[step]["engine"]].RULES
        sid = identity.partition(":")[2].encode()
        lines = b"\n".join(line for line in path.read_bytes().split(b"\n") if sid in line)
        found = tuning.tune(Recipe(), syntax.read(lines, ""), tables.merged(RuleSet().tables))
        if identity in found.rules:
            return ChainRule(**dict(browsing.described(found, identity)), set=None)
    return None


def check_local(name: str) -> SetCheck:
    recipe = store.version(name).recipe
    return _judge(
        RuleSet([RuleFile("local", recipe.local.encode())]), recipe.engine or DEFAULT_ENGINE
    )


def difference(name: str, old: int | None = None, new: int | None = None) -> SetDifference:
    """By default from the version that runs, or else from the one before, to the newest."""
    new = store.version(name, new).number
    old = min(usage.running(name), default=max(new - 1, 0)) if old is None else old
    return browsing.difference(name, old, new)
