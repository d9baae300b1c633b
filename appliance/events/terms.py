"""The terms that a record is indexed by. Each begins with a letter for what it is."""

from collections.abc import Iterator
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network
from itertools import islice, pairwise

from appliance.alerts.event_logs import Event
from appliance.alerts.store import packed
from appliance.core.search_fields import phrase_of, terms_of, words_of
from appliance.events.records import Record, part, parts

TYPE, CHAIN, FLOW, COMMUNITY, ADDRESS, PORT, PROTOCOL, REASON, STEP, WORD = "tcfiapPrsw"

TEXT_MAX = 1000
"""Only so many characters of each field are searched."""
FIELDS_MAX = 100

PROTOCOLS = {"1": "icmp", "6": "tcp", "17": "udp", "47": "gre", "50": "esp", "58": "icmpv6"}
PROTOCOLS |= {"132": "sctp"}

_PROTOCOL_NAMES = PROTOCOLS | {"ipv6-icmp": "icmpv6"}
_PREFIXES = {4: (8, 16, 24, 32), 6: (16, 32, 48, 64, 128)}
"""An address has a term for each of these lengths."""


def protocol(name: str) -> str:
    """Engines write some as names and some as numbers."""
    name = name.lower().lstrip("0") or "0"
    return _PROTOCOL_NAMES.get(name, name)


def _prefix(address: bytes, length: int) -> str:
    return f"{ADDRESS}{address[0]}{length // 8:02}{address[1 : 1 + length // 8].hex()}"


@lru_cache(maxsize=1 << 16)
def of_address(text: str) -> list[str]:
    address = packed(text)
    return [_prefix(address, length) for length in _PREFIXES[address[0]]] if address else []


def of_network(network: IPv4Network | IPv6Network) -> tuple[str, str]:
    """The first and last of the terms that make it up."""
    length = next(each for each in _PREFIXES[network.version] if each >= network.prefixlen)
    first, last = (packed(str(each)) for each in (network[0], network[-1]))
    return _prefix(first, length), _prefix(last, length)


def _pairs(words: list[str]) -> list[str]:
    return [f"{WORD}{first} {second}" for first, second in pairwise(words)]


def of_text(text: str) -> list[str]:
    """Each word, and each pair of neighbours."""
    words = words_of(text)
    return [WORD + each for each in words] + _pairs(words)


def of_search(text: str) -> list[str]:
    """Those that a record has if it holds all that this text asks for."""
    phrases = map(phrase_of, terms_of(text))
    return [term for words in phrases for term in _pairs(words) or [WORD + w for w in words]]


def _dns(dns: Event) -> Iterator[object]:
    for entry in (dns, *parts(dns, "queries"), *parts(dns, "answers")):
        yield entry.get("rrname")
        yield entry.get("rdata")


def _http(http: Event) -> Iterator[object]:
    if http:
        yield (url := f"{http.get('hostname', '')} {http.get('url', '')}")
        if "http_port" in http:
            yield url.replace(" ", f":{http['http_port']} ", 1)
        yield from map(http.get, ("http_user_agent", "http_refer", "redirect"))


def _strings(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    elif isinstance(value, str):
        yield value


def _fields(kind: str, event: Event) -> Iterator[object]:
    own = part(event, kind)
    match kind:
        case "dns":
            yield from _dns(own)
        case "http":
            yield from _http(own)
        case "tls" | "quic":
            yield from map(own.get, ("sni", "subject", "issuerdn", "fingerprint", "ja4"))
            yield from (part(own, key).get("hash") for key in ("ja3", "ja3s"))
        case "fileinfo":
            yield from map(own.get, ("filename", "md5", "sha1", "sha256"))
            yield from _http(part(event, "http"))
        case "drop" | "firewall":
            yield own.get("line")
        case "flow" | "netflow" | "nat":
            pass
        case _:
            yield from _strings(own)


def texts(record: Record) -> list[str]:
    """What a search for text looks at."""
    found = [each[:TEXT_MAX] for each in _fields(record.type, record.event) if type(each) is str]
    return found if len(found) <= FIELDS_MAX else list(islice(dict.fromkeys(found), FIELDS_MAX))


def of_head(record: Record) -> list[str]:
    """All but those of its addresses, ports and text."""
    found = [TYPE + record.type, CHAIN + record.chain]
    if record.flow_id is not None:
        found.append(f"{FLOW}{record.flow_id}")
    if isinstance(name := record.event.get("proto"), str):
        found.append(PROTOCOL + protocol(name[:32]))
    if record.type in ("drop", "firewall"):
        decision = part(record.event, record.type)
        if isinstance(reason := decision.get("reason"), str):
            found.append(REASON + reason[:64])
        if isinstance(step := decision.get("step"), int):
            found.append(f"{STEP}{step}")
    return found
