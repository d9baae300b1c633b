"""What an engine tells the controller."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rejection:
    file: str
    line: int
    reason: str


@dataclass
class RuleReport:
    loaded: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Those that belong to no rule."""
    failed: bool = False
    """The engine gave up on the set. It may still run, and detect nothing."""


class RefusalError(Exception):
    """The engine cannot run a step at all."""

    def __init__(self, reasons: list[str]) -> None:
        super().__init__(*reasons)
        self.reasons = reasons
