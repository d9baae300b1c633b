"""Chains, and packets that they drop for each reason that a packet alone can cause."""

from dataclasses import dataclass

from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.l2 import ARP, Dot1Q, Ether

from appliance.functions.engines.snort import install
from harness import inspect_step
from packets import CLIENT, HOSTS, MACS, SERVER, Flow

RULES = """
alert udp any any -> any any (msg:"noise"; content:"attack"; sid:6;)
drop tcp any any -> any any (msg:"attack"; flow:established; content:"attack"; sid:7;)
drop udp any any -> any any (msg:"attack"; content:"attack"; sid:8;)
"""
FIREWALL_RULES = [
    "deny tcp to any port 23 comment no telnet",
    "reject tcp to any port 25",
    "allow outbound ip",
]
LISTED = "198.51.100.66"
PUBLIC, GATEWAY, VIRTUAL = "192.0.2.9", "10.0.0.254", "192.0.2.80"
GATEWAY_MAC = "02:54:c0:00:02:09"


@dataclass(frozen=True)
class Case:
    """The last of its packets is dropped. The others lead up to that, in this order."""

    reason: str
    step: int | None
    packets: list
    rule: int | str | None = None
    line: str | None = None
    live_only: bool = False

    @property
    def named(self):
        return self.reason, self.step, self.rule, self.line


def named(record):
    """What Case.named is, of a `drop` record."""
    return tuple(map(record["drop"].get, ("reason", "step", "rule", "line")))


def is_from_inside(packet):
    return packet[Ether].src == MACS[CLIENT]


def guarding_steps(folder, **inspect):
    (folder / "listed.txt").write_text(LISTED)
    return [
        {"blocklist": {"files": ["listed.txt"]}},
        {"firewall": {"default": "deny", "rules": FIREWALL_RULES}},
        inspect_step(folder, RULES, **inspect),
        {"limit": {"match": "udp to any port 5000", "rate": "8kbit", "queue_ms": 0}},
    ]


def _fragments(port):
    whole = Flow(port).tcp(CLIENT, "S", bytes(100))
    whole[IP].id = port
    return fragment(whole, 48)


def _overlapping_fragments(port):
    head, tail, *_ = _fragments(port)
    tail[IP].frag = 1
    return [head, tail]


def guarding_cases(engine="suricata"):
    """For guarding_steps()."""
    tcp_rule, udp_rule = (
        (7, 8) if engine == "suricata" or install.find().has_latest_hooks else (None, None)
    )
    yield Case(
        "blocklist",
        1,
        [Flow(hosts=(HOSTS[4][CLIENT], LISTED)).udp(CLIENT, b"hello")],
        1,
        "file listed.txt",
    )
    yield Case("firewall", 2, [Flow(23).tcp(CLIENT, "S")], 1, "deny tcp to any port 23")
    yield Case("firewall", 2, [Flow(25).tcp(CLIENT, "S")], 2, FIREWALL_RULES[1])
    yield Case("firewall", 2, [Flow(26).udp(SERVER, b"hello")], "default", "default: deny")
    yield Case("firewall_malformed", 2, [Flow().ip(CLIENT) / TCP(dport=27, dataofs=2)])
    yield Case("fragment_overlap", 2, _overlapping_fragments(28))
    yield Case("fragment_orphan", 2, _fragments(29)[1:2])

    yield Case("ids_rule", 3, [Flow(30).udp(CLIENT, b"attack")], udp_rule)
    blocked = Flow(31)
    yield Case("ids_rule", 3, [*blocked.open(), blocked.tcp(CLIENT, "PA", b"attack")], tcp_rule)
    yield Case("flow_blocked", 3, [blocked.tcp(CLIENT, "PA", b"more")], tcp_rule)
    damaged = Flow(32).udp(CLIENT, b"hello")
    damaged[UDP].chksum = 1
    yield Case("bad_checksum", 3, [damaged])
    if engine == "suricata":
        yield Case("ids_midstream", 3, [Flow(33).tcp(CLIENT, "PA", b"hello")])

    yield Case("rate_limit", 4, [Flow(5000).udp(CLIENT, bytes(1400)) for _ in range(2)])


def gateway_steps():
    health = {"check": "none"}
    backends = [{"address": "10.0.0.80", "drain": True}]
    vlans = [
        {"id": 0, "gateway": f"{GATEWAY}/24"},
        {"id": 2, "gateway": "10.0.2.254/24"},
    ]
    return [
        {"balance": {"address": VIRTUAL, "port": 80, "backends": backends, "health": health}},
        {"nat": {"to": PUBLIC, "vlans": vlans, "via": "192.0.2.1"}},
    ]


def gateway_cases():
    """For gateway_steps()."""
    host, server = HOSTS[4]
    inside, outside = (Ether(src=mac, dst=GATEWAY_MAC) for mac in MACS)
    outbound = IP(src=host, dst=server)
    yield Case("nat_no_binding", 2, [outside / IP(src=server, dst=PUBLIC) / UDP(dport=40)])
    yield Case("nat_untranslatable", 2, [inside / IP(src=host, dst=server, proto=47) / bytes(8)])
    yield Case("ttl_expired", 2, [inside / IP(src=host, dst=server, ttl=1) / UDP(dport=41)])
    yield Case("consumed", 2, [inside / IP(src=host, dst=GATEWAY) / ICMP()])
    yield Case("gateway_arp", 2, [inside / ARP(hwsrc=MACS[CLIENT], psrc=host, pdst="10.0.0.2")])
    yield Case("gateway_ipv6", 2, [Flow(42, version=6).udp(CLIENT, b"hello")])
    yield Case("gateway_other_frame", 2, [Ether(src=MACS[0], dst=MACS[1], type=0x88B5) / bytes(46)])
    yield Case("gateway_unknown_vlan", 2, [inside / Dot1Q(vlan=9) / outbound / UDP(dport=43)])
    yield Case("gateway_between_vlans", 2, [inside / IP(src=host, dst="10.0.2.1") / UDP(dport=44)])
    yield Case("gateway_not_addressed", 2, [Flow(45).udp(CLIENT, b"hello")], live_only=True)
    forged = outside / IP(src="10.0.0.7", dst=PUBLIC) / UDP(dport=46)
    yield Case("gateway_forged", 2, [forged], live_only=True)
    yield Case("no_neighbour", 2, [inside / outbound / UDP(dport=47)], live_only=True)
    yield Case("balance_no_backend", 1, [outside / IP(src=server, dst=VIRTUAL) / TCP(dport=80)])
