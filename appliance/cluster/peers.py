"""Connections between members, on one port with mutual TLS. They need no etcd.

The caller names a service, and the two then say what they like. `send` and `receive` frame JSON
messages, and `ask` and `answer` are for one request with one reply.
"""

import hashlib
import json
import socket
import ssl
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from appliance.cluster import identity
from appliance.cluster.identity import endpoint
from appliance.cluster.members import Member
from appliance.cluster.records import FORMAT
from appliance.core import errors
from appliance.core.errors import TandemError
from appliance.core.models import to_json

ANSWER_SECONDS = 5
MESSAGE_MAX = 16 << 20
GREETING_MAX = 8 << 10

Message = dict[str, Any]
Handler = Callable[[ssl.SSLSocket, str], None]
"""Is given a connection and the peer's name, in a thread of its own. The connection has a timeout
of ANSWER_SECONDS, and is closed when the handler returns."""

_LENGTH = struct.Struct("!I")
_SILENCE_SECONDS = 15

handlers: dict[str, Handler] = {}


class PeerError(TandemError, ConnectionError):
    """A member cannot be reached, or will not talk to this one."""


class UnknownServiceError(PeerError):
    """The member is a witness, is starting, or is of a release that lacks the service."""


class RemovedError(PeerError):
    """The member says that this host is no longer one."""


def send(connection: socket.socket, message: Message) -> None:
    """The message's values may be models."""
    data = to_json({"format": FORMAT} | message).encode()
    connection.sendall(_LENGTH.pack(len(data)) + data)


def read_exactly(connection: socket.socket, count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (more := connection.recv(min(count - len(data), 1 << 16))):
            raise PeerError("the connection was closed")
        data += more
    return bytes(data)


def receive(connection: socket.socket, most: int = MESSAGE_MAX) -> Message:
    (length,) = _LENGTH.unpack(read_exactly(connection, _LENGTH.size))
    if length > most:
        raise PeerError(f"a message has {length:,} bytes, and may have {most:,}")
    try:
        message = json.loads(read_exactly(connection, length))
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise PeerError("a message is not a JSON object")
    return message


def refusal(error: TandemError) -> Message:
    """`accepted` raises it again at the other end."""
    kinds = (each.__name__ for each in type(error).__mro__)
    return {"error": str(error), "kind": next(each for each in kinds if each in _KINDS)}


def accepted(reply: Message) -> Message:
    if "error" in reply:
        raise _KINDS.get(str(reply.get("kind")), TandemError)(str(reply["error"]))
    return reply


_KINDS: dict[str, type[TandemError]] = {
    each.__name__: each
    for each in (
        *(TandemError, errors.BadInputError, errors.NotFoundError, errors.ConflictError),
        *(PeerError, UnknownServiceError, RemovedError),
    )
}


def fingerprint(connection: ssl.SSLSocket) -> str | None:
    certificate = connection.getpeercert(binary_form=True)
    return hashlib.sha256(certificate).hexdigest() if certificate else None


def tune(connection: socket.socket) -> None:
    """Send at once, and notice a host that has died without a word."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):
        connection.setsockopt(socket.IPPROTO_TCP, option, _SILENCE_SECONDS // 3)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _SILENCE_SECONDS)


@contextmanager
def reaching(who: str) -> Iterator[None]:
    """Turns the errors of sockets into a PeerError that names the other end."""
    try:
        yield
    except (UnknownServiceError, RemovedError):
        raise
    except OSError as error:
        why = "timed out" if isinstance(error, TimeoutError) else error.strerror or error
        raise PeerError(f"{who} does not answer: {why}") from None


def dial(
    address: str,
    port: int,
    context: ssl.SSLContext,
    service: str,
    seconds: float,
    expected: str | None = None,
) -> ssl.SSLSocket:
    """With the `expected` fingerprint, no other certificate will do."""
    with socket.create_connection((address, port), seconds) as plain:
        tune(plain)
        connection = context.wrap_socket(plain)
    try:
        if expected and fingerprint(connection) != expected:
            raise PeerError("another host has its address")
        send(connection, {"service": service})
        accepted(receive(connection, GREETING_MAX))
    except BaseException:
        connection.close()
        raise
    return connection


def described(member: Member) -> str:
    return f"the member {member.name} at {endpoint(member.address, member.port)}"


def connect(member: Member, service: str, seconds: float = ANSWER_SECONDS) -> ssl.SSLSocket:
    """The connection keeps that timeout. Raises a PeerError, which is an OSError too."""
    context = identity.required().client_context()
    with reaching(described(member)):
        return dial(member.address, member.port, context, service, seconds, member.fingerprint)


def ask(member: Member, service: str, request: Message, seconds: float = ANSWER_SECONDS) -> Message:
    """`seconds` is for the reply. A TandemError of the member's is raised here."""
    with connect(member, service, min(seconds, ANSWER_SECONDS)) as connection:
        connection.settimeout(seconds)
        with reaching(described(member)):
            send(connection, request)
            reply = receive(connection)
    return accepted(reply)


def handle(service: str, handler: Handler) -> None:
    """Have this process's daemon offer a service to the members, which include this one."""
    handlers[service] = handler


def answering(reply_to: Callable[[Message, str], Message], most: int = MESSAGE_MAX) -> Handler:
    def handler(connection: ssl.SSLSocket, peer: str) -> None:
        request = receive(connection, most)
        try:
            reply = reply_to(request, peer)
        except TandemError as error:
            reply = refusal(error)
        except (ValueError, KeyError):
            reply = refusal(errors.BadInputError("the request is not well formed"))
        send(connection, reply)

    return handler


def answer(service: str, reply_to: Callable[[Message, str], Message]) -> None:
    """Offer a service for `ask`. The function is given the request and the peer's name."""
    handle(service, answering(reply_to))
