"""How Suricata reads the addresses in a rule's header."""

import re

from appliance.core import ranges
from appliance.core.ranges import Ranges
from appliance.functions.engines.address_groups import IPV4, IPV6, Notation
from appliance.rules.syntax import Rule

_REQUEST_BUFFER = re.compile(
    r"http[._](uri|raw_uri|method|host|raw_host|user_agent|request_\w+|client_body|referer|accept)"
    r".*|dns[._]query|tls[._]sni|ja3[._].*|ja4\..*|sip\.(method|uri|request_line)"
)
_BUFFER = re.compile(r"\w+\..*|(http|dns|tls|file|pkt|base64)_.*")


def _starts_with_request(rule: Rule) -> bool:
    """For `=>`. Suricata tries the header on the packet that has the fast pattern, which it takes
    from the request if it can. Otherwise that may be a packet of either way."""
    in_request = found = False
    for name, value in rule.options:
        if _BUFFER.fullmatch(name):
            in_request = _REQUEST_BUFFER.fullmatch(name) is not None
        elif name in ("fast_pattern", "prefilter"):
            return in_request and name == "fast_pattern"
        found |= in_request and name == "content" and not value.startswith("!")
    return found


class SuricataNotation(Notation):
    def _negated(self, named: Ranges, negated: Ranges) -> tuple[Ranges, Ranges]:
        return (), ranges.without(self._cover(named, negated), negated)

    def _cover(self, named: Ranges, negated: Ranges) -> Ranges:
        """A negation stands for the rest of its own IP version, unless some of that is named."""
        whole = (
            version[0]
            for version in (IPV4, IPV6)
            if ranges.common(negated, version) and not ranges.common(named, version)
        )
        return ranges.merged([*named, *whole])

    def needs_plain(self, keywords: list[str]) -> bool:
        """An IP-only rule is tried once for each way of a flow, but with one on every packet."""
        return "content" not in keywords and "pcre" not in keywords

    def confuses_ends(self, rule: Rule) -> str | None:
        if " => " in rule.header and not _starts_with_request(rule):
            return "Suricata may try its header on a request or on the response"
        return None
