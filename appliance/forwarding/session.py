"""What every way of sending has in common."""

from abc import ABC, abstractmethod

from appliance.core.errors import TandemError
from appliance.forwarding.messages import Record


class DeliveryError(TandemError):
    """In plain words. Any of the session's records may not have arrived."""


class Session(ABC):
    """Records are written, and count as delivered only when confirm() has returned."""

    budget_max = 1 << 20
    """The most bytes that it should carry, which bounds what a failure repeats."""
    idle_seconds = 0.0
    """How long it is worth keeping open for more records."""
    shortened = 0

    @abstractmethod
    def write(self, records: list[Record]) -> None: ...

    @abstractmethod
    def confirm(self, wary: bool) -> None:
        """Ends the session. If `wary`, the other end has not yet been seen to accept records."""

    @abstractmethod
    def close(self) -> None: ...
