"""The classification and reference tables that rules refer to."""

import re
from dataclasses import dataclass
from pathlib import Path

from appliance import supported
from appliance.host import native
from appliance.rules.sources import TABLES
from appliance.rules.syntax import Rule

DEFAULT_SEVERITY = 3

# An engine would refuse any other line. A class that is left out gets a default.
_CLASS = re.compile(r"\s*config\s+classification\s*:\s*([\w-]+)\s*,([^,]+),\s*([1-9]\d?)\s*", re.A)
_REFERENCE = re.compile(r"\s*config\s+reference\s*:\s*([\w-]+)\s+([^\s\\]+)\s*", re.A)


@dataclass(frozen=True)
class Tables:
    classes: dict[str, tuple[str, int]]
    """Each one's description and severity."""
    references: dict[str, str]
    """Each scheme's start of a URL."""

    def severity(self, rule: Rule) -> int:
        found = self.classes.get(rule.option("classtype").lower())
        return rule.number("priority", found[1] if found else DEFAULT_SEVERITY)

    def classification_text(self) -> str:
        lines = (f"{name},{about},{severity}" for name, (about, severity) in self.classes.items())
        return "".join(f"config classification: {line}\n" for line in lines)

    def reference_text(self) -> str:
        return "".join(f"config reference: {n} {url}\n" for n, url in self.references.items())


def _matches(
    stock: Path, line: re.Pattern[str], own: dict[str, list[bytes]]
) -> list[re.Match[str]]:
    text = b"\n".join([stock.read_bytes(), *own[stock.name]])
    return list(filter(None, map(line.fullmatch, text.decode(errors="replace").split("\n"))))


def merged(own: dict[str, list[bytes]], stock: Path | None = None) -> Tables:
    """The stock tables, and whatever the rules' own add to them.

    An engine that has stock tables of its own gives their folder.
    """
    stock = stock or native.path(supported.STOCK_TABLES)
    found = Tables({}, {})
    for match in _matches(stock / TABLES[0], _CLASS, own):
        found.classes.setdefault(match[1].lower(), (match[2].strip(), int(match[3])))
    for match in _matches(stock / TABLES[1], _REFERENCE, own):
        found.references.setdefault(match[1].lower(), match[2])
    return found
