"""Reads suricata-update's enable.conf, disable.conf, drop.conf and modify.conf."""

import re
import shlex

from appliance.rules.recipe import Edit, Selector
from appliance.rules.tuning_files import loose, terms
from appliance.rules.tuning_files.lines import Remark, without_comment

_SIDS = re.compile(r"[0-9]+(\s*:\s*[0-9]+){0,2}")
_OWN_EDIT = re.compile(r"(modifysid|metadata-add)\s|[\"']?(re|group|filename|metadata):")


def _own(text: str) -> list[Selector] | None:
    items = [each.strip() for each in text.split(",")]
    if all(map(_SIDS.fullmatch, items)):
        return [loose.selector(each) for each in items]
    return [Selector(terms=[text])] if terms.of_suricata_update(text) else None


def is_sign(line: str) -> bool:
    """Whether PulledPork would have no such line in an enable, disable or drop file."""
    line = without_comment(line)
    return bool(terms.of_suricata_update(line) or re.fullmatch(r"[0-9]+(\s*,\s*[0-9]+)*", line))


def is_edit_sign(line: str) -> bool:
    return bool(_OWN_EDIT.match(line) or re.match(r"\S+\.rules\s|\d+:\d+", line)) or '"' not in line


def _selectors(text: str, remark: Remark) -> list[Selector]:
    if (found := _own(text)) is None:
        found = loose.selectors(text)
        meaning = "; ".join(each.describe() for each in found[:3])
        remark(f"suricata-update would not read {text[:40]!r}. In Tandem it selects {meaning}")
    elif whole := re.fullmatch(r"filename:\s*([^/*\s].*)", text):
        remark(f"`filename:` is for a whole path. Write filename:*/{whole[1][:60]}")
    return found


def selectors(line: str, remark: Remark) -> list[Selector]:
    return _selectors(without_comment(line), remark)


def _words(line: str) -> list[str]:
    try:
        return shlex.split(without_comment(line))
    except ValueError:  # the `#` is in quotes
        return shlex.split(line, comments=True)


def _change(line: str, remark: Remark) -> tuple[str, str, str]:
    """Which rules, what to find in them, and what replaces it."""
    if line.startswith("metadata-add"):
        if len(words := _words(line)) != 4:
            raise ValueError('write it as metadata-add RULES "KEY" "VALUE"')
        return words[1], r";\s*\)$", f"; metadata: {words[2]} {words[3]};)".replace("\\", "\\\\")
    words = _words(line.replace("\\$", "$"))
    if len(words) > 3 and words[0] == "modifysid":  # Oinkmaster's form
        words = words[1:-2] + words[-1:] if words[-2] == "|" else words[1:]
        words = ["".join(words[:-2]), *words[-2:]]
    if len(words) != 3:
        raise ValueError('write it as RULES "FIND" "REPLACE"')
    if variable := re.search(r"(?<![\\\[])\$[A-Za-z_]+", words[1]):
        remark(
            f"as in suricata-update, the $ of {variable[0]} stands for the rule's end, so it "
            f"matches nothing. Write [$]{variable[0][1:]}"
        )
    return words[0], words[1], re.sub(r"\$\{(\d+)\}", r"\\g<\1>", words[2])


def edits(line: str, remark: Remark) -> list[Edit]:
    subject, find, replace = _change(line, remark)
    return [
        Edit(**each.model_dump(), find=find, replace=replace)
        for each in loose.joined(_selectors(subject, remark))
    ]
