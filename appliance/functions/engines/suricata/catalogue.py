"""Which options a build of Suricata reads, and the values that it takes. It tells of neither."""

import difflib
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import yaml

TRUE = ("1", "yes", "true", "on")

_KINDS = {
    "bool": ("true, false", re.compile(r"[01]|yes|no|true|false|on|off", re.I)),
    "int": ("a whole number", re.compile(r"[0-9]{1,19}|0x[0-9a-f]{1,16}", re.I)),
    "size": ("a size like 64mb", re.compile(r"[0-9]+(\.[0-9]+)? *(b|[kmg]i?b)?", re.I)),
    "text": ("any text", re.compile(r".*")),
}
_WILDCARDS = {"#": r"[0-9]+", "*": r"[^.]+", "**": r".+"}
_SAMPLE_LINE = re.compile(r"( *)(?:#( *))?([a-z][a-z0-9-]*):(?: |$)")


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, list) else [value]


def _fits(name: str, pattern: str) -> bool:
    parts = (_WILDCARDS.get(part, re.escape(part)) for part in pattern.split("."))
    return re.fullmatch(r"\.".join(parts), name) is not None


def sample_names(sample: str) -> set[str]:
    """The dotted names in a suricata.yaml, with those that are commented out."""
    names: set[str] = set()
    parents: list[tuple[int, str]] = []
    for found in filter(None, map(_SAMPLE_LINE.match, sample.splitlines())):
        # One space after the sign is the comment's own, where the depth is odd.
        depth = (len(found[1]) + len(found[2] or "")) // 2
        parents = [*(each for each in parents if each[0] < depth), (depth, found[3])]
        names.add(".".join(name for _, name in parents))
    return names


class Catalogue:
    """known_options.yaml, corrected by what the build's program and sample configuration hold."""

    def __init__(self, root: Path) -> None:
        known = Path(__file__).with_name("known_options.yaml").read_text()
        listed = yaml.load(known, yaml.CSafeLoader)
        self._root = root
        self._version = listed["version"]
        self._ignored = {name: why for why, names in listed["ignored"].items() for name in names}
        self.kinds = dict(_leaves(listed["options"]))
        self._patterns = [name for name in self.kinds if _WILDCARDS.keys() & name.split(".")]

    @cached_property
    def _program(self) -> bytes:
        return (self._root / "usr/bin/suricata").read_bytes()

    def kinds_of(self, name: str) -> list[str]:
        """Empty for a name that is not listed."""
        fitting = (self.kinds[each] for each in self._patterns if _fits(name, each))
        return self.kinds.get(name) or next(fitting, [])

    def _mentions(self, name: str) -> bool:
        return name.rpartition(".")[2].encode() in self._program

    @cached_property
    def _is_another_release(self) -> bool:
        return f"{self._version} RELEASE".encode() not in self._program

    def _is_new(self, name: str) -> bool:
        """Whether a later release has added it."""
        if not self._is_another_release or any(each.startswith(name) for each in self.kinds):
            return False
        sample = (self._root / "etc/suricata/suricata.yaml").read_text(errors="replace")
        if name in sample_names(sample):
            return self._mentions(name)
        # Strings from Rust have no end mark. Counters have dotted names too, mostly without a dash.
        whole = name.encode() + (b"" if name.startswith("app-layer.protocols.") else b"\0")
        return "." in name and "-" in name and whole in self._program

    def _nearest(self, name: str) -> str | None:
        name = name.lower().replace("_", "-")
        plain = [each for each in self.kinds if each not in self._patterns]
        if f"{name}.enabled" in self.kinds:
            return f"{name}.enabled"
        if self.kinds_of(f"{name}.0"):
            return f"{name}.0, the first of a list"
        misplaced = [each for each in plain if each.endswith(f".{name}")]
        return next(iter(misplaced or difflib.get_close_matches(name, plain, 1)), None)

    def name_fault(self, name: str) -> str | None:
        for section, why in self._ignored.items():
            if f"{name}.".startswith(f"{section}."):
                return f"It has no effect: {why}"
        if name in self.kinds and not self._mentions(name):
            return "This build of Suricata does not read it. Remove it"
        if self.kinds_of(name) or self._is_new(name):
            return None
        if variable := re.fullmatch(r"vars\.(?:.*\.)?([A-Z][A-Z0-9_]*)", name):
            group = "port" if "port" in name.lower() else "address"
            nearest: str | None = f"vars.{group}-groups.{variable[1]}"
        else:
            nearest = self._nearest(name)
        return "Suricata has no such option. " + (
            f"Did you mean {nearest}?" if nearest else "Remove it"
        )

    def value_fault(self, name: str, value: str) -> str | None:
        kinds = self.kinds_of(name) or ["text"]
        if any(_KINDS[k][1].fullmatch(value) if k in _KINDS else k == value for k in kinds):
            return None
        choices = ", ".join(_KINDS[kind][0] if kind in _KINDS else kind for kind in kinds)
        return f"{value[:40]!r} is not a valid value for this option. Use " + " or ".join(
            choices.rsplit(", ", 1)
        )


@lru_cache(maxsize=1)
def _of_build(root: Path, _installed_ns: int) -> Catalogue:
    return Catalogue(root)


def of(root: Path) -> Catalogue:
    return _of_build(root, (root / "usr/bin/suricata").stat().st_mtime_ns)
