"""What only a rule for Snort 2.9 has, and what only one for Snort 3, which is not supported."""

import re
from functools import lru_cache

from appliance.functions.engines.dialects import Dialect
from appliance.rules.syntax import Rule

_KEYWORDS = re.compile(
    r"(sip|gtp|modbus|cip)_\w+|http_encode|file_(type|group)|protected_content|sd_pattern|cvs"
    r"|resp|react|session|logto|stream_reassemble|appids?"
)
_SNORT_3_KEYWORDS = {"service", "bufferlen", "raw_data", "js_data", "vba_data", "http_param"}
_MODIFIED_CONTENT = re.compile(r'" *, *\w[^"]*$')

_is_own_keyword = lru_cache(maxsize=1024)(_KEYWORDS.fullmatch)


def _is_for_snort_2(rule: Rule, keywords: list[str]) -> bool:
    return rule.action in ("log", "sdrop") or any(map(_is_own_keyword, keywords))


def _is_typical_of_snort_2(rule: Rule, keywords: list[str]) -> bool:
    """A rule for Suricata names HTTP in its header, and leaves it to choose what to test again."""
    reads_http = any(each.startswith("http_") for each in keywords)
    return (reads_http and rule.header.split()[1:2] == ["tcp"]) or "fast_pattern:" in rule.text


def _is_for_snort_3(rule: Rule, keywords: list[str]) -> bool:
    if rule.header.count(" ") == 1 or not _SNORT_3_KEYWORDS.isdisjoint(keywords):
        return True
    has_comma = '",' in rule.text or " ," in rule.text
    return has_comma and any(map(_MODIFIED_CONTENT.search, rule.values("content")))


OWN = Dialect(
    "Snort 2.9", _is_for_snort_2, precedence=0, engine="snort", is_typical=_is_typical_of_snort_2
)
DIALECTS = [OWN, Dialect("Snort 3", _is_for_snort_3, precedence=2)]
