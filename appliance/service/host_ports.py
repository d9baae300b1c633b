"""This host's interfaces, and what keeps a chain from having each."""

import json
from collections.abc import Iterator

from appliance.host import commands, facts, stacked
from appliance.runtime.instance import running
from appliance.service.results import HostPort


def _default_routes() -> set[str]:
    """The interfaces that carry one."""
    listings = (commands.run("ip", "-json", v, "route", "show", "default") for v in ("-4", "-6"))
    routes = (route for listing in listings for route in json.loads(listing or "[]"))
    return {hop.get("dev", "") for route in routes for hop in route.get("nexthops", [route])}


def _uses(port: facts.Interface, routed: set[str], devices: list[stacked.Device]) -> Iterator[str]:
    if port.name in routed:
        yield "carries the default route"
    if port.addresses:
        yield f"has the address {port.addresses[0]}"
    if port.master:
        yield f"is enslaved to {port.master}"
    yield from (f"carries {each.name}" for each in devices if each.lower == port.name)


def listing() -> list[HostPort]:
    routed, devices, here = _default_routes(), stacked.devices(), facts.network_namespace()
    records = [each.record for each in running() if each.record.namespace == here]
    return [
        HostPort(
            name=port.name,
            host_uses=list(_uses(port, routed, devices)),
            chains=[e.name for e in records if port.name in (*e.ports.values(), *e.taps.values())],
        )
        for port in facts.interfaces().values()
        if port.ethernet
    ]
