"""Changes the values in a YAML text, and leaves the rest as it is written.

The loader says where each value stands, and only those that differ are written anew. An entry of a
list or a mapping owns the comments right above it, beside it and inside it. They move with it.
"""

import difflib
import re
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import yaml

from appliance.core.yaml_files import Loader

_ALIAS = "alias"
_ABSENT: Any = object()
_COMMENT = re.compile(r"(?<![ \t])[ \t]*+#.*")
_PAIRS_MAX = 400
"""Of items that have gone and come. Beyond so many, they are paired by their order alone."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


class _IndentingDumper(_Dumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def dump(value: object, dumper: type[_Dumper] = _Dumper, **style: Any) -> str:
    text: str = yaml.dump(
        value, Dumper=dumper, sort_keys=False, allow_unicode=True, width=1 << 30, **style
    )
    return text


class _Positions(Loader):
    """Notes where each item's dash is, and gives an alias a node of its own."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.dashes: list[int] = []

    def fetch_block_entry(self) -> None:
        self.dashes.append(self.index)
        super().fetch_block_entry()

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        is_alias = isinstance(event, yaml.AliasEvent)
        return yaml.ScalarNode(_ALIAS, "", event.start_mark, event.end_mark) if is_alias else node


@dataclass(frozen=True)
class _Entry:
    """A key with its value, or an item of a list, as it is written."""

    key: str | int
    start: int
    node: yaml.Node


@dataclass(frozen=True)
class _Lines:
    """An entry with the lines before it."""

    body: str
    above: str = ""
    """The comments right above it."""
    apart: str = ""
    """What comes before those: blank lines, and comments that head a whole section."""


def _before(gap: str) -> _Lines:
    lines = gap.splitlines(keepends=True)
    first = max((n for n, line in enumerate(lines, 1) if not line.strip()), default=0)
    return _Lines("", "".join(lines[first:]), "".join(lines[:first]))


def _origins(old: list[Any], new: list[Any]) -> list[int | None]:
    """The index that each item had: that of an equal one, or else of the most alike."""
    pairwise = enumerate(zip(old, new, strict=True) if len(old) == len(new) else ())
    in_place, places = {index for index, (a, b) in pairwise if a == b}, defaultdict(list)
    for index in sorted(set(range(len(old))) - in_place, reverse=True):
        places[repr(old[index])].append(index)
    found = [
        index if index in in_place else same.pop() if (same := places[repr(item)]) else None
        for index, item in enumerate(new)
    ]
    gone = sorted(set(range(len(old))) - set(found))
    come = [index for index, origin in enumerate(found) if origin is None]
    if len(gone) * len(come) > _PAIRS_MAX:
        pairs = list(zip(gone, come, strict=True)) if len(gone) == len(come) else []
    else:
        likeness = {(a, b): _likeness(old[a], new[b]) for a in gone for b in come}
        pairs = sorted(filter(likeness.__getitem__, likeness), key=lambda pair: -likeness[pair])
    free = set(gone)
    for was, index in pairs:
        if found[index] is None and was in free:
            found[index] = was
            free.remove(was)
    return found


def _likeness(old: object, new: object) -> float:
    """0 for two that cannot be the same item, such as steps of different kinds."""
    if isinstance(old, dict) and isinstance(new, dict) and old and not old.keys() & new.keys():
        return 0
    return 1 + difflib.SequenceMatcher(None, repr(old)[:500], repr(new)[:500]).ratio()


def _inline(value: object, like: yaml.Node | None = None) -> str:
    """On one line, and fit to stand between brackets. Text keeps the quotes that it had."""
    style = like.style if isinstance(like, yaml.ScalarNode) and isinstance(value, str) else None
    style = '"' if "\\n" in repr(value) else style if style in ("'", '"') else None
    dumper: Any = yaml.SafeDumper
    return dump([value], dumper, default_flow_style=True, default_style=style).strip()[1:-1]


def _is_collection(value: object) -> bool:
    return isinstance(value, dict | list)


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


