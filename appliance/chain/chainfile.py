"""Reads a chain file, and points at the line of whatever is wrong in it."""

import difflib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from appliance.chain.fields import FieldError, Location
from appliance.chain.model import Chain
from appliance.core import paths, text
from appliance.core.errors import BadInputError, NotFoundError
from appliance.lists import store as list_store
from appliance.lists.store import StoredList

VERSION = 1
"""Of the format. A file that names none has this one, in every release."""

SIZE_MAX = 1 << 20
DEPTH_MAX = 16
VALUES_MAX = 50_000
ERRORS_SHOWN = 10
UNNAMED = Path("<chain>")
"""In place of a path, for a chain from the web UI."""
BLOCK = "|"
"""After a value's location, finds the first line of its text if that is a literal block."""

_SHAPES = {
    "model_type": "write it as `key: value` lines",
    "dict_type": "write it as `key: value` lines",
    "list_type": "write it as a list, like [a, b]",
    "string_type": "give it one value, in quotes if that holds a colon or a bracket",
    "missing": "it is required. Add it",
}


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the model to type: YAML 1.1 takes `no` and `1:2` for others."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [entry for entry in resolvers if entry[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > DEPTH_MAX:
            raise _problem(f"this is nested over {DEPTH_MAX} deep", self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _problem(message: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=message, problem_mark=mark)


def _lines(root: yaml.Node) -> dict[Location, int]:
    """The line of every key and list item. Refuses repeated keys, and aliases that multiply."""
    lines: dict[Location, int] = {(): root.start_mark.line + 1}
    todo: list[tuple[Location, yaml.Node]] = [((), root)]
    while todo:
        location, node = todo.pop()
        if len(lines) > VALUES_MAX or len(location) > DEPTH_MAX:
            raise _problem(
                f"this expands to over {VALUES_MAX:,} values or {DEPTH_MAX} levels", node.start_mark
            )
        children: list[tuple[str | int, yaml.Node, yaml.Node]] = []
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise _problem("a key must be a plain word", key.start_mark)
                children.append((key.value, key, value))
        elif isinstance(node, yaml.SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        for name, start, value in children:
            if (*location, name) in lines:
                raise _problem(f"{name!r} is given twice. Keep one", start.start_mark)
            lines[*location, name] = start.start_mark.line + 1
            if isinstance(value, yaml.ScalarNode) and value.style == BLOCK:
                lines[*location, name, BLOCK] = value.start_mark.line + 2
            todo.append(((*location, name), value))
    return lines


def _place(path: Path, lines: dict[Location, int], location: Location) -> str:
    known = next(location[:n] for n in range(len(location), -1, -1) if location[:n] in lines)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return f"{path}:{lines[known]}" + (f": {key.lstrip('.')}" if key else "")


class ChainError(BadInputError):
    """Has each fault's place in the model too, for a form to show it there."""

    def __init__(
        self, path: Path, lines: dict[Location, int], problems: list[tuple[Location, str]]
    ) -> None:
        places = (f"{_place(path, lines, where)}: {what}" for where, what in problems)
        super().__init__("\n".join(places))
        self.problems = problems


class TextError(BadInputError):
    """A fault that keeps the text from being read as YAML."""

    def __init__(self, path: Path, line: int | None, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}" if line else f"{path}: {problem}")
        self.line, self.problem = line, problem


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
        return [f"{_place(self.path, self.lines, where)}: {what}" for where, what in found]

    def warnings(self) -> list[str]:
        """Each behind its file, line and key."""
        return self._placed(self.located_warnings())

    def list_warnings(self) -> list[str]:
        """Those of them that a new version of a list can change."""
        return self._placed(self._located_list_warnings())


def _known_keys(location: Location) -> list[str]:
    """The keys that the model allows beside the one at `location`."""
    schema = Chain.model_json_schema()
    node = schema
    for part in location[:-1]:
        node = node["items"] if isinstance(part, int) else node["properties"][part]
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    return list(node["properties"])


def _explain(error: ErrorDetails) -> tuple[Location, str]:
    location = error["loc"]
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return location + cause.location, str(cause)
    if error["type"] == "extra_forbidden":
        known = _known_keys(location)
        close = difflib.get_close_matches(str(location[-1]).lower(), known, 1)
        return location, "unknown key. " + (
            f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}"
        )
    if cause is not None or error["type"] in _SHAPES:
        return location, str(cause or _SHAPES[error["type"]])
    message = error["msg"].replace("Input should", "it should").replace(" after validation", "")
    given = f" (found {error['input'][:40]!r})" if isinstance(error["input"], str) else ""
    return location, message[0].lower() + message[1:] + given


def read(path: Path, data: bytes | None = None) -> str:
    try:
        return text.read(path if data is None else data, SIZE_MAX)
    except OSError as error:
        raise TextError(path, None, f"{error.strerror}. Give the path of a chain file") from None
    except ValueError as error:
        raise TextError(path, None, str(error)) from None


def _document(path: Path, source: str) -> tuple[object, dict[Location, int]]:
    try:
        loader = _Loader(source)
        root = loader.get_single_node()
        if root is None:
            raise TextError(path, None, "it is empty. A chain needs a name and steps")
        lines = _lines(root)
        return loader.construct_document(root), lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        if "'\\t'" in problem:
            problem = "YAML allows no tab here. Use spaces"
        raise TextError(path, line, problem) from None
    except yaml.reader.ReaderError as error:
        line = source.count("\n", 0, error.position) + 1
        raise TextError(path, line, "it holds a control character. Delete it") from None
    except (ValueError, KeyError, AttributeError):
        raise TextError(path, None, "a value does not fit its !! tag. Remove the tag") from None


def parse(path: Path, source: str) -> ChainFile:
    data, lines = _document(path, source)
    if isinstance(data, dict) and str(data.pop("version", VERSION)) != str(VERSION):
        cure = f"this release reads version {VERSION}. Write that, or install a later release"
        raise ChainError(path, lines, [(("version",), cure)])
    try:
        return ChainFile(path, Chain.model_validate(data), lines, source)
    except ValidationError as error:
        problems = [_explain(each) for each in error.errors()[:ERRORS_SHOWN]]
        raise ChainError(path, lines, problems) from None


def load(path: Path, content: bytes | None = None) -> ChainFile:
    """With `content`, the file need not exist."""
    return parse(path, read(path, content))
