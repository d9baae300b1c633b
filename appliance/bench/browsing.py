"""Made-up web browsing over plain HTTP/1.1. The same dice and files give the same bytes."""

import gzip
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

from dpkt.tcp import TH_ACK, TH_FIN, TH_PUSH, TH_SYN

from appliance.bench.web_content import Content
from appliance.service.synthetic import CLIENT, SEGMENT, SERVER, Flow

VISITS = 12
"""Each is one browser at one site: a first page, and then one for which much is in its cache."""
CONNECTIONS_TO_A_HOST = 6
LARGEST_BODY = 600_000
CHUNK = 8192

# What ET Open alerts on, in both engines. Each visit has one of each.
OBFUSCATED = b';window["e"+"val"](atob(payload));'
LOGIN = b"user=alice&pass=correct+horse&remember=1"
RULES = """\
alert tcp any 80 -> any any (msg:"obfuscated"; flow:established,to_client; file_data; \
content:"|22|e|22|+|22|val|22|"; sid:2001;)
alert tcp any any -> any 80 (msg:"login"; flow:established,to_server; \
content:"pass="; http_client_body; sid:2002;)
"""
"""For when there is no corpus."""


@dataclass(frozen=True)
class _Kind:
    media_type: str
    median_bytes: int
    """Before compression. Sizes are log-normal."""
    on_first_page: int
    on_second_page: int


_KINDS = {
    "html": _Kind("text/html; charset=UTF-8", 70_000, 2, 1),
    "css": _Kind("text/css", 25_000, 5, 1),
    "js": _Kind("application/javascript", 40_000, 18, 3),
    "json": _Kind("application/json", 3000, 5, 4),
    "woff2": _Kind("font/woff2", 20_000, 3, 0),
    "jpg": _Kind("image/jpeg", 25_000, 9, 4),
    "webp": _Kind("image/webp", 12_000, 4, 2),
    "png": _Kind("image/png", 4000, 7, 1),
    "gif": _Kind("image/gif", 40, 4, 4),
}
_GENERATED = ("html", "json")
_TEXT = (*_GENERATED, "css", "js")
_ACCEPT = {
    "html": "text/html,application/xhtml+xml,application/xml;q=0.9,image/webp,*/*;q=0.8",
    "css": "text/css,*/*;q=0.1",
    "json": "application/json, text/plain, */*",
} | dict.fromkeys(("jpg", "webp", "png", "gif"), "image/avif,image/webp,image/*,*/*;q=0.8")
_BROWSERS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/123.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:124.0) Gecko/20100101 Firefox/124.0",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) "
    "Version/17.4 Safari/605.1.15",
)
_DATE = "Mon, 15 Apr 2024 09:30:00 GMT"
_SYN_OPTIONS = bytes.fromhex("0204 05b4 01 030307 0101 0402")  # MSS, window scale and SACK
_RESOLVER = 0

Exchange = tuple[bytes, bytes]
"""A request and its response."""


def _message(first_line: str, headers: dict[str, str], body: bytes = b"") -> bytes:
    lines = (first_line, *(f"{name}: {value}" for name, value in headers.items()), "", "")
    return "\r\n".join(lines).encode() + body


def _chunked(body: bytes) -> bytes:
    chunks = (*(body[at : at + CHUNK] for at in range(0, len(body), CHUNK)), b"")
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)


def _lookup(flow: Flow, name: str, server: int) -> Iterator[bytes]:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    address = b"\xc0\x0c" + struct.pack("!HHIH4B", 1, 1, 300, 4, 198, 18, 0, 1 + server)
    for kind, answer in ((1, address), (28, b"")):  # A, and AAAA
        question = labels + struct.pack("!xHH", kind, 1)
        yield flow.udp(CLIENT, struct.pack("!HHH6x", server << 5 | kind, 0x0100, 1) + question)
        header = struct.pack("!HHHH4x", server << 5 | kind, 0x8180, 1, bool(answer))
        yield flow.udp(SERVER, header + question + answer)


def _connection(flow: Flow, exchanges: list[Exchange]) -> Iterator[bytes]:
    """As it looks near the client, which acknowledges every second segment at once."""
    yield flow.segment(CLIENT, TH_SYN, options=_SYN_OPTIONS)
    yield flow.segment(SERVER, TH_SYN | TH_ACK, options=_SYN_OPTIONS)
    yield flow.segment(CLIENT, TH_ACK)
    for exchange in exchanges:
        for end, data in zip((CLIENT, SERVER), exchange, strict=True):
            for number, at in enumerate(range(0, len(data), SEGMENT)):
                last = at + SEGMENT >= len(data)
                yield flow.segment(end, TH_ACK | TH_PUSH * last, data[at : at + SEGMENT])
                if number % 2 or last:
                    yield flow.segment(1 - end, TH_ACK)
    yield flow.segment(CLIENT, TH_FIN | TH_ACK)
    yield flow.segment(SERVER, TH_FIN | TH_ACK)
    yield flow.segment(CLIENT, TH_ACK)


