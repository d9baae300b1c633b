"""A packet's headers in words."""

from appliance.chain.steps.hop import Headers

TCP_FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR")
"""From the lowest bit."""

_PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 47: "GRE", 50: "ESP", 58: "ICMPv6", 132: "SCTP"}
_ARP = 0x0806


def _end(address: str | None, port: int | None) -> str:
    if port is None:
        return str(address)
    return f"[{address}]:{port}" if ":" in str(address) else f"{address}:{port}"


def _source(headers: Headers) -> str:
    return _end(headers.src_ip, headers.src_port)


def _destination(headers: Headers) -> str:
    return _end(headers.dest_ip, headers.dest_port)


def _vlan(headers: Headers) -> str:
    return ".".join(map(str, headers.vlan)) or "none"


def summary(headers: Headers) -> str:
    vlan = f" on VLAN {_vlan(headers)}" if headers.vlan else ""
    if headers.proto is None:
        is_arp = headers.ether_type == _ARP
        return ("ARP" if is_arp else f"Ethernet type {headers.ether_type:#06x}") + vlan
    protocol = _PROTOCOLS.get(headers.proto, f"protocol {headers.proto}")
    details = [name for bit, name in enumerate(TCP_FLAGS) if (headers.tcp_flags or 0) >> bit & 1]
    if headers.icmp_type is not None:
        details.append(f"type {headers.icmp_type}")
    if headers.fragment:
        details.append(f"{headers.fragment} fragment")
    listed = f" [{', '.join(details)}]" if details else ""
    return f"{protocol} {_source(headers)} -> {_destination(headers)}{listed}{vlan}"


def translation(before: Headers, after: Headers) -> str:
    parts = {"source": _source, "destination": _destination, "VLAN": _vlan}
    changes = [
        f"{name} {text(before)} becomes {text(after)}"
        for name, text in parts.items()
        if text(before) != text(after)
    ]
    return ", ".join(changes) or "its ICMP ID or its protocol is changed"
