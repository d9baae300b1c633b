"""Tells the rules that only name a test which is built into Snort or one of its libraries.

Such a stub has no test of its own, so an engine that lacks the real one would match everything.
"""

import re

from appliance.rules.syntax import Rule

_SHARED_OBJECTS = 3
_BUILT_IN = range(100, 200)
"""The GIDs of Snort's decoder and preprocessors."""
_REPUTATION = 136
_NO_TESTS = {
    *("msg", "sid", "gid", "rev", "classtype", "priority", "reference", "metadata", "rem"),
    *("service", "target", "tag", "threshold", "detection_filter", "flowbits", "noalert", "flow"),
}
_ANYWHERE = re.compile(r"\S+ \S+( (any|!?\$\w+|->|<>)){5}")


def _is_candidate(rule: Rule) -> bool:
    return "gid:" in rule.text or "soid" in rule.text or "shared" in rule.text.lower()


def _tests_nothing(rule: Rule) -> bool:
    return _NO_TESTS.issuperset(rule.keywords)


def of_shared_object(rule: Rule) -> str | None:
    """Why no engine can use it. Tandem loads no library of rules into Snort."""
    if not _is_candidate(rule):
        return None
    says_so = "soid" in rule.keywords or any(
        each == "engine shared" or each.startswith("soid ") for each in rule.metadata
    )
    if says_so or (rule.number("gid", 1) == _SHARED_OBJECTS and _tests_nothing(rule)):
        return (
            "it is the stub of a Snort shared-object rule, whose test is in a library that is not "
            "loaded. Alone, it would match all traffic that fits its header"
        )
    return None


def of_built_in(rule: Rule) -> str | None:
    """Why only Snort can use it."""
    if "gid:" not in rule.text and "rule-type" not in rule.text:
        return None
    gid = rule.number("gid", 1)
    says_so = not {"rule-type preproc", "rule-type decode"}.isdisjoint(rule.metadata)
    is_bare = " " not in rule.header or (_ANYWHERE.fullmatch(rule.header) and _tests_nothing(rule))
    if not says_so and not (gid in _BUILT_IN and is_bare):
        return None
    cure = ". Use a stored list of addresses" if gid == _REPUTATION else ""
    return f"it is the stub of a test in Snort's decoder or preprocessors (GID {gid}){cure}"
