"""Lines of JSON on a socket, from a peer that is not trusted."""

import json
import select
import socket
import time
from collections.abc import Callable
from typing import Any

LINE_MAX = 4 << 20


class PeerError(Exception):
    """The peer has broken the protocol, or fallen silent."""


def parse(text: bytes | str) -> dict[str, Any] | None:
    """None for whatever is not one JSON object."""

    def refuse(constant: str) -> None:
        raise ValueError(constant)

    try:
        found = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._pending = bytearray()
        self.meanwhile: dict[Any, Callable[[], None]] = {}
        """Other files to watch while waiting, and what to call when one is readable."""

    def send(self, message: dict[str, Any] | None, seconds: float) -> None:
        """The first line end parts it from anything that an earlier sender left unfinished."""
        self._socket.settimeout(seconds)
        try:
            self._socket.sendall(b"\n" + (json.dumps(message).encode() + b"\n" if message else b""))
        except TimeoutError:
            raise PeerError(f"it has read nothing for {seconds:.0f} s") from None
        except ConnectionError:
            raise EOFError from None

    def _read(self, deadline: float) -> None:
        while True:
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError
            ready = select.select([self._socket, *self.meanwhile], [], [], left)[0]
            for other in ready:
                if other in self.meanwhile:
                    self.meanwhile[other]()
            if self._socket in ready:
                break
        try:
            data = self._socket.recv(1 << 18)
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        self._pending += data

    def receive(self, wanted: Callable[[dict[str, Any]], bool], seconds: float) -> dict[str, Any]:
        """The next message that is wanted. Raises EOFError if the peer has gone."""
        deadline, skipped = time.monotonic() + seconds, 0
        while True:
            searched = 0
            while (end := self._pending.find(b"\n", searched)) < 0:
                if (searched := len(self._pending)) > LINE_MAX:
                    raise PeerError(f"it sent a line of over {LINE_MAX >> 20} MiB")
                try:
                    self._read(deadline)
                except TimeoutError:
                    raise PeerError(f"it has not answered for {seconds:.0f} s") from None
            message = parse(bytes(self._pending[:end]))
            del self._pending[: end + 1]
            if message is not None and wanted(message):
                return message
            skipped += end + 1024
            if skipped > 2 * LINE_MAX:
                raise PeerError("it keeps sending what was not asked for")
