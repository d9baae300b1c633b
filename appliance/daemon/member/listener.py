"""The member's port. It finds out who calls, and hands the connection to the service's handler."""

import logging
import socket
import ssl
import threading
import time
from contextlib import suppress

from appliance.cluster import identity, members, peers
from appliance.cluster.identity import Identity
from appliance.core.errors import TandemError

STRANGERS_MAX = 32
"""Connections that have not shown a member's certificate. A new one ends the oldest."""
CONNECTIONS_MAX = 256
"""For each member."""

_log = logging.getLogger(__name__)

for_strangers: dict[str, peers.Handler] = {}
"""The services for a host that has no certificate. They are told no name."""


def _cut(connection: socket.socket) -> None:
    """Without touching the TLS state, which its own thread is using."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Listener:
    def __init__(self, own: Identity) -> None:
        self._name, self._context = own.name, own.server_context()
        family = socket.AF_INET6 if ":" in own.address else socket.AF_INET
        try:
            self._socket = socket.create_server((own.address, own.port), family=family)
        except OSError as error:
            where = identity.endpoint(own.address, own.port)
            raise TandemError(f"cannot listen on {where}: {error.strerror}") from None
        self._lock = threading.Lock()
        self._callers: dict[ssl.SSLSocket, str | None] = {}
        """The fingerprint of each that is a member's, oldest first."""
        threading.Thread(target=self._accept, name="listener", daemon=True).start()

    def _accept(self) -> None:
        while True:
            try:
                with self._socket.accept()[0] as plain:
                    peers.tune(plain)
                    plain.settimeout(peers.ANSWER_SECONDS)
                    connection = self._context.wrap_socket(
                        plain, server_side=True, do_handshake_on_connect=False
                    )
            except OSError:
                time.sleep(0.05)  # it may be out of descriptors
                continue
            with self._lock:
                strangers = [each for each, known in self._callers.items() if not known]
                if len(strangers) >= STRANGERS_MAX:
                    _cut(strangers[0])
                    del self._callers[strangers[0]]
                self._callers[connection] = None
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _identify(self, connection: ssl.SSLSocket, fingerprint: str) -> str:
        roster = members.roster()
        member = next((each for each in roster.members if each.fingerprint == fingerprint), None)
        if not member:
            serial = str((connection.getpeercert() or {})["serialNumber"])
            if int(serial, 16) in roster.revoked:
                raise peers.RemovedError(f"{self._name} says that this host has been removed")
            raise peers.PeerError(f"{self._name} does not know this host as a member")
        with self._lock:
            if list(self._callers.values()).count(fingerprint) >= CONNECTIONS_MAX:
                raise peers.PeerError(f"{self._name} has too many connections from this host")
            self._callers[connection] = fingerprint
        return member.name

    def _greet(self, connection: ssl.SSLSocket) -> tuple[peers.Handler, str]:
        connection.do_handshake()
        service = str(peers.receive(connection, peers.GREETING_MAX).get("service"))
        fingerprint = peers.fingerprint(connection)
        try:
            peer = self._identify(connection, fingerprint) if fingerprint else ""
            if not (handler := (peers.handlers if peer else for_strangers).get(service)):
                raise peers.UnknownServiceError(f"{self._name} does not offer {service[:64]}")
        except peers.PeerError as error:
            peers.send(connection, peers.refusal(error))
            raise
        peers.send(connection, {})
        return handler, peer

    def _serve(self, connection: ssl.SSLSocket) -> None:
        try:
            handler, peer = self._greet(connection)
            handler(connection, peer)
        except OSError as error:
            _log.debug("a connection has ended: %s", error)
        except Exception:
            _log.exception("a fault in serving a member")
        finally:
            with self._lock:
                self._callers.pop(connection, None)
                connection.close()

    def cut_off_former_members(self) -> None:
        present = {each.fingerprint for each in members.roster().members}
        with self._lock:
            for connection, fingerprint in self._callers.items():
                if fingerprint and fingerprint not in present:
                    _cut(connection)
