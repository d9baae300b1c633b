"""Downloads a feed. Its address may hold a credential anywhere, so no message quotes it."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from appliance.core import archives
from appliance.core.errors import BadInputError, TandemError

if TYPE_CHECKING:
    from requests import Response

SILENCE_SECONDS = 30
TOTAL_SECONDS = 600
REDIRECTS_MAX = 5
CHECKSUM = re.compile(r"auto|required|none|[0-9a-f]{32}|[0-9a-f]{64}")

_FILE_NAME = re.compile(r"[\w.-]+\.(rules|t?gz|zip|xz|bz2|tar|txt|csv|json|netset|ipset|rpz)")
_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


@dataclass(frozen=True, repr=False)
class Feed:
    url: str
    token: str = ""
    """The value of its Authorization header."""
    checksum: str = "auto"
    etag: str = ""
    modified: str = ""
    public: bool = False
    """This and the next two are what a set file has said of it: see declared.Entry."""
    address_from: str = ""
    token_from: str = ""

    def __post_init__(self) -> None:
        if not CHECKSUM.fullmatch(self.checksum):
            raise BadInputError("a checksum is auto, required, none, or an MD5 or SHA-256 in hex")


class FeedError(TandemError):
    pass


def is_url(text: str) -> bool:
    return re.match(r"\s*\w+://", text) is not None


def shown(url: str) -> str:
    """Its host, and the name of its file."""
    try:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2] if parts.hostname and parts.port != 0 else ""
    except ValueError:
        host = ""
    if not host or parts.scheme not in ("http", "https") or not url.isprintable():
        raise BadInputError("a feed's address must be like https://HOST/rules.tar.gz")
    *folders, name = parts.path.split("/")
    plain = _FILE_NAME.fullmatch(name) and not re.search(r"[0-9a-fA-F]{12}", name)
    return f"{parts.scheme}://{host}/{'.../' if folders[1:] else ''}{name if plain else '...'}"


@contextmanager
def _explained() -> Iterator[None]:
    # It takes a tenth of a second to import, and most commands need none of it.
    import requests
    import urllib3

    logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # its warnings quote the address
    try:
        yield
    except requests.exceptions.SSLError:
        raise FeedError("its TLS certificate is not trusted, or not for that host") from None
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise FeedError(f"the server sent nothing for {SILENCE_SECONDS} s") from None
    except urllib3.exceptions.HTTPError:
        raise FeedError("its reply was cut short") from None
    except requests.ConnectionError:
        raise FeedError("it cannot be reached. Check its name, and any proxy") from None
    except (requests.RequestException, ValueError):
        raise FeedError("its address, its token or a redirect is not well formed") from None


def _get(url: str, token: str, headers: dict[str, str]) -> "Response":
    import requests

    home = urlsplit(url)[:2]
    for _ in range(REDIRECTS_MAX + 1):
        secret = {"Authorization": token} if token and urlsplit(url)[:2] == home else {}
        with requests.Session() as session:
            session.verify = str(_CERTIFICATES) if _CERTIFICATES.exists() else True
            session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
            reply = session.get(
                url,
                headers={"Accept-Encoding": "identity", "User-Agent": "Tandem"} | headers | secret,
                stream=True,
                allow_redirects=False,
                timeout=SILENCE_SECONDS,
            )
        if not reply.is_redirect:
            return reply
        reply.close()
        target = urljoin(url, reply.headers["Location"])
        if urlsplit(target).scheme not in ("https", urlsplit(url).scheme):
            raise FeedError("it redirects to an address that is less safe")
        url = target
    raise FeedError(f"it redirects over {REDIRECTS_MAX} times")


def _chunks(reply: "Response", most: int) -> Iterator[bytes]:
    deadline, size = time.monotonic() + TOTAL_SECONDS, 0
    too_large = FeedError(f"it is over {most >> 20} MiB")
    if (stated := reply.headers.get("Content-Length", "")).isdigit() and int(stated) > most:
        raise too_large
    while data := reply.raw.read1(1 << 16):
        if (size := size + len(data)) > most:
            raise too_large
        if time.monotonic() > deadline:
            raise FeedError(f"it took over {TOTAL_SECONDS} s")
        yield data
    if stated.isdigit() and size < int(stated):
        raise FeedError("its reply was cut short")


def _published_checksum(feed: Feed) -> str | None:
    parts = urlsplit(feed.url)
    for suffix, digits in ((".sha256", 64), (".md5", 32)):
        with _get(parts._replace(path=parts.path + suffix).geturl(), feed.token, {}) as reply:
            start = reply.raw.read(1024).decode(errors="replace") if reply.ok else ""
        if found := re.match(rf"\W*(?:\w+ ?\(.*\) ?= )?([0-9a-fA-F]{{{digits}}})\b", start):
            return found[1].lower()
    return None


def _verify(feed: Feed, path: Path) -> None:
    looks_up = feed.checksum in ("auto", "required")
    expected = _published_checksum(feed) if looks_up else feed.checksum
    if expected is None and feed.checksum == "required":
        raise FeedError("it has no .sha256 or .md5 file beside it")
    if expected and expected != "none":
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "md5" if len(expected) == 32 else "sha256")
        if found.hexdigest() != expected:
            raise FeedError("it does not match its checksum")


def download(feed: Feed, path: Path) -> Feed | None:
    """Returns what to ask with next time, or None if it has not changed. Raises FeedError."""
    known = {"If-None-Match": feed.etag, "If-Modified-Since": feed.modified}
    known = {name: value for name, value in known.items() if value}
    with _explained(), _get(feed.url, feed.token, known) as reply:
        if reply.status_code == 304 and known:
            return None
        if reply.status_code != 200:
            cure = ". Check its credentials" if reply.status_code in (401, 403, 422) else ""
            raise FeedError(f"it answers with status {reply.status_code}{cure}")
        with path.open("wb") as file:
            file.writelines(_chunks(reply, archives.PACKED_MAX))
        _verify(feed, path)
    etag, modified = (reply.headers.get(name, "") for name in ("ETag", "Last-Modified"))
    return replace(feed, etag=etag, modified=modified)
