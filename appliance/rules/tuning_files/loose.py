"""Selectors that their file's tool would skip, but whose meaning is plain."""

import re
from collections import defaultdict

from appliance.rules.recipe import Selector
from appliance.rules.tuning_files import terms

_PREFIXES = {"re": "re", "regex": "re", "group": "group", "filename": "filename", "pcre": "pcre"}


def split(line: str) -> list[str]:
    """At each comma, but for those that a pattern escapes or has in brackets."""
    items, start, depth, in_class = [], 0, 0, False
    for found in re.finditer(r"\\.|[][(){},]", line):
        mark = found[0]
        if in_class or mark == "[":
            in_class = mark != "]"
        elif mark == "," and depth <= 0:
            items.append(line[start : found.start()])
            start, depth = found.end(), 0
        else:
            depth += (mark in "({") - (mark in ")}")
    return [each for each in [*items, line[start:]] if each.strip()]


def has_prefix(item: str) -> bool:
    """Whether it starts with a word that is no reference's scheme."""
    prefix, colon, _ = item.partition(":")
    return bool(colon) and prefix.strip().lower() in (*_PREFIXES, "metadata", "classtype")


def selector(item: str) -> Selector:
    item = item.strip()
    if has_prefix(item):
        prefix, _, value = (each.strip() for each in item.partition(":"))
        if (prefix := prefix.lower()) in _PREFIXES:
            return Selector(terms=[f"{_PREFIXES[prefix]}:{value}"])
        return Selector.model_validate({prefix: [value]})
    if re.fullmatch(r"[\d:\s-]+", item):
        sids = re.sub(r"\s*([:-])\s*", r"\1", item).split()
        if all(each.count(":") == 2 and "-" not in each for each in sids):
            return Selector(terms=sids)
        return Selector(sid=sids)
    if found := re.fullmatch(r"(cve)-(.+)|([a-z]+)\s*[:|]\s*(\S+)", item, re.I):
        return Selector(terms=[f"{found[1] or found[3]}:{found[2] or found[4]}"])
    if re.match(r"(ET|VRT|Custom)-|MS\d+-", item) or terms.of_suricata_update(item):
        return Selector(terms=[item])
    if re.fullmatch(r"[\w.*?-]+", item):
        return Selector(category=[item])
    raise ValueError(f"{item[:40]!r} is not a SID, category, reference or pattern")


def selectors(line: str) -> list[Selector]:
    is_one = has_prefix(line) and not line.lower().startswith("pcre:")
    return [selector(each) for each in ([line] if is_one else split(line.partition("#")[0]))]


def joined(found: list[Selector]) -> list[Selector]:
    """As few as select the same rules. Each that is given has one field, which is a list."""
    values: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in found:
        for field in each.model_fields_set:
            values[field] |= dict.fromkeys(getattr(each, field))
    return [Selector.model_validate({field: list(each)}) for field, each in values.items()]
