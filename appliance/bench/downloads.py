"""Downloads over the kernel's own TCP, from a lab's server to its client.

Both ends are threads of this process, and do as little as real ones can: the server sends from a
file, and the client reads into one buffer.
"""

import socket
import ssl
import struct
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random

from appliance.bench import lab, traffic
from appliance.bench.measure import require_programs
from appliance.bench.traffic import Wires
from appliance.host import commands

SERVER_NAME = "ipinfo.io"
"""The client's hello asks for it, which raises one of ET's alerts. Nothing looks it up."""
LAST_WORDS = b"uid=0(root)"
"""They end a plain download, and raise one of ET's alerts if it is still being inspected."""

_PLAIN_PORT, _TLS_PORT = 5201, 443
_REQUEST = b"next\n"
_RECORD_BYTES = (1 << 14) + 17
"""A full record of TLS 1.3, with its inner type and its tag."""
_BLOCK_RECORDS = 64
_PATIENCE_SECONDS = 20


def _socket_in(namespace: str) -> socket.socket:
    made = lab.socket_in(namespace, socket.SOCK_STREAM)
    made.settimeout(_PATIENCE_SECONDS)
    return made


def _block(tls: bool) -> bytes:
    """Random bytes, which is what ciphertext looks like. A download repeats them."""
    dice = Random(5)
    header = struct.pack("!BHH", 23, 0x0303, _RECORD_BYTES) if tls else b""
    return b"".join(header + dice.randbytes(_RECORD_BYTES) for _ in range(_BLOCK_RECORDS))


def _receive(connection: socket.socket, size: int) -> None:
    room = bytearray(min(size, 1 << 18))
    while size:
        if not (count := connection.recv_into(room, min(size, len(room)))):
            raise ConnectionError("the other end has closed")
        size -= count


@dataclass(frozen=True)
class _Tls:
    """The handshake and the request are real. The records after them are not encrypted, or the
    ends' CPU would hide that of whatever stands between them."""

    client: ssl.SSLContext
    server: ssl.SSLContext

    @classmethod
    def make(cls, folder: Path) -> "_Tls":
        require_programs("openssl")
        certificate, key = folder / "server.crt", folder / "server.key"
        commands.run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", "/CN=bench", "-addext", f"subjectAltName=DNS:{SERVER_NAME}"),
            *("-keyout", str(key), "-out", str(certificate)),
        )
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.minimum_version = ssl.TLSVersion.TLSv1_3
        server.num_tickets = 0  # the client would count them among the download's bytes
        server.load_cert_chain(certificate, key)
        return cls(ssl.create_default_context(cafile=certificate), server)


@dataclass(frozen=True)
class _Ends:
    network: lab.Lab
    listener: socket.socket
    block: Path
    tls: _Tls | None

    def serve(self, blocks: int) -> None:
        with self.listener.accept()[0] as connection, self.block.open("rb") as file:
            connection.settimeout(_PATIENCE_SECONDS)
            if self.tls:
                with self.tls.server.wrap_socket(connection.dup(), server_side=True) as secured:
                    _receive(secured, len(_REQUEST))
            else:
                _receive(connection, len(_REQUEST))
            for _ in range(blocks):
                file.seek(0)
                connection.sendfile(file)
            if not self.tls:  # on request, so that they have a packet of their own
                _receive(connection, len(_REQUEST))
                connection.sendall(LAST_WORDS)
            connection.recv(1)  # until the client closes

    def fetch(self, blocks: int) -> int:
        size = blocks * self.block.stat().st_size
        with _socket_in(self.network.client) as connection:
            connection.connect(self.listener.getsockname())
            if self.tls:
                wrap = self.tls.client.wrap_socket
                with wrap(connection.dup(), server_hostname=SERVER_NAME) as secured:
                    secured.sendall(_REQUEST)
            else:
                connection.sendall(_REQUEST)
            _receive(connection, size)
            if not self.tls:
                connection.sendall(_REQUEST)
                _receive(connection, len(LAST_WORDS))
        return size

    def download(self, size: int, flows: int) -> tuple[int, float] | None:
        """About `size` bytes in all. None unless every connection got all of its own."""
        blocks = max(1, round(size / flows / self.block.stat().st_size))
        began = time.monotonic()
        with ThreadPoolExecutor(2 * flows) as threads:
            served = [threads.submit(self.serve, blocks) for _ in range(flows)]
            fetched = [threads.submit(self.fetch, blocks) for _ in range(flows)]
            try:
                for each in served:
                    each.result()
                return sum(each.result() for each in fetched), time.monotonic() - began
            except OSError:
                return None


@contextmanager
def wires(tls: bool, offloads: bool) -> Iterator[Wires]:
    """Counted in bytes. Without `offloads`, the ends send frames as they would be on a wire."""
    with ExitStack() as stack:
        folder, network = stack.enter_context(traffic.place(addressed=True))
        if not offloads:
            for end in (network.client, network.server):
                commands.run(*network.within(end, "ethtool", "-K", "wire", "tx", "off"))
        listener = stack.enter_context(_socket_in(network.server))
        listener.bind((lab.SERVER[4], _TLS_PORT if tls else _PLAIN_PORT))
        listener.listen()
        block = folder / "block"
        block.write_bytes(_block(tls))
        ends = _Ends(network, listener, block, _Tls.make(folder) if tls else None)
        yield Wires(folder, network, {}, ends.download)
