"""One entry of any kind: what it is, and how it is stored."""

import re
from collections.abc import Callable

from appliance.core.errors import BadInputError
from appliance.lists import addresses, names
from appliance.lists.faults import TooWideError
from appliance.lists.kinds import Kind

_HASH = re.compile(r"[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}")
_JA3 = re.compile(r"[0-9a-f]{32}")
_JA4 = re.compile(r"[tqd][0-9sd][0-9][di][0-9]{4}[0-9a-z]{2}_[0-9a-f]{12}_[0-9a-f]{12}")
_PORTS = re.compile(r"([0-9]{1,5})(?: ?[-:] ?([0-9]{1,5}))?(?:/(?:tcp|udp))?", re.IGNORECASE)
_DEFANGED = re.compile(r"[\[({](\.|dot|:|://|/)[\])}]|^h(?:xx|\*\*)p(?=s?\[?:)", re.IGNORECASE)


def _fingerprint(form: re.Pattern[str]) -> Callable[[str], list[str]]:
    def entries(text: str) -> list[str]:
        if not form.fullmatch(text := text.lower()):
            raise ValueError
        return [text]

    return entries


def _ports(text: str) -> list[str]:
    if not (found := _PORTS.fullmatch(text)):
        raise ValueError
    first, last = int(found[1]), int(found[2] or found[1])
    if not first <= last <= 65535:
        raise ValueError
    if first <= 1 and last == 65535:
        raise TooWideError("holds every port")
    return [str(first) if first == last else f"{first}-{last}"]


PARSERS: dict[Kind, Callable[[str], list[str]]] = {
    Kind.ADDRESSES: addresses.entries,
    Kind.DOMAINS: names.domain,
    Kind.URLS: names.url,
    Kind.HASHES: _fingerprint(_HASH),
    Kind.JA4: _fingerprint(_JA4),
    Kind.PORTS: _ports,
    Kind.JA3: _fingerprint(_JA3),
}
"""Each raises ValueError. No text fits two of them, but for a JA3, which looks like an MD5."""

ONE = {
    Kind.ADDRESSES: "an address, a network or a range",
    Kind.DOMAINS: "a domain",
    Kind.URLS: "a URL",
    Kind.JA3: "a JA3 fingerprint",
    Kind.JA4: "a JA4 fingerprint",
    Kind.HASHES: "an MD5, SHA-1 or SHA-256 hash",
    Kind.PORTS: "a port or a range of ports",
}
MANY = {kind: kind.value for kind in Kind} | {
    Kind.URLS: "URLs",
    Kind.JA3: "JA3 fingerprints",
    Kind.JA4: "JA4 fingerprints",
    Kind.HASHES: "file hashes",
}
EXAMPLE = {
    Kind.ADDRESSES: "192.0.2.1, 2001:db8::/32 or 192.0.2.1-192.0.2.9",
    Kind.DOMAINS: "bad.example",
    Kind.URLS: "http://bad.example/path",
    Kind.JA3: "32 hexadecimal digits",
    Kind.JA4: "t13d1516h2_0123456789ab_0123456789ab",
    Kind.HASHES: "32, 40 or 64 hexadecimal digits",
    Kind.PORTS: "80 or 8000-8080",
}


def refang(text: str) -> str:
    """Reports write `hxxp://bad[.]example`, so that nobody clicks on it."""
    return _DEFANGED.sub(lambda found: (found[1] or "http").lower().replace("dot", "."), text)


def recognise(text: str) -> tuple[Kind, list[str] | TooWideError] | None:
    """The kind of a text and its entries, if it is of any kind. A JA3 counts as a hash."""
    text = refang(text)
    for kind, parser in PARSERS.items():
        try:
            return kind, parser(text)
        except TooWideError as error:
            return kind, error
        except ValueError:
            continue
    return None


def kind_of(text: str) -> Kind | None:
    return found[0] if (found := recognise(text)) else None


def shown(text: str) -> str:
    """For a message: short, and with no control characters."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def entries_of(kind: Kind, text: str) -> list[str]:
    """What one typed entry stands for. Only a range of addresses stands for several."""
    text = text.strip()
    plain = refang(text)
    if kind is Kind.URLS and not re.match(r"\w+://", plain):
        plain = f"http://{plain}"
    try:
        return PARSERS[kind](plain)
    except TooWideError as error:
        raise BadInputError(f"{shown(text)} {error}", "Write a narrower entry") from None
    except ValueError:
        other = kind_of(text)
        instead = f", but {ONE[other]}" if other else ""
        raise BadInputError(
            f"{shown(text)} is not {ONE[kind]}{instead}", f"Write it as {EXAMPLE[kind]}"
        ) from None
