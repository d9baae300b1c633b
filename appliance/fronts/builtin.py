"""The front end that is built from dataplane/front."""

from pathlib import Path

from appliance import paths
from appliance.chainfile import ChainFile


class Builtin:
    def __init__(self, file: ChainFile) -> None:
        self._program = paths.native("tandem-front")

    def describe(self) -> str:
        return "the built-in front end"

    def check(self) -> None:
        """It runs every chain that the model accepts."""

    def command(self, config: Path) -> list[str]:
        return [str(self._program), str(config)]

    def refusal(self, log: str) -> Exception | None:
        return None
