"""A chain, as its file describes it. docs/chain-file.md is the user's view of this.

Each kind of step has a class, whose schema is all that the web composer knows of it.
"""

from appliance.model.balance import Balance
from appliance.model.base import NAME, FieldError, Location, Settings
from appliance.model.blocklist import Blocklist
from appliance.model.chain import PRIVATE_NETWORKS, STEPS_MAX, Chain, Step
from appliance.model.click import Click
from appliance.model.copies import Files, Mirror, Record
from appliance.model.firewall import FIREWALL_ENTRIES_MAX, FIREWALL_RULES_MAX, Firewall
from appliance.model.inspect import WORKERS_MAX, Inspect
from appliance.model.marks import Divert, Limit, Mark
from appliance.model.monitor import Monitor
from appliance.model.nat import Nat
from appliance.model.ports import Ports, is_interface, is_pci_address, vhost_socket

__all__ = [
    "FIREWALL_ENTRIES_MAX",
    "FIREWALL_RULES_MAX",
    "NAME",
    "PRIVATE_NETWORKS",
    "STEPS_MAX",
    "WORKERS_MAX",
    "Balance",
    "Blocklist",
    "Chain",
    "Click",
    "Divert",
    "FieldError",
    "Files",
    "Firewall",
    "Inspect",
    "Limit",
    "Location",
    "Mark",
    "Mirror",
    "Monitor",
    "Nat",
    "Ports",
    "Record",
    "Settings",
    "Step",
    "is_interface",
    "is_pci_address",
    "vhost_socket",
]
