"""Domains and URLs, from the ways they are written to the one that is stored."""

import re
import string
from urllib.parse import quote

import idna

from appliance.lists import addresses
from appliance.lists.faults import TooWideError

URL_LENGTH_MAX = 2048

_NAME_LENGTH_MAX = 253
_LABEL = r"[a-z0-9_-]{1,63}"
_TOP_LEVEL = r"[a-z][a-z0-9-]{0,61}[a-z0-9]"
_REGISTRY = r"(?:ac|com?|edu|gov|net|org)\.[a-z]{2}"  # co.uk, com.br and their like
_HOST = re.compile(rf"(?:{_LABEL}\.)+{_TOP_LEVEL}")
_SUFFIX = re.compile(rf"{_TOP_LEVEL}|{_REGISTRY}")
_PORT = re.compile(r":[0-9]{1,5}$")
_URL = re.compile(
    r"(?:(?P<scheme>https?://)(?:[^/?#]*@)?)?(?P<host>\[[^]]+\]|[^/?#:@]+)(?::[0-9]{0,5})?"
    r"(?P<rest>[/?][^#]*)?(?:#.*)?",
    re.IGNORECASE,
)

STORED_DOMAIN = rf"(?!{_REGISTRY}(?![\w.-]))(?![\w.-]{{{_NAME_LENGTH_MAX + 1}}}){_HOST.pattern}"
"""Matches a domain that needs no change and no further check."""


def _ascii(name: str) -> str:
    if name.isascii():
        return name.lower().removesuffix(".")
    if len(name) > _NAME_LENGTH_MAX:
        raise ValueError
    # idna.encode() would refuse symbols that browsers take, and that phishing therefore uses.
    labels = idna.uts46_remap(name, std3_rules=False).removesuffix(".").split(".")
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels
    )


def _host(name: str) -> str:
    if len(name) > _NAME_LENGTH_MAX or not _HOST.fullmatch(name):
        raise ValueError
    return name


def domain(text: str) -> list[str]:
    """Raises ValueError."""
    bare = text.removeprefix("*").removeprefix(".") if text.startswith(("*.", ".")) else text
    name = _ascii(_PORT.sub("", bare) if ":" in bare else bare)
    # A lone word is more often junk than a top-level domain, unless a dot comes before it.
    if "." in text[:-1] and _SUFFIX.fullmatch(name):
        raise TooWideError(f"holds every domain that ends in .{name}")
    return [_host(name)]


def url(text: str) -> list[str]:
    """Without a scheme it needs a path, and must not look like a network. Raises ValueError."""
    if not (parts := _URL.fullmatch(text)):
        raise ValueError
    host, rest = parts["host"], parts["rest"] or ""
    if not parts["scheme"] and (not rest or re.match(r"[0-9.]+/[0-9]{1,3}\b[^/a-z]*$", text)):
        raise ValueError
    if host.startswith("["):
        host = addresses.entries(host)[0]
        host = f"[{host}]" if ":" in host else host
    elif host.replace(".", "").isdigit():
        host = addresses.entries(host)[0]
    else:
        host = _host(_ascii(host))
    entry = f"{host}/{quote(rest.removeprefix('/'), safe=string.punctuation)}"
    if len(entry) > URL_LENGTH_MAX:
        raise ValueError
    return [entry]
