"""The devices that the host has put on top of its interfaces: VLANs, macvlans and their like."""

import json
from dataclasses import dataclass

from appliance.host import commands

_FOR_GUESTS = ("macvtap", "ipvtap")
_KINDS = ("vlan", "macvlan", "ipvlan", "macsec", *_FOR_GUESTS)


@dataclass(frozen=True)
class Device:
    name: str
    lower: str
    """The interface that it is on."""
    vlan: int | None
    in_use: bool
    """It has an address, is in a bridge or bond, or serves a guest."""


def parse(listing: str) -> list[Device]:
    """From the output of `ip -json -details address`."""
    return [
        Device(
            name=entry["ifname"],
            lower=entry["link"],
            vlan=entry["linkinfo"]["info_data"]["id"] if kind == "vlan" else None,
            in_use=kind in _FOR_GUESTS
            or "master" in entry
            or any(each["scope"] != "link" for each in entry["addr_info"]),
        )
        for entry in json.loads(listing)
        if (kind := entry.get("linkinfo", {}).get("info_kind")) in _KINDS and entry.get("link")
    ]


def devices() -> list[Device]:
    """Those in other network namespaces cannot be seen."""
    return parse(commands.run("ip", "-json", "-details", "address"))
