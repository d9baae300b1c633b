"""Lists that are published as another program's configuration, with a rule on each line."""

import re
from collections.abc import Callable

from appliance.lists import entries
from appliance.lists.kinds import Kind
from appliance.lists.tally import Tally, Why

SINK = re.compile(r"0|0\.0\.0\.0|127\.[0-9.]+|::[01]?|0(?::0){6}:[01]")
"""An address that leads nowhere, which is how a resolver blocks a name."""

_OWN_NAME = re.compile(
    r"localhost[46.]?|local|broadcasthost|ip6-[a-z]+|.*\.localdomain[46]?|0\.0\.0\.0", re.IGNORECASE
)
_OWN_ADDRESS = "127.0.1.1"  # which Debian gives to the machine's name
_WHOLE_NAME = re.compile(r"(@@)?\|\|((?:\*\.)?[^/^$|*]+)(?:\^\|?(?:\$(.*))?|\$(.*))")
_WHOLE_NAME_OPTIONS = {"", "all", "doc", "document", "important", "badfilter"}
_UNBOUND_PASSES = ("transparent", "nodefault", "inform", "noview", "block_a")


def _name(tally: Tally, number: int, name: str) -> None:
    """Here even a lone word is known to be a domain."""
    tally.add(number, name if "." in name or ":" in name else f".{name}")


def take_back(tally: Tally, number: int, line: str, name: str) -> None:
    match entries.recognise(name):
        case (_, list(found)):
            tally.excepted.update(found)
    tally.skip(number, line, Why.NOT_A_BLOCK, "is an exception")


def _redirection(tally: Tally, number: int, line: str) -> None:
    tally.skip(number, line, Why.NOT_A_BLOCK, "does not block its name")


def hosts(tally: Tally, number: int, line: str, sinkhole: str | None) -> None:
    """`sinkhole` is a real address that this file sends its blocked names to."""
    address, *names = line.partition("#")[0].split()
    names = [name for name in names if address != _OWN_ADDRESS and not _OWN_NAME.fullmatch(name)]
    if names and address != sinkhole and not SINK.fullmatch(address):
        return _redirection(tally, number, line)
    for name in names:
        if name[-1].isdigit() and entries.kind_of(name) is Kind.ADDRESSES:
            tally.skip(number, name, Why.UNREADABLE, "is not a name")
        else:
            _name(tally, number, name)


def adblock(tally: Tally, number: int, line: str) -> None:
    rule = _WHOLE_NAME.fullmatch(line.partition(" #")[0].rstrip())
    options = set((rule[3] or rule[4] or "").split(",")) if rule else set()
    if not rule or not options <= _WHOLE_NAME_OPTIONS:
        tally.skip(number, line, Why.NOT_A_BLOCK, "does not block a whole domain")
    elif rule[1] or "badfilter" in options:
        take_back(tally, number, line, rule[2])
    else:
        _name(tally, number, rule[2])


def _dnsmasq(tally: Tally, number: int, rule: re.Match[str]) -> None:
    option, names, target = rule.groups()
    if target and not (option == "address" and (target == "#" or SINK.fullmatch(target))):
        return _redirection(tally, number, rule.string)
    for name in names.split("/"):
        _name(tally, number, name)


def _unbound_zone(tally: Tally, number: int, rule: re.Match[str]) -> None:
    if rule[2].endswith(_UNBOUND_PASSES):
        return _redirection(tally, number, rule.string)
    _name(tally, number, rule[1])


def _unbound_data(tally: Tally, number: int, rule: re.Match[str]) -> None:
    if not SINK.fullmatch(rule[2]):
        return _redirection(tally, number, rule.string)
    _name(tally, number, rule[1])


def _ipset(tally: Tally, number: int, rule: re.Match[str]) -> None:
    if "nomatch" in rule.string.split():
        return take_back(tally, number, rule.string, rule[1])
    tally.add(number, rule[1])


def _entry(tally: Tally, number: int, rule: re.Match[str]) -> None:
    tally.add(number, rule[1])


def _setting(tally: Tally, number: int, rule: re.Match[str]) -> None:
    """It belongs to the form, and lists nothing."""


_IPSET_HEADER = "Name|Type|Revision|Header|Size in memory|References|Number of entries|Members"
_RULES: list[tuple[str, re.Pattern[str], Callable[[Tally, int, re.Match[str]], None]]] = [
    (form, re.compile(pattern), reader)
    for form, pattern, reader in (
        ("dnsmasq", r"(address|server|local)=/(\S+)/([^/\s]*)(?:\s+#.*)?$", _dnsmasq),
        ("unbound", r'local-zone:\s*"?([^\s"]+)"?\s+(\w+)', _unbound_zone),
        ("unbound", r"""local-data:\s*["'](\S+)\s[^"']*?([^\s"']+)["']""", _unbound_data),
        ("unbound", r"server:$", _setting),
        ("RouterOS", r"add\s(?:.*\s)?address=(\S+)", _entry),
        ("RouterOS", r"/ip(?:v6)? firewall address-list$", _setting),
        ("ipset", r"(?:ipset\s+)?(?:add|-A)\s+\S+\s+([0-9a-fA-F][^\s,]*)", _ipset),
        ("ipset", r"([0-9a-fA-F.:/]+)\s(?:[^#;]*\s)?nomatch\b", _ipset),
        ("ipset", r"(?:ipset\s+)?(?:create|flush|swap|destroy|-N)\s|COMMIT$", _setting),
        ("ipset", rf"(?:{_IPSET_HEADER}):(?: |$)", _setting),
        ("nginx", r"deny\s+([^\s;]+);", _entry),
        ("BIND", r'zone\s+"([^"]+)"\s*(?:IN\s*)?\{\s*type (?:master|primary);.*\};', _entry),
        ("P2P", r"(?![\da-fA-F.:/]{3,}\s*[#;]).*: ?((?:\d+\.){3}\d+ ?- ?(?:\d+\.){3}\d+)$", _entry),
    )
]


def is_rule(line: str) -> bool:
    return any(pattern.match(line) for _, pattern, _ in _RULES)


def read(tally: Tally, number: int, line: str) -> str | None:
    """Takes a line if it is a rule of some program, and then names the form."""
    for form, pattern, reader in _RULES:
        if rule := pattern.match(line):
            reader(tally, number, rule)
            return form
    return None
