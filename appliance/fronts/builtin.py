"""The front end that is built from dataplane/front."""

from pathlib import Path

from appliance import block_lists, monitors, paths
from appliance.chainfile import ChainFile
from appliance.site import GUEST_PROGRAMS, Cargo, Site


class Builtin:
    def __init__(self, file: ChainFile) -> None:
        self._file = file
        self._program = paths.native("tandem-front")

    def describe(self) -> str:
        return "the built-in front end"

    def check(self) -> None:
        monitors.check(self._file)
        block_lists.check(self._file)

    def cargo(self) -> Cargo:
        return Cargo({self._program: GUEST_PROGRAMS / self._program.name})

    def command(self, config: Path, site: Site) -> list[str]:
        return [site(self._program), site(config)]

    def refusal(self, log: str) -> Exception | None:
        return None
