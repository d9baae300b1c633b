"""Sends stored alerts on, to syslog and to a file. One that fails catches up later."""

import json
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from appliance.alerts import store
from appliance.alerts.eve import Alert
from appliance.alerts.results import ForwarderState
from appliance.alerts.store import Settings
from appliance.core.database import Connection
from appliance.host import web_user

BATCH = 5000
FILE_MAX = 64 << 20
DATAGRAM_MAX = 8000
TIMEOUT_SECONDS, RETRY_SECONDS = 2, 10

_LOCAL4, _SEVERITIES = 20, {1: 2, 2: 4}
_BULK = ("payload", "packet")

_log = logging.getLogger(__name__)


def file_path() -> Path:
    return web_user.folder() / "forwarded" / "alerts.jsonl"


def _syslog_line(alert: Alert, most: int) -> bytes:
    """RFC 5424, with the EVE record as its message."""
    priority = 8 * _LOCAL4 + _SEVERITIES.get(alert["alert"].get("severity"), 5)
    moment = datetime.fromisoformat(alert["timestamp"]).isoformat()
    head = f"<{priority}>1 {moment} {socket.gethostname()} tandem - alert - "
    if len(text := head + json.dumps(alert)) > most:
        text = head + json.dumps({k: v for k, v in alert.items() if k not in _BULK})
    return text.encode()[:most]


class Forwarders:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._socket: socket.socket | None = None
        self._peer: tuple[object, ...] = ()
        self._retry: dict[str, float] = {}

    def _connected(self, to: Settings) -> socket.socket:
        peer = (to.syslog_host, to.syslog_port, to.syslog_protocol)
        if self._socket and to.syslog_protocol == "tcp":
            self._socket.setblocking(False)
            with suppress(BlockingIOError):  # a write to a server that has closed would be lost
                self._peer = self._peer if self._socket.recv(4096) else ()
        if self._socket is None or peer != self._peer:
            self._close()
            kind = socket.SOCK_STREAM if to.syslog_protocol == "tcp" else socket.SOCK_DGRAM
            family, *_, address = socket.getaddrinfo(*peer[:2], type=kind)[0]
            self._socket, self._peer = socket.socket(family, kind), peer
            self._socket.settimeout(TIMEOUT_SECONDS)
            self._socket.connect(address)
        self._socket.settimeout(TIMEOUT_SECONDS)
        return self._socket

    def _close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _to_syslog(self, alerts: list[Alert], to: Settings) -> None:
        try:
            connection = self._connected(to)
            if to.syslog_protocol == "tcp":
                connection.sendall(b"".join(_syslog_line(each, 1 << 20) + b"\n" for each in alerts))
            else:
                for alert in alerts:
                    connection.send(_syslog_line(alert, DATAGRAM_MAX))
        except (OSError, UnicodeError):
            self._close()
            raise

    def _to_file(self, alerts: list[Alert], to: Settings) -> None:
        path = file_path()
        path.parent.mkdir(exist_ok=True)
        if path.exists() and path.stat().st_size > FILE_MAX:
            path.replace(path.with_suffix(".jsonl.1"))
        with path.open("a") as file:
            file.writelines(json.dumps(each) + "\n" for each in alerts)

    def _advance(self, name: str, send: Callable[[list[Alert], Settings], None]) -> bool:
        db, key = self._db, f"forwarded to {name}"
        place = store.fact(db, key, None)
        if place is None or time.monotonic() < self._retry.get(name, 0):
            return False
        query = "SELECT id, eve FROM records WHERE id > ? ORDER BY id LIMIT ?"
        if not (rows := db.execute(query, (place["id"], BATCH)).fetchall()):
            return False
        try:
            send([store.unpacked(eve) | {"id": number} for number, eve in rows], store.settings(db))
            if place["error"]:
                _log.info("forwarding to %s works again", name)
            place = {"id": rows[-1][0], "error": ""}
        except (OSError, UnicodeError) as error:
            if str(error) != place["error"]:
                _log.error("forwarding to %s: %s", name, error)
            place["error"] = str(error)
            self._retry[name] = time.monotonic() + RETRY_SECONDS
        store.update_fact(db, key, place)
        return len(rows) == BATCH and not place["error"]

    def turn(self) -> bool:
        return self._advance("syslog", self._to_syslog) | self._advance("file", self._to_file)


def configure(db: Connection, settings: Settings) -> None:
    """Within a transaction. A forwarder that is turned on begins with the next alert."""
    store.set_fact(db, "settings", settings.model_dump())
    for name, is_on in (("syslog", settings.syslog_host), ("file", settings.file)):
        key = f"forwarded to {name}"
        if not is_on:
            db.execute("DELETE FROM facts WHERE name = ?", (key,))
        elif store.fact(db, key, None) is None:
            store.set_fact(db, key, {"id": store.last_id(db), "error": ""})


def state(db: Connection) -> dict[str, ForwarderState]:
    places = {name: store.fact(db, f"forwarded to {name}", None) for name in ("syslog", "file")}
    return {
        name: ForwarderState(behind=store.last_id(db) - place["id"], error=place["error"])
        for name, place in places.items()
        if place
    }
