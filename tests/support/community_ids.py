"""What the standard's own library makes of a record's addresses."""

from communityid import CommunityID, FlowTuple
from scapy.data import IP_PROTOS

NUMBERS = {"ICMP": 1, "IGMP": 2, "TCP": 6, "UDP": 17, "IPv6": 41, "GRE": 47, "IPv6-ICMP": 58}


def reference(record):
    name = record["proto"]
    proto = int(name) if name.isdigit() else NUMBERS.get(name) or IP_PROTOS[name.lower()]
    keys = ("icmp_type", "icmp_code") if proto in (1, 58) else ("src_port", "dest_port")
    ports = map(record.get, keys) if proto in (1, 6, 17, 58, 132) else ()
    return CommunityID().calc(FlowTuple(proto, record["src_ip"], record["dest_ip"], *ports))
