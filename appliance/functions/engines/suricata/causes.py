"""Finds the option that Suricata refuses in a rule, where its log names none.

It is asked about the rule again, cut after each of its options. The first cut that it refuses in
the same words ends in that option.
"""

import re
from collections.abc import Callable

from appliance.rules.syntax import Rule

UNKNOWN = "Suricata gives no cause"
RULES_MAX = 200
OPTIONS_MAX = 64

_VAGUE = re.compile(
    rf"{UNKNOWN}|pcre(_exec)? (match|parse)|[Pp]arse error|Parsing '.*' failed|invalid alproto"
    r"|Invalid (unknown )?(value|argument)|config is rather picky"
)
_NO_TESTS = ("sid", "msg", "rev", "metadata")

Trial = Callable[[list[Rule]], dict[int, str]]
"""Has Suricata load these rules. Returns why it refuses some, by their indexes."""


def _tests(rule: Rule) -> list[tuple[str, str]]:
    return [each for each in rule.options if each[0] not in _NO_TESTS][:OPTIONS_MAX]


def sharpened(rules: list[Rule], reasons: dict[int, str], trial: Trial) -> dict[int, str]:
    """The reasons, by the rules' indexes, with an option named in those that say too little."""
    vague = [index for index, reason in reasons.items() if _VAGUE.match(reason)][:RULES_MAX]
    cuts = [(index, n) for index in vague for n in range(len(_tests(rules[index])))]
    if not cuts:
        return reasons
    said = trial(
        [
            rules[index].with_options([*_tests(rules[index])[: last + 1], ("sid", str(sid))])
            for sid, (index, last) in enumerate(cuts, 1)
        ]
    )
    found: dict[int, str] = {}
    for number, (index, last) in enumerate(cuts):
        if index not in found and said.get(number) == (reason := reasons[index]):
            option = ":".join(filter(None, _tests(rules[index])[last]))[:100]
            why = ". Check its value and its place" if reason == UNKNOWN else f": {reason}"
            found[index] = f"Suricata refuses `{option}`{why}"
    return reasons | found
