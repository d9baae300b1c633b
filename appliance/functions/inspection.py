"""Joins a chain's inspect steps to their engines and rules."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.chain import own_network, step_files
from appliance.chain.chainfile import ChainError, ChainFile
from appliance.chain.fields import FieldError, Location
from appliance.chain.model import Chain
from appliance.chain.steps.inspect import Inspect
from appliance.chain.steps.status import HoldingRules
from appliance.core import progress, settings
from appliance.core.errors import TandemError
from appliance.core.yaml_files import ERRORS_SHOWN
from appliance.functions import reactions
from appliance.functions.engines import ENGINES, Engine, LenientEngine, dialects
from appliance.functions.engines.report import PluginError, RefusalError, RuleReport, Running
from appliance.rules import step_lists, store
from appliance.rules.sources import RuleSet
from appliance.rules.step_lists import StepList

REJECTIONS_SHOWN = 20


def add_source(rules: RuleSet, source: str, base: Path, engine: str) -> None:
    """A stored set, or else a path. Raises ValueError if it is unusable."""
    if store.names_a_set(source, base):
        store.add_to(rules, source, engine)
    else:
        rules.add(source, base)


def newest_sets(file: ChainFile) -> dict[str, int]:
    """The rule sets among a chain's sources."""
    sources = [source for _, step in file.chain.inspect_steps() for source in step.rules]
    names = [source for source in sources if store.names_a_set(source, file.folder)]
    newest = store.latest() if names else {}
    return {name: newest.get(name, 0) for name in names}


def engine_of(file: ChainFile, index: int, step: Inspect, rules: RuleSet) -> Engine:
    chain, named = file.chain, step.option_files().items()
    copies = {key: str(file.copies[name]) for key, name in named if name in file.copies}
    step = step.model_copy(update={"options": step.options | copies})
    try:
        with settings.with_prefixes(file.prefixes):
            return ENGINES[step.engine](step, chain.home_net, rules, file.folder, chain.max_flows)
    except FieldError as error:
        where = ("steps", index, "inspect", *error.location)
        raise ChainError(file.path, _with_dotted_options(file), [(where, str(error))]) from None


def _add_lists(rules: RuleSet, file: ChainFile, index: int, step: Inspect) -> None:
    step_files.lists(file)
    needs = own_network.needs(file.chain)
    rules.lists = [StepList(file.stored_list(name), needs) for name in step.lists]
    rules.versions |= {each.name: each.stored.version for each in rules.lists}
    with step_files.reading(file, index):
        step_lists.check_sids(rules.lists, rules.enabled())


def prepare(
    file: ChainFile,
    reads_rules: bool = True,
    unchanged: Collection[int] = (),
    refuses_foreign: bool = False,
) -> dict[int, Engine]:
    """Read every rule file, and return the engine of each inspect step by the step's index.

    The workers of the `unchanged` steps have their rules already, so those are not judged.
    With `refuses_foreign`, it is an error if most of a step's rules are another engine's.
    """
    engines: dict[int, Engine] = {}
    for index, step in file.chain.inspect_steps():
        where = ("steps", index, "inspect")
        if step.link == "ring" and not file.chain.hugepages:
            raise file.error(
                (*where, "link"), "`link: ring` needs hugepages. Remove `hugepages: false`"
            )
        rules = RuleSet()
        if index not in unchanged:
            progress.stage(f"Reading the rules of step {index + 1}")
        for position, source in enumerate(step.rules if reads_rules else []):
            try:
                if file.sets is None:
                    add_source(rules, source, file.folder, step.engine)
                elif source in file.sets:
                    store.add_to(rules, source, step.engine, file.sets[source])
                else:
                    rules.add_path(file.readable(source), source)
            except ValueError as error:
                raise file.error((*where, "rules", position), str(error)) from None
        store.share_bits(rules)
        if step.lists:
            _add_lists(rules, file, index, step)
        if index not in unchanged and (found := dialects.mismatch(rules.enabled(), step.engine)):
            if refuses_foreign and found.loses_most:
                raise file.error((*where, "rules"), found.text)
            rules.notes.insert(0, found.text)
        if reads_rules:
            rules.notes += reactions.notes(step, rules)
        engines[index] = engine_of(file, index, step, rules)
    return engines


