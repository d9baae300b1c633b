import random
from ipaddress import ip_network

import pytest

from appliance.chain import matching

HOME = [ip_network("10.0.0.0/8"), ip_network("2001:db8:1::/48")]
ALL = (0, 65535)


def boxes(text):
    fields = ("sides", "proto", "src", "sport", "dst", "dport")
    found = matching.entries([matching.parse_rule(text)], HOME)
    return [tuple(entry[field] for field in fields) for entry in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "deny ip",
            [(3, -1, "0.0.0.0/0", ALL, "0.0.0.0/0", ALL), (3, -1, "::/0", ALL, "::/0", ALL)],
        ),
        (
            "Allow  OUTBOUND udp from home port 68 to 192.0.2.1 port 53, 8000 - 8080",
            [
                (1, 17, "10.0.0.0/8", (68, 68), "192.0.2.1/32", (53, 53)),
                (1, 17, "10.0.0.0/8", (68, 68), "192.0.2.1/32", (8000, 8080)),
            ],
        ),
        ("deny inbound icmp type 8", [(2, 1, "0.0.0.0/0", ALL, "0.0.0.0/0", (8, 8))]),
        ("deny icmp6 to home type 128", [(3, 58, "::/0", ALL, "2001:db8:1::/48", (128, 128))]),
        ("allow 89 from fe80::/10", [(3, 89, "fe80::/10", ALL, "::/0", ALL)]),
    ],
)
def test_meaning(text, expected):
    assert boxes(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the action is missing"),
        ("block tcp", "'block' is not an action"),
        ("deny http", "'http' is not a protocol"),
        ("deny 256", "'256' is not a protocol"),
        ("deny tcp from", "the address after 'from' is missing"),
        ("deny tcp to example.org", "'example.org' is not an address"),
        ("deny tcp to any port 90-80", "backwards"),
        ("deny tcp to any port 80,", "'' is not a port"),
        ("deny ip to any port 80", "only tcp and udp rules have ports"),
        ("deny tcp type 8", "only icmp and icmp6"),
        ("deny tcp to any from any", "'from' is out of place"),
    ],
)
def test_errors(text, message):
    with pytest.raises(ValueError, match=message):
        matching.parse_rule(text)


def test_external_is_exactly_what_home_leaves():
    rng = random.Random(1)
    for _ in range(100):
        home = [
            ip_network((rng.choice([0, 255, rng.randrange(256)]) << 24, rng.randint(1, 8)), False)
            for _ in range(rng.randint(0, 5))
        ]
        rest = matching.outside_of(home)
        assert rest[-1] == ip_network("::/0")
        for first_byte in range(256):
            block = ip_network((first_byte << 24, 8))
            inside = any(block.subnet_of(network) for network in home)
            assert sum(block.subnet_of(network) for network in rest[:-1]) == (not inside)