class _Visit:
    def __init__(self, dice: Random, content: Content, number: int) -> None:
        self._dice, self._content = dice, content
        self._site = f"site{number}.example.com"
        self._browser = _BROWSERS[number % len(_BROWSERS)]
        self._cookie = f"session={content.token(16)}; consent=yes; uid={content.token(40)}"
        self._page = f"http://www.{self._site}/"
        self.exchanges: dict[str, list[Exchange]] = {}
        """By the server's name."""
        for ending, kind in _KINDS.items():
            for _ in range(kind.on_first_page):
                self._fetch(ending)
        self._fetch("js", planted=OBFUSCATED)
        self._log_in()
        for ending, kind in _KINDS.items():
            for _ in range(kind.on_second_page):
                self._fetch(ending)
            if ending not in _GENERATED:
                self._revalidate(ending)

    def _host(self, ending: str) -> str:
        if ending in _GENERATED:
            return f"www.{self._site}"
        if ending == "gif" or self._dice.random() < 0.25:
            return f"cdn{self._dice.randrange(4)}.example.net"
        return f"static.{self._site}"

    def _path(self, ending: str) -> str:
        slug, token = self._content.slug(), self._content.token(4)
        referrer = self._page.replace(":", "%3A").replace("/", "%2F")
        return {
            "html": f"/news/{slug}",
            "json": f"/api/v2/items?tag={slug}&limit=20&_={int(token, 16)}",
            "gif": f"/pixel.gif?v=2&id={self._content.token(16)}&sr=1920x1080&dl={referrer}",
        }.get(ending, f"/assets/{ending}/{slug}.{token}.{ending}")

    def _request_headers(self, host: str, ending: str) -> dict[str, str]:
        return {
            "Host": host,
            "Connection": "keep-alive",
            "User-Agent": self._browser,
            "Accept": _ACCEPT.get(ending, "*/*"),
            "Referer": self._page,
            "Accept-Encoding": "gzip, deflate",
            "Accept-Language": "en-US,en;q=0.9",
        } | ({"Cookie": self._cookie} if host.endswith(self._site) else {})

    def _response_headers(self, ending: str) -> dict[str, str]:
        headers = {"Server": "nginx", "Date": _DATE, "Connection": "keep-alive"}
        if ending in _GENERATED:
            cookie = f"seen={self._content.token(8)}; Path=/; HttpOnly"
            return headers | {"Cache-Control": "private, no-cache", "Set-Cookie": cookie}
        tag = f'"{self._content.token(8)}"'
        return headers | {"Last-Modified": _DATE, "ETag": tag, "Cache-Control": "max-age=86400"}

    def _body(self, host: str, ending: str) -> bytes:
        size = int(self._dice.lognormvariate(math.log(_KINDS[ending].median_bytes), 1))
        size = min(size, LARGEST_BODY)
        match ending:
            case "html":
                return self._content.page(host, size)
            case "css":
                return self._content.style(size)
            case "js":
                return self._content.script(size)
            case "json":
                return self._content.records(host, size)
        return self._content.binary(ending, size)

    def _fetch(self, ending: str, planted: bytes = b"") -> None:
        host = self._host(ending)
        body = self._body(host, ending)
        if planted:  # within the depth that the engines inspect by default
            body = body[:20_000] + planted + body[20_000:]
        headers = self._response_headers(ending) | {"Content-Type": _KINDS[ending].media_type}
        compressed = ending in _TEXT and (len(body) > 1000 or bool(planted))
        if compressed:
            body = gzip.compress(body, 6, mtime=0)
            headers |= {"Vary": "Accept-Encoding", "Content-Encoding": "gzip"}
        if ending in _GENERATED or (compressed and self._dice.random() < 0.5):
            body, headers["Transfer-Encoding"] = _chunked(body), "chunked"
        else:
            headers["Content-Length"] = str(len(body))
        request = _message(
            f"GET {self._path(ending)} HTTP/1.1", self._request_headers(host, ending)
        )
        self._add(host, request, _message("HTTP/1.1 200 OK", headers, body))

    def _revalidate(self, ending: str) -> None:
        host, answer = self._host(ending), self._response_headers(ending)
        headers = self._request_headers(host, ending) | {"If-None-Match": answer["ETag"]}
        request = _message(f"GET {self._path(ending)} HTTP/1.1", headers)
        self._add(host, request, _message("HTTP/1.1 304 Not Modified", answer))

    def _log_in(self) -> None:
        host = self._host("html")
        headers = self._request_headers(host, "html") | {
            "Content-Type": "application/x-www-form-urlencoded",
            "Content-Length": str(len(LOGIN)),
        }
        self._page += self._content.slug()
        answer = self._response_headers("html") | {"Location": self._page, "Content-Length": "0"}
        request = _message("POST /account/login HTTP/1.1", headers, LOGIN)
        self._add(host, request, _message("HTTP/1.1 302 Found", answer))

    def _add(self, host: str, request: bytes, response: bytes) -> None:
        self.exchanges.setdefault(host, []).append((request, response))


def _interleaved(dice: Random, flows: list[Iterator[bytes]]) -> Iterator[bytes]:
    while flows:
        flow = dice.choice(flows)
        if frame := next(flow, None):
            yield frame
        else:
            flows.remove(flow)


def frames(dice: Random, visits: int = VISITS) -> Iterator[bytes]:
    content, numbers = Content(dice), count()
    servers: dict[str, int] = {}
    for client in range(visits):
        connections = []
        for host, exchanges in _Visit(dice, content, client).exchanges.items():
            server = servers.setdefault(host, 1 + len(servers))
            yield from _lookup(Flow(next(numbers), 53, (client, _RESOLVER)), host, server)
            parallel = min(CONNECTIONS_TO_A_HOST, 1 + len(exchanges) // 5)
            for first in range(parallel):
                flow = Flow(next(numbers), 80, (client, server))
                connections.append(_connection(flow, exchanges[first::parallel]))
        yield from _interleaved(dice, connections)
