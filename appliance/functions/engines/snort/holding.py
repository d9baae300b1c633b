"""Finds the rules that keep Snort from letting a TLS or SSH flow go, and the ports that they hold.

Snort reads encrypted payloads like any others. So a rule holds every flow on its ports, unless it
is known to match none of the segments that the front end would keep from Snort.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from appliance.chain.steps.status import HoldingRule, HoldingRules
from appliance.core import ranges
from appliance.core.ranges import Ranges
from appliance.rules.exceptions import COPY_GID_STEP
from appliance.rules.syntax import Rule

FILE = "holding.json"
"""dataplane/snort/letting_go.c reads it."""
RULES_REPORTED, MESSAGE_MAX = 100, 120

_ALL_PORTS: Ranges = ((0, 65535),)
_OWN_ALERTS = "config.autogenerate_preprocessor_decoder_rules"
_NO_TESTS = {
    *("classtype", "detection_filter", "flow", "gid", "metadata", "msg", "priority", "reference"),
    *("rev", "sid", "tag", "threshold"),
}
_OF_ONE_PACKET = {
    *("ack", "content", "depth", "distance", "dsize", "fast_pattern", "flags", "flowbits"),
    *("fragbits", "id", "ip_proto", "ipopts", "nocase", "offset", "pcre", "sameip", "seq", "tos"),
    *("isdataat", "ttl", "window", "within"),
}
"""What these say of a packet does not depend on the segments that Snort has missed."""


@dataclass(frozen=True)
class _Hold:
    gid: int
    sid: int
    message: Callable[[], str]
    """Few are ever shown."""
    keyword: str
    ports: Ranges

    def described(self) -> HoldingRule:
        return HoldingRule(
            gid=self.gid,
            sid=self.sid,
            message=self.message()[:MESSAGE_MAX],
            keyword=self.keyword,
            protocols=["tls", "ssh"],
        )


def _size(ports: Ranges) -> int:
    return sum(last - first + 1 for first, last in ports)


def _ports(text: str, settings: dict[str, str], depth: int = 0) -> Ranges:
    """All of them, for whatever is not a plain list."""
    found: list[tuple[int, int]] = []
    for item in filter(None, re.split(r"[\[\],\s]", text)):
        if item[0] == "$" and f"vars.{item[1:]}" in settings and depth < 8:
            found += _ports(settings[f"vars.{item[1:]}"], settings, depth + 1)
        elif re.fullmatch(r"[0-9]{1,5}", item):
            found.append((int(item), int(item)))
        elif ends := re.fullmatch(r"([0-9]{0,5}):([0-9]{0,5})", item):
            found.append((int(ends[1] or 0), int(ends[2] or 65535)))
        else:
            return _ALL_PORTS
    return ranges.merged(found) or _ALL_PORTS


def _needs_other_flags(value: str) -> bool:
    """Whether `flags` asks for a SYN, or for a segment with none of ACK, FIN and RST.

    Snort acts on the last two only at the sequence number that it expects.
    """
    found = re.fullmatch(r"(\+?)([FSRPAUCE012]+)(\+?)(?:,([FPUCE12]+))?", value.replace(" ", ""))
    if not found:
        return False
    return "S" in found[2] or not (found[1] or found[3] or set("AFR") & set(found[2]))


def _is_other_protocol(value: str) -> bool:
    return value == "!6" or (re.fullmatch("[1-9][0-9]*", value) is not None and value != "6")


def _late_keyword(rule: Rule) -> str | None:
    """The one that makes it late, "" if it needs none, or else None."""
    tests = [name for name in rule.keywords if name not in _NO_TESTS]
    if "ip_proto" in tests and any(map(_is_other_protocol, rule.values("ip_proto"))):
        return None
    if "flags" in tests and any(map(_needs_other_flags, rule.values("flags"))):
        return next((name for name in tests if name not in _OF_ONE_PACKET), None)
    return next(iter(tests), "")


def _header_ports(source: str, destination: str, settings: dict[str, str]) -> Ranges:
    """A rule needs both of its ends to fit, so either one will do."""
    return min(_ports(source, settings), _ports(destination, settings), key=_size)


def _hold(rule: Rule, ports_of: Callable[[str, str], Ranges]) -> _Hold | None:
    header, gid = rule.header.split(), rule.number("gid", 1)
    keyword: str | None = "gid"  # a decoder's or a preprocessor's, which sees every flow
    ports = _ALL_PORTS
    if len(header) == 7 and gid % COPY_GID_STEP == 1:
        keyword = None if header[1] in ("udp", "icmp") else _late_keyword(rule)
        if header[1] == "tcp":
            ports = ports_of(header[3], header[6])
    if keyword is None:
        return None
    return _Hold(gid, rule.number("sid", 0), lambda: rule.message, keyword, ports)


def _holds(rules: list[Rule], settings: dict[str, str]) -> Iterator[_Hold]:
    if settings.get(_OWN_ALERTS, "false") != "false":
        yield _Hold(0, 0, lambda: "every alert of the preprocessors", _OWN_ALERTS, _ALL_PORTS)
    ports_of = cache(partial(_header_ports, settings=settings))
    yield from filter(None, (_hold(rule, ports_of) for rule in rules if not rule.is_filter))


def find(
    rules: list[Rule], settings: dict[str, str], limit: int | None = None
) -> tuple[HoldingRules, Ranges]:
    """The rules that hold the most ports come first. It counts them all, and lists `limit`."""
    holds = list(_holds(rules, settings))
    size = cache(_size)
    holds.sort(key=lambda each: (-size(each.ports), each.sid))
    ports = ranges.merged(span for each in {each.ports for each in holds} for span in each)
    listed = [each.described() for each in holds[:limit]]
    return HoldingRules(count=len(holds), rules=listed), ports


def write(folder: Path, rules: list[Rule], settings: dict[str, str]) -> None:
    holding, ports = find(rules, settings, RULES_REPORTED)
    (folder / FILE).write_text(json.dumps({"ports": ports, "holding_rules": holding.model_dump()}))
