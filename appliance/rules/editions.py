"""Tells that a new source is a later edition of one that a set has, though its name is new."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from appliance.rules.recipe import Source
from appliance.rules.sources import RuleSet
from appliance.sets import versions

SHARED_MIN = 3
"""Fewer SIDs may be the same by chance."""

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR = r"20\d\d"
_DATE_OR_VERSION = re.compile(
    rf"(?<!\d){_YEAR}(?:[-_.]?(?:0[1-9]|1[0-2])(?:[-_.]?[0-3]\d(?:[-_.t]?\d{{4,6}}z?)?)?)(?!\d)"
    rf"|(?<!\d)(?:[0-3]\d[-_.]){{1,2}}{_YEAR}(?!\d)"
    rf"|(?<![a-z])(?:\d{{1,4}}[-_. ]?)?{_MONTH}(?![a-z])(?:[-_. ]?\d{{1,4}})*"
    r"|(?<![a-z])(?:v|ver|version|rev)[-_.]?\d+(?:[._]\d+)*"
    r"|\d+(?:\.\d+)+"
)
_ENDINGS = re.compile(r"(?:\.(?:rules|tar|t?gz|t?bz2|t?xz|zip))+$")
_ARCHIVE = re.compile(r"\.(?:tar(?:\.\w+)?|tgz|tbz2|txz|zip)$", re.I)
_SID = re.compile(rb"sid\s*:\s*(\d+)")


class Predecessor(NamedTuple):
    source: Source
    sign: str
    """How it shows."""
    is_certain: bool = True
    """Or else it is kept. Plain files like cve-2019-0708 and cve-2020-0601 only look dated."""


def _sids(contents: Iterable[bytes]) -> set[bytes]:
    return {sid for content in contents for sid in _SID.findall(content)}


def _stored_sids(source: Source) -> set[bytes]:
    with versions.connect() as db:
        return _sids(versions.content(db, digest) for _, digest in source.files)


def _plain(name: str) -> str:
    return _ENDINGS.sub("", name.lower())


def _undated(name: str) -> str:
    return re.sub(r"[\W_]+", "", _DATE_OR_VERSION.sub("", _plain(name)))


def _is_redated(old: str, new: str) -> bool:
    """The names differ only in a date or a version."""
    is_dated = any(_DATE_OR_VERSION.search(_plain(each)) for each in (old, new))
    return is_dated and _undated(old) == _undated(new)


def _is_renumbered(old: str, new: str) -> bool:
    """They differ only in a bare number, as editions do, but also the parts of one edition."""
    return len({re.sub(r"\d+", "", _undated(each)) for each in (old, new)}) == 1


def predecessor(name: str, rules: RuleSet, others: Sequence[Source]) -> Predecessor | None:
    """The source that a new one, with this name and these rules, is most like."""
    if not others or any(each.name == name for each in others):
        return None
    sids, found = _sids(file.content for file in rules.files), []
    for old in (each for each in reversed(others) if each.kind != "built-in"):
        shared = len(sids & (old_sids := _stored_sids(old)))
        fewer, more = sorted((len(sids), len(old_sids)))
        if _is_redated(old.name, name):
            sign = "their names differ only in a date or version"
        elif shared >= SHARED_MIN and 2 * shared > more:
            sign = f"{shared:,} of their SIDs are the same"
        elif 2 * shared > fewer and _is_renumbered(old.name, name):
            sign = "their names and SIDs are alike"
        else:
            continue
        is_certain = shared > 0 or all(map(_ARCHIVE.search, (old.name, name)))
        found.append(((shared, is_certain), Predecessor(old, sign, is_certain)))
    return max(found, key=lambda each: each[0])[1] if found else None
