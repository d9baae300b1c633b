"""Conversations over TLS and SSH, in parts: a handshake, and then all that a late rule may want."""

import ssl
import struct
import tempfile
from contextlib import suppress
from functools import cache
from random import Random

from scapy.layers.inet import IP, TCP, IPOption_NOP, fragment

from appliance.host import commands
from packets import CLIENT, SERVER, Flow

NAME = "late.example"
NEEDLE = b"needle"
PROTOCOLS = ("tls1.2", "tls1.3", "ssh")
CLIENT_PORT, SERVER_PORT = 60_000, 10_000
SEGMENT = 1400


def contexts(version):
    with tempfile.NamedTemporaryFile() as file:
        commands.run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME}"),
            *("-keyout", file.name, "-out", file.name),
        )
        server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.load_cert_chain(file.name)
        client = ssl.create_default_context(cafile=file.name)
    client.maximum_version = version
    for each in (client, server):
        each.set_alpn_protocols(["h2"])
    return client, server


def _tls_handshake(version):
    """OpenSSL's own, with itself."""
    wires = [ssl.MemoryBIO(), ssl.MemoryBIO()]
    inboxes = [ssl.MemoryBIO(), ssl.MemoryBIO()]
    client, server = contexts(version)
    ends = [
        client.wrap_bio(inboxes[CLIENT], wires[CLIENT], server_hostname=NAME),
        server.wrap_bio(inboxes[SERVER], wires[SERVER], server_side=True),
    ]
    for end in (CLIENT, SERVER) * 2:
        with suppress(ssl.SSLWantReadError):
            ends[end].do_handshake()
        inboxes[1 - end].write(data := wires[end].read())
        yield end, data


def _ssh_message(kind, body=b""):
    payload = bytes([kind]) + body
    padding = 4 + -(len(payload) + 9) % 8
    return struct.pack("!IB", len(payload) + padding + 1, padding) + payload + bytes(padding)


def _ssh_handshake():
    names = [b"curve25519-sha256", b"ssh-ed25519", *[b"aes128-ctr"] * 2, *[b"hmac-sha2-256"] * 2]
    lists = b"".join(len(each).to_bytes(4) + each for each in (*names, b"none", b"none", b"", b""))
    for message in (b"SSH-2.0-OpenSSH_9.2\r\n", _ssh_message(20, bytes(16) + lists + bytes(5))):
        yield from ((CLIENT, message), (SERVER, message))
    yield CLIENT, _ssh_message(30, bytes(36))
    yield SERVER, _ssh_message(31, bytes(180)) + _ssh_message(21)
    yield CLIENT, _ssh_message(21)


@cache
def handshake(protocol):
    """Each message, with the end that sends it."""
    if protocol == "ssh":
        return list(_ssh_handshake())
    versions = {"tls1.2": ssl.TLSVersion.TLSv1_2, "tls1.3": ssl.TLSVersion.TLSv1_3}
    return list(_tls_handshake(versions[protocol]))


def record(body, kind=23):
    return struct.pack("!BHH", kind, 0x0303, len(body)) + body


def opening(flow, protocol):
    """Up to where an engine can let it go. The bytes that follow could be SSH's too."""
    packets = flow.open()
    first_data = [(end, record(bytes(40))) for end in (CLIENT, SERVER) * 2]
    for end, data in handshake(protocol) + first_data:
        for at in range(0, len(data), SEGMENT):
            packets += flow.say(end, data[at : at + SEGMENT])
    return packets


def _changed(packet, layer, **fields):
    for name, value in fields.items():
        setattr(packet[layer], name, value)
    return packet


def _odd_headers(flow, end):
    def segment(flags="PA"):
        return flow.tcp(end, flags, record(NEEDLE + b" 123456"))

    yield _changed(segment(), IP, ttl=7, tos=32, id=777, flags="DF")
    yield _changed(segment(), TCP, window=7777, options=[("MSS", 777), ("WScale", 7)])
    yield _changed(segment(), IP, options=[IPOption_NOP()] * 4)
    yield segment("PAE")
    yield flow.tcp(1 - end, "A")
    yield from fragment(_changed(segment(), IP, id=778 + end), 24)
    yield _changed(flow.tcp(end, "A"), TCP, seq=(flow.next[end] + 2**31) % 2**32)
    yield _changed(flow.tcp(end, "A"), TCP, seq=777, ack=777)
    yield _changed(flow.tcp(end, "A"), TCP, ack=2**30)
    yield _changed(flow.tcp(end, "A"), TCP, options=[(2, b"x")])
    yield _changed(flow.tcp(end, "A"), TCP, flags="AU", urgptr=0)
    yield flow.tcp(1 - end, "A")


def _probes(flow):
    """A scanner's segments, on the connection's own ports."""
    return [_changed(flow.tcp(CLIENT, "A"), TCP, flags=each, ack=0) for each in ("", "FPU", "SF")]


def conversation(protocol):
    """Its frames in parts, between which a capture should pause."""
    flow, dice = Flow(SERVER_PORT, CLIENT_PORT + PROTOCOLS.index(protocol)), Random(1)
    parts = [opening(flow, protocol)]
    bulk = [flow.say(SERVER, record(dice.randbytes(1000))) for _ in range(6)]
    parts.append([packet for each in bulk for packet in each])
    parts.append([*_odd_headers(flow, CLIENT), *_odd_headers(flow, SERVER)])
    parts.append(_probes(flow))
    heartbleed, nonsense = record(b"\1\x40\0", 24), record(NEEDLE, 30)
    parts.append(flow.say(CLIENT, heartbleed) + flow.say(SERVER, nonsense))
    parts.append(flow.close() if protocol != "tls1.2" else [flow.tcp(CLIENT, "RA")])
    return [list(map(bytes, part)) for part in parts]


def moved(frame, number):
    """The frame of a conversation whose server has a port so much higher. Its sums still hold."""
    ip_len, is_tail = (frame[14] & 15) * 4, int.from_bytes(frame[20:22]) & 0x1FFF
    if is_tail:
        return frame
    at = 14 + ip_len
    ports = struct.unpack_from("!HH", frame, at)
    others = (port + (number if port == SERVER_PORT else -number) for port in ports)
    return frame[:at] + struct.pack("!HH", *others) + frame[at + 4 :]
