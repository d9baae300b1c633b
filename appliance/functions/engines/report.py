"""What an engine tells the controller."""

from dataclasses import dataclass, field
from pathlib import Path

from appliance.rules import flowbits, tuning
from appliance.rules.sources import RuleSet
from appliance.rules.syntax import Rejection


class RefusalError(Exception):
    """The engine cannot run a step at all."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(*reasons)
        self.reasons = reasons


class PluginError(RefusalError):
    """Tandem's own code in the engine has failed, which is not the user's fault."""


@dataclass(frozen=True)
class Verdicts:
    """What an engine has said of a file of rules, so that it need not be asked again."""

    basis: str
    """A digest of that file, and of all else that decides whether the engine takes a rule."""
    refused: list[int]
    """The lines that it did not take, from 0."""


@dataclass
class RuleReport:
    loaded: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Those that belong to no rule."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of a stored set."""
    failed: bool = False
    """The engine gave up on the set. It may still run, and detect nothing."""
    plugin_failed: bool = False
    """The first of the errors is from Tandem's own code in the engine."""
    verdicts: Verdicts | None = None

    def refusal(self) -> RefusalError:
        return (PluginError if self.plugin_failed else RefusalError)(self.errors)


@dataclass(frozen=True)
class Running:
    """The rules that a live step has, which those on trial are to replace."""

    folder: Path
    report: RuleReport
    in_guests: bool


def in_order(rejected: list[Rejection]) -> list[Rejection]:
    """Once each, though the copies that exceptions make of a rule are refused one by one."""
    return sorted(dict.fromkeys(rejected), key=lambda each: (each.file, each.line))


def consequences(rules: RuleSet, rejected: list[Rejection]) -> list[str]:
    """What leaving some rules out does to the others."""
    return tuning.noted(
        "these check a flowbit that only rules which are left out would set, so their `isset` "
        "never holds and their `isnotset` always does",
        flowbits.stranded(rules.enabled(), rejected) if rejected else (),
    )