def check_options(file: ChainFile, ask_engines: bool = True) -> None:
    """Raise ChainError for options that have no effect. A chain starts in spite of those."""
    problems: list[tuple[Location, str]] = []
    for index, step in file.chain.inspect_steps():
        if not step.options or not issubclass(ENGINES[step.engine], LenientEngine):
            continue
        engine = engine_of(file, index, step, RuleSet())
        assert isinstance(engine, LenientEngine)
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            faults = engine.option_faults(Path(scratch) / "engine" if ask_engines else None)
        where = ("steps", index, "inspect", "options")
        problems += [((*where, name), faults[name]) for name in step.options if name in faults]
    if problems:
        raise ChainError(file.path, _with_dotted_options(file), problems[:ERRORS_SHOWN])


def unsafe_options(chain: Chain) -> Iterator[Location]:
    """Those that may name a file or a program."""
    for index, step in chain.inspect_steps():
        for key in step.options:
            if not ENGINES[step.engine].SAFE_OPTIONS.fullmatch(key):
                yield "steps", index, "inspect", "options", key


def _with_dotted_options(file: ChainFile) -> dict[Location, int]:
    """The file's lines. An option that is written nested is also found by its dotted name."""
    return file.lines | {
        (*where[:4], ".".join(map(str, where[4:]))): line
        for where, line in file.lines.items()
        if where[2:4] == ("inspect", "options") and len(where) > 5
    }


def require_lists(file: ChainFile, index: int, report: RuleReport) -> None:
    """Unlike a bad rule, a list that the engine has not loaded is an error."""
    for position, name in enumerate(dict(file.chain.inspect_steps())[index].lists):
        for each in report.rejected:
            if each.file == step_lists.origin(name):
                raise file.error(
                    ("steps", index, "inspect", "lists", position),
                    f"the engine cannot load {name}: {each.reason}",
                )


def review(file: ChainFile, index: int, report: RuleReport) -> list[str]:
    """Warnings about a step's rules. Bad rules are left out, unless that would leave none."""
    require_lists(file, index, report)
    rejected = [
        f"{each.file}:{each.line}: rule left out: {each.reason}" for each in report.rejected
    ]
    if len(rejected) > REJECTIONS_SHOWN:
        rest = len(rejected) - REJECTIONS_SHOWN
        rejected[REJECTIONS_SHOWN:] = [f"{rest:,} more rules were left out. --json lists them all"]
    if report.loaded:
        return rejected + [f"step {index + 1}: {error}" for error in report.errors + report.notes]
    if rejected:
        raise file.error(
            ("steps", index, "inspect", "rules"),
            "\n".join(["the engine can use none of these rules. Correct them:", *rejected]),
        )
    notes = [f"step {index + 1}: {note}" for note in report.notes]
    return [f"step {index + 1} has no rules, so it will raise no alert", *notes]


def try_out(
    file: ChainFile, index: int, engine: Engine, running: Running | None = None
) -> RuleReport:
    """Have the engine load the step's configuration, in a temporary folder."""
    progress.stage(f"Checking the rules of step {index + 1}")
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch, refusals(file, index):
        return engine.try_out(Path(scratch) / "engine", running)


def holding_rules(file: ChainFile, index: int, engine: Engine) -> HoldingRules:
    progress.stage(f"Finding the rules of step {index + 1} that prevent a bypass")
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch, refusals(file, index):
        return engine.holding_rules(Path(scratch) / "engine")


@contextmanager
def refusals(file: ChainFile, index: int) -> Iterator[None]:
    try:
        yield
    except RefusalError as error:
        raise refusal(file, index, error) from None


def refusal(file: ChainFile, index: int, error: RefusalError) -> TandemError:
    if isinstance(error, PluginError):
        return TandemError(error.reasons[0])
    reasons = "; ".join(error.reasons[:3])
    return file.error(("steps", index, "inspect"), f"the engine refuses this step: {reasons}")
