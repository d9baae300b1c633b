"""An alert as CSV, as a capture, and as what its packet holds."""

import csv
import io
import re
import struct
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from ipaddress import ip_address

import dpkt

from appliance.alerts.eve import Alert
from appliance.alerts.results import DecodedPacket, Layer
from appliance.core.errors import NotFoundError

_OWN = ("id", "timestamp", "chain", "proto", "src_ip", "src_port", "dest_ip", "dest_port")
_RULES = ("action", "gid", "signature_id", "severity", "category", "signature")
COLUMNS = (*_OWN, *_RULES, "acknowledged")

_HIDDEN = {"_v_hl", "_flags_offset", "_v_fc_flow", "_off", "_off_flags"}
_DERIVED = {"IP": ("df", "mf", "offset"), "TCP": ("flags",)}
_REQUEST_LINE = re.compile(
    r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE) ([!-~]{1,2000}) HTTP/1\.[01]\r?\n"
)
_HOST = re.compile(r"\nhost: *([!-~]{1,255})", re.IGNORECASE)


def _cell(value: object) -> object:
    """A spreadsheet takes text that starts like a formula for one."""
    risky = isinstance(value, str) and (value.lstrip()[:1] in "=+-@" or value[:1] in "\t\r\n")
    return f"'{value}" if risky and value else value


def csv_lines(alerts: Iterable[Alert], header: bool, with_member: bool = False) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    if header:
        writer.writerow([*COLUMNS, *["member"] * with_member])
    for alert in alerts:
        values = [*map(alert.get, _OWN), *map(alert["alert"].get, _RULES), alert["acknowledged"]]
        values += [alert["member"]] if with_member else []
        writer.writerow(map(_cell, values))
    return out.getvalue().encode(errors="replace").decode()


def _bytes(alert: Alert, field: str) -> bytes:
    with suppress(ValueError, TypeError):
        return b64decode(alert.get(field, ""))
    return b""


def _link_type(alert: Alert) -> int:
    """A packet from inside a tunnel, or a reassembled one, may come without Ethernet."""
    facts = alert.get("packet_info")
    return 1 if not isinstance(facts, dict) or facts.get("linktype", 1) == 1 else 101


def pcap(alert: Alert) -> bytes:
    if not (packet := _bytes(alert, "packet")):
        raise NotFoundError("this alert has no packet: it was raised as its flow ended")
    moment = datetime.fromisoformat(alert["timestamp"])
    head = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, _link_type(alert))
    seconds = int(moment.timestamp()) % (1 << 32)
    return head + struct.pack("<4I", seconds, moment.microsecond, len(packet), len(packet)) + packet


def http_request(alert: Alert) -> dict[str, str]:
    """One that begins in its packet, with the keys of EVE's `http`. Empty if there is none."""
    text = _bytes(alert, "packet").decode("latin-1")
    if not (line := _REQUEST_LINE.search(text)):
        return {}
    host = _HOST.search(text, line.end() - 1)
    return {"http_method": line[1], "url": line[2], "hostname": host[1] if host else ""}


def _shown(layer: str, name: str, value: object) -> str:
    if isinstance(value, bytes):
        return str(ip_address(value)) if len(value) in (4, 16) else value.hex(":")
    if (layer, name) == ("TCP", "flags"):
        return str(dpkt.tcp.tcp_flags_to_str(value))
    return f"{value:#06x}" if name == "sum" or (layer, name) == ("Ethernet", "type") else str(value)


def decoded(alert: Alert) -> DecodedPacket:
    packet = _bytes(alert, "packet")
    layers: list[Layer] = []
    raw = dpkt.ip6.IP6 if packet[:1] >= b"\x60" else dpkt.ip.IP
    with suppress(Exception):  # it raises all kinds, for packets that are cut or made to mislead
        layer = (dpkt.ethernet.Ethernet if _link_type(alert) == 1 else raw)(packet)
        while isinstance(layer, dpkt.Packet) and len(layers) < 8:
            kind = type(layer).__name__
            names = [n for n in layer.__hdr_fields__ if n not in _HIDDEN and n[0] != "_"]
            names += _DERIVED.get(kind, ())
            fields = {name: _shown(kind, name, getattr(layer, name)) for name in names}
            layers.append(Layer(layer=kind, fields=list(map(list, fields.items()))))
            layer = layer.data
    return DecodedPacket(layers=layers, packet=packet.hex(), payload=_bytes(alert, "payload").hex())
