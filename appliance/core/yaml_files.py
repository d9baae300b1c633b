"""Reads a YAML file into a model, and points at the line of whatever is wrong in it."""

import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from appliance.core import complaints, text
from appliance.core.errors import BadInputError, FieldError, Location

SIZE_MAX = 1 << 20
DEPTH_MAX = 16
VALUES_MAX = 50_000
ERRORS_SHOWN = 10
BLOCK = "|"
"""After a value's location, finds the first line of its text if that is a literal block."""

Lines = dict[Location, int]
Schema = dict[str, Any]
_Model = TypeVar("_Model", bound=BaseModel)

_SHAPES = {
    "model_type": "write it as `key: value` lines",
    "dict_type": "write it as `key: value` lines",
    "list_type": "write it as a list, like [a, b]",
    "string_type": "give it one value, in quotes if that holds a colon or a bracket",
    "model_attributes_type": "write it as `key: value` lines",
    "missing": "it is required. Add it",
}


class Loader(yaml.SafeLoader):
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


def _lines(root: yaml.Node, most: int) -> Lines:
    """The line of every key and list item. Refuses repeated keys, and aliases that multiply."""
    lines: Lines = {(): root.start_mark.line + 1}
    todo: list[tuple[Location, yaml.Node]] = [((), root)]
    while todo:
        location, node = todo.pop()
        if len(lines) > most or len(location) > DEPTH_MAX:
            raise _problem(
                f"this expands to over {most:,} values or {DEPTH_MAX} levels", node.start_mark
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


def place(path: Path, lines: Lines, location: Location) -> str:
    known = next(location[:n] for n in range(len(location), -1, -1) if location[:n] in lines)
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return f"{path}:{lines[known]}" + (f": {key.lstrip('.')}" if key else "")


class PlacedError(BadInputError):
    """Has each fault's place in the model too, for a form to show it there."""

    def __init__(self, path: Path, lines: Lines, problems: list[tuple[Location, str]]) -> None:
        places = (f"{place(path, lines, where)}: {what}" for where, what in problems)
        super().__init__("\n".join(places))
        self.problems, self.lines = problems, lines


class TextError(BadInputError):
    """A fault that keeps the text from being read as YAML."""

    def __init__(self, path: Path, line: int | None, problem: str) -> None:
        super().__init__(f"{path}:{line}: {problem}" if line else f"{path}: {problem}")
        self.line, self.problem = line, problem


@dataclass(frozen=True)
class Format:
    noun: str
    needs: str
    """Said of an empty file."""
    version: int
    """A file that names none has this one."""
    size_max: int = SIZE_MAX
    values_max: int = VALUES_MAX

    def read(self, path: Path, data: bytes | None = None) -> str:
        try:
            return text.read(path if data is None else data, self.size_max)
        except OSError as error:
            problem = f"{error.strerror}. Give the path of a {self.noun}"
            raise TextError(path, None, problem) from None
        except ValueError as error:
            raise TextError(path, None, str(error)) from None

    def _document(self, path: Path, source: str) -> tuple[object, Lines]:
        try:
            loader = Loader(source)
            root = loader.get_single_node()
            if root is None:
                raise TextError(path, None, f"it is empty. {self.needs}")
            lines = _lines(root, self.values_max)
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

    def document(self, path: Path, source: str) -> tuple[object, Lines]:
        """Without its `version`."""
        data, lines = self._document(path, source)
        if isinstance(data, dict) and str(data.pop("version", self.version)) != str(self.version):
            cure = (
                f"this release reads version {self.version}. Write that, or install a later release"
            )
            raise PlacedError(path, lines, [(("version",), cure)])
        return data, lines


def resolved(schema: Schema, node: Schema) -> Schema:
    """The node itself, for one that is optional or that refers to it."""
    node = node.get("anyOf", [node])[0]
    found: Schema = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    return found


def tagged(schema: Schema, node: Schema, tag: object) -> Schema:
    """One member of a union, or no schema for an unknown tag."""
    found = node["discriminator"]["mapping"].get(str(tag))
    return resolved(schema, {"$ref": found}) if found else {}


def _known_keys(model: type[BaseModel], location: Location) -> list[str]:
    """The keys that the model allows beside the one at `location`."""
    node = schema = model.model_json_schema()
    for part in location[:-1]:
        if "discriminator" in node:
            node = tagged(schema, node, part)
        elif "properties" not in node and "additionalProperties" in node:
            node = resolved(schema, node["additionalProperties"])
        else:
            node = resolved(
                schema, node["items"] if isinstance(part, int) else node["properties"][part]
            )
    return list(node["properties"])


def _as_written(location: Location, data: Any) -> Location:
    """Without what Pydantic adds for the tag of a union, and for a fault in a key."""
    found: list[str | int] = []
    for part in location:
        if isinstance(data, dict) and part not in data and part == data.get("kind"):
            continue
        found += [] if part == "[key]" else [part]
        try:
            data = data[part]
        except (LookupError, TypeError):
            data = None
    return tuple(found)


def _explain(model: type[BaseModel], data: object, error: ErrorDetails) -> tuple[Location, str]:
    location = _as_written(error["loc"], data)
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        return location + cause.location, str(cause)
    if error["type"] == "extra_forbidden":
        known = _known_keys(model, error["loc"])
        close = difflib.get_close_matches(str(location[-1]).lower(), known, 1)
        return location, "unknown key. " + (
            f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}"
        )
    if error["type"] in ("union_tag_not_found", "union_tag_invalid"):
        key, tags = error["ctx"]["discriminator"].strip("'"), error["ctx"].get("expected_tags")
        return (*location, key), f"use one of {tags}" if tags else _SHAPES["missing"]
    if isinstance(cause, Exception):
        return location, str(cause)
    if error["type"] in _SHAPES:
        return location, _SHAPES[error["type"]]
    return location, complaints.with_value(error)


def validated(model: type[_Model], data: object, path: Path, lines: Lines) -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [_explain(model, data, each) for each in error.errors()[:ERRORS_SHOWN]]
        raise PlacedError(path, lines, problems) from None
