"""Writes a model as a person would write it in YAML, and forgives a person's shorthand."""

from typing import Any

import yaml

from appliance.core import yaml_files
from appliance.core.yaml_files import Loader, Schema

INLINE_MAX = 60
"""A longer list has a line for each item, so that a diff shows which has changed."""

_NO_BREAK = "\N{NO-BREAK SPACE}"
"""A file's own are read as spaces, so a value's must be escaped."""


class Block(str):
    """Text that keeps its lines."""

    __slots__ = ()


class Column(list[Any]):
    """A list that always has a line for each item."""


class _Dumper(yaml.SafeDumper):
    """Quotes only what the loader would not take for text."""

    yaml_implicit_resolvers = Loader.yaml_implicit_resolvers

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def analyze_scalar(self, scalar: str) -> Any:
        """PyYAML would give up a block for a tab, or for a space at the end of a line."""
        found = super().analyze_scalar(scalar)
        found.allow_block = bool(scalar)
        return found


def _text(dumper: _Dumper, value: str) -> yaml.Node:
    is_block = isinstance(value, Block)
    shown = value.replace("\n", "").replace("\t", "") if is_block else value
    style = '"' if not shown.isprintable() or not shown.strip() else "|" if is_block else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(value), style)


def _scalar(dumper: _Dumper, value: bool | float) -> yaml.Node:
    return _text(dumper, str(value).lower().removesuffix(".0"))


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    is_flat = not isinstance(items, Column) and not any(isinstance(each, dict) for each in items)
    is_inline = is_flat and len(", ".join(map(str, items[:INLINE_MAX]))) <= INLINE_MAX
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, is_inline)


for _kind in (str, Block):
    _Dumper.add_representer(_kind, _text)
for _number in (bool, int, float):
    _Dumper.add_representer(_number, _scalar)
for _sequence in (list, Column):
    _Dumper.add_representer(_sequence, _list)


def dump(document: dict[str, Any]) -> str:
    """With an empty line before each key whose value takes lines of its own."""
    text = ""
    for key, value in document.items():
        part = yaml.dump(
            {key: value}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30
        )
        is_apart = part.count("\n") > 1 and not text.endswith("\n\n")
        text += "\n" * is_apart + part.removesuffix("...\n" if part.endswith("\n...\n") else "")
    return text.replace(_NO_BREAK, "\\_")


def loosened(data: Any, schema: Schema, node: Schema) -> Any:
    """One value may stand for a list, a key may be left empty, and a choice may have capitals."""
    choices = {
        str(each["const"]): each["const"] for each in node.get("anyOf", []) if "const" in each
    }
    node = yaml_files.resolved(schema, node)
    if isinstance(data, dict):
        if "discriminator" in node:
            node = yaml_files.tagged(schema, node, data.get(node["discriminator"]["propertyName"]))
        known, other = node.get("properties", {}), node.get("additionalProperties") or {}
        given = (
            (key, value) for key, value in data.items() if value is not None or key not in known
        )
        return {key: loosened(value, schema, known.get(key, other)) for key, value in given}
    if isinstance(data, list):
        return [loosened(each, schema, node.get("items", {})) for each in data]
    if not isinstance(data, str):
        return data
    if node.get("type") == "array":
        return [loosened(data, schema, node["items"])]
    choices |= {str(each): each for each in node.get("enum", [])}
    return choices.get(data.lower(), data)
