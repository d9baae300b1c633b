"""The words of the request that an alert is about. A guest may have written any key of it."""

import re
from binascii import a2b_base64
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from appliance.alerts.eve import Alert
from appliance.core.search_fields import words_of

FIELD_MAX, FIELDS_MAX = 1000, 20
"""So many characters of each field are searched, and so many fields."""

_PAYLOAD_MAX = 4096
_DEPTH_MAX = 3
_PARTS = ("http", "dns", "tls", "quic", "ssh", "files")
_KEYS = {"http_method", "http_user_agent", "http_refer", "rrname", "sni", "subject", "issuerdn"}
_KEYS |= {"fingerprint", "hash", "ja4", "software_version", "filename", "md5", "sha1", "sha256"}

_REQUEST_LINE = re.compile(rb"([A-Z]{3,10}) ([^\r\n]+?)(?: HTTP/1\.[01]\r?\n|\Z)")
_HEADER = re.compile(rb"\n(host|user-agent|referer): *([^\r\n]*)", re.IGNORECASE)
_HEADER_KEYS = {b"host": "hostname", b"user-agent": "http_user_agent", b"referer": "http_refer"}
_SERVER_NAME = re.compile(rb"(?=\x00\x00\x00(.)\x00(.)\x00\x00(.))", re.DOTALL)
"""TLS extension 0, with its own length, its list's and its name's."""
_DNS_HEADER = 12


def _http(payload: bytes) -> dict[str, str]:
    if not (line := _REQUEST_LINE.match(payload)):
        return {}
    head = payload.partition(b"\r\n\r\n")[0]
    found = {_HEADER_KEYS[name.lower()]: value for name, value in _HEADER.findall(head)}
    found |= {"http_method": line[1], "url": line[2]}
    return {key: value.decode(errors="replace") for key, value in found.items()}


def _server_name(hello: bytes) -> str:
    for found in _SERVER_NAME.finditer(hello):
        whole, listed, length = b"".join(found.groups())
        if whole == listed + 2 == length + 5:
            return hello[found.end(3) :][:length].decode(errors="replace")
    return ""


def _question(message: bytes) -> str:
    labels, at = [], _DNS_HEADER
    while at < len(message) and 0 < (length := message[at]) < 64:
        labels.append(message[at + 1 : (at := at + 1 + length)])
    return b".".join(labels).decode(errors="replace")


def _from_payload(alert: Alert) -> Alert:
    """With EVE's keys. An engine names a request only for a rule of its protocol, if at all."""
    payload = b""
    with suppress(KeyError, TypeError, ValueError):
        payload = a2b_base64(alert["payload"][: _PAYLOAD_MAX // 3 * 4])
    if payload[:1] == b"\x16" and payload[5:6] == b"\x01":
        return {"tls": {"sni": _server_name(payload)}}
    if 53 in (alert.get("src_port"), alert.get("dest_port")):
        return {"dns": {"rrname": _question(payload[2 * (alert.get("proto") == "TCP") :])}}
    return {"http": _http(payload)}


def _texts(value: object, depth: int = _DEPTH_MAX) -> Iterator[str]:
    if isinstance(value, list) and depth:
        for each in value[:FIELDS_MAX]:
            yield from _texts(each, depth - 1)
    elif isinstance(value, dict) and depth:
        if "url" in value or "hostname" in value:
            host, url = value.get("hostname", ""), value.get("url", "")
            if "http_port" in value:
                yield f"{host}:{value['http_port']} {url}"
            yield (whole := f"{host} {url}")
            yield unquote(whole[:FIELD_MAX])
        for key, each in value.items():
            if type(each) is not str:
                yield from _texts(each, depth - 1)
            elif key in _KEYS:
                yield each


def _words(named: Alert) -> str:
    texts = dict.fromkeys(text for part in _PARTS if part in named for text in _texts(named[part]))
    fields = (words_of(text[:FIELD_MAX]) for text in list(texts)[:FIELDS_MAX])
    return "|".join(f" {' '.join(words)} " for words in fields if words)


def of(alert: Alert) -> str:
    """Each field's words with a space on both sides, and `|` between fields. It may be empty."""
    return _words(alert) or _words(_from_payload(alert))
