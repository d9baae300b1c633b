"""Joins two users' edits of one text, line by line."""

from difflib import SequenceMatcher
from typing import NamedTuple


class _Edit(NamedTuple):
    """Puts `lines` in the place of the original's from `start` to before `end`."""

    start: int
    end: int
    lines: list[str]


class Merged(NamedTuple):
    text: str
    clashes: list[int]
    """From 1, the first line of each place where both have changed the same lines."""


def _lines(text: str) -> list[str]:
    """Unlike splitlines(), it takes no character of a rule's text for the end of a line."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _edits(original: list[str], changed: list[str]) -> list[_Edit]:
    found = []
    for tag, start, end, first, last in SequenceMatcher(None, original, changed).get_opcodes():
        if tag == "replace" and end - start == last - first:  # each rule is edited by itself
            pairs = enumerate(changed[first:last], start)
            found += [_Edit(index, index + 1, [line]) for index, line in pairs]
        elif tag != "equal":
            found.append(_Edit(start, end, changed[first:last]))
    return found


def merged(original: str, theirs: str, mine: str) -> Merged:
    """No line that either has written is lost: at a clash, theirs are followed by mine."""
    base = _lines(original)
    edits = _edits(base, _lines(theirs))
    edits += [each for each in _edits(base, _lines(mine)) if each not in edits]
    lines: list[str] = []
    clashes: list[int] = []
    done = began = 0
    for start, end, new in sorted(edits, key=lambda each: (each.start, each.start != each.end)):
        if start >= done:
            lines += base[done:start]
            began = len(lines)
        elif began + 1 not in clashes:
            clashes.append(began + 1)
        lines += new
        done = max(done, end)
    return Merged("".join(f"{line}\n" for line in lines + base[done:]), clashes)