class _Editor:
    def __init__(self, text: str, expands_aliases: bool) -> None:
        self.text, self.expands_aliases = text, expands_aliases
        loader = _Positions(text)
        self.root, self.dashes = loader.get_single_node(), loader.dashes
        indents = re.search(r"^( *(?:- )?)[\w-]+:.*\n(?: *#.*\n|\n)*( *)- ", text, re.MULTILINE)
        self.dumper = _IndentingDumper if indents and len(indents[2]) > len(indents[1]) else _Dumper

    def line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def line_end(self, index: int) -> int:
        return self.text.index("\n", index)

    def column(self, index: int) -> int:
        return index - self.line_start(index)

    def end(self, node: yaml.Node) -> int:
        """Of its last character. The loader's own mark may lie behind later comments."""
        if _is_block(node):
            last = node.value[-1]
            return self.end(last[1] if isinstance(last, tuple) else last)
        start: int = node.start_mark.index
        return start + len(self.text[start : node.end_mark.index].rstrip())

    def entry_end(self, entry: _Entry) -> int:
        """With the rest of its line, and the comments that are indented below it."""
        deeper = re.compile(rf"(?:\n+ {{{self.column(entry.start) + 1},}}#.*)*")
        found = deeper.match(self.text, self.line_end(self.end(entry.node)))
        assert found
        return found.end()

    def entries(self, node: yaml.Node) -> list[_Entry]:
        if isinstance(node, yaml.MappingNode):
            return [_Entry(key.value, key.start_mark.index, value) for key, value in node.value]
        starts = [item.start_mark.index for item in node.value]
        if _is_block(node):
            starts = [self.dashes[bisect_left(self.dashes, start) - 1] for start in starts]
        return [_Entry(n, starts[n], item) for n, item in enumerate(node.value)]

    def is_same(self, node: yaml.Node, old: object, new: object) -> bool:
        may_have_alias = "*" in self.text[node.start_mark.index : self.end(node)]
        return old == new and not (self.expands_aliases and may_have_alias)

    def plan(self, node: yaml.Node, old: Any, new: Any) -> list[tuple[_Entry | None, Any, Any]]:
        """Each entry to be: where it is written, if it is, and its old and its new value. A new
        one is a collection of one. Nothing, if the node is not written as `old` has it."""
        if not (isinstance(node, yaml.CollectionNode) and node.value and new):
            return []
        entries = self.entries(node)
        if isinstance(node, yaml.SequenceNode):
            if not (isinstance(old, list) and isinstance(new, list) and len(old) == len(entries)):
                return []
            return [
                (None, None, [item]) if was is None else (entries[was], old[was], item)
                for was, item in zip(_origins(old, new), new, strict=True)
            ]
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return []
        written = {each.key for each in entries}
        if old.keys() - written and "<<" not in written:  # as with nested options
            return []
        dropped = (old.keys() - new.keys()) | ({"<<"} if self.expands_aliases else set())
        merged = old if "<<" in written - dropped else {}
        kept = (each for each in entries if each.key not in dropped)
        added = (k for k in new if k not in written and merged.get(k, _ABSENT) != new[k])
        return [(each, old.get(each.key), new.get(each.key)) for each in kept] + [
            (None, None, {key: new[key]}) for key in added
        ]

    def fresh(self, value: object, column: int) -> str:
        text = dump(value, self.dumper).removesuffix("...\n").rstrip("\n")
        return re.sub(r"\n(?=.)", "\n" + " " * column, text)

    def comments(self, node: yaml.Node, start: int, end: int) -> list[str]:
        """Those between two places, which have the node between them."""
        if not isinstance(node, yaml.CollectionNode):
            first = node.start_mark.index
            is_block = isinstance(node, yaml.ScalarNode) and node.style in ("|", ">")
            head_end = self.line_end(first) if is_block else first
            around = self.text[start:head_end], self.text[self.end(node) : end]
            return re.findall(r"#.*", "\n".join(around))
        found = []
        for each in node.value:
            for child in each if isinstance(each, tuple) else [each]:
                found += self.comments(child, start, self.end(child))
                start = self.end(child)
        return found + re.findall(r"#.*", self.text[start:end])

    def flow_value(self, node: yaml.Node, old: object, new: object) -> str:
        if self.is_same(node, old, new):
            return self.text[node.start_mark.index : self.end(node)]
        plan = self.plan(node, old, new)
        return self.flow(node, plan) if plan else _inline(new, node)

    def flow_entry(self, entry: _Entry | None, old: object, new: object) -> str:
        if entry is None:
            return _inline(new)[1:-1]
        head = self.text[entry.start : entry.node.start_mark.index]
        value = self.flow_value(entry.node, old, new)
        is_bare = head and value and entry.node.start_mark.index == self.end(entry.node)
        return (f"{head.rstrip(': ')}: " if is_bare else head) + value

    def flow(self, node: yaml.Node, plan: list[tuple[_Entry | None, Any, Any]]) -> str:
        """A collection in brackets."""
        entries = self.entries(node)
        starts = [*(each.start for each in entries), self.end(node)]
        ends = [node.start_mark.index, *(self.end(each.node) for each in entries)]
        opening, *gaps, closing = (self.text[a:b] for a, b in zip(ends, starts, strict=True))
        bodies = [self.flow_entry(*each) for each in plan]
        if [each[0] for each in plan] == entries:
            return opening + "".join(map(str.__add__, bodies, [*gaps, closing]))
        if not any("#" in each for each in (opening, *gaps, closing)):
            usual = "," + opening[opening.index("\n") :] if "\n" in opening else ", "
            return opening + (gaps[0] if gaps else usual).join(bodies) + closing
        before = dict(zip(starts, [opening, *gaps], strict=False))
        after = dict(zip(starts, [*gaps, closing], strict=False))
        indent = " " * self.column(entries[0].start)
        lines = [opening.partition("\n")[0].rstrip()]
        for (entry, _, _), body in zip(plan, bodies, strict=True):
            above = before[entry.start].split("\n")[1:-1] if entry else []
            beside = _COMMENT.search(after[entry.start].partition("\n")[0]) if entry else None
            lines += [*above, f"{indent}{body},{beside[0] if beside else ''}"]
        return "\n".join([*lines, *(closing.split("\n")[1:] or [indent + closing[-1]])])

    def block_entry(self, entry: _Entry, old: object, new: object) -> str:
        """From its key or its dash on."""
        text, node, end = self.text, entry.node, self.entry_end(entry)
        if self.is_same(node, old, new):
            return text[entry.start : end]
        head, tail = text[entry.start : node.start_mark.index], text[self.end(node) : end]
        if (plan := self.plan(node, old, new)) and _is_block(node):
            return self.block(node, plan, entry.start, end)
        if plan:
            return head + self.flow(node, plan) + tail
        column = self.column(entry.start)
        first, *rest = self.fresh(
            [new] if isinstance(entry.key, int) else {entry.key: new}, column
        ).split("\n")
        is_quoted = isinstance(node, yaml.ScalarNode) and node.style in ("'", '"')
        if is_quoted and not _is_collection(new) and not rest:
            return head + _inline(new, node) + tail
        comments = self.comments(node, entry.start, end)
        if comments:
            beside = _COMMENT.match(tail)
            first += beside[0] if beside and len(comments) == 1 else f"  {comments[0]}"
        return "\n".join([first, *rest, *(" " * column + each for each in comments[1:])])

    def block(
        self, node: yaml.Node, plan: list[tuple[_Entry | None, Any, Any]], start: int, end: int
    ) -> str:
        """The text between two places, which have this collection between them."""
        text, entries = self.text, self.entries(node)
        column, top = self.column(entries[0].start), self.line_start(entries[0].start)
        is_beside_dash = bool(text[top : entries[0].start].strip())
        while not is_beside_dash and top > start and isinstance(node, yaml.SequenceNode):
            if not text[(earlier := self.line_start(top - 1)) : top].lstrip().startswith("#"):
                break
            top = earlier
        written, position = {}, top
        for entry in entries:
            written[entry.key] = _before(text[position : self.line_start(entry.start)])
            position = self.entry_end(entry) + 1
        parts = [
            replace(written[entry.key], body=self.block_entry(entry, old, new))
            if entry
            else _Lines(self.fresh(new, column))
            for entry, old, new in plan
        ]
        parts = _spaced(parts, [entry.key if entry else None for entry, _, _ in plan], written)
        lines = "\n".join(f"{e.apart}{e.above}{' ' * column}{e.body}" for e in parts)
        head, tail = text[start:top], text[position - 1 : end]
        if is_beside_dash:
            head = text[start : entries[0].start]
            lines = lines[column:] if not (parts[0].apart or parts[0].above) else "\n" + lines
        return head + lines + tail


