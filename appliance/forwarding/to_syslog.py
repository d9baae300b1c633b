"""Syslog over UDP (RFC 5426), TCP (RFC 6587, a line each) and TLS (RFC 5425).

Syslog has no acknowledgement, and TCP's says only that the collector's kernel has the bytes. But a
program that closes a connection with bytes unread, or dies, resets it. So a session ends by closing
our side. If the collector then closes its own, it has read everything.
"""

import errno
import fcntl
import select
import socket
import ssl
import struct
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from appliance.forwarding import messages, tls
from appliance.forwarding.messages import Record
from appliance.forwarding.model import Target
from appliance.forwarding.session import DeliveryError, Session

CONNECT_SECONDS = 10
STALL_SECONDS = 30
"""Without a byte acknowledged. A slow link may take as long as it needs."""
REFUSAL_SECONDS = 0.5
"""A collector judges a client's certificate after the handshake, and ICMP takes time to return."""
DATAGRAMS_A_SECOND = 5000

_UNSENT_MAX = 1 << 16
_BUDGET_MAX, _BUDGET_A_SECOND_OF_RTT = 16 << 20, 100 << 20
_TCP_INFO_RTT = struct.Struct("68xI")
_BURST = 10


def _explain(error: OSError | UnicodeError, target: Target) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return f"the name {target.host} cannot be resolved. Check it, and this host's DNS"
    if isinstance(error, ssl.SSLError):
        said = tls.explain(error, target.server_name or target.host)
    elif isinstance(error, ConnectionRefusedError):
        transport = "UDP" if target.protocol == "udp" else "TCP"
        said = f"refused the connection. Check that the collector listens there, on {transport}"
    elif isinstance(error, ConnectionError) or error.errno == errno.ENOTCONN:
        said = "closed the connection early. It may have stopped, or " + (
            "may want a client certificate that it trusts"
            if target.protocol == "tls"
            else "may want TLS"
        )
    elif isinstance(error, TimeoutError):
        said = "does not answer. Check the address, and any firewall on the way"
    else:
        said = f"cannot be reached: {(error.strerror or str(error)).lower()}"
    return f"{target.address} {said}"


class _Syslog(Session):
    _socket: socket.socket

    def __init__(self, target: Target) -> None:
        self._target = target

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, UnicodeError) as error:
            raise DeliveryError(_explain(error, self._target)) from None

    def _messages(self, records: list[Record]) -> Iterator[bytes]:
        for record in records:
            message, is_shortened = messages.syslog(record, self._target.message_bytes)
            self.shortened += is_shortened
            yield message

    def _wait(self, events: int, seconds: float) -> int:
        poll = select.poll()
        poll.register(self._socket, events)
        return next((found for _, found in poll.poll(max(0, seconds) * 1000)), 0)

    def close(self) -> None:
        self._socket.close()


