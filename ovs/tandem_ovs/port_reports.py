"""Reads what ovs-ofctl says of a switch's ports."""

import re
from dataclasses import dataclass

_COUNTERS = re.compile(
    r"port\s+(\d+): rx pkts=(\S+), bytes=\S+, drop=(\S+), errs=(\S+),.*\n"
    r"\s+tx pkts=(\S+), bytes=(\S+), drop=(\S+), errs=(\S+),.*"
    r"((?:\n {3,}.*)*)"
)
_NAMED_COUNTER = re.compile(r"(\w+)=(\d+)")
_DESCRIPTION = re.compile(r"^ (\d+)\(.*\n\s+config:(.*)\n\s+state:(.*)", re.MULTILINE)
_DISABLING = {"PORT_DOWN", "NO_RECV", "NO_FWD"}


@dataclass(frozen=True)
class PortReport:
    rx_packets: int = 0
    rx_dropped: int = 0
    rx_errors: int = 0
    tx_packets: int = 0
    tx_dropped: int = 0
    tx_errors: int = 0
    tx_bytes: int = 0
    rx_too_long: int = 0
    """Frames over the port's MTU, if its NIC counts them."""
    tx_too_long: int = 0
    """Frames over the MTU that the switch has for the port."""
    tx_no_room: int = 0
    """Frames that a port with a link had no buffer for."""
    link: bool = True
    """A vhost-user port has one only while a driver runs its queues."""
    enabled: bool = True
    """False once someone has turned it off in the switch."""


def parse(counters: str, descriptions: str) -> dict[int, PortReport]:
    """Takes the output of dump-ports and dump-ports-desc. Returns each port by its number."""
    flags = {
        number: {*config.split(), *state.split()}
        for number, config, state in _DESCRIPTION.findall(descriptions)
    }
    found = {}
    for number, *values, rest in _COUNTERS.findall(counters):
        if number not in flags:  # it was removed between the two questions
            continue
        rx_packets, rx_dropped, rx_errors, tx_packets, tx_bytes, tx_dropped, tx_errors = (
            0 if value == "?" else int(value) for value in values
        )
        named = {name: int(value) for name, value in _NAMED_COUNTER.findall(rest)}
        found[int(number)] = PortReport(
            rx_packets=rx_packets,
            rx_dropped=rx_dropped,
            rx_errors=rx_errors,
            tx_packets=tx_packets,
            tx_bytes=tx_bytes,
            tx_dropped=tx_dropped,
            tx_errors=tx_errors,
            rx_too_long=named.get("oversize_errors", 0),
            tx_too_long=named.get("ovs_tx_mtu_exceeded_drops", 0),
            tx_no_room=named.get("ovs_tx_failure_drops", 0),
            link="LINK_DOWN" not in flags[number],
            enabled=not flags[number] & _DISABLING,
        )
    return found
