"""Why a packet is dropped, and what to do about it. See docs/reference/counters.md."""

from pydantic import Field

from appliance.core.models import Model


class DropReason(Model):
    reason: str
    meaning: str = Field(description="A sentence about the packet. Code is in backquotes.")
    cure: str = Field(description="What to do, if such packets should pass.")
    fault: bool = Field(description="False if the packet ended as it should.")
    has_packets: bool = Field(
        description="False if the switch only counts them, so that no record has addresses."
    )


_AT_THE_SWITCH = {
    "edge_overflow": (
        "The port's receive queue was full, because the switch could not keep up.",
        "Give the switch a core of its own, with `cpus`, or raise `switch_cores`.",
    ),
    "edge_unusable": (
        "The frame was over 9,216 bytes, or was tunnelled packets that a NIC offload had merged.",
        "Run `tandem doctor`, which names the offload to turn off.",
    ),
    "edge_mac_refused": (
        "The frame came from one of several inside ports, and its source MAC address belongs to "
        "another port, a host on the uplink or a step.",
        "Give each VM its own MAC address, or list it in `ports.macs`.",
    ),
    "edge_mac_limit": (
        "The frame came from one of several inside ports with a new source MAC address, and that "
        "port already had 256.",
        "Give that VM a chain of its own.",
    ),
    "edge_same_port": (
        "The frame came from one of several inside ports, and was for an address on the same port.",
        "Nothing is lost, since the two hosts reach each other without the chain.",
    ),
    "switch_overflow": (
        "The front end's receive queue was full.",
        "Give the front end a core of its own, with `cpus`, or raise `front_cores`.",
    ),
    "switch_down": (
        "The frame reached a kernel interface while the switch was restarting.",
        "Read the switch's log to find out why it died.",
    ),
    "edge_send_failed": (
        "The outgoing port had no link or a full queue, or the frame was larger than its MTU.",
        "Check the ports in `tandem status`.",
    ),
}

_SEE_STRICTNESS = "If the traffic is legitimate, lower the inspect step's `strictness`."
_SEE_RULE = (
    "The record names the rule's SID. Give that rule or its list an exception, or set it to "
    "`alert`."
)

