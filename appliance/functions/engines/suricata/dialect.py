"""What only a rule for Suricata has."""

import re
from functools import lru_cache

from appliance.functions.engines.dialects import Dialect
from appliance.rules.syntax import Rule

_COMMON_PROTOCOLS = {"tcp", "udp", "icmp", "ip"}
_ACTIONS = ("rejectsrc", "rejectdst", "rejectboth", "config")
_KEYWORDS = re.compile(
    r"\w+[.-][\w.-]+|(tls|dns|ja3s?|krb5|smb|ssh|nfs|to|strip)_\w+|(starts|ends)with|bsize|bypass"
    r"|http_(user_agent|(raw_)?host|server_body|header_names|accept\w*|connection|content_\w+"
    r"|protocol|referer|start|(request|response)_line)|noalert|(x|host)bits|flow(int|var)|target"
    r"|data(set|rep)|dotprefix|url_decode|compress_whitespace|pcrexform|xor|prefilter|geoip|iprep"
    r"|file(name|ext|store|magic|md5|sha\d+|size)|lua|requires|frame|header_lowercase"
    r"|luaxform|entropy|absent|from_base64|domain|tld|gunzip|zlib_deflate"
)


_is_own_keyword = lru_cache(maxsize=1024)(_KEYWORDS.fullmatch)


def _gives_away(rule: Rule, keywords: list[str]) -> bool:
    header = rule.header.split()
    return (
        (len(header) > 2 and header[1] not in _COMMON_PROTOCOLS)
        or header[0] in _ACTIONS
        or "=>" in header
        or any(map(_is_own_keyword, keywords))
    )


OWN = Dialect("Suricata", _gives_away, precedence=1, engine="suricata")
DIALECTS = [OWN]
