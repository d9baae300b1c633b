"""Changes and looks at rule sets, with what only the engines and the chains can tell of them."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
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
    categories,
    flowbits,
    importing,
    rejections,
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
    FoundRules,
    ListedSet,
    RuleCounts,
    SetChange,
    SetCheck,
    SetDetails,
    SetDifference,
    SetOverview,
    SetUpdate,
    SetVersion,
)
from appliance.rules.sources import RuleSet
from appliance.rules.tuning import Tuned
from appliance.runtime import loaded_rules
from appliance.runtime.instance import Instance
from appliance.service import judging, usage
from appliance.service.cluster_changes import sets as cluster_sets
from appliance.sets import versions
from appliance.sets.standing import UsingChain
from appliance.supported import EngineName

_Arguments = ParamSpec("_Arguments")
_Change = Callable[Concatenate[str, _Arguments], SetChange]


def _causes(tuned: Tuned) -> list[tuple[str, str]]:
    """What each rejection is of, and why. It stays the same when a rule moves to another line."""
    places = {(tuned.rules[each].file, tuned.rules[each].line): each for each in tuned.unloaded}
    return [(places.get((e.file, e.line), e.file), e.reason) for e in tuned.rejected]


def _reviewed(result: SetChange, earlier: int) -> SetChange:
    """With what the engines say of the rules that a change has brought since that version."""
    before, after = (store.version(result.name, each) for each in (earlier, result.version))
    known = Counter[tuple[str, str]]()
    with suppress(BadInputError):  # a pattern that the change has taken out may be too slow
        known.update(_causes(judging.judged(before)))
    was, now = ((each.recipe.sources, each.recipe.exceptions) for each in (before, after))
    failures = judging.review(after, again=was != now)
    tuned = judging.judged(after)
    grown = Counter(causes := _causes(tuned)) - known
    pairs = sorted(zip(causes, tuned.rejected, strict=True), key=lambda pair: pair[0] not in grown)
    found = {
        "rejected": [rejection for _, rejection in pairs],
        "newly_rejected": sum(cause in grown for cause in causes),
        "notes": result.notes + failures,
    }
    return result.model_copy(update=tuned.counts().model_dump() | found)


def prune(name: str) -> None:
    sets.prune(name, usage.needed(name))


def finished(result: SetChange) -> SetChange:
    """After a change, engines check the set, and its old versions go."""
    result = _reviewed(result, result.version - result.changed)
    if result.changed:
        prune(result.name)
    return result


def _finishing(change: _Change[_Arguments]) -> _Change[_Arguments]:
    """A change to the set that is named first."""

    def changed(name: str, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> SetChange:
        with cluster_sets.changing(name) as later:
            result = finished(change(name, *args, **kwargs))
        return result.model_copy(update={"notes": result.notes + later})

    return changed


Placing = importing.Placing
choosing, switching, rehearse = sets.choosing, sets.switching, sets.rehearse

create = _finishing(sets.create)
choose = _finishing(sets.choose)
switch = _finishing(sets.switch)
move = _finishing(sets.move)
keep_off = _finishing(sets.keep_off)
override = _finishing(sets.override)
add_filter = _finishing(sets.add_filter)
add_exception = _finishing(sets.add_exception)
forget = _finishing(sets.forget)
import_lists = _finishing(sets.import_lists)
roll_back = _finishing(sets.roll_back)
add_built_in = _finishing(importing.add_built_in)
add_file = _finishing(importing.add_file)
add_feed = _finishing(importing.add_feed)
remove_source = _finishing(importing.remove)
write_local = _finishing(sets.write_local)


def update(name: str, force: bool = False, only: str | None = None) -> SetUpdate:
    """Read its sources again, or only one."""
    with cluster_sets.changing(name) as later:
        before = store.version(name)
        changed, failed = importing.update(name, force, only)
        news = _reviewed(sets.since(before), before.number)
        if changed:
            prune(name)
    return SetUpdate(
        **dict(show(name, news.version)) | {"rejected": news.rejected},
        changed=changed,
        new_notes=news.notes + later,
        newly_rejected=news.newly_rejected,
        failed=failed,
    )


def delete(name: str) -> None:
    store.version(name)  # which refuses an unknown name
    usage.refuse_deletion(name)
    cluster_sets.delete(name)


def _view(engine: EngineName | None) -> store.View:
    return partial(judging.judged, engine=engine)


def _counts(name: str, stored: RuleCounts, engine: EngineName | None) -> RuleCounts:
    """Of the newest version. Those that were stored with it know nothing of the engines."""
    if not rejections.has_any(name):
        return stored
    tuned = judging.judged(store.version(name), engine)
    return tuned.counts().model_copy(update={"rejected": len(tuned.rejected)})


def listing(engine: EngineName | None = None) -> list[ListedSet]:
    users: dict[str, list[UsingChain]] = {name: [] for name in sets.names()}
    with suppress(PermissionError, TandemError):  # only root may look at chains
        users = usage.users(users)
    found = (sets.listed(name, usage.running(name)) for name in users)
    return [
        e.model_copy(update={"counts": _counts(e.name, e.counts, engine), "chains": users[e.name]})
        for e in found
    ]


def history(name: str) -> list[SetVersion]:
    found = sets.history(name)
    newest = [e.model_copy(update={"counts": _counts(name, e.counts, None)}) for e in found[:1]]
    return newest + found[1:]


def show(name: str, number: int | None = None, engine: EngineName | None = None) -> SetDetails:
    """By default as the steps that use it have it, or else the engine that it is written for."""
    details = sets.show(name, number, usage.running(name), _view(engine))
    judgements = judging.judgements(store.version(name, details.version), engine)
    return details.model_copy(update={"judgements": judgements})


def overview(name: str, engine: EngineName | None = None) -> SetOverview:
    found = store.version(name)
    counted = categories.counted(found.recipe, judging.judged(found, engine))
    return SetOverview(**dict(show(name, found.number, engine)), categories=counted)


def search(
    name: str,
    query: str,
    state: str = "",
    category: str = "",
    offset: int = 0,
    limit: int = 50,
    engine: EngineName | None = None,
) -> FoundRules:
    return browsing.search(name, query, state, category, offset, limit, _view(engine))


def _judge(rules: RuleSet, engine: EngineName) -> SetCheck:
    statements = list(rules.statements())
    disabled = sum(not each.enabled for each in statements)
    by_identity = {
        each.identity or "": each for each in sorted(statements, key=lambda e: e.enabled)
    }
    rules.notes += tuning.noted(
        "these rules are commented out, and other rules need their flowbits. A stored set would "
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
                f"only the rules' syntax was checked: {error}",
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
    if store.names_a_set(source, Path()):
        return check_set(source, engine)
    rules = RuleSet()
    try:
        inspection.add_source(rules, source, Path(), engine)
    except ValueError as error:
        raise BadInputError(str(error)) from None
    return _judge(rules, engine)


def check_set(name: str, engine: EngineName) -> SetCheck:
    """What the engine says is remembered. The steps that use the set catch up too."""
    store.add_to(rules := RuleSet(), name, engine)
    result = _judge(rules, engine)
    if result.engine_checked and os.access(versions.path(), os.W_OK):
        found = store.version(name, rules.versions[name])
        judging.note_check(found, engine, result.rejected)
        return result.model_copy(update={"warnings": result.warnings + judging.review(found)})
    return result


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


def difference(
    name: str, old: int | None = None, new: int | None = None, engine: EngineName | None = None
) -> SetDifference:
    """By default from the version that runs, or else from the one before, to the newest."""
    new = store.version(name, new).number
    old = min(usage.running(name), default=max(new - 1, 0)) if old is None else old
    return browsing.difference(name, old, new, _view(engine))
