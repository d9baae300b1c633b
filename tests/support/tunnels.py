"""Conversations inside the encapsulations that Suricata decodes. Scapy computes the checksums."""

import struct

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import GRE, Ether

from packets import MACS, Flow

FIRST_PORT, OWN_VXLAN_PORT = 40000, 8472
_VXLAN = bytes.fromhex("0800000000000100")


def _ether(kind=None):
    return Ether(src=MACS[0], dst=MACS[1], **({"type": kind} if kind else {}))


def _v4(**fields):
    return _ether() / IP(src="10.9.0.1", dst="10.9.0.2", **fields)


def _v6(**fields):
    return _ether() / IPv6(src="2001:db8:9::1", dst="2001:db8:9::2", **fields)


def _udp(port, payload, network=_v4, **fields):
    return network() / UDP(sport=50000, dport=port, **fields) / payload


def _gre(kind, payload, **fields):
    return _v4() / GRE(proto=kind, **fields) / payload


def _ip(frame, header=""):
    return bytes.fromhex(header) + frame[14:]


def _pppoe(frame):
    session = struct.pack("!HHH", 0x1100, 1, len(frame) - 12)
    return _ether(0x8864) / (session + _ip(frame, "0021"))


def _snap(frame):
    return _ether(len(frame) - 6) / _ip(frame, "aaaa030000000800")


WRAPPERS = {
    "vxlan": (4, lambda f: _udp(4789, _VXLAN + f)),
    "vxlan with no checksum": (6, lambda f: _udp(4789, _VXLAN + f, chksum=0)),
    "vxlan on its own port": (4, lambda f: _udp(OWN_VXLAN_PORT, _VXLAN + f)),
    "geneve": (4, lambda f: _udp(6081, bytes.fromhex("010065580000010001020300") + f, _v6)),
    "teredo": (6, lambda f: _udp(3544, _ip(f))),
    "gre": (4, lambda f: _gre(0x800, _ip(f), chksum_present=1, key_present=1, seqnum_present=1)),
    "ethernet in gre": (6, lambda f: _gre(0x6558, f)),
    "vlan in gre": (4, lambda f: _gre(0x8100, _ip(f, "00050800"))),
    "ppp in gre": (4, lambda f: _gre(0x880B, _ip(f, "ff030021"))),
    "erspan 1": (4, lambda f: _gre(0x88BE, f)),
    "erspan 2": (4, lambda f: _gre(0x88BE, b"\x10" + bytes(7) + f, seqnum_present=1)),
    "4 in 4": (4, lambda f: _v4(proto=4) / _ip(f)),
    "6 in 4": (6, lambda f: _v4(proto=41) / _ip(f)),
    "4 in 6": (4, lambda f: _v6(nh=4) / _ip(f)),
    "6 in 6": (6, lambda f: _v6(nh=41) / _ip(f)),
    "mpls": (4, lambda f: _ether(0x8847) / _ip(f, "0006404000065140")),
    "pseudowire": (4, lambda f: _ether(0x8847) / (bytes.fromhex("0006514000000000") + f)),
    "pppoe": (4, _pppoe),
    "nsh": (4, lambda f: _ether(0x894F) / _ip(f, "0fc20201000001ff")),
    "vn-tag": (4, lambda f: _ether(0x8926) / _ip(f, "000000000800")),
    "802.1ah": (4, lambda f: _ether(0x88E7) / (bytes(4) + f)),
    "fabricpath": (4, lambda f: _ether(0x8903) / (bytes(2) + f)),
    "nested": (6, lambda f: _udp(4789, _VXLAN + bytes(_gre(0x6558, f, chksum_present=1)))),
}
"""For each, the IP version inside, and what puts a frame's bytes into it."""

LINK_WRAPPERS = {
    name: WRAPPERS[name][1]
    for name in ("mpls", "pseudowire", "pppoe", "nsh", "vn-tag", "802.1ah", "fabricpath")
} | {"snap": _snap}
"""Those with no IP header of their own, each around IPv4."""


def name_of(client_port):
    return list(WRAPPERS)[client_port - FIRST_PORT]


def conversations(request, spoilt):
    """One in each. If spoilt, the innermost TCP checksums are wrong, and all others right."""
    found = []
    for port, (version, wrap) in enumerate(WRAPPERS.values(), FIRST_PORT):
        for packet in Flow(client_port=port, version=version).whole(request):
            if spoilt:
                packet[TCP].chksum = 0x1234
            found.append(bytes(wrap(bytes(packet))))
    return found
