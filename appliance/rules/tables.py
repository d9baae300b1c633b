"""The classification and reference tables that rules refer to."""

import re
from pathlib import Path

from appliance.rules.sources import RuleSet

STOCK_FOLDER = Path("/etc/suricata")
"""Debian's tables, which suit either engine."""

_KEY = re.compile(rb"\s*config\s+(classification|reference)\s*:\s*([^\s,]+)")


def merged(name: str, rules: RuleSet) -> dict[bytes, bytes]:
    """The stock table, and whatever the rules' own add to it: each line by its key."""
    stock = STOCK_FOLDER / name
    lines: dict[bytes, bytes] = {}
    for table in [stock.read_bytes() if stock.exists() else b"", *rules.tables[name]]:
        for line in table.splitlines():
            if (match := _KEY.match(line)) and name.startswith(match[1].decode()):
                lines.setdefault(match[2].lower(), line.strip().rstrip(b"\\ ") + b"\n")
    return lines
