"""Frames as a sender with TSO makes them, and the segments that they stand for."""

import random
import socket
import struct

from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from packets import CLIENT, MACS, SERVER, Flow
from wires import SOL_PACKET, Wire, within

PACKET_VNET_HDR, NEEDS_CHECKSUM, GSO_TCP = 15, 1, {4: 1, 6: 4}
STEP = 1000
DATA = random.Random(1).randbytes(7 * STEP + 123)


def packet_socket(namespace, interface):
    def make():
        made = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        made.bind((interface, 3))
        made.settimeout(30)
        return made

    return within(namespace, make)


def send_offloaded(chain, whole):
    version = 4 if IP in whole else 6
    l4, payload = len(whole) - len(whole[TCP]), len(whole) - len(whole[TCP].payload)
    offload = struct.pack("BBHHHH", NEEDS_CHECKSUM, GSO_TCP[version], payload, STEP, l4, 16)
    with packet_socket(chain.network.client, "wire") as sender:
        sender.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        sender.send(offload + bytes(whole))


def announce_offloads(chain, port):
    """Shows the outside port that the server of a Flow with this port is a stack with offloads."""
    answer = bytes(Flow(port, hosts=("10.0.0.9", "203.0.113.9")).tcp(SERVER, "S"))
    inside = Wire(chain.network.client)
    with packet_socket(chain.network.server, "wire") as sender:
        sender.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        sender.send(struct.pack("BBHHHH", NEEDS_CHECKSUM, 0, 0, 0, 34, 16) + answer)
    inside.receive(1)


def upload(flow, data=DATA, tags=()):
    """A whole frame with ECN's marks and a TCP option, and the segments that it stands for."""
    datagram = flow.tcp(CLIENT, "PAE", data).payload
    datagram[TCP].options = [("NOP", None), ("NOP", None), ("Timestamp", (1, 2))]
    setattr(datagram, "tos" if IP in datagram else "tc", 3)
    whole = Ether(src=MACS[CLIENT], dst=MACS[SERVER])
    for layer in (*tags, datagram):
        whole /= layer
    segments = []
    for number, at in enumerate(range(0, len(data), STEP)):
        segment = whole.copy()
        segment[TCP].load = data[at : at + STEP]
        segment[TCP].seq += at
        segment[TCP].flags = "AE" if at + STEP < len(data) else "PAE"
        if IP in segment:
            segment[IP].id += number
        segments.append(bytes(segment))
    return whole, segments


def damaged(frame):
    return frame[:-1] + bytes([frame[-1] ^ 1])


def payloads_until(wire, size):
    found = []
    while sum(map(len, found)) < size:
        found.append(Ether(wire.receive(1)[0])[Raw].load)
    return found
