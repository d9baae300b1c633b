"""What an engine tells the controller."""

from dataclasses import dataclass, field

from appliance.rules.syntax import Rejection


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


class RefusalError(Exception):
    """The engine cannot run a step at all."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(*reasons)
        self.reasons = reasons


def in_order(rejected: list[Rejection]) -> list[Rejection]:
    return sorted(rejected, key=lambda each: (each.file, each.line))
