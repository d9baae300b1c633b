"""Restarts a member's chain while the other members carry its traffic."""

import time
from collections.abc import Collection
from contextlib import ExitStack

from appliance.cluster import draining, members, reports
from appliance.cluster.store import Store
from appliance.core import progress
from appliance.core.errors import ConflictError, TandemError
from appliance.runtime.instance import Instance
from appliance.service.cluster_changes import calls, carrying

WAIT_SECONDS = 600
"""For other members' restarts."""


def is_covered(chain: str, drained: Collection[str] = ()) -> bool:
    """Whether this member can leave the chain's path without an outage."""
    if not carrying.own_position(chain).can_carry:
        return True
    return bool(carrying.other_carriers(chain, reports.heard(), drained))


def is_alone() -> bool:
    return all(each.is_witness for each in members.others())


def uncovered(chain: str) -> ConflictError:
    return ConflictError(
        f"{chain} must restart for this change, and no other member can carry it meanwhile",
        f"Bring one back, or accept an outage with `tandem down {chain}` and `tandem up`",
    )


class Restart(ExitStack):
    """Around a change that may need one. It holds etcd's lock until the chain is back."""

    def __init__(self, store: Store, chain: str, accepts_outage: bool) -> None:
        super().__init__()
        self._store, self._chain, self._accepts_outage = store, chain, accepts_outage
        self._mark = ExitStack()
        self._has_left = False

    def leave(self, instance: Instance) -> list[str]:
        """Called once all is checked, just before the chain stops. Returns warnings."""
        chain, store = self._chain, self._store
        self.enter_context(store.lock(carrying.RESTART_LOCK, calls.LOCK_SECONDS, WAIT_SECONDS))
        if not carrying.own_position(chain).can_carry:
            return []
        if not is_covered(chain, carrying.drained_members(store)):
            if self._accepts_outage:
                return [] if is_alone() else [f"no other member has carried {chain} meanwhile"]
            raise uncovered(chain)
        progress.stage(f"Taking {chain} out of the path")
        self.enter_context(self._mark).enter_context(draining.for_restart(chain))
        self._has_left = True
        deadline = time.monotonic() + carrying.LEAVING_SECONDS
        if not carrying.wait_until_out(chain, deadline):
            raise TandemError(f"{chain} has not left the path, so it is not restarted")
        if rate := carrying.wait_until_quiet(instance, deadline):
            return [
                f"the neighbours still sent {rate:,.0f} packets a second when {chain} restarted. "
                "Have them watch this link with LACP or BFD"
            ]
        return []

    def come_back(self) -> str:
        """Why the chain is not in the path again, or nothing."""
        self._mark.close()
        if not self._has_left or draining.is_draining():
            return ""
        progress.stage(f"Waiting for {self._chain} to be in the path again")
        deadline = time.monotonic() + carrying.RETURNING_SECONDS
        if (found := carrying.wait_until_back(self._chain, deadline)).can_carry:
            return ""
        return f"{self._chain} has restarted, but is still out of the path: {found.reason}"
