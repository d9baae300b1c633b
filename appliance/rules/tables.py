"""The classification and reference tables that rules refer to."""

import re
from pathlib import Path

from appliance.rules.sources import RuleSet

STOCK_FOLDER = Path("/etc/suricata")
"""Debian's tables, which suit either engine."""

# An engine would refuse any other line. A class that is left out gets a default.
_LINES = {
    "classification.config": rb"\s*config\s+classification\s*:\s*([\w-]+)\s*,[^,]+,\s*[1-9]\d?\s*",
    "reference.config": rb"\s*config\s+reference\s*:\s*([\w-]+)\s+[^\s\\]+\s*",
}


def merged(name: str, rules: RuleSet) -> dict[bytes, bytes]:
    """The stock table, and whatever the rules' own add to it: each line by its key."""
    stock = STOCK_FOLDER / name
    lines: dict[bytes, bytes] = {}
    for table in [stock.read_bytes() if stock.exists() else b"", *rules.tables[name]]:
        for line in table.splitlines():
            if match := re.fullmatch(_LINES[name], line):
                lines.setdefault(match[1].lower(), line.strip() + b"\n")
    return lines
