"""Reads a chain file, and points at the line of whatever is wrong in it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from appliance.chain.fields import FieldError, Location
from appliance.chain.model import Chain
from appliance.core import paths, yaml_files
from appliance.core.errors import BadInputError, NotFoundError
from appliance.core.yaml_files import Format, PlacedError
from appliance.lists import store as list_store
from appliance.lists.store import StoredList

VERSION = 1
"""Of the format. A file that names none has this one, in every release."""

UNNAMED = Path("<chain>")
"""In place of a path, for a chain from the web UI."""
FORMAT = Format("chain file", "A chain needs a name and steps", VERSION)

ChainError = PlacedError


@dataclass(frozen=True)
class ChainFile:
    path: Path
    chain: Chain
    lines: dict[Location, int]
    text: str = ""
    base: Path | None = None
    """Where its relative paths start, if not beside it."""
    copies: Mapping[str, Path] = field(default_factory=dict)
    """This and the next two are a deployment's. Without them, all is taken as it now is."""
    sets: Mapping[str, int] | None = None
    prefixes: Mapping[str, Path] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """Where its relative paths start."""
        return self.base or (paths.web_chains_dir() if self.path == UNNAMED else self.path.parent)

    def locate(self, name: str) -> Path:
        """A file that the chain names, as the user knows it."""
        return (self.folder / os.path.expanduser(name)).absolute()  # noqa: PTH111, never raises

    def readable(self, name: str) -> Path:
        """Where to read that file."""
        return self.copies.get(name) or self.locate(name)

    def stored_list(self, name: str) -> StoredList:
        """The version that its deployment has, or else the newest."""
        return list_store.load(name, (self.sets or {}).get(name))

    def error(self, location: Location, message: str) -> BadInputError:
        return ChainError(self.path, self.lines, [(location, message)])

    def located_warnings(self) -> list[tuple[Location, str]]:
        """Those of its steps' settings, and of what their lists hold."""
        of_settings = [
            (("steps", index, step.kind, *location), message)
            for index, step in enumerate(self.chain.steps)
            for location, message in step.settings.warnings(self.chain)
        ]
        return of_settings + self._located_list_warnings()

    def _located_list_warnings(self) -> list[tuple[Location, str]]:
        """A list that is missing or does not fit is left to step_files.check()."""
        found: list[tuple[Location, str]] = []
        for index, step in enumerate(self.chain.steps):
            with suppress(FieldError, NotFoundError):
                uses = step.settings.lists_used()
                if all(self.stored_list(use.name).kind in use.kinds for use in uses):
                    own = step.settings.list_warnings(self)
                    found += ((("steps", index, step.kind, *at), what) for at, what in own)
        return found

    def _placed(self, found: list[tuple[Location, str]]) -> list[str]:
        return [
            f"{yaml_files.place(self.path, self.lines, where)}: {what}" for where, what in found
        ]

    def warnings(self) -> list[str]:
        """Each behind its file, line and key."""
        return self._placed(self.located_warnings())

    def list_warnings(self) -> list[str]:
        """Those of them that a new version of a list can change."""
        return self._placed(self._located_list_warnings())


def read(path: Path, data: bytes | None = None) -> str:
    return FORMAT.read(path, data)


def _on_member(file: ChainFile, data: dict[str, Any], member: str) -> ChainFile:
    """With that member's own settings in place of the chain's, and their lines."""
    place = ("cluster", "members", member)
    own = {key: v for key, v in data["cluster"]["members"][member].items() if v is not None}
    try:
        chain = yaml_files.validated(Chain, data | own, file.path, file.lines)
    except ChainError as error:
        problems = [
            ((*place, *at), what) if at and at[0] in own else (at, f"on {member}: {what}")
            for at, what in error.problems
        ]
        raise ChainError(file.path, file.lines, problems) from None
    lines = {at: line for at, line in file.lines.items() if not at or at[0] not in own}
    lines |= {at[3:]: line for at, line in file.lines.items() if at[:3] == place and at[3:]}
    return replace(file, chain=chain, lines=lines)


def parse(path: Path, source: str, member: str | None = None) -> ChainFile:
    """The chain as this member of a cluster runs it. Every member's settings are checked."""
    data, lines = FORMAT.document(path, source)
    file = ChainFile(path, yaml_files.validated(Chain, data, path, lines), lines, source)
    assert isinstance(data, dict)
    on_members = {name: _on_member(file, data, name) for name in file.chain.cluster.members}
    return on_members.get(member, file) if member else file


def load(path: Path, content: bytes | None = None) -> ChainFile:
    """With `content`, the file need not exist."""
    return parse(path, read(path, content))
