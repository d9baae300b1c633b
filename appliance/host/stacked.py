"""The devices that the host has put on top of its interfaces: VLANs, macvlans and their like."""

import json
from dataclasses import dataclass
from typing import Any

from appliance.host import commands

_BY_ADDRESS = ("macvlan", "macvtap")
_KINDS = ("vlan", "ipvlan", "ipvtap", "macsec", *_BY_ADDRESS)


@dataclass(frozen=True)
class Device:
    name: str
    lower: str
    """The interface that it is on."""
    vlan: int | None = None
    mac: str | None = None
    """Only if that tells its frames from those of the lower interface."""
    is_routed: bool = False
    """Its packets pass the lower interface's own IP and ARP, as with an ipvlan in an L3 mode."""

    @property
    def needs_all_frames(self) -> bool:
        return self.vlan is None and self.mac is None


def _is_in_use(entry: dict[str, Any]) -> bool:
    """Being up is enough. It may be waiting for DHCP, or have other devices on top of it."""
    has_address = any(each["scope"] != "link" for each in entry["addr_info"])
    return "UP" in entry["flags"] or "master" in entry or has_address


def _device(entry: dict[str, Any]) -> Device:
    kind, details = entry["linkinfo"]["info_kind"], entry["linkinfo"].get("info_data", {})
    has_own_frames = kind in _BY_ADDRESS and details.get("mode") not in ("passthru", "source")
    return Device(
        name=entry["ifname"],
        lower=entry["link"],
        vlan=details["id"] if kind == "vlan" else None,
        mac=entry["address"] if has_own_frames else None,
        is_routed=details.get("mode") in ("l3", "l3s"),
    )


def parse(listing: str) -> list[Device]:
    """Those in use, from the output of `ip -json -details address`."""
    return [
        _device(entry)
        for entry in json.loads(listing)
        if entry.get("linkinfo", {}).get("info_kind") in _KINDS
        and entry.get("link")
        and _is_in_use(entry)
    ]


def devices() -> list[Device]:
    """Those in use. Those in other network namespaces cannot be seen."""
    return parse(commands.run("ip", "-json", "-details", "address"))
