"""What a front end's adapter provides. Its module names the class as `ADAPTER`."""

from pathlib import Path
from typing import Protocol

from appliance.chain.chainfile import ChainFile
from appliance.functions.invocation import GuestFiles, PathMap


class Front(Protocol):
    """A chain's front end. Creating it raises TandemError if its program is absent."""

    def __init__(self, file: ChainFile) -> None: ...

    def describe(self) -> str:
        """The program and its version. Raises TandemError if it is unfit."""

    def check(self) -> None:
        """Raise TandemError for whatever in the chain it would refuse."""

    def guest_files(self) -> GuestFiles:
        """What a guest needs to run it."""

    def command(self, config: Path, path_map: PathMap) -> list[str]:
        """A front end for the JSON in `config`. Any files that it needs are written beside that."""

    def refusal(self, log: str) -> Exception | None:
        """The error for a front end that has died, if its log lays that on the chain file."""
