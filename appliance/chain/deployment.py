"""All that decides how a chain behaves, as one value. service/deployments.py makes it."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from appliance.chain import chainfile
from appliance.chain.chainfile import ChainFile
from appliance.chain.model import Chain
from appliance.core import paths
from appliance.core.models import Omitted


@lru_cache(maxsize=16)
def _parsed(text: str, source: Path | None, member: str | None) -> ChainFile:
    return chainfile.parse(source or chainfile.UNNAMED, text, member)


class Deployment(BaseModel):
    """Whatever later happens to the chain's files and rule sets, this stays what it was."""

    model_config = ConfigDict(frozen=True)

    text: str
    """Of the chain file."""
    source: Path | None = None
    """Where that was read. None for a chain from the web UI."""
    base: Path | None = None
    """Where its relative paths start, if the web UI has taken it over from a file."""
    sets: dict[str, int] = {}
    """The version of each rule set and list."""
    files: dict[str, str] = {}
    """The digest of each other file or folder, by the name that the text gives it. It is also the
    name of the stored copy, and is empty if there was nothing to read."""
    prefixes: dict[str, Path] = {}
    """Where the programs are that the operator supplies."""
    runtime: str | None = None
    """In place of the one that the text names."""
    member: Omitted[str] = None
    """This host's name in its cluster, for which the text may have other ports and cores."""

    @property
    def chain(self) -> Chain:
        return _parsed(self.text, self.source, self.member).chain

    @property
    def name(self) -> str:
        return self.chain.name

    @property
    def file(self) -> ChainFile:
        """From which its functions are prepared. A file with no stored copy is read in place."""
        copies = {
            name: paths.copies_dir() / digest for name, digest in self.files.items() if digest
        }
        return replace(
            _parsed(self.text, self.source, self.member),
            base=self.base,
            copies={name: copy for name, copy in copies.items() if copy.exists()},
            sets=self.sets,
            prefixes=self.prefixes,
        )

    def with_set(self, name: str, version: int) -> Self:
        return self.model_copy(update={"sets": self.sets | {name: version}})

    def keeping_sets_of(self, earlier: "Deployment") -> Self:
        """Each set that both use stays at the earlier one's version."""
        sets = {name: earlier.sets.get(name, version) for name, version in self.sets.items()}
        return self.model_copy(update={"sets": sets})
