"""Finds out which rules of a stored set its engines reject. rules/rejections.py remembers that.

A step's variables and options can decide it. So a set is judged in the steps that use it, and with
an engine's default settings only while no chain does.
"""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from appliance import supported
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.chain.steps.inspect import Inspect
from appliance.core import progress, release, settings
from appliance.core.errors import TandemError
from appliance.functions import inspection, programs
from appliance.functions.engines import ENGINES, dialects, excepting
from appliance.functions.engines.report import RefusalError, RuleReport
from appliance.rules import rejections, store
from appliance.rules.rejections import Judge, is_dependent
from appliance.rules.results import Judgement
from appliance.rules.sources import RuleSet
from appliance.rules.store import Version
from appliance.rules.syntax import Rejection, Rule
from appliance.rules.tuning import Tuned
from appliance.service import applied
from appliance.sets import versions
from appliance.supported import DEFAULT_ENGINE, EngineName

_SAMPLE = 400
"""How many rules tell which engine a set is written for."""


@dataclass(frozen=True)
class _Seat:
    """A judge, and the step that has its settings."""

    judge: Judge
    file: ChainFile
    index: int
    step: Inspect
    is_present: bool
    """Whether its engine is installed."""


def _seat(file: ChainFile, index: int, step: Inspect, digests: Mapping[str, str]) -> _Seat:
    try:
        with settings.with_prefixes(file.prefixes):
            build = ENGINES[step.engine].build()
    except TandemError:
        build = None
    facts = (
        *(release.version(), settings.allows(settings.UNSAFE_RULES), step.engine, build),
        *(step.mode, step.options, step.lists, list(map(str, file.chain.home_net))),
        [digests.get(name) for name in step.option_files().values()],
        step.rules if len(step.rules) > 1 else None,
    )
    basis = hashlib.sha256(repr(facts).encode()).hexdigest()
    return _Seat(Judge(step.engine, basis), file, index, step, build is not None)


def _default_seat(engine: EngineName) -> _Seat:
    file = programs.typical(engine=engine)
    return _seat(file, *next(iter(file.chain.inspect_steps())), {})


def _step_seats(name: str, deployment: Deployment) -> Iterator[_Seat]:
    for index, step in deployment.chain.inspect_steps():
        if name in step.rules:
            seat = _seat(deployment.file, index, step, deployment.files)
            yield replace(seat, judge=replace(seat.judge, chain=deployment.name, step=index + 1))


def _users(name: str) -> list[_Seat]:
    """Chains that someone has stopped count only if there are no others."""
    chains = [last for _, last in sorted(applied.every().items()) if name in last.sets]
    chains = [each for each in chains if not each.stopped] or chains
    return [seat for each in chains for seat in _step_seats(name, each)]


