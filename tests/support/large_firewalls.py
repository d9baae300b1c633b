"""Firewalls at the stated limits."""

import random
from ipaddress import ip_network

from appliance.chain.entries import RULE_COMBINATIONS_MAX
from appliance.chain.steps.firewall import FIREWALL_RULES_MAX

CLOSED_PORT = 7


def _rule(dice, addresses, ports):
    """Each of its ranges is new, and none holds a port below 1,000."""
    v6 = dice.random() < 0.3

    def network():
        number = (
            0x2001 << 112 | dice.getrandbits(48) << 64 if v6 else dice.randrange(1 << 24, 1 << 32)
        )
        length = dice.choice((24, 32, 48, 64) if v6 else (8, 12, 16, 24, 32))
        return str(ip_network((number, length), strict=False))

    def span():
        first = dice.randrange(1000, 60_000)
        return f"{first}-{first + dice.randrange(5000)}"

    sources = ",".join(network() for _ in range(addresses))
    spans = ",".join(span() for _ in range(ports))
    return f"{dice.choice(('tcp', 'udp'))} from {sources} port {span()} to {network()} port {spans}"


def largest(seed=1):
    """The most rules, combinations and patterns. Only its last rule stops a port below 1,000."""
    dice = random.Random(seed)
    assert RULE_COMBINATIONS_MAX == 4 * FIREWALL_RULES_MAX
    rules = [f"deny {_rule(dice, 2, 2)}" for _ in range(FIREWALL_RULES_MAX - 1)]
    last = f"reject tcp,udp to any port {CLOSED_PORT} comment the last of many"
    patterns = [_rule(dice, 1, 7) for _ in range(255)]
    return {"firewall": {"rules": [*rules, last], "match": [*patterns, "ip"]}}
