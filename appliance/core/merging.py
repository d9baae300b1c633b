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


def merged(base: str, first: str, second: str) -> str | None:
    """None if both change the same line. Where both add lines, the first's come first."""
    lines = base.splitlines()
    edits = _edits(lines, first.splitlines())
    edits += [each for each in _edits(lines, second.splitlines()) if each not in edits]
    found, position = [], 0
    for edit in sorted(edits, key=lambda each: (each.start, each.end)):
        if edit.start < position:
            return None
        found += lines[position : edit.start] + edit.lines
        position = edit.end
    return "".join(f"{line}\n" for line in found + lines[position:])


def difference(old: list[str], new: list[str], context: int = 3) -> list[str]:
    """A unified diff, without the names of files."""
    return list(difflib.unified_diff(old, new, n=context))[2:]
