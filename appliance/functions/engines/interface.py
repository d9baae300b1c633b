"""What an engine's adapter provides. Its package names the class as `ADAPTER`."""

import re
from pathlib import Path
from signal import Signals
from typing import ClassVar, Protocol, runtime_checkable

from appliance.chain.steps.inspect import Inspect
from appliance.chain.steps.status import HoldingRules
from appliance.core.networks import Network
from appliance.functions.engines.profile import Profile
from appliance.functions.engines.report import RuleReport, Running
from appliance.functions.engines.updating import Updater
from appliance.functions.invocation import HOST, GuestFiles, Invocation, PathMap
from appliance.rules.sources import RuleSet


class Engine(Protocol):
    """One inspect step's engine.

    Creating it raises FieldError for settings that it refuses, and TandemError if it is absent.
    """

    RELOADED: ClassVar[str]
    """What a worker logs when it has changed to new rules."""

    SAFE_OPTIONS: ClassVar[re.Pattern[str]]
    """Those that name no file and no program."""

    RULES: ClassVar[str]
    """The file in its folder that has its rules, one on each line."""

    ALERT_QUEUE: ClassVar[str]
    """The options that limit how many alerts one packet can raise."""

    UPDATER: ClassVar[Updater | None]
    """None for one that the operator supplies."""

    def __init__(
        self,
        step: Inspect,
        home_net: list[Network],
        rules: RuleSet,
        base: Path,
        max_flows: int = ...,
    ) -> None: ...

    @staticmethod
    def build() -> str:
        """It differs for any other build of the program, which is not started for this. Raises
        TandemError if there is none."""

    def describe(self) -> str:
        """The program, its version and what it can do. Raises TandemError if it is unfit."""

    def features(self) -> list[str]:
        """Which of `metadata` and `hyperscan` the program has."""

    def guest_files(self) -> GuestFiles:
        """What a guest needs to run it."""

    def write_config(
        self, folder: Path, path_map: PathMap = HOST, running: Path | None = None
    ) -> None:
        """Write all that the step's workers share into a new folder. For a reload, `running` is
        the one that it replaces. May raise RefusalError."""

    def config_text(self, folder: Path) -> str:
        """Its configuration, for people to read. It may use the new folder."""

    def try_out(self, folder: Path, running: Running | None = None) -> RuleReport:
        """Load the configuration and the rules, in a new folder. May raise RefusalError.

        It need not load those that are `running`, but it reports on them all."""

    def holding_rules(self, folder: Path) -> HoldingRules:
        """All that keep it from letting flows go. After `try_out`, and with another new folder."""

    def worker(
        self,
        folder: Path,
        config: Path,
        alerts: Path,
        replay: bool,
        path_map: PathMap,
        events: Path | None = None,
    ) -> Invocation:
        """A worker that reads its JSON from `config`, and whose EVE alerts go to `alerts`.

        The records of its step's `log` go to `events`, which is a path as the worker sees it."""

    def check_reload(self, running: Path) -> None:
        """Raise RefusalError if a worker could not change to these rules from that folder's."""

    def prepare_reload(self, alerts: Path) -> Signals:
        """Returns the signal that has the worker with these alerts read its folder again."""

    def read_log(self, log: str) -> RuleReport:
        """What a worker's output says about the rules."""

    def enable_profile(self) -> None:
        """Have its workers time each rule. Only for a replay, and before `write_config`. Raises
        TandemError if the program cannot."""

    def read_profile(self, log: str) -> Profile | None:
        """From the output of such a worker. None unless it has finished."""


@runtime_checkable
class LenientEngine(Protocol):
    """An engine that would run with options which it does not understand."""

    def option_faults(self, folder: Path | None = None) -> dict[str, str]:
        """Why some have no effect, by name. Given a new folder, it also asks the program."""
