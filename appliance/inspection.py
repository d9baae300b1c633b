"""Joins a chain's inspect steps to their engines and rules."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from appliance import chainfile
from appliance.chainfile import ChainFile
from appliance.engines import ENGINES, Engine
from appliance.engines.report import RefusalError, RuleReport
from appliance.errors import TandemError
from appliance.model import Chain, FieldError
from appliance.rules import store
from appliance.rules.sources import RuleSet

REJECTIONS_SHOWN = 20


def add_source(rules: RuleSet, source: str, base: Path, engine: str) -> None:
    """A stored set, or else a path. Raises ValueError if it is unusable."""
    if store.names_a_set(source, base):
        store.add_to(rules, source, engine)
    else:
        rules.add(source, base)


def uses(chain: Path, source: str) -> bool:
    return any(source in step.rules for _, step in chainfile.load(chain).chain.inspect_steps())


def prepare(file: ChainFile) -> dict[int, Engine]:
    """Read every rule file, and return the engine of each inspect step by the step's index."""
    engines: dict[int, Engine] = {}
    for index, step in file.chain.inspect_steps():
        where = ("steps", index, "inspect")
        if step.link == "ring" and not file.chain.hugepages:
            raise file.error((*where, "link"), "rings need hugepages. Remove `hugepages: false`")
        rules = RuleSet()
        for position, source in enumerate(step.rules):
            try:
                add_source(rules, source, file.path.parent, step.engine)
            except ValueError as error:
                raise file.error((*where, "rules", position), str(error)) from None
        store.share_bits(rules)
        try:
            engines[index] = ENGINES[step.engine](
                step, file.chain.home_net, rules, file.path.parent, file.chain.max_flows
            )
        except FieldError as error:
            raise file.error(where + error.location, str(error)) from None
    return engines


def review(file: ChainFile, index: int, report: RuleReport) -> list[str]:
    """Warnings about a step's rules. Bad rules are left out, unless that would leave none."""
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
    return [f"step {index + 1} has no rules, so it will raise no alert"]


def try_out(file: ChainFile, index: int, engine: Engine) -> RuleReport:
    """Have the engine load the step's configuration, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch, refusals(file, index):
        return engine.try_out(Path(scratch) / "engine")


def fixed_settings(chain: Chain) -> dict[str, Any]:
    """All that a reload cannot change."""
    return chain.model_dump(mode="json", exclude={"steps": {"__all__": {"inspect": {"rules"}}}})


@contextmanager
def refusals(file: ChainFile, index: int) -> Iterator[None]:
    try:
        yield
    except RefusalError as error:
        raise refusal(file, index, error.reasons) from None


def refusal(file: ChainFile, index: int, reasons: list[str]) -> TandemError:
    if reasons and reasons[0].startswith("Tandem"):  # our adapter's words: not the user's fault
        return TandemError(reasons[0])
    return file.error(
        ("steps", index, "inspect"), "the engine refuses this step: " + "; ".join(reasons[:3])
    )
