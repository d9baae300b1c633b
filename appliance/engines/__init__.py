"""The IDS engines. Only an engine's own module knows how it is configured."""

from pathlib import Path
from typing import Protocol

from appliance.engines.report import RuleReport
from appliance.engines.suricata import Suricata
from appliance.firewall import Network
from appliance.model import Inspect
from appliance.rules.sources import RuleSet


class Engine(Protocol):
    """One inspect step's engine. Creating it raises FieldError for settings that it refuses."""

    def __init__(
        self, step: Inspect, home_net: list[Network], rules: RuleSet, base: Path
    ) -> None: ...

    def describe(self) -> str:
        """The program and its version. Raises TandemError if it is unfit."""

    def write_config(self, folder: Path) -> None:
        """Write all that the step's workers share into a new folder."""

    def check_command(self, folder: Path) -> list[str]:
        """A command that loads the configuration and the rules, and exits."""

    def worker_command(self, folder: Path, worker: Path, alerts: Path, replay: bool) -> list[str]:
        """A worker that reads its JSON from `worker`, and appends EVE records to `alerts`."""

    def read_log(self, log: str) -> RuleReport:
        """What either command's output says about the rules."""


ENGINES: dict[str, type[Engine]] = {"suricata": Suricata}
