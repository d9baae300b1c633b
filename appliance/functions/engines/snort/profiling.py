"""Switches Snort's own profiler on, and reads the tables that it prints as it exits."""

import re
from collections.abc import Iterable
from ctypes import c_int32

from appliance.core.errors import TandemError
from appliance.functions.engines.profile import FastPattern, Profile, RuleProfile
from appliance.functions.engines.snort.install import Install
from appliance.rules.syntax import Rule

_RULES_TITLE = "Rule Profile Statistics"
_BY_THE_CLOCK = (
    "Snort measures elapsed time, so a busy host can add some milliseconds to any rule. Trust "
    "only the rules that are slowest in two runs"
)
_ROW = re.compile(r"^([ \d-]+?) +(\d+) +\d+ +\d+ +(\d+)(?: *\d+\.\d){3}(?: +\d+)?$", re.M)
"""Its rank, SID, GID and revision; checks, matches, alerts and microseconds; three averages."""
_FAST_PATTERN = re.compile(
    r"^(\d+):(\d+)\n  Fast pattern matcher: (.*)\n(?:  .*\n)*?  Negated: (yes|no)\n"
    r'(?:  .*\n)*?  Final pattern\n    "(.*)"$',
    re.M,
)


def settings(install: Install) -> dict[str, str]:
    """Raises TandemError if this Snort has no profiler."""
    if _RULES_TITLE.encode() not in install.program.read_bytes():
        raise TandemError(
            f"{install.program} was built without its profiler, so it cannot time rules. "
            "Build it again without --disable-perfprofiling"
        )
    return {
        "config.profile_rules": "print all, sort total_ticks",
        "config.profile_preprocs": "print all",
        "detection.debug-print-fast-pattern": "true",
    }


def _columns(sid: int, gid: int, revision: int) -> str:
    """As the table has them. Long numbers run into each other there, so a row cannot be split."""
    return f"{c_int32(sid).value:9}{c_int32(gid).value:4}{c_int32(revision).value:4}"


def _fast_patterns(log: str) -> dict[tuple[int, int], FastPattern]:
    return {
        (int(gid), int(sid)): FastPattern(
            content=content,
            buffer=matcher.lower().removesuffix(" content").replace("normal", "payload"),
            negated=negated == "yes",
        )
        for gid, sid, matcher, negated, content in set(_FAST_PATTERN.findall(log))
    }


def _seconds_in(stage: str, log: str) -> float:
    """From the table of preprocessors, which leaves out a stage that never ran."""
    row = re.search(rf"^ *\w+ +{stage} +\d+ +\d+ +\d+ +(\d+) ", log, re.M)
    return int(row[1]) / 1e6 if row else 0


def read(log: str, rules: Iterable[Rule]) -> Profile | None:
    before, title, table = log.rpartition(_RULES_TITLE)
    if not title:
        return None
    known = {}
    for rule in (each for each in rules if not each.is_filter):
        gid, sid = rule.number("gid", 1), rule.number("sid", 0)
        known[_columns(sid, gid, rule.number("rev", 0))] = gid, sid
    patterns, found = _fast_patterns(before), []
    for rank, (columns, checks, microseconds) in enumerate(_ROW.findall(table), 1):
        if (identity := known.get(columns.removeprefix(f"{rank:6}"))) is None:
            raise TandemError(f"Snort's profile has a rule that it was not given: {columns}")
        found.append(
            RuleProfile(
                gid=identity[0],
                sid=identity[1],
                checks=int(checks),
                seconds=int(microseconds) / 1e6,
                fast_pattern=patterns.get(identity),
            )
        )
    return Profile(
        engine_seconds=_seconds_in("total", before),
        checks_seconds=_seconds_in("rule eval", before),
        rules=found,
        notes=(_BY_THE_CLOCK,),
    )
