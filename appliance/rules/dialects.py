"""Tells which engine a rule was written for, by what only that one understands."""

import re

from appliance.rules.syntax import Rule

SURICATA, SNORT, SNORT_3 = "Suricata", "Snort 2.9", "Snort 3"

_SNORT_PROTOCOLS = {"tcp", "udp", "icmp", "ip"}
_SURICATA_KEYWORDS = re.compile(
    r"\w+[.-][\w.-]+|(tls|dns|ja3s?|krb5|smb|ssh|nfs|to|strip)_\w+|(start|ends)with|bsize|bypass"
    r"|http_(user_agent|(raw_)?host|server_body|header_names|accept\w*|connection|content_\w+"
    r"|protocol|referer|start|(request|response)_line)|noalert|(x|host)bits|flow(int|var)|target"
    r"|data(set|rep)|dotprefix|url_decode|compress_whitespace|pcrexform|xor|prefilter|geoip|iprep"
    r"|file(name|ext|store|magic|md5|sha\d+|size)|lua|requires|frame|header_lowercase"
    r"|luaxform|entropy|absent|from_base64|domain|tld|gunzip|zlib_deflate"
)
_SNORT_KEYWORDS = re.compile(
    r"(sip|gtp|modbus|cip)_\w+|http_encode|file_(type|group)|protected_content|sd_pattern|cvs"
    r"|resp|react|session|logto|stream_reassemble|appids?"
)
_SNORT_3_KEYWORDS = {"service", "bufferlen", "raw_data", "js_data", "vba_data", "http_param"}


def of(rule: Rule) -> str | None:
    """None if nothing gives it away."""
    options, header = rule.options, rule.header.split()
    if len(header) == 2 or any(
        name in _SNORT_3_KEYWORDS or (name == "content" and re.search(r'" *, *\w[^"]*$', value))
        for name, value in options
    ):
        return SNORT_3
    if len(header) > 2 and header[1] not in _SNORT_PROTOCOLS:
        return SURICATA
    if header[0] in ("rejectsrc", "rejectdst", "rejectboth", "config") or "=>" in header:
        return SURICATA
    if any(_SURICATA_KEYWORDS.fullmatch(name) for name, _ in options):
        return SURICATA
    if header[0] in ("log", "sdrop") or any(_SNORT_KEYWORDS.fullmatch(n) for n, _ in options):
        return SNORT
    return None


def explained(rule: Rule, reason: str, own: str) -> str:
    """An engine's reason for refusing a rule, with the likely cause."""
    dialect = of(rule)
    return reason if dialect in (None, own) else f"it is written for {dialect}: {reason}"
