"""Which members carry a chain's traffic, and the waits for this one to leave and to return."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from appliance.cluster import identity, members, reports, succession
from appliance.cluster.reports import Heard
from appliance.cluster.store import Store
from appliance.runtime import counters
from appliance.runtime.instance import Instance

RESTART_LOCK = "a restart"
"""In etcd. Its holder alone may leave the path."""
DRAINED = "drained/"
"""In etcd, a key for each member that is drained. It is there while the member reboots, too."""
LEAVING_SECONDS = 100
"""Slow LACP notices a silent member after 90."""
RETURNING_SECONDS = 180
QUIET_SECONDS = 1.0
QUIET_OFFLOADED_SECONDS = 3.0
"""The front end learns only now and then what offloaded flows have carried."""

_LOOK_SECONDS = 0.1


@dataclass(frozen=True)
class Position:
    """Of one chain on one member."""

    state: str = "out"
    reason: str | None = "unknown"

    @property
    def can_carry(self) -> bool:
        return self.state == "in" or self.reason == "standby"

    @property
    def has_left(self) -> bool:
        return not self.can_carry and self.reason != "unknown"


def position(heard: Heard | None, chain: str) -> Position:
    found = heard.section(succession.SECTION).get(chain) if heard else None
    if not isinstance(found, dict):
        return Position()
    return Position(str(found.get("state")), found.get("reason"))


def own_position(chain: str) -> Position:
    return position(reports.heard().get(identity.required().name), chain)


def drained_members(store: Store) -> set[str]:
    named = {each.key.removeprefix(DRAINED) for each in store.prefix(DRAINED, keys_only=True)}
    return named & {each.name for each in members.known()}


def other_carriers(chain: str, heard: Mapping[str, Heard], drained: Collection[str]) -> list[str]:
    others = (each.name for each in members.others() if each.name not in drained)
    return [name for name in others if position(heard.get(name), chain).can_carry]


def wait_until_out(chain: str, deadline: float) -> bool:
    while not (has_left := own_position(chain).has_left) and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
    return has_left


def wait_until_back(chain: str, deadline: float) -> Position:
    while not (found := own_position(chain)).can_carry and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
    return found


def _passed(instance: Instance) -> tuple[int, float]:
    """The packets so far, and for how long that must not grow. The neighbours' own LACP and BFD
    keep arriving, but do not pass."""
    if (status := counters.front_status(instance)) is None:
        return 0, 0
    is_offloading = status.offload and status.offload.flows
    return status.packets_out, QUIET_OFFLOADED_SECONDS if is_offloading else QUIET_SECONDS


def wait_until_quiet(instance: Instance, deadline: float) -> float:
    """0, or else the packets a second that still pass at the deadline."""
    while True:
        before, seconds = _passed(instance)
        time.sleep(seconds)
        grown = max(_passed(instance)[0] - before, 0) if seconds else 0
        if not grown or time.monotonic() >= deadline:
            return grown / (seconds or 1)
