"""What the controller knows that an alert's page needs."""

from appliance.alerts.parties import Surroundings
from appliance.daemon.rpc.chain_operations import Name
from appliance.daemon.rpc.registry import quick
from appliance.service import saved_chains


@quick
def surroundings(name: Name) -> Surroundings | None:
    """Of the version that is applied. None if the chain is not up."""
    applied = saved_chains.running(name)
    return Surroundings.of(applied.chain) if applied else None
