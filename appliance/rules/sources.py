"""Reads rule files from a file, a folder or an archive."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from appliance.core import archives, text
from appliance.rules import data_files, references, syntax
from appliance.rules.data_files import Needs, SourceData
from appliance.rules.exceptions import RuleException
from appliance.rules.step_lists import StepList
from appliance.rules.syntax import Rejection, Rule
from appliance.sets.versions import STARTER

BUILT_IN = {STARTER: Path(__file__).with_name("starter.rules")}
SIZE_MAX = 256 << 20
FILES_MAX = 10_000
TABLES = ("classification.config", "reference.config")


@dataclass(frozen=True)
class RuleFile:
    origin: str
    """How the user knows it, for messages."""
    content: bytes
    """With each line where it was in the original."""
    data: SourceData | None = None
    """Of its source, if its rules name any."""

    @cached_property
    def enabled(self) -> list[Rule]:
        rules = syntax.read(self.content, self.origin, commented_too=False)
        return list(data_files.attached(rules, [self.data]) if self.data else rules)


def locate(source: str, base: Path) -> Path:
    return BUILT_IN.get(source) or base / Path(source).expanduser()


def is_wanted(name: str) -> bool:
    path = PurePosixPath(name)
    return not archives.is_hidden(name) and (path.suffix.lower() == ".rules" or path.name in TABLES)


def _budget() -> archives.Budget:
    return archives.Budget("rules and their data files", SIZE_MAX, FILES_MAX)


def _as_text(member: archives.Member) -> archives.Member:
    try:
        data = text.normalise(member.content)
    except ValueError as error:
        raise ValueError(f"{member.origin}: {error}") from None
    if data[:1024].lstrip().lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise ValueError(f"{member.origin} is a web page, and not rules. Check its address")
    return replace(member, content=data)


def _is_table(member: archives.Member) -> bool:
    return PurePosixPath(member.name).name in TABLES


def _without_addresses(content: bytes) -> bytes:
    """Some lists of addresses are named *.rules too. One line will do to say so."""
    lines = re.finditer(rb"^[ \t]*[^#\s].*", content, re.M)
    first = None
    for line in lines:
        if not syntax.ADDRESS_LINE.match(line[0].decode(errors="replace")):
            return content
        first = first or line
    return content[: first.end()] if first else content


def needs_of(path: Path) -> Needs:
    """What a folder or a rule file needs of the files around it. Raises ValueError."""
    if archives.is_archive(path):
        return Needs()
    members = archives.read(path, str(path), is_wanted, _budget())
    rule_files = [each for each in members if not _is_table(each)]
    # Text in UTF-16 has zeros in it.
    likely = [e for e in rule_files if b"\0" in e.content or references.may_hold_any(e.content)]
    return Needs.of(list(map(_as_text, likely))) if likely or not rule_files else Needs()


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
    data: list[SourceData] = field(default_factory=list)
    """The data files of each source that has or needs any."""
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

    def add_path(self, path: Path, label: str, alone: bool = False) -> None:
        """An upload or a download is `alone`: what lies beside it is no part of it."""
        names: set[str] = set()

        def wanted(name: str) -> bool:
            names.add(name)
            return is_wanted(name)

        try:
            members = list(map(_as_text, archives.read(path, label, wanted, self._budget)))
        except archives.MissingError as error:
            raise ValueError(
                f"{error}. Give a file, folder or archive, a set from `tandem rules list`, or one "
                f"of: {', '.join(BUILT_IN)}"
            ) from None
        rule_files = [each for each in members if not _is_table(each)]
        needs = Needs.of(rule_files)
        if archives.is_archive(path):
            data = data_files.from_archive(path, label, needs, self._budget, names)
        elif alone:
            data = SourceData(label, needs.folders)
        else:
            data = data_files.from_disk(path, label, needs, self._budget)
        if not rule_files and not data.files:
            raise ValueError(f"{label} holds no file whose name ends in .rules")
        if data.folders or data.files:
            self.data.append(data)
        for table in filter(_is_table, members):
            self.tables[PurePosixPath(table.name).name].append(table.content)
        known = {file.origin for file in self.files}
        for each in rule_files:
            if each.origin not in known:
                known.add(each.origin)
                content = _without_addresses(each.content) + b"\n"
                own = data if each.origin in data.folders else None
                self.files.append(RuleFile(each.origin, content, own))
