"""Imports the lists of PulledPork and suricata-update, and threshold.conf."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args

from pydantic import ValidationError

from appliance.core import text
from appliance.core.errors import BadInputError
from appliance.rules import filters
from appliance.rules.filters import Filter
from appliance.rules.recipe import Choice, Edit, Recipe, Selector
from appliance.rules.thresholds import with_filters

SIZE_MAX = 4 << 20
ERRORS_SHOWN = 10

Kind = Literal["enable", "disable", "drop", "modify", "threshold"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Each tool's own order, by a line's `among` and action.
_ORDER = [
    ("on", "off"),
    ("on", "on"),
    ("on", "drop"),
    ("all", "on"),
    ("all", "drop"),
    ("all", "off"),
]

_PREFIXES = {"re": "pattern", "pcre": "pattern", "regex": "pattern", "group": "category"}
_PREFIXES |= {"filename": "category", "metadata": "metadata", "classtype": "classtype"}
_PORK_EDIT = re.compile(
    r"(?:(regex:'.*?'|[\d,\s:*]+?)\s+)?\"(.*?)\"\s+(?:\|\s*)?\"(.*?)\";?(?:\s+#.*)?"
)

Fields = dict[str, Any]
Matches = Callable[[Selector], list[str]]


def kind_of(name: str) -> Kind:
    for kind in KINDS:
        if kind in name.lower():
            return kind
    raise BadInputError(f"{name}: its name does not say what it is. Give one of {', '.join(KINDS)}")


def _lines(data: bytes) -> Iterator[tuple[int, str]]:
    pending, first = "", 0
    for number, line in enumerate([*text.read(data, SIZE_MAX).split("\n"), ""], 1):
        line, first = line.strip(), first if pending else number
        if line.startswith("#"):
            continue
        pending += line.removesuffix("\\")
        if not line.endswith("\\") and pending:
            yield first, pending
            pending = ""


def _terms(line: str) -> Iterator[tuple[str, str]]:
    """Each is a selector's field and one value."""
    line = re.sub(r"\s+#.*", "", line)
    if len(parts := re.split(r",\s*(?=pcre:|\d+:\d+)", line)) > 1 and "pcre:" in line:
        yield from (term for part in parts for term in _terms(part))
        return
    prefix, _, value = line.partition(":")
    if field := _PREFIXES.get(prefix.strip().lower()):
        yield field, value.strip().rpartition("/")[2] if field == "category" else value.strip()
        return
    for item in filter(None, map(str.strip, line.partition("#")[0].split(","))):
        if re.fullmatch(r"[\d:\s-]+", item):
            yield from (("sid", each) for each in re.sub(r"\s*([:-])\s*", r"\1", item).split())
        elif re.fullmatch(r"MS\d\d-\d+", item, re.I):
            yield "pattern", item
        elif found := re.fullmatch(r"(cve)-(.+)|(\w+)\s*[:|]\s*(\S+)", item, re.I):
            scheme, value = found[1] or found[3], found[2] or found[4]
            field = _PREFIXES.get(scheme.lower())
            yield (field, value) if field else ("reference", f"{scheme},{value}")
        elif re.fullmatch(r"[\w.*?-]+", item):
            yield "category", item
        else:
            raise ValueError(f"{item[:40]!r} is no SID, category, reference or pattern")


def _selectors(line: str) -> list[Fields]:
    grouped = defaultdict(list)
    for field, value in _terms(line):
        grouped[field].append(value)
    patterns = [{"pattern": each} for each in grouped.pop("pattern", [])]
    found: list[Fields] = [*({field: values} for field, values in grouped.items()), *patterns]
    return [Selector.model_validate(each).model_dump(exclude_defaults=True) for each in found]


def _edits(line: str, is_pork: bool) -> list[Fields]:
    if line.startswith("metadata-add"):
        _, subject, key, value = shlex.split(line)
        find, new = r";\)$", f"; metadata:{key} {value};)".replace("\\", "\\\\")
    elif is_pork or line.startswith("modifysid"):
        if not (found := _PORK_EDIT.fullmatch(line.removeprefix("modifysid").strip())):
            raise ValueError('write it as SIDS "FIND" "REPLACE"')
        subject, find = re.sub("^regex:'(.*)'", r"re:\1", found[1] or "*"), found[2]
        new = re.sub(r"\\([^\w\\])", r"\1", found[3])  # Perl's escapes
    else:
        if len(words := shlex.split(line, comments=True)) != 3:
            raise ValueError('write it as RULES "FIND" "REPLACE"')
        subject, find, new = words
    change = {"find": find, "replace": re.sub(r"\$\{(\d+)\}|\$(\d)", r"\\g<\1\2>", new)}
    found_edits = [each | change for each in ([{}] if subject == "*" else _selectors(subject))]
    return [Edit.model_validate(each).model_dump() for each in found_edits]


def _filters(line: str, matches: Matches) -> list[Filter]:
    line = re.sub(r"\s#.*", "", line)
    if found := re.fullmatch(r"(\w+)\s+re:(\"[^\"]*\"|[^,]*)(.*)", line):
        subjects = (each.split(":") for each in matches(Selector(pattern=found[2].strip('"'))))
        return [filters.parse(f"{found[1]} gid {g}, sid {s}{found[3]}") for g, s in subjects]
    return [filters.parse(line)]


def _each_line(name: str, data: bytes, read: Callable[[str], list[Any]]) -> list[Any]:
    """Raises BadInputError unless every line is good."""
    found, errors = [], []
    try:
        lines = list(_lines(data))
    except ValueError as error:
        raise BadInputError(f"{name}: {error}") from None
    for number, line in lines:
        try:
            found += read(line)
        except ValidationError as error:
            errors.append(f"{name}:{number}: {error.errors()[0]['msg'].split(', ', 1)[-1]}")
        except ValueError as error:
            errors.append(f"{name}:{number}: {error}")
    if errors:
        raise BadInputError("\n".join(errors[:ERRORS_SHOWN]))
    return found


def _choices(found: list[Fields], **rest: str) -> list[Choice]:
    """Their order does not matter within one list, so like ones are joined."""
    joined: defaultdict[str, list[str]] = defaultdict(list)
    for each in found:
        for field in each.keys() - {"pattern"}:
            joined[field] += each[field]
    selectors = [{field: values} for field, values in joined.items()]
    return [Choice(**each, **rest) for each in selectors + [e for e in found if "pattern" in e]]


def imported(recipe: Recipe, name: str, kind: Kind, data: bytes, matches: Matches) -> Recipe:
    """A list replaces any that was imported under its name."""
    if kind == "threshold":
        return with_filters(recipe, _each_line(name, data, lambda line: _filters(line, matches)))
    is_pork = "sid" in name.lower()
    origin = name
    if kind == "modify":
        found = _each_line(name, data, lambda line: _edits(line, is_pork))
        others = [each for each in recipe.edits if each.origin != origin]
        return recipe.but(edits=[*others, *(each | {"origin": origin} for each in found)])
    choices = _choices(
        _each_line(name, data, _selectors),
        action={"enable": "on", "disable": "off", "drop": "drop"}[kind],
        among="all" if is_pork else "on",
        origin=origin,
    )
    policy = [*(each for each in recipe.policy if each.origin != origin), *choices]
    policy.sort(key=lambda e: _ORDER.index((e.among, e.action)) if e.origin else len(_ORDER))
    return recipe.but(policy=policy)
