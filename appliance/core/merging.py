"""Joins two people's changes to one text."""

import difflib
from typing import NamedTuple


class _Edit(NamedTuple):
    """These lines stand in place of the base's from `start` up to `end`."""

    start: int
    end: int
    lines: list[str]


def _edits(base: list[str], changed: list[str]) -> list[_Edit]:
    steps = difflib.SequenceMatcher(None, base, changed).get_opcodes()
    return [_Edit(a, b, changed[c:d]) for tag, a, b, c, d in steps if tag != "equal"]


def _depths(lines: list[str]) -> list[tuple[int, bool]]:
    """Of those that say something. An item lies deeper than a key in the same column."""
    said = ((line, line.lstrip()) for line in lines)
    return [(len(a) - len(b), b.startswith("-")) for a, b in said if b and not b.startswith("#")]


def _order(edit: _Edit) -> tuple[int, ...]:
    """Of two at one place, the deeper belongs to what stands before them."""
    depth, is_item = next(iter(_depths(edit.lines)), (0, False))
    return edit.start, edit.end, -depth, -is_item


def _takes_parent(base: list[str], earlier: _Edit, later: _Edit) -> bool:
    """Whether the later's lines would hang from another line than their author saw."""
    own = _depths(later.lines)[:1]
    touched = _depths(base[earlier.start : earlier.end] + earlier.lines)
    return bool(own and touched) and earlier.end == later.start and min(touched) < own[0]


def merged(base: str, first: str, second: str) -> str | None:
    """Of indented texts. None if both change the same line, or one adds to what the other has
    taken away. Where both add lines at one depth, the first's come first."""
    lines = base.splitlines()
    edits = _edits(lines, first.splitlines())
    edits += [each for each in _edits(lines, second.splitlines()) if each not in edits]
    found, last = [], _Edit(0, 0, [])
    for edit in sorted(edits, key=_order):
        if edit.start < last.end or _takes_parent(lines, last, edit):
            return None
        found += lines[last.end : edit.start] + edit.lines
        last = edit
    return "".join(f"{line}\n" for line in found + lines[last.end :])


def difference(old: list[str], new: list[str], context: int = 3) -> list[str]:
    """A unified diff, without the names of files."""
    return list(difflib.unified_diff(old, new, n=context))[2:]
