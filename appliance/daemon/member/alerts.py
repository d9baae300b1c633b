"""The duty that gives this member's alerts to the others."""

import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

from pydantic import Field

from appliance.alerts import eve
from appliance.alerts.eve import Alert
from appliance.cluster import peers
from appliance.cluster.peers import Message
from appliance.cluster.records import Record
from appliance.core.errors import NotFoundError, TandemError
from appliance.daemon.member.context import Context
from appliance.service import member_alerts, watching

IDLE_SECONDS = 600
BATCH = 50


class _Store:
    """It is the web UI's user's, so root does not open it. A child does, while it is needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._last_asked = 0.0

    def _line(self) -> socket.socket:
        if self._child and self._child[0].poll() is not None:
            self._end()
        if not self._child:
            ours, theirs = socket.socketpair()
            with theirs:
                command = [sys.executable, "-P", "-m", "appliance.daemon.member.alert_answers"]
                self._child = subprocess.Popen(command, stdin=theirs.fileno()), ours
            ours.settimeout(member_alerts.ANSWER_SECONDS)
        return self._child[1]

    def _end(self) -> None:
        if self._child:
            (process, line), self._child = self._child, None
            line.close()
            process.kill()
            process.wait()

    def ask(self, request: Message, _peer: str) -> Message:
        if not self._lock.acquire(timeout=member_alerts.ANSWER_SECONDS):
            raise TandemError("its alert store is busy")
        try:
            self._last_asked = time.monotonic()
            peers.send(line := self._line(), request)
            return peers.receive(line)
        except OSError as error:
            self._end()
            raise TandemError(f"its alert store does not answer: {error}") from None
        finally:
            self._lock.release()

    def end_if_idle(self) -> None:
        with self._lock:
            if time.monotonic() - self._last_asked > IDLE_SECONDS:
                self._end()


class _LogRequest(Record):
    chain: str | None = None
    limit: int | None = Field(default=None, ge=0)
    """Of those from before now. None is all."""


def _send(connection: ssl.SSLSocket, alerts: Iterable[Alert]) -> None:
    """The last message may be empty. It shows each end that the other is still there."""
    batch: list[Alert] = []
    for alert in alerts:
        batch.append(alert)
        if len(batch) == BATCH:
            peers.send(connection, {"alerts": batch, "is_present": False})
            batch = []
    peers.send(connection, {"alerts": batch, "is_present": True})


def _send_log(connection: ssl.SSLSocket, _peer: str) -> None:
    request = _LogRequest.model_validate(peers.receive(connection, peers.GREETING_MAX))
    folders = watching.alert_folders(request.chain)
    if request.chain and not folders:
        return peers.send(connection, peers.refusal(NotFoundError("it has no such chain")))
    reader = eve.Reader(folders)
    _send(connection, reader.latest(request.limit) if request.limit != 0 else [])
    while True:
        time.sleep(eve.FOLLOW_SECONDS)
        _send(connection, reader.new())


def run(member: Context) -> None:
    store = _Store()
    peers.answer(member_alerts.STORE, store.ask)
    peers.handle(member_alerts.LOG, _send_log)
    while member.wait(IDLE_SECONDS / 10):
        store.end_if_idle()
