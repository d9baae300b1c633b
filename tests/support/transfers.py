"""A web server at a lab's far end, and a client that checks every byte from it."""

import random
import re
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from appliance.bench import lab
from wires import within

MARKED = "/tandem-test-block"
PATIENCE = 180


def content(path):
    """/SIZE/SEED"""
    return random.Random(path).randbytes(int(path.split("/")[1]))


def _serve(connection, seen):
    with connection, connection.makefile("rb") as lines, suppress(OSError):
        for line in lines:
            if line.startswith(b"GET "):
                seen.append(path := line.split()[1].decode())
            elif line == b"\r\n":
                body = b"" if MARKED in path else content(path)
                head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n"
                connection.sendall(head.encode() + body)


@contextmanager
def web_server(network):
    """Yields the paths that it is asked for."""
    listener = within(network.server, lambda: socket.create_server((lab.SERVER[4], 80)))
    seen = []

    def accept():
        with suppress(OSError):
            while True:
                arguments = (listener.accept()[0], seen)
                threading.Thread(target=_serve, args=arguments, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield seen
        listener.shutdown(socket.SHUT_RDWR)


class Client:
    """One connection, which is kept open."""

    def __init__(self, network):
        arguments = ((lab.SERVER[4], 80), PATIENCE)
        self.socket = within(network.client, lambda: socket.create_connection(*arguments))
        self.port = self.socket.getsockname()[1]
        self._stream = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def ask(self, path):
        self.socket.sendall(f"GET {path} HTTP/1.1\r\nHost: lab\r\n\r\n".encode())

    def download(self, size=100_000, seed=0):
        self.ask(path := f"/{size}/{seed}")
        head = [self._stream.readline() for _ in range(3)]
        assert head[1] == f"Content-Length: {size}\r\n".encode()
        assert self._stream.read(size) == content(path), "it arrived corrupted"


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10
