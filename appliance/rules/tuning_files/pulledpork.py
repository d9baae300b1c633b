"""Reads PulledPork's enablesid.conf, disablesid.conf, dropsid.conf and modifysid.conf."""

import re

import regex

from appliance.rules.recipe import Edit, Selector
from appliance.rules.tuning_files import loose, suricata_update, terms
from appliance.rules.tuning_files.lines import Remark, without_comment
from appliance.rules.tuning_files.terms import Form

_SIDS = re.compile(r"([0-9]+):[0-9]+(-\1:[0-9]+)?")
# Quotes within FIND and REPLACE are not escaped, so each reaches as far as it can.
_EDIT = re.compile(r"""(?:(regex:'[^']+'|[\d,:*-][\d,\s:*-]*?)\s+)?"(.+)"\s+"(.*)";?""")
_SLIP = re.compile(r"\\(?P<plain>\((?=msg:)|\$(?=[A-Z_]{2}))|\$\{(?P<group>\d+)\}|\$(?P<group2>\d)")


def _own(item: str) -> Selector | None:
    if _SIDS.fullmatch(item):
        return Selector(sid=[item])
    if re.fullmatch(r"[\d:\s-]+|cve-.*", item, re.I):
        return None
    if loose.has_prefix(item) and not item.lower().startswith("pcre:"):
        return None
    term = terms.of_pulledpork(item)
    if term and term.form is Form.CATEGORY:
        return Selector(terms=[term.value])
    return Selector(terms=[item]) if term else None


def is_sign(line: str) -> bool:
    """Whether suricata-update would have no such line in an enable, disable or drop file."""
    if suricata_update.is_sign(line):
        return False
    items = (each.strip() for each in loose.split(line.partition("#")[0]))
    return any(
        re.fullmatch(r"\d+:\d+-\d+:\d+", each)
        or (each[0].isalpha() and terms.of_pulledpork(each) and not loose.has_prefix(each))
        or each.lower().startswith("pcre:")
        for each in items
    )


def is_edit_sign(line: str) -> bool:
    line = without_comment(line)
    return line.startswith("regex:'") or line.endswith('";') or line.count('"') % 2 == 1


def _selector(item: str, is_first: bool, remark: Remark) -> Selector:
    text = item.strip()
    if (found := _own(text)) is None:
        found = loose.selector(text)
        remark(f"PulledPork would not read {text[:40]!r}. In Tandem it selects {found.describe()}")
    elif item[0].isspace() and not is_first and ":" in text:
        remark("PulledPork would skip what follows a comma and a space. Tandem reads it")
    elif text.lower().startswith("pcre:") and ":" in text[5:]:
        remark("PulledPork would end this pattern at its first colon. Tandem reads all of it")
    return found


def selectors(line: str, remark: Remark) -> list[Selector]:
    line = line.partition("#")[0].strip()
    is_foreign = loose.has_prefix(line) and not line.lower().startswith("pcre:")
    items = [line] if is_foreign else loose.split(line)
    return [_selector(each, number == 0, remark) for number, each in enumerate(items)]


def _replacement(text: str, find: str, remark: Remark) -> str:
    """PulledPork inserts it as it stands, even where it was plainly written for Perl to expand."""
    groups = regex.compile(Edit(find=find, replace="").find).groups
    parts, start = [], 0
    for slip in _SLIP.finditer(text):
        group = slip["group"] or slip["group2"]
        if group is None or 0 < int(group) <= groups:
            meaning = f"the text of group {group}" if group else slip["plain"]
            remark(f"PulledPork would insert {slip[0]} literally. In Tandem it is {meaning}")
            parts += [text[start : slip.start()].replace("\\", "\\\\")]
            parts += [f"\\g<{group}>" if group else slip["plain"]]
            start = slip.end()
    return "".join([*parts, text[start:].replace("\\", "\\\\")])


def edits(line: str, remark: Remark) -> list[Edit]:
    if suricata_update.is_edit_sign(line) and not re.match(r"\d+:\d+", line):
        remark("PulledPork would not read this line. Tandem reads it as suricata-update does")
        return suricata_update.edits(line, remark)
    if not (found := _EDIT.fullmatch(without_comment(line)) or _EDIT.match(line)):
        raise ValueError('write it as SIDS "FIND" "REPLACE"')
    subject = found[1] or "*"
    if subject.startswith("regex:"):
        selector = Selector(terms=[subject])
    elif "*" in subject:
        selector = Selector()
    else:
        [selector] = loose.joined(loose.selectors(subject) or [Selector(sid=[subject])])
    if not found[1] or not re.fullmatch(r"regex:.*|[\d,*]+", subject):
        remark(
            f"PulledPork would not read this as it is meant. In Tandem it is {selector.describe()}"
        )
    find = terms.from_perl(found[2])
    return [Edit(**selector.model_dump(), find=find, replace=_replacement(found[3], find, remark))]
