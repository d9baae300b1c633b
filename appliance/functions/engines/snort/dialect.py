"""What only a rule for Snort 2.9 has, and what only one for Snort 3, which is not supported."""

import re

from appliance.functions.engines.dialects import Dialect
from appliance.rules.syntax import Rule

_KEYWORDS = re.compile(
    r"(sip|gtp|modbus|cip)_\w+|http_encode|file_(type|group)|protected_content|sd_pattern|cvs"
    r"|resp|react|session|logto|stream_reassemble|appids?"
)
_SNORT_3_KEYWORDS = {"service", "bufferlen", "raw_data", "js_data", "vba_data", "http_param"}


def _is_for_snort_2(rule: Rule) -> bool:
    return rule.header.split()[0] in ("log", "sdrop") or any(
        _KEYWORDS.fullmatch(name) for name, _ in rule.options
    )


def _is_for_snort_3(rule: Rule) -> bool:
    return len(rule.header.split()) == 2 or any(
        name in _SNORT_3_KEYWORDS or (name == "content" and re.search(r'" *, *\w[^"]*$', value))
        for name, value in rule.options
    )


OWN = Dialect("Snort 2.9", _is_for_snort_2, precedence=0)
DIALECTS = [OWN, Dialect("Snort 3", _is_for_snort_3, precedence=2)]
