"""The front end that is built from dataplane/front."""

from pathlib import Path

from appliance.chain import step_files
from appliance.chain.chainfile import ChainFile
from appliance.functions.fronts.interface import Front
from appliance.functions.invocation import GUEST_PROGRAMS, GuestFiles, PathMap
from appliance.host import native


class Builtin:
    def __init__(self, file: ChainFile) -> None:
        self._file = file
        self._program = native.path("tandem-front")

    def describe(self) -> str:
        return "the built-in front end"

    def check(self) -> None:
        step_files.check(self._file)

    def guest_files(self) -> GuestFiles:
        return GuestFiles({self._program: GUEST_PROGRAMS / self._program.name})

    def command(self, config: Path, path_map: PathMap) -> list[str]:
        return [path_map(self._program), path_map(config)]

    def refusal(self, log: str) -> Exception | None:
        return None


ADAPTER: type[Front] = Builtin
