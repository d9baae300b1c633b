"""Finds the data files that a source's rules name. Nothing outside the source is ever read."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from appliance.core import archives, paths
from appliance.rules import references, syntax
from appliance.rules.syntax import Rule

COPIES_SUFFIX = ".data"
"""Of the folder that has the data files of one rule file's stored copy."""

_CATEGORIES = re.compile(r"([\w.-]*[_.-])?categories\.(txt|csv)", re.I)
_REPUTATION = re.compile(r".+\.list|iprepdata\.(txt|csv)", re.I)
_REPUTATION_FOLDER = "iprep"


class OutsideError(ValueError):
    """A rule names a file that is no part of its source."""


def is_categories(name: str) -> bool:
    return _CATEGORIES.fullmatch(posixpath.basename(name)) is not None


def is_reputation(name: str) -> bool:
    return _REPUTATION.fullmatch(posixpath.basename(name)) is not None


def _places(folder: str, written: str) -> list[str]:
    """Where a file may be: beside its rule, or else beside a folder that holds the rule."""
    folders = [folder, *map(str, PurePosixPath(folder).parents)]
    places = (posixpath.normpath(posixpath.join(each, written)) for each in folders)
    return [each for each in places if not archives.is_hidden(each) and each != "."]


@dataclass(eq=False)
class SourceData:
    """The data files of one source, by their paths in it."""

    label: str
    folders: dict[str, str] = field(default_factory=dict)
    """The folder of each rule file that names any, by its origin."""
    files: dict[str, bytes] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    """Why some cannot be read."""

    def locate(self, origin: str, written: str) -> str | None:
        """Raises ValueError if it is there and cannot be read."""
        if origin in self.folders:
            places = _places(self.folders[origin], written)
            if not places:
                raise OutsideError(f"{written} is hidden, or lies outside {self.label}")
        else:  # a local rule has no folder
            ending = "/" + posixpath.normpath(written)
            places = [each for each in (*self.files, *self.faults) if f"/{each}".endswith(ending)]
        for place in places:
            if place in self.faults:
                raise ValueError(f"{written} cannot be read: {self.faults[place]}")
            if place in self.files:
                return place
        return None


def content(rule: Rule, written: str) -> bytes:
    """Of the file that a rule names. Raises ValueError, with the cure."""
    found = {
        source.files[place] for source in rule.data if (place := source.locate(rule.file, written))
    }
    if len(found) > 1:
        raise ValueError(f"several sources have a file {written}. Name it with its folder")
    if not found:
        raise ValueError(
            f"its data file {written} is not found. Put it beside the rule's file, in the same "
            "folder or archive"
        )
    return found.pop()


def attached(rules: Iterable[Rule], sources: list[SourceData]) -> Iterator[Rule]:
    """Each rule with its own source. One that has none, as a local rule, may use them all."""
    by_origin = {origin: (source,) for source in sources for origin in source.folders}
    for rule in rules:
        if rule.enabled and references.of(rule):
            yield replace(rule, data=by_origin.get(rule.file, tuple(sources)))
        else:
            yield rule


@dataclass
class Needs:
    """What the rules of a source name, the commented ones too."""

    folders: dict[str, str] = field(default_factory=dict)
    places: set[tuple[str, ...]] = field(default_factory=set)
    """For each file, where it may be."""
    reputation: bool = False

    @classmethod
    def of(cls, rule_files: list[archives.Member]) -> "Needs":
        """A source with no rule file may be there for its reputation files."""
        needs = cls(reputation=not rule_files)
        for file in (each for each in rule_files if references.may_hold_any(each.content)):
            folder = posixpath.dirname(file.name)
            for rule in syntax.read(file.content, file.origin):
                for reference in references.of(rule):
                    needs.folders[file.origin] = folder
                    needs.reputation |= reference.keyword == references.REPUTATION
                    if reference.file:
                        needs.places.add(tuple(_places(folder, reference.file)))
        return needs


def _reputation_among(names: Iterable[str]) -> list[str]:
    """Each file of categories, and the lists in its folder."""
    shown = [name for name in names if not archives.is_hidden(name)]
    folders = {posixpath.dirname(name) for name in shown if is_categories(name)}
    beside = (name for name in shown if posixpath.dirname(name) in folders)
    return [name for name in beside if is_categories(name) or is_reputation(name)]


def _chosen(needs: Needs, present: set[str]) -> list[str]:
    nearest = (next(filter(present.__contains__, places), None) for places in needs.places)
    return sorted(
        {*filter(None, nearest), *(_reputation_among(present) if needs.reputation else ())}
    )


def folder_of(path: Path) -> Path:
    """Where the data files are of a folder of rules, or of one rule file."""
    if path.is_dir():
        return path
    is_copy = path.is_relative_to(paths.copies_dir())
    return path.with_suffix(COPIES_SUFFIX) if is_copy else path.parent


def _listing(path: Path) -> list[str]:
    """What is looked through for reputation files."""
    if path.is_dir():
        return archives.names_in(path, str(path))
    root = folder_of(path)
    near = (each for folder in (root, root / _REPUTATION_FOLDER) for each in folder.glob("*"))
    return [str(each.relative_to(root)) for each in islice(near, archives.ENTRIES_MAX)]


def on_disk(path: Path, needs: Needs) -> tuple[dict[str, Path], dict[str, str]]:
    """The data files of a folder or a rule file, and why some of them may not be read."""
    root = folder_of(path).resolve()
    present = {name for each in needs.places for name in each if os.path.lexists(root / name)}
    found, faults = {}, {}
    for name in _chosen(needs, present | set(_listing(path) if needs.reputation else ())):
        real = Path(os.path.realpath(root / name))
        if not real.is_relative_to(root):
            faults[name] = "it is a link that leads out of its source. Copy the file there"
        elif not os.path.isfile(real):  # noqa: PTH113, never raises
            faults[name] = "it is not a regular file"
        else:
            found[name] = real
    return found, faults


def from_disk(path: Path, label: str, needs: Needs, budget: archives.Budget) -> SourceData:
    found, faults = on_disk(path, needs)
    data = SourceData(label, needs.folders, faults=faults)
    for name, real in found.items():
        try:
            with archives.explained(name):
                handle = os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                data.files[name] = budget.read(os.fdopen(handle, "rb"), os.fstat(handle).st_size)
        except ValueError as error:
            faults[name] = str(error)
    return data


def from_archive(
    path: Path, label: str, needs: Needs, budget: archives.Budget, names: set[str]
) -> SourceData:
    """It is read a second time, now that its rules are known."""
    data = SourceData(label, needs.folders)
    if wanted := set(_chosen(needs, names)):
        try:
            members = archives.read(path, label, wanted.__contains__, budget)
            data.files = {each.name: each.content for each in members}
        except ValueError as error:
            data.faults = dict.fromkeys(sorted(wanted), str(error))
    return data
