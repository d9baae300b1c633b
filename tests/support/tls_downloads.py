"""A real TLS download that goes on at a modest pace until it is told to end."""

import hashlib
import random
import socket
import ssl
import struct
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import NamedTuple

from appliance.bench import lab
from appliance.host import commands
from wires import until, within

SERVER_NAME = "download.example"
CHUNK, PAUSE_SECONDS = 48 << 10, 0.02
PATIENCE = 300
TCP_RTO_MAX_MS = 44


@cache
def _contexts():
    with tempfile.NamedTemporaryFile() as file:
        commands.run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", f"/CN={SERVER_NAME}", "-keyout", file.name, "-out", file.name),
        )
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(file.name)
        return ssl.create_default_context(cafile=file.name), server


class Segments(NamedTuple):
    """Of one end, by its kernel's count."""

    sent: int
    received: int
    retransmitted: int

    @classmethod
    def of(cls, end):
        info = end.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144)
        return cls(*struct.unpack_from("II", info, 136), *struct.unpack_from("I", info, 100))


def _keep_trying(end):
    """So that both ends go on sending while nothing passes, and soon find that it does again."""
    end.settimeout(PATIENCE)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1)):
        end.setsockopt(socket.IPPROTO_TCP, option, value)
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * PATIENCE)
    with suppress(OSError):  # before Linux 6.15
        end.setsockopt(socket.IPPROTO_TCP, TCP_RTO_MAX_MS, 1000)


class Download:
    def __init__(self, client, server, threads):
        self.client, self.server = client, server
        self.port = client.getsockname()[1]
        self.sent = self.received = 0
        self._ending = threading.Event()
        self._digests = [threads.submit(each) for each in (self._serve, self._fetch)]

    def _serve(self):
        digest, dice = hashlib.sha256(), random.Random(self.port)
        with _contexts()[1].wrap_socket(self.server.dup(), server_side=True) as secured:
            secured.recv(100)
            while not self._ending.wait(PAUSE_SECONDS):
                secured.sendall(chunk := dice.randbytes(CHUNK))
                digest.update(chunk)
                self.sent += CHUNK
        self.server.shutdown(socket.SHUT_WR)
        return digest.digest()

    def _fetch(self):
        digest = hashlib.sha256()
        with _contexts()[0].wrap_socket(self.client.dup(), server_hostname=SERVER_NAME) as secured:
            secured.sendall(b"GET /file\n")
            while chunk := secured.recv(CHUNK):
                digest.update(chunk)
                self.received += len(chunk)
        self.client.shutdown(socket.SHUT_WR)
        return digest.digest()

    def segments(self):
        """The client's and the server's."""
        return Segments.of(self.client), Segments.of(self.server)

    def goes_on(self, size=4 * CHUNK):
        """Waits for so many bytes that have not been sent yet."""
        goal = self.sent + size
        until(lambda: self.received >= goal or self._digests[1].done(), PATIENCE)
        assert self.received >= goal, self._digests[1].exception()

    def _both_send(self):
        """Returns how much each has received by then."""
        client, server = self.segments()
        until(lambda: Segments.of(self.client).sent > client.sent, PATIENCE)
        until(lambda: Segments.of(self.server).sent > server.sent, PATIENCE)
        return [each.received for each in self.segments()]

    def is_cut_off(self):
        """Both ends go on sending, and once what was on its way has come, nothing arrives."""
        self._both_send()
        received = self._both_send()
        assert self._both_send() == received

    def arrives_whole(self):
        self._ending.set()
        sent, received = (each.result(PATIENCE) for each in self._digests)
        assert (self.received, received) == (self.sent, sent)

    def abandon(self):
        self._ending.set()
        for end in (self.client, self.server):
            with suppress(OSError):  # it has ended
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR)


@contextmanager
def download(near, far, address=lab.SERVER[4], port=443, source=None):
    """By a client in the namespace `near`, from a server in `far`."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    _contexts()
    with ExitStack() as stack:
        with within(far, lambda: socket.create_server((address, port), family=family)) as listener:
            arguments = (address, port), PATIENCE, source and (source, 0)
            client = stack.enter_context(within(near, lambda: socket.create_connection(*arguments)))
            listener.settimeout(PATIENCE)
            server = stack.enter_context(listener.accept()[0])
        for end in (client, server):
            _keep_trying(end)
        running = Download(client, server, stack.enter_context(ThreadPoolExecutor(2)))
        stack.callback(running.abandon)
        yield running