class Datagrams(_Syslog):
    """All that can be known is that no refusal came back."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._count = 0
        with self._explained():
            found = socket.getaddrinfo(*target.peer, type=socket.SOCK_DGRAM)
            family, self._address = found[0][0], found[0][4]
            self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.settimeout(CONNECT_SECONDS)

    def write(self, records: list[Record]) -> None:
        with self._explained():
            self._socket.connect(self._address)
            for message in self._messages(records):
                self._socket.send(message)
                self._count += 1
                if self._count % _BURST == 0:  # or a backlog would overflow the collector's socket
                    time.sleep(_BURST / DATAGRAMS_A_SECOND)

    def confirm(self, wary: bool) -> None:
        with self._explained():
            if self._wait(select.POLLIN, REFUSAL_SECONDS if wary else REFUSAL_SECONDS / 10):
                self._socket.recv(1)  # which raises the refusal


class Stream(_Syslog):
    idle_seconds = 1.0

    def __init__(self, target: Target, client_key: str) -> None:
        super().__init__(target)
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        with self._explained():
            self._socket = socket.create_connection(target.peer, CONNECT_SECONDS)
        try:
            with self._explained():
                self._prepare()
                if target.protocol == "tls":
                    self._shake_hands(client_key)
        except BaseException:
            self.close()
            raise
        self._opened = time.monotonic()

    def _prepare(self) -> None:
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_MAX)
        facts = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO_RTT.size)
        # On a long path, small sessions would spend their time in handshakes.
        wanted = _TCP_INFO_RTT.unpack(facts)[0] * _BUDGET_A_SECOND_OF_RTT // 1_000_000
        self.budget_max = min(max(self.budget_max, wanted), _BUDGET_MAX)

    def _shake_hands(self, client_key: str) -> None:
        target, deadline = self._target, time.monotonic() + CONNECT_SECONDS
        try:
            context = tls.context(target.ca, target.client_certificate, client_key)
            name = target.server_name or target.host
            session = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        except ValueError as error:
            raise DeliveryError(str(error)) from None
        while True:
            with suppress(ssl.SSLWantReadError):
                session.do_handshake()
                break
            self._socket.sendall(self._outgoing.read())
            if not self._wait(select.POLLIN, deadline - time.monotonic()):
                raise DeliveryError(
                    f"{target.address} does not answer in TLS. Check that the port is for TLS"
                )
            if not (data := self._socket.recv(1 << 16)):
                raise ConnectionResetError
            self._incoming.write(data)
        self._tls = session
        self._send(self._outgoing.read())

    def _has_closed(self) -> bool:
        """Reads what has come, which is of no interest unless it is a TLS error or the end.

        TLS's own goodbye is not the end: a collector may say it with records still unread.
        """
        data = self._socket.recv(1 << 16)
        if data and self._tls:
            self._incoming.write(data)
            with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
                while self._tls.read():
                    pass
        return not data

    def _unacknowledged(self) -> int:
        return int(struct.unpack("i", fcntl.ioctl(self._socket, termios.TIOCOUTQ, bytes(4)))[0])

    def _patiently(self, events: int, step: float = 0.5) -> Iterator[int]:
        """Yields what poll() says, for as long as the collector acknowledges bytes."""
        left, since = self._unacknowledged(), time.monotonic()
        while time.monotonic() - since < STALL_SECONDS:
            yield self._wait(events, step)
            if (now := self._unacknowledged()) != left:
                left, since = now, time.monotonic()
        fault = "taken no data" if left else "not read to the end and closed the connection"
        raise DeliveryError(
            f"{self._target.address} has {fault} for {STALL_SECONDS} s. It may be stuck, or cut off"
        )

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            for ready in self._patiently(select.POLLIN | select.POLLOUT):
                if ready & ~select.POLLOUT and self._has_closed():
                    raise ConnectionResetError
                if ready & select.POLLOUT:
                    break
            rest = rest[self._socket.send(rest) :]

    def write(self, records: list[Record]) -> None:
        with self._explained():
            if self._tls:
                framed = (b"%d %b" % (len(each), each) for each in self._messages(records))
                self._tls.write(b"".join(framed))
                self._send(self._outgoing.read())
            else:
                self._send(b"".join(each + b"\n" for each in self._messages(records)))

    def confirm(self, wary: bool) -> None:
        with self._explained():
            until = max(time.monotonic(), self._opened + REFUSAL_SECONDS * wary)
            while self._wait(select.POLLIN, until - time.monotonic()):
                if self._has_closed():
                    raise ConnectionResetError
                if time.monotonic() > until + REFUSAL_SECONDS:  # it talks without end
                    break
            if self._tls:
                with suppress(ssl.SSLWantReadError):
                    self._tls.unwrap()
                self._send(self._outgoing.read())
            self._socket.shutdown(socket.SHUT_WR)
            for ready in self._patiently(select.POLLIN):
                if ready and self._has_closed():
                    break
            # Its close may have crossed our last bytes, which it then answers with a reset.
            for _ in self._patiently(0, 0):
                if self._unacknowledged() <= 1:  # our FIN counts as a byte
                    return
                if self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    raise ConnectionResetError
                time.sleep(0.01)

    def close(self) -> None:
        if self._unacknowledged() > 1:  # they are sent again, so the kernel must give them up
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        super().close()