def _spaced(
    parts: list[_Lines], keys: list[str | int | None], written: dict[str | int, _Lines]
) -> list[_Lines]:
    """Blank lines and the heads of sections stay where they are, while entries move or go."""
    gaps = [each.apart for each in written.values()]
    if set(keys) == set(written) and len(keys) == len(written):
        return [replace(part, apart=gap) for part, gap in zip(parts, gaps, strict=True)]
    if 0 in written and len(set(gaps[1:])) == 1 and not gaps[1].strip():
        return [replace(part, apart=gaps[min(n, 1)]) for n, part in enumerate(parts)]
    left, places = "", {key: n for n, key in enumerate(keys)}
    for key, lines in written.items():
        if key not in places:
            left += lines.apart + (lines.above if isinstance(key, str) else "")
        elif left:
            own = parts[places[key]]
            apart = left + own.apart if left.strip() else own.apart or left
            parts[places[key]] = replace(own, apart=apart)
            left = ""
    if left.strip():
        parts[-1] = replace(parts[-1], body=f"{parts[-1].body}\n{left.rstrip()}")
    return parts


def rewritten(text: str, old: object, new: object, expands_aliases: bool = False) -> str:
    """A text that says `old`, changed to say `new`. `old` may be the text's meaning as a model
    gives it, with a list for a single value, say. Raises yaml.YAMLError if it is not YAML.

    A change to an anchored value reaches its aliases too, unless this `expands_aliases`.
    """
    if old == new:
        return text
    editor = _Editor(text.replace("\r\n", "\n").removesuffix("\n") + "\n", expands_aliases)
    text, root = editor.text, editor.root
    if root is None or not (plan := editor.plan(root, old, new)):
        return dump(new)
    if _is_block(root):
        return editor.block(root, plan, 0, len(text))
    return text[: root.start_mark.index] + editor.flow(root, plan) + text[editor.end(root) :]
