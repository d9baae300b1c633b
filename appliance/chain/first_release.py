"""A front end of the first release takes an object for each combination of a rule's lists.

Later ones read that too. This goes once no such front end can still be running.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, summarize_address_range
from itertools import islice, product
from typing import TYPE_CHECKING, Any

from appliance.chain import entries, matching
from appliance.chain.entries import Entry
from appliance.core import networks, ranges
from appliance.core.ranges import Ranges

if TYPE_CHECKING:
    from appliance.chain.model import Chain
    from appliance.chain.plan import Plan

_ANY_PROTOCOL = -1


class TooNewError(ValueError):
    """Says what the chain has that such a front end cannot do."""


def _networks(addresses: Ranges, version: int) -> list[str]:
    span, address = networks.ADDRESSES[version], IPv4Address if version == 4 else IPv6Address
    return [
        str(network)
        for first, last in ranges.within(addresses, span)
        for network in summarize_address_range(address(first - span[0]), address(last - span[0]))
    ]


def _protocols(protocols: Ranges, version: int) -> list[int]:
    span = matching.PROTOCOLS[version]
    found = ranges.within(protocols, span)
    if found == (span,):
        return [_ANY_PROTOCOL]
    return [number - span[0] for first, last in found for number in range(first, last + 1)]


def _combinations(number: int, entry: Entry) -> Iterator[dict[str, Any]]:
    traffic = entry.traffic
    if traffic.vlans != entries.ALL_IP.vlans or not entry.rule.is_for_ip:
        raise TooNewError("vlan, pppoe or other")
    for version in matching.PROTOCOLS:
        for values in product(
            _protocols(traffic.protocols, version),
            _networks(traffic.sources, version),
            _networks(traffic.destinations, version),
            traffic.source_ports,
            traffic.destination_ports,
        ):
            named = zip(("proto", "src", "dst", "sport", "dport"), values, strict=True)
            yield {"rule": number, "sides": entry.rule.sides, **dict(named)}


def objects(found: Sequence[Entry]) -> list[dict[str, Any]]:
    every = (each for n, entry in enumerate(found, 1) for each in _combinations(n, entry))
    combinations = list(islice(every, entries.RULE_COMBINATIONS_MAX + 1))
    if len(combinations) > entries.RULE_COMBINATIONS_MAX:
        raise TooNewError("so many addresses")
    return combinations


def plan_for(chain: "Chain", plan: "Plan") -> "Plan":
    """The same plan, with the front end's steps in that form. Raises TooNewError."""
    front, *others = plan.functions
    steps = zip(chain.steps, front.config["steps"], strict=True)
    configs = [step.settings.for_first_release(chain, config) for step, config in steps]
    front = replace(front, config=front.config | {"steps": configs})
    return replace(plan, functions=[front, *others])
