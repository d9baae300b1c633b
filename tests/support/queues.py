"""Examines a switch that has several pollers, and sends it enough flows to use them all."""

import re
import struct
from collections import defaultdict

from scapy.layers.inet import fragment

from appliance.host import commands
from packets import CLIENT, Flow

FLOWS, ROUNDS = 32, 8


def _ask(instance, command):
    return commands.run("ovs-appctl", "-t", str(instance.switch.folder / "switch.ctl"), command)


def pollers_of_queues(instance):
    """For each port, the CPU that polls each of its queues."""
    found = defaultdict(dict)
    for part in _ask(instance, "dpif-netdev/pmd-rxq-show").split("core_id ")[1:]:
        for port, queue in re.findall(r"port: (\S+)\s+queue-id: +(\d+) \(enabled\)", part):
            found[port][int(queue)] = int(part.partition(":")[0])
    return {port: [queues[n] for n in sorted(queues)] for port, queues in found.items()}


def received_by_pollers(instance):
    text = _ask(instance, "dpif-netdev/pmd-stats-show")
    return [int(n) for n in re.findall(r"core_id \d+:\s+packets received: (\d+)", text)]


def passes_in_order(near, far, end=CLIENT):
    """Many flows at once."""
    flows = [Flow(client_port=40000 + n) for n in range(FLOWS)]
    sent = [bytes(each.udp(end, struct.pack("!Q24x", n))) for n in range(ROUNDS) for each in flows]
    near.send(sent)

    def by_flow(frames):
        return sorted(frames, key=lambda frame: frame[34:38])  # a stable sort

    assert by_flow(far.receive(len(sent))) == by_flow(sent)


def passes_fragments(near, far, end=CLIENT):
    """A datagram for each of many pairs of hosts."""
    pairs = (Flow(hosts=(f"10.99.1.{n}", "198.51.100.1")) for n in range(1, FLOWS))
    parts = [bytes(part) for each in pairs for part in fragment(each.udp(end, bytes(3000)), 1200)]
    near.send(parts)
    assert sorted(far.receive(len(parts))) == sorted(parts)
