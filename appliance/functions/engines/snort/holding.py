"""Finds the rules that keep Snort from letting a TLS or SSH flow go, and the ports that they hold.

Snort reads encrypted payloads like any others. So a rule holds every flow on its ports, unless it
is known to match none of the segments that the front end would keep from Snort.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from appliance.chain import ranges
from appliance.chain.ranges import Ranges
from appliance.chain.steps.status import HoldingRule, HoldingRules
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
    *("ttl", "window", "within"),
}
"""What these say of a packet does not depend on the segments that Snort has missed."""


@dataclass(frozen=True)
class _Hold:
    rule: HoldingRule
    ports: Ranges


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
    return re.fullmatch("[1-9][0-9]*", value) is not None and value != "6"


def _late_keyword(rule: Rule) -> str | None:
    """The one that makes it late, "" if it needs none, or else None."""
    options = rule.options
    tests = [name for name, _ in options if name not in _NO_TESTS]
    if any(name == "ip_proto" and _is_other_protocol(value) for name, value in options):
        return None
    if any(name == "flags" and _needs_other_flags(value) for name, value in options):
        return next((name for name in tests if name not in _OF_ONE_PACKET), None)
    return next(iter(tests), "")


def _hold(rule: Rule, settings: dict[str, str]) -> _Hold | None:
    header, gid = rule.header.split(), rule.number("gid", 1)
    keyword: str | None = "gid"  # a decoder's or a preprocessor's, which sees every flow
    ports = _ALL_PORTS
    if len(header) == 7 and gid == 1:
        keyword = None if header[1] in ("udp", "icmp") else _late_keyword(rule)
        if header[1] == "tcp":  # it needs both of its ends to fit, so either one will do
            ports = min(_ports(header[3], settings), _ports(header[6], settings), key=_size)
    if keyword is None:
        return None
    return _Hold(_described(gid, rule.number("sid", 0), rule.message, keyword), ports)


def _described(gid: int, sid: int, message: str, keyword: str) -> HoldingRule:
    return HoldingRule(
        gid=gid, sid=sid, message=message[:MESSAGE_MAX], keyword=keyword, protocols=["tls", "ssh"]
    )


def _holds(rules: list[Rule], settings: dict[str, str]) -> Iterator[_Hold]:
    if settings.get(_OWN_ALERTS, "false") != "false":
        yield _Hold(_described(0, 0, "every alert of the preprocessors", _OWN_ALERTS), _ALL_PORTS)
    yield from filter(None, (_hold(rule, settings) for rule in rules if not rule.is_filter))


def find(rules: list[Rule], settings: dict[str, str]) -> tuple[HoldingRules, Ranges]:
    """The rules that hold the most ports come first."""
    holds = sorted(_holds(rules, settings), key=lambda each: (-_size(each.ports), each.rule.sid))
    ports = ranges.merged(span for each in {each.ports for each in holds} for span in each)
    return HoldingRules(count=len(holds), rules=[each.rule for each in holds]), ports


def write(folder: Path, rules: list[Rule], settings: dict[str, str]) -> None:
    holding, ports = find(rules, settings)
    holding.rules = holding.rules[:RULES_REPORTED]
    (folder / FILE).write_text(json.dumps({"ports": ports, "holding_rules": holding.model_dump()}))
