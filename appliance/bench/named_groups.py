"""What it costs a firewall to look up a group of a feed's size, for each new flow."""

import tempfile
from contextlib import ExitStack
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

from appliance.bench import drop_flood, traffic
from appliance.bench.measure import Options, Report, interleave, ratio

NETWORKS = 100_000

_FIRST_SOURCE = IPv4Address("10.0.0.1")
_SETTINGS: dict[str, Any] = {"drop_log": False, "hugepages": False, "max_flows": 65536}
"""Both chains get the same kind of memory, however few hugepages are free."""
_DENIED = {"named_groups": "@feed", "named_groups_plain": "10.0.0.0/8"}


def _steps(denied: str) -> traffic.Steps:
    """A denied packet leaves no flow, so the rules judge each one."""
    rules = ["allow udp from 10.0.0.0/22", f"deny udp from {denied}"]
    return [{"firewall": {"default": "deny", "rules": rules}}]


def run(options: Options, report: Report) -> None:
    options.progress("Starting a firewall with a group, and one without", 0, None)
    sweeps = max(1, options.packets // drop_flood.ADDRESSES)
    with ExitStack() as stack:
        feed = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tandem-")), "feed.txt")
        feed.write_text("".join(f"{_FIRST_SOURCE + 2 * n}\n" for n in range(NETWORKS)))
        floods = {}
        for name, denied in _DENIED.items():
            wires = stack.enter_context(traffic.udp(on_dpdk=True, flows=drop_flood.ADDRESSES))
            started = traffic.chain(wires, {}, steps=[{"firewall": {}}], **_SETTINGS)
            chain = stack.enter_context(started)
            chain.command("lists", "import", "feed", feed)
            chain.reload(_steps(denied))
            established = drop_flood.ESTABLISHED
            chain.measure(10 * established, established, traffic.WARM_UP_TRIES)
            floods[name] = partial(drop_flood.flood, chain, sweeps)
        found = interleave("a firewall with a group", options, floods)
    grouped, plain = ([each.front_nanoseconds for each in found[name]] for name in _DENIED)
    about = "nanoseconds of the front end's CPU for each denied flow, with"
    report.add("named_groups", f"{about} a group of {NETWORKS:,}", grouped, ratio(plain, grouped))
    report.add("named_groups_plain", f"{about} one network in its place", plain)
