"""Reads rule files from a file, a folder or an archive."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from appliance.core import archives, text
from appliance.rules import syntax
from appliance.rules.exceptions import RuleException
from appliance.rules.step_lists import StepList
from appliance.rules.syntax import Rejection, Rule

BUILT_IN = {"starter": Path(__file__).with_name("starter.rules")}
SIZE_MAX = 256 << 20
FILES_MAX = 10_000
TABLES = ("classification.config", "reference.config")


@dataclass(frozen=True)
class RuleFile:
    origin: str
    """How the user knows it, for messages."""
    content: bytes
    """With each line where it was in the original."""

    @cached_property
    def enabled(self) -> list[Rule]:
        return list(syntax.read(self.content, self.origin, commented_too=False))


def locate(source: str, base: Path) -> Path:
    return BUILT_IN.get(source) or base / Path(source).expanduser()


def is_wanted(name: str) -> bool:
    path = PurePosixPath(name)
    return not archives.is_hidden(name) and (path.suffix.lower() == ".rules" or path.name in TABLES)


def _budget() -> archives.Budget:
    return archives.Budget("rules and their data files", SIZE_MAX, FILES_MAX)


@dataclass
class RuleSet:
    """All that one inspect step is given."""

    files: list[RuleFile] = field(default_factory=list)
    tables: dict[str, list[bytes]] = field(default_factory=lambda: {name: [] for name in TABLES})
    """The classification and reference tables that came with the rules."""
    stored: list[Rule] = field(default_factory=list)
    """From stored sets, as are the next four."""
    exceptions: list[RuleException] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    versions: dict[str, int] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)
    """Files that are ready for the engine, by the names that they get beside its rules."""
    lists: list[StepList] = field(default_factory=list)
    _budget: archives.Budget = field(default_factory=_budget)

    def statements(self) -> Iterator[Rule]:
        yield from self.stored
        for file in self.files:
            yield from syntax.read(file.content, file.origin)

    def enabled(self) -> list[Rule]:
        """The statements that are not switched off. Each file is parsed only once for this."""
        found = [each for each in self.stored if each.enabled]
        for file in self.files:
            found += file.enabled
        return found

    def add(self, source: str, base: Path) -> None:
        """Add a source, relative to `base`. Raises ValueError, with the cure, if it is unusable."""
        self.add_path(locate(source, base), source)

    def add_path(self, path: Path, label: str) -> None:
        try:
            members = archives.read(path, label, is_wanted, self._budget)
        except archives.MissingError as error:
            raise ValueError(
                f"{error}. Give a file, folder or archive, a set from `tandem rules list`, or one "
                f"of: {', '.join(BUILT_IN)}"
            ) from None
        if all(PurePosixPath(each.name).name in TABLES for each in members):
            raise ValueError(f"{label} holds no file whose name ends in .rules")
        for member in members:
            self._take(member)

    def _take(self, member: archives.Member) -> None:
        origin, name = member.origin, PurePosixPath(member.name).name
        try:
            data = text.normalise(member.content)
        except ValueError as error:
            raise ValueError(f"{origin}: {error}") from None
        if data[:1024].lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
            raise ValueError(f"{origin} is a web page, and not rules. Check its address")
        if name in TABLES:
            self.tables[name].append(data)
        elif all(file.origin != origin for file in self.files):
            self.files.append(RuleFile(origin, data + b"\n"))
