"""Tells the addresses that can hold no credential. Any part of one might, so none is guessed at."""

import re
from urllib.parse import urlsplit

from appliance import supported
from appliance.sets import feeds

NUMBERS_MAX = 4
"""Of up to two digits each, as in a version."""

_WORDS = re.compile(
    r"(address(es)?|all|api|archive|bad|blacklist|block|blocked|blocklist|blockrule|community|csv"
    r"|current|data|domain|download|drop|emerging|export|feed|file|format|full|gz|hash(es)?|host"
    r"|hostfile|ip|ipv|ja|json|latest|level|list|main|malware|master|online|open|phishing|plain"
    r"|pub|public|raw|recent|release|rule|ruleset|static|tar|text|threat|txt|url|v|zip"
    rf"|{'|'.join(supported.ENGINES)})s?"
)
_OPEN_HOSTS = ("raw.githubusercontent.com",)
"""They take credentials only in a query or a header."""


def has_login(url: str) -> bool:
    return "@" in urlsplit(url).netloc


def _is_ordinary(text: str) -> bool:
    numbers = re.findall("[0-9]+", text)
    words = re.findall(r"[^0-9/._=&-]+", text)
    is_short = len(numbers) <= NUMBERS_MAX and all(len(each) <= 2 for each in numbers)
    return is_short and all(map(_WORDS.fullmatch, words))


def is_plain(url: str) -> bool:
    """All that feeds.shown() would hide of it is made of a few ordinary words."""
    parts = urlsplit(url)
    folders, _, name = parts.path.rpartition("/")
    hidden = [folders, name if feeds.shown(url).endswith("/...") else ""]
    hidden = [] if parts.hostname in _OPEN_HOSTS else hidden
    return not has_login(url) and _is_ordinary("/".join([*hidden, parts.query, parts.fragment]))
