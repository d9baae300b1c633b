"""Reads either engine's threshold.conf, and suricata-update's threshold.in."""

import re

from appliance.rules import filters
from appliance.rules.filters import Filter, Threshold
from appliance.rules.tuning_files.lines import Remark, TuningFile, without_comment

_MEMORY = re.compile(r"config\s+(threshold|event_filter|rate_filter)\s*:", re.I)


def is_sign(line: str) -> bool:
    start = r"(suppress|threshold|event_filter|rate_filter)(\s*(gen|sig)_id|\s+re:)"
    return bool(re.match(start, line, re.I))


def _filters(line: str, remark: Remark) -> list[Filter]:
    if _MEMORY.match(line):
        remark("this is a setting of Snort's, and is skipped. Put it in the step's `options`")
        return []
    found = filters.parse(without_comment(line) if "re:" in line else line.partition("#")[0], True)
    if found.gid == 0 and found.sid != 0:
        raise ValueError("gen_id 0 stands for every rule, so it needs sig_id 0. Most rules have 1")
    return [found]


def read(file: TuningFile) -> list[Filter]:
    general: dict[str, Filter] = {}

    def reader(line: str, remark: Remark) -> list[Filter]:
        found = _filters(line, remark)
        for each in found:
            is_general = isinstance(each, Threshold) and each.sid == 0 and not each.pattern
            if is_general and general.setdefault(each.identity, each) != each:
                remark(
                    "it is skipped, as in Suricata: only the first threshold for sig_id 0 is used"
                )
                return []
        return found

    return file.read(reader)
