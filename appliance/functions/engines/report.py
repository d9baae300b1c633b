"""What an engine tells the controller."""

from dataclasses import dataclass, field

from appliance.rules.syntax import Rejection


class RefusalError(Exception):
    """The engine cannot run a step at all."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(*reasons)
        self.reasons = reasons


class PluginError(RefusalError):
    """Tandem's own code in the engine has failed, which is not the user's fault."""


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

    def refusal(self) -> RefusalError:
        return (PluginError if self.plugin_failed else RefusalError)(self.errors)


def in_order(rejected: list[Rejection]) -> list[Rejection]:
    return sorted(rejected, key=lambda each: (each.file, each.line))