def _written_for(found: Version) -> EngineName:
    if found.recipe.engine:
        return found.recipe.engine
    rules = rejections.statements(store.tuned(found))
    sample = rules[:: len(rules) // _SAMPLE + 1]
    engines: list[EngineName] = [DEFAULT_ENGINE, *supported.ENGINES]
    return next((e for e in engines if not dialects.mismatch(sample, e)), DEFAULT_ENGINE)


def _seats(found: Version, engine: EngineName | None = None) -> list[_Seat]:
    """Those that decide come first. The others are the remaining steps and engines."""
    steps = _users(found.name)
    defaults = {each: _default_seat(each) for each in supported.ENGINES}
    deciding = [each for each in steps if engine in (None, each.judge.engine)]
    if not deciding:
        own = defaults[engine or _written_for(found)]
        asked = (e for e in defaults.values() if rejections.known(found.name, e.judge).taken)
        deciding = [own if own.is_present or engine else next(asked, own)]
    others = [each for each in steps if each not in deciding]
    heard = {each.judge.engine for each in deciding + others}
    others += [seat for each, seat in defaults.items() if each not in heard]
    return deciding + [replace(e, judge=replace(e.judge, decides=False)) for e in others]


def judged(found: Version, engine: EngineName | None = None) -> Tuned:
    """Its rules, with what is remembered against them. No engine is started."""
    tuned = store.tuned(found)
    if not rejections.has_any(found.name):
        return tuned
    return rejections.applied(found.name, tuned, [each.judge for each in _seats(found, engine)])


def judgements(found: Version, engine: EngineName | None = None) -> list[Judgement]:
    judges = [each.judge for each in _seats(found, engine)]
    return rejections.judgements(found.name, store.tuned(found), judges)


def _newly_excepted(found: Version) -> list[Rule]:
    """The rules to which this version adds an exception."""
    has_earlier = found.number > 1 and versions.has(found.name, found.number - 1)
    had = store.version(found.name, found.number - 1).recipe.exceptions if has_earlier else []
    known = {each.describe() for each in had}
    new = {each.identity for each in found.recipe.exceptions if each.describe() not in known}
    return [each for each in rejections.statements(store.tuned(found)) if each.identity in new]


def _trial(seat: _Seat, found: Version, some: list[Rule]) -> RuleReport:
    store.add_to(rules := RuleSet(), found.name, seat.judge.engine, found.number)
    places = {(each.file, each.line) for each in some}
    rules.stored = [each for each in rules.stored if (each.file, each.line) in places]
    progress.stage(f"Loading the new rules into {seat.judge.title}")
    engine = inspection.engine_of(seat.file, seat.index, seat.step, rules)
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        return engine.try_out(Path(scratch) / "engine")


def _ask(seat: _Seat, found: Version, again: bool) -> list[str]:
    """Returns what a chain's step has to say of new exceptions."""
    tuned, verdicts = store.tuned(found), rejections.known(found.name, seat.judge)
    asked = rejections.unchecked(tuned, verdicts, refused_too=again)
    if again or any(map(is_dependent, asked)):
        asked += filter(is_dependent, rejections.statements(tuned))
    if len(seat.step.rules) > 1 or seat.step.lists:  # only the whole step can tell of these
        asked = [each for each in rejections.unchecked(tuned, verdicts) if not is_dependent(each)]
    excepted = [e for e in _newly_excepted(found) if not is_dependent(e)] if again else []
    if not (asked := asked + excepted):
        return []
    report = _trial(seat, found, asked)
    rejections.remember(found.name, seat.judge, tuned, asked, report.rejected)
    starts = tuple(f"{excepting.NOTE_START}{each.identity} " for each in excepted)
    notes = (each for each in report.notes if seat.judge.chain and each.startswith(starts))
    return [f"in step {seat.judge.step} of {seat.judge.chain}, {each}" for each in notes]


def review(found: Version, again: bool = False) -> list[str]:
    """Have the deciding engines load the rules that are new to them. Returns why any cannot,
    and where a new exception does not act as it says.

    With `again`, also those whose fate may have changed with the set's files or exceptions.
    """
    failures = []
    for seat in {e.judge.basis: e for e in _seats(found) if e.judge.decides}.values():
        try:
            failures += _ask(seat, found, again)
        except (TandemError, RefusalError, OSError) as error:
            why = "; ".join(error.reasons[:3]) if isinstance(error, RefusalError) else str(error)
            if seat.is_present or again:
                cause = why if seat.is_present else "it is not installed"
                failures.append(f"{seat.judge.title} has not checked the new rules: {cause}")
    return failures


def note_check(found: Version, engine: EngineName, rejected: list[Rejection]) -> None:
    """The engine has loaded all of the set, with its default settings."""
    tuned, judge = store.tuned(found), _default_seat(engine).judge
    rejections.remember(found.name, judge, tuned, rejections.statements(tuned), rejected)


def _note_step(deployment: Deployment, index: int, report: RuleReport) -> None:
    step = dict(deployment.chain.inspect_steps())[index]
    names = [each for each in dict.fromkeys(step.rules) if each in deployment.sets]
    if not names:
        return
    judge = _seat(deployment.file, index, step, deployment.files).judge
    tuned = {name: store.tuned(store.version(name, deployment.sets[name])) for name in names}
    statements = {name: rejections.statements(each) for name, each in tuned.items()}
    # A rejection names only a file and a line, and two of a step's sources may share those.
    unclear: set[tuple[str, int]] = set()
    if len(step.rules) > 1 and report.rejected:
        owners = Counter((e.file, e.line) for each in statements.values() for e in each)
        files = tuple(each for each in step.rules if each not in names)
        places = ((each.file, each.line) for each in report.rejected)
        unclear = {place for place in places if owners[place] > 1 or place[0].startswith(files)}
    for name in names:
        asked = [e for e in statements[name] if not unclear or (e.file, e.line) not in unclear]
        rejections.remember(name, judge, tuned[name], asked, report.rejected)


def note_chain(deployment: Deployment, reports: Mapping[int, RuleReport]) -> list[str]:
    """Its steps have loaded their rules. Returns warnings, since the chain runs in any case."""
    try:
        for index, report in reports.items():
            _note_step(deployment, index, report)
    except (TandemError, OSError) as error:
        return [f"which rules the engines have rejected is not on record: {error}"]
    return []
