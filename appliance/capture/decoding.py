"""Says in a few words what a frame is."""

from contextlib import suppress

import dpkt
from dpkt import icmp, icmp6, ip, ip6, tcp, udp

_TCP_FLAGS = {
    "SYN": tcp.TH_SYN,
    "FIN": tcp.TH_FIN,
    "RST": tcp.TH_RST,
    "PSH": tcp.TH_PUSH,
    "ACK": tcp.TH_ACK,
}


def _of_datagram(datagram: ip.IP | ip6.IP6) -> tuple[str, int]:
    inner = datagram.data
    if isinstance(inner, tcp.TCP):
        flags = ", ".join(name for name, bit in _TCP_FLAGS.items() if inner.flags & bit)
        return f"TCP {flags}".strip(), len(inner.data)
    if isinstance(inner, udp.UDP):
        return "UDP", len(inner.data)
    if isinstance(inner, icmp.ICMP | icmp6.ICMP6):
        return f"ICMP type {inner.type}, code {inner.code}", max(0, len(inner) - 8)
    if isinstance(datagram, ip.IP):
        is_fragment = datagram.offset > 0
    else:
        is_fragment = ip.IP_PROTO_FRAGMENT in datagram.extension_hdrs
    return "fragment" if is_fragment else f"IP protocol {datagram.p}", len(inner)


def summarise(frame: bytes) -> tuple[str, int]:
    """With the length of its payload."""
    with suppress(Exception):  # it raises all kinds, for packets that are cut or made to mislead
        layer = dpkt.ethernet.Ethernet(frame)
        while not isinstance(layer, ip.IP | ip6.IP6):
            layer = layer.data
        return _of_datagram(layer)
    return "frame", 0