_IN_THE_FRONT_END = {
    "too_short": ("The frame was shorter than 14 bytes.", "Repair its sender, or the capture."),
    "too_long": ("The frame was longer than 9,216 bytes.", "Lower its sender's MTU."),
    "flow_table_full": (
        "The packet opened a flow at a `firewall`, `nat` or `balance` step, but the flow table "
        "was full and no flow could be evicted.",
        "Raise `max_flows`.",
    ),
    "firewall": (
        "A firewall's rule, or its default, denied or rejected the packet.",
        "The record names the rule. Change it, or put an `allow` rule before it.",
    ),
    "firewall_malformed": (
        "The packet's IP headers were malformed, so the firewall could not find its ports.",
        "Repair its sender. No rule can allow it.",
    ),
    "fragment_orphan": (
        "The packet was a fragment, and its datagram's first fragment did not arrive within 2 s, "
        "or 256 fragments were already waiting.",
        "Find where the first fragment was lost. A firewall's rule may have denied it.",
    ),
    "fragment_overlap": (
        "The packet was a fragment that would overwrite its datagram's headers.",
        "Investigate its sender, since this is a known way to evade firewalls.",
    ),
    "click": (
        "The elements of a `click` step dropped the packet.",
        "Check that step's configuration.",
    ),
    "click_full": (
        "A `click` step had reached its limit on the packets that it holds or creates.",
        "Make the queues in that step's configuration shorter.",
    ),
    "click_ended": (
        "A `click` step was still holding the packet when the chain or the replay ended.",
        "Check that the step's configuration outputs the packets that it queues.",
    ),
    "bad_checksum": (
        "The packet had a bad checksum, so a gateway or an `ips` step dropped it. An `ips` step "
        "shows it to its engine first, if a worker can take it.",
        "Check the sender and its cable. For a capture, use `--fix-checksums`.",
    ),
    "ids_rule": ("The packet matched a `drop` or `reject` rule.", _SEE_RULE),
    "ids_rate_filter": (
        "The packet matched a rule whose rate filter had switched it to drop.",
        "Raise that filter's count, or remove it.",
    ),
    "flow_blocked": ("The packet belonged to a flow that a rule had blocked.", _SEE_RULE),
    "ids_decode_error": ("The packet failed the engine's header checks.", _SEE_STRICTNESS),
    "ids_stream_error": ("The packet failed the engine's TCP checks.", _SEE_STRICTNESS),
    "ids_protocol_error": (
        "The packet made one of the engine's protocol parsers fail.",
        _SEE_STRICTNESS,
    ),
    "ids_midstream": (
        "The packet belonged to a connection whose handshake the chain did not see, so the "
        "connection was reset.",
        "Connect again, or set `strictness: lax`. Check that both directions cross the chain.",
    ),
    "ids_memory": (
        "The engine had no memory left to inspect the packet.",
        "Raise the inspect step's `memory_mb`.",
    ),
    "ids_inner_packet": (
        "The packet carried a tunnelled or reassembled packet that the engine dropped.",
        "Look for alerts with the same time.",
    ),
    "ids_other": (
        "The engine dropped the packet for a reason that it did not name.",
        "See the alerts of the same flow, and the worker's log.",
    ),
    "ids_overload": ("The queue of the packet's worker was full.", "Add `workers`."),
    "ids_down": (
        "No worker answered, and the step has `on_failure: closed`.",
        "See `tandem status`. With `on_failure: open`, such packets pass uninspected.",
    ),
    "ids_lost": (
        "The worker returned no verdict for the packet, although it did for later packets.",
        "See the worker's `answers_lost` in `tandem status --json`, and give it a core of its own.",
    ),
    "blocklist": (
        "The packet was from or for an address in a list or file of a `blocklist` step.",
        "The drop record names the list or file. Use `tandem lists allow`, or edit the file and "
        "reload.",
    ),
    "address_blocked": (
        "The packet was from or for an address that is temporarily blocked.",
        "List the blocks with `tandem blocks`, and lift one with `tandem unblock`.",
    ),
    "nat_no_binding": (
        "The packet reached a NAT from outside with no matching connection, or its connection "
        "had lost its NAT binding.",
        "To reach a server inside, add a port forward to the step's `forwards`.",
    ),
    "nat_ports_exhausted": (
        "The flow needed a port of the NAT's address, and none was free.",
        "Widen the step's `ports`.",
    ),
    "nat_untranslatable": (
        "The packet was not TCP, UDP, ping or a valid ICMP error, or was a broadcast at a gateway.",
        "Carry it inside UDP, or leave its sender out of the step's `sources`.",
    ),
    "gateway_arp": (
        "The frame was ARP for another host, and the gateway never bridges ARP.",
        "Nothing is lost, unless hosts on the two sides are meant to share a network.",
    ),
    "gateway_ipv6": (
        "The packet was IPv6, at a gateway that does not bridge it.",
        "Set the `nat` step's `bridge` to `ipv6` or `all`.",
    ),
    "gateway_other_frame": (
        "The frame was not IP, at a gateway that does not bridge it.",
        "Set the `nat` step's `bridge` to `other` or `all`.",
    ),
    "gateway_not_addressed": (
        "The packet was IPv4 for another MAC address than the gateway's.",
        "Make the gateway's address the hosts' default route.",
    ),
    "gateway_forged": (
        "The packet came from outside with an inside source, or was a redirect or a router "
        "advertisement for an inside host.",
        "Check that no outside network has the same addresses as an inside one.",
    ),
    "gateway_unknown_vlan": (
        "The packet was on or for a VLAN that the `nat` step's `vlans` do not list.",
        "Add the VLAN to `vlans`, or set `outside_vlan`.",
    ),
    "gateway_between_vlans": (
        "The packet was from one inside VLAN to another.",
        "Reach that host through a port forward in the `nat` step's `forwards`.",
    ),
    "ttl_expired": (
        "The packet's TTL ran out at a gateway.",
        "Unless it was from traceroute, look for a routing loop.",
    ),
    "no_neighbour": (
        "The packet was for a host that did not answer ARP within 2 s, or 256 packets were "
        "already waiting for ARP.",
        "Check the step's `via`, its forwards and its back ends.",
    ),
    "address_clash": (
        "After translation, the packet would have had the same addresses and ports as another "
        "connection.",
        "Connect again, from another port.",
    ),
    "balance_no_backend": (
        "A `balance` step had no healthy back end.",
        "See the back ends in `tandem status`, and the step's `health`.",
    ),
    "balance_backend_gone": (
        "The back end of the packet's flow was down, or had been removed.",
        "Connect again. Drain a back end before you remove it.",
    ),
    "rate_limit": (
        "The packet would have waited too long at a `limit` step.",
        "Raise that step's rate, or its `queue_ms`.",
    ),
    "step_removed": (
        "The packet was waiting for a worker that an edit of the chain removed.",
        "Nothing is needed, since this stops when the edit is complete.",
    ),
    "shard_overload": (
        "The packet had to move to another shard of the front end, which was too far behind.",
        "Give each shard a core of its own, with `cpus`.",
    ),
    "output_full": (
        "The front end's queue towards the switch was full.",
        "Give the switch a core of its own, with `cpus`.",
    ),
}

_NO_FAULTS = {
    "out_of_path": (
        "The packet was LACP or BFD, at a member of a cluster that is out of the path.",
        "See `path` in `tandem status`.",
    ),
    "standby": (
        "The packet reached a cluster's standby member, or was one that the standby would have "
        "sent.",
        "Nothing is needed, since the active member carries the traffic.",
    ),
    "diverted": ("The packet left by the port of a `divert` step.", "Nothing is needed."),
    "consumed": (
        "The packet was not meant to be forwarded. It came from a SPAN port, or was ARP, a ping "
        "or a health check's reply for a step's own address.",
        "Nothing is needed.",
    ),
}

REASONS = {
    reason: DropReason(
        reason=reason,
        meaning=meaning,
        cure=cure,
        fault=reason not in _NO_FAULTS,
        has_packets=reason not in _AT_THE_SWITCH,
    )
    for reason, (meaning, cure) in (_IN_THE_FRONT_END | _NO_FAULTS | _AT_THE_SWITCH).items()
}
"""A step that is added to Tandem may have a reason that is not here."""


def is_fault(reason: str) -> bool:
    """False if such a packet ended as it should."""
    return reason not in _NO_FAULTS
