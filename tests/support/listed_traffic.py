"""Traffic in which the entries of lists can be seen."""

import hmac
import struct
import subprocess

from scapy.layers.dns import DNS, DNSQR

from packets import CLIENT, SERVER

_INITIAL_SALT = bytes.fromhex("38762cf7f55934b34d179ae6a4c80cadccbb7f0a")  # RFC 9001, 5.2


def query(name, number=1, answer=False):
    return bytes(DNS(id=number, qr=answer, rd=1, qd=DNSQR(qname=name)))


def _counted(size, data):
    return len(data).to_bytes(size) + data


def hello(name, cipher=0x1301):
    """A ClientHello. Its JA3 string is `771,CIPHER,0-43-13,,`."""
    server_name = b"\0\0" + _counted(2, _counted(2, b"\0" + _counted(2, name.encode())))
    versions = b"\0\x2b" + _counted(2, _counted(1, b"\3\4"))
    signatures = b"\0\x0d" + _counted(2, _counted(2, b"\4\3"))
    body = b"\3\3" + bytes(33) + _counted(2, cipher.to_bytes(2)) + b"\1\0"
    return b"\1" + _counted(3, body + _counted(2, server_name + versions + signatures))


def tls_hello(name, cipher=0x1301):
    return b"\x16\3\1" + _counted(2, hello(name, cipher))


def _aes(key, blocks):
    command = ["openssl", "enc", "-aes-128-ecb", "-nopad", "-K", key.hex()]
    return subprocess.run(command, input=blocks, capture_output=True, check=True).stdout


def _xor(one, other):
    return bytes(a ^ b for a, b in zip(one, other, strict=False))


def _sealed(key, nonce, header, plain):
    """With AES-GCM, which openssl's command lacks."""
    counters = b"".join(nonce + n.to_bytes(4) for n in range(1, len(plain) // 16 + 3))
    stream = _aes(key, bytes(16) + counters)
    secret = _xor(plain, stream[32:])
    padded = b"".join(part + bytes(-len(part) % 16) for part in (header, secret))
    padded += struct.pack("!QQ", 8 * len(header), 8 * len(secret))
    digest = 0
    for at in range(0, len(padded), 16):
        factor, other, digest = digest ^ int.from_bytes(padded[at : at + 16]), stream[:16], 0
        for bit in f"{int.from_bytes(other):0128b}":
            digest ^= factor * int(bit)
            factor = factor >> 1 ^ (0xE1 << 120) * (factor & 1)
    return secret + _xor(digest.to_bytes(16), stream[16:32])


def quic_hello(name, cipher=0x1301):
    """A client's first datagram, of QUIC version 1."""

    def expand(secret, label, size):
        info = size.to_bytes(2) + _counted(1, b"tls13 " + label) + b"\0\1"
        return hmac.digest(secret, info, "sha256")[:size]

    connection, message = bytes(range(8)), hello(name, cipher)
    secret = expand(hmac.digest(_INITIAL_SALT, connection, "sha256"), b"client in", 32)
    plain = (b"\6\0" + (0x4000 | len(message)).to_bytes(2) + message).ljust(1170, b"\0")
    header = b"\xc0\0\0\0\1" + _counted(1, connection) + b"\0\0"
    header += (0x4000 | len(plain) + 17).to_bytes(2) + b"\0"
    body = _sealed(expand(secret, b"quic key", 16), expand(secret, b"quic iv", 12), header, plain)
    mask = _aes(expand(secret, b"quic hp", 16), body[3:19])
    return bytes([header[0] ^ mask[0] & 15]) + header[1:-1] + mask[1:2] + body


def request(host, target="/", method="GET"):
    return f"{method} {target} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


def http2_request(host, target="/"):
    """In the clear, with the connection's preface."""
    fields = b"\x82\x86\4" + _counted(1, target.encode()) + b"\1" + _counted(1, host.encode())
    settings, headers = b"\0\0\0\4\0\0\0\0\0", len(fields).to_bytes(3) + b"\1\5\0\0\0\1" + fields
    return b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + headers


def asking(flow, data):
    return flow.open() + flow.say(CLIENT, data)


def download(flow, body):
    response = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
    packets = asking(flow, request("files.example", "/file"))
    for at in range(0, len(response), 1400):
        packets += flow.say(SERVER, response[at : at + 1400])
    return packets
