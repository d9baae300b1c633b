"""Response policy zones (RPZ): lists in the form of a DNS zone file."""

import re
from collections.abc import Iterable

from appliance.lists import blocker_rules
from appliance.lists.tally import Tally, Why

_RECORD = re.compile(
    r"(\S*)\s+(?:(?:[0-9]\w*|IN)\s+){0,2}(SOA|NS|CNAME|A|AAAA|TXT)\s+(\S+)", re.IGNORECASE
)
_SIGN = re.compile(r"\$(TTL|ORIGIN)\s|\S+\s.*\b(SOA\s.*\.|CNAME\s+(\*?\.|rpz-\S+)(\s|$))", re.I)
_OTHER_TRIGGERS = (".rpz-nsdname", ".rpz-nsip", ".rpz-client-ip")


def is_zone(first_line: str) -> bool:
    return bool(_SIGN.match(first_line)) and not re.match(r"\S+\s*[#;]", first_line)


def _trigger(name: str) -> str:
    """`24.0.2.0.192.rpz-ip` is 192.0.2.0/24, and `zz` stands for `::`."""
    if not name.endswith(".rpz-ip"):
        return name if "." in name else f".{name}"
    length, *parts = name.removesuffix(".rpz-ip").split(".")
    if len(parts) == 4 and "zz" not in parts:
        return f"{'.'.join(reversed(parts))}/{length}"
    return f"{re.sub(':?zz:?', '::', ':'.join(reversed(parts)))}/{length}"


def read(tally: Tally, lines: Iterable[tuple[int, str]]) -> None:
    apex = origin = ""  # each with its last dot
    in_brackets = False
    for number, whole in lines:
        line = whole.partition(";")[0].rstrip().lower()
        continued, in_brackets = in_brackets, (in_brackets or "(" in line) and ")" not in line
        if continued or not line or line.startswith(("$ttl", "#")):
            continue
        if line.startswith("$origin"):
            origin = line.split()[-1]
            continue
        if not (record := _RECORD.match(line)):
            tally.skip(number, whole, Why.UNREADABLE, "is not a record of a policy zone")
            continue
        owner, record_type, target = record.groups()
        if owner in ("", "@"):
            name = origin
        else:
            name = owner if owner.endswith(".") else f"{owner}.{origin.lstrip('.')}"
        if record_type == "soa":
            apex = name
        if not owner or record_type in ("soa", "ns", "txt") or name == (apex or origin):
            continue
        name = name.removesuffix(f".{apex or origin}").removesuffix(".")
        if target == "rpz-passthru.":
            blocker_rules.take_back(tally, number, whole, name if "*" in name else _trigger(name))
        elif name.endswith(_OTHER_TRIGGERS) or target == "rpz-tcp-only.":
            tally.skip(number, whole, Why.NOT_A_BLOCK, "does not block a name or an address")
        else:
            tally.add(number, _trigger(name))
